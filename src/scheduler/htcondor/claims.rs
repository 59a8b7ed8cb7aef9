//! What HTCondor has started on a host, whichever account runs it.

use crate::{
    cluster::{Claim, Context, Process, Snapshot},
    node::processes,
};

/// Of two claims on one process, the later counts.
pub async fn of(cx: Context<'_>, node: &Snapshot) -> Vec<(u32, Claim)> {
    let sandboxes = processes::job_variables(cx, &node.node, "_CONDOR_SCRATCH_DIR").await.unwrap_or_default();
    let by_origin = |process: &Process| Some((process.pid, claim(node, process, sandboxes.get(&process.pid))?));
    let mut claims: Vec<_> = node.processes.iter().filter_map(by_origin).collect();
    for (daemon, claim) in [
        ("condor_starter", Claim::Unknown("Runs under a starter, whose job is in no queue that was read".into())),
        ("condor_schedd", Claim::System("Started by the schedd".into())),
    ] {
        let daemons = node.processes.iter().filter(|process| process.uid == 0 && process.name == daemon);
        let below = node.trees(daemons.map(|daemon| daemon.pid));
        claims.extend(below.iter().map(|(_, process)| (process.pid, claim.clone())));
    }
    claims
}

/// A sandbox is named `dir_PID`, after its starter.
fn claim(node: &Snapshot, process: &Process, sandbox: Option<&String>) -> Option<Claim> {
    let starter = sandbox.and_then(|path| path.split('/').find_map(|part| part.strip_prefix("dir_")?.parse().ok()));
    let is_its_starter = |other: &Process| other.name == "condor_starter" && other.start_ticks <= process.start_ticks;
    match starter {
        Some(pid) if node.get(pid).is_some_and(is_its_starter) => {
            Some(Claim::Unknown(format!("Its environment names the sandbox of starter {pid}, which still runs")))
        }
        Some(pid) => {
            Some(Claim::Leftover(format!("Its environment names the sandbox of starter {pid}, which has ended")))
        }
        // A job's cgroup is named after its slot.
        None if process.cgroups.iter().any(|path| path.contains("condor") && path.contains("slot")) => {
            Some(Claim::Unknown("In the cgroup of a slot, but no job claims it".into()))
        }
        None => None,
    }
}
