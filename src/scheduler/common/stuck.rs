//! Jobs that will not leave the queue by themselves.

use std::collections::HashSet;

use crate::cluster::{Checks, Finding, Job, JobState, Node, NodeState, hostlist, kind, words};

pub fn findings<'a>(jobs: &'a [Job], nodes: &'a [Node], checks: &'a Checks) -> impl Iterator<Item = Finding> + 'a {
    let silent = nodes.iter().filter(|node| node.state == NodeState::NotResponding);
    let silent = HashSet::<_>::from_iter(silent.map(|node| &node.name));
    jobs.iter().filter(|job| job.state.has_processes()).filter_map(move |job| {
        let dead = Vec::from_iter(job.nodes.iter().filter(|node| silent.contains(node)));
        let names = |nodes: Vec<&String>| words::shorten(&hostlist::fold(nodes), 80);
        let (signature, symptom) = match job.state {
            _ if !dead.is_empty() => ("stranded".into(), format!("stranded on {}, which does not answer", names(dead))),
            JobState::Ending => {
                let on = Some(names(job.nodes.iter().collect())).filter(|names| !names.is_empty());
                let on = on.unwrap_or("its node".into());
                (format!("ending {on}"), format!("told to end, and still on {on} ({})", job.flags))
            }
            _ => return None,
        };
        Some(Finding::new(kind::STUCK_JOBS, signature, symptom).of_job(&job.id).after(checks.settle_for))
    })
}

/// For pasted output.
pub fn advice(finding: &Finding) -> &'static str {
    match finding.signature.as_str() {
        "stranded" => {
            "The scheduler shows it as running whether it is or not. Look at the host first. If that is dead, the job is lost."
        }
        _ => {
            "If that lasts, its processes cannot be killed or the epilog hangs. Cancelling it again does nothing. Look for \
             processes in state D with `ps faux` on the node."
        }
    }
}
