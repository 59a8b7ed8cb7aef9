//! Slurm's output as people paste it.

mod reasons;
mod show_node;

use super::Slurm;
use crate::cluster::{Checks, Finding, Node, Scheduler, kind, pasted::Format};

pub const FORMATS: &[Format] = &[show_node::FORMAT, super::conf::pasted::FORMAT, reasons::FORMAT];

fn diagnose(node: &Node) -> Option<(Finding, String)> {
    let finding = Slurm.findings(node, &Checks::default()).into_iter().next()?;
    let next = match finding.kind {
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
            "The prolog's output is in the node's slurmd log. Mend the cause, resume the node, and release the held job."
        }
        kind::KILL_TASK_FAILED => {
            "Look for processes in state D with `ps faux` on the node. Resume it only once they are gone."
        }
        kind::HIGH_LOAD => "Run `ps faux` on the node, and look for processes in state D or outside any job.",
        _ => {
            "Ask whoever took it out. Once the cause is mended, use `scontrol update NodeName=NODE State=RESUME`. \
             Do not set it DOWN first: that kills its jobs."
        }
    };
    Some((finding, next.into()))
}
