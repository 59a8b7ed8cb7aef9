//! Slurm's output as people paste it.

mod jobs;
mod log;
mod reasons;
mod show_node;
mod sinfo;

use super::{Slurm, nodes::has_flag};
use crate::cluster::{Checks, Finding, Node, NodeState, Scheduler, kind, pasted::Format};

pub const FORMATS: &[Format] = &[
    show_node::FORMAT,
    jobs::SHOW_JOB,
    super::conf::pasted::FORMAT,
    reasons::FORMAT,
    sinfo::FORMAT,
    jobs::SQUEUE,
    jobs::SACCT,
    log::FORMAT,
];

const ASK_WHO: &str = "Ask whoever took it out. Once the cause is mended, use `scontrol update NodeName=NODE State=RESUME`. \
                       Do not set it DOWN first: that kills its jobs.";

fn diagnose(node: &Node) -> Vec<(Finding, String)> {
    Slurm.findings(node, &Checks::default()).into_iter().map(|finding| advise(node, finding)).collect()
}

fn advise(node: &Node, mut finding: Finding) -> (Finding, String) {
    let is_drain = finding.kind == kind::DRAINED;
    let next = match finding.kind {
        _ if is_drain && node.state == NodeState::NotResponding => {
            // The rule for its reason would advise as if it answered.
            (finding.reason, finding.signature) = (None, format!("silent {}", finding.signature));
            "It does not answer either, so a resume cannot help. Look at its console or its BMC."
        }
        _ if is_drain && has_flag(node, "INVALID_REG") => {
            finding.signature.insert_str(0, "invalid ");
            "It has registered less hardware than is configured, and Slurm refuses a resume until they agree. Compare \
             `slurmd -C` and `slurmd -G` on the node with slurm.conf and gres.conf."
        }
        _ if is_drain && has_flag(node, "REBOOT_REQUESTED") => {
            (finding.severity, finding.signature) =
                (crate::cluster::Severity::Low, format!("reboot {}", finding.signature));
            "A reboot was asked for. It takes no new jobs until its last one has ended and it has rebooted."
        }
        kind::NOT_RESPONDING if finding.signature == "powered-down" => {
            "There is nothing to ping. Read the ResumeProgram's log for why it did not start within ResumeTimeout, then \
             return it with `scontrol update NodeName=NODE State=RESUME`."
        }
        kind::NOT_RESPONDING if finding.signature == "rebooted" => {
            "Read the end of `journalctl -b -1` on the node for the cause. Check its memory and mounts before you resume it."
        }
        kind::NOT_RESPONDING => {
            "Check whether the node answers ping and SSH, then read its slurmd log. Save the processes of its jobs \
             before you start slurmd again, as that ends them."
        }
        kind::LOW_MEMORY => {
            "Compare `slurmd -C` and `dmidecode --type 17` on the node with a healthy one. Until the repair, \
             `nodetriage set-memory` writes a slurm.conf with less RealMemory."
        }
        kind::PROLOG_ERROR => {
            "The prolog's output is in the node's slurmd log. Repair the cause, resume the node, and release the held job."
        }
        kind::KILL_TASK_FAILED => {
            "Look for processes in state D with `ps faux` on the node. Resume it only once they are gone."
        }
        kind::HIGH_LOAD => "Run `ps faux` on the node, and look for processes in state D or outside any job.",
        _ => ASK_WHO,
    };
    (finding, next.into())
}
