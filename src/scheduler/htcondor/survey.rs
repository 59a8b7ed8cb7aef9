//! A sweep: the slots, the queues, and the processes on the head.

use std::collections::{BTreeSet, HashMap};

use super::{
    Ad, holds,
    queue::{self, LOCAL, Queues},
    slots,
};
use crate::{
    cluster::{Checks, Context, Finding, JobState, Problem, Severity, Snapshot, Survey, kind},
    node::processes,
};

pub async fn survey(cx: Context<'_>) -> Result<Survey, Problem> {
    let (slots, queues, head) =
        tokio::join!(slots::read(cx, None), queue::all(cx, None), processes::snapshot(cx, cx.head));
    let (slots, mut queues, checks) = (slots?, queues?, &cx.settings.checks);
    queues.add_ignored(cx, &slots);
    let nodes = slots::nodes(&slots, checks);
    let mut findings: Vec<_> = nodes.iter().flat_map(|node| slots::findings(node, checks)).collect();
    findings.extend(queues.jobs.iter().filter_map(holds::finding));
    findings.extend(orphan_slots(&slots, &queues).map(|finding| finding.after(checks.settle_for)));
    findings.extend(head.iter().filter_map(|head| computing_on_head(head, checks)));
    // The collector forgets a dead schedd, but the slots that run its jobs still name it.
    let unlisted = queues.named_by(&slots).into_iter().filter(|schedd| !queues.answered.contains(schedd));
    let silent: BTreeSet<_> = queues.silent.iter().cloned().chain(unlisted).collect();
    findings.extend(silent.iter().map(|schedd| {
        let name = if schedd == LOCAL { &queues.host } else { schedd };
        Finding {
            severity: Severity::High,
            ..Finding::new(kind::SCHEDD_DOWN, name, format!("The schedd {name} does not answer"))
        }
    }));
    let partial = !silent.is_empty() || head.is_err();
    Ok(Survey { nodes, jobs: queues.jobs.into_iter().map(|queued| queued.job).collect(), findings, partial })
}

/// Slots that are busy with a job that its schedd no longer has running.
fn orphan_slots<'a>(slots: &'a [Ad], queues: &'a Queues) -> impl Iterator<Item = Finding> + 'a {
    let states: HashMap<_, _> = queues.jobs.iter().map(|queued| (queued.job.id.as_str(), queued.job.state)).collect();
    slots.iter().filter_map(move |slot| {
        let (id, schedd) = queues.id_of(&slots::job_in(slot)?)?;
        let machine = slot.text("Machine")?;
        let orphan =
            queues.answered.contains(&schedd) && !states.get(id.as_str()).copied().is_some_and(JobState::has_processes);
        orphan.then(|| {
            Finding::new(kind::ORPHAN_SLOT, &machine, "has a slot busy with a job that left the queue").on(&machine)
        })
    })
}

fn computing_on_head(head: &Snapshot, checks: &Checks) -> Option<Finding> {
    let hogs = head.processes.iter().filter(|process| {
        process.uid >= checks.first_user_uid
            && process.state == 'R'
            && process.cpu_seconds >= checks.access_node_cpu.as_secs_f64()
    });
    let users = Vec::from_iter(BTreeSet::from_iter(hogs.map(|process| process.user.as_str()))).join(", ");
    let finding =
        Finding::new(kind::ACCESS_NODE, "", format!("is the access node, but is used for computing by {users}"));
    (!users.is_empty()).then(|| finding.on(&head.node).after(checks.settle_for))
}
