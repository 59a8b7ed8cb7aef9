//! What a node's state says is wrong. The flags decide: a reason lingers on a healthy node.

use std::time::Duration;

use super::nodes::has_flag;
use crate::cluster::{Finding, Node, NodeState, Severity, kind, words};

/// RESUME raises NOT_RESPONDING for a few seconds, and so does one lost ping.
const SILENCE: Duration = Duration::from_mins(1);
const REBOOT: Duration = Duration::from_mins(30);

pub fn of_node(node: &Node) -> Option<Finding> {
    let fenced = node.closed || has_flag(node, "DOWN") || node.state == NodeState::Down;
    if !fenced && node.state != NodeState::NotResponding {
        return None;
    }
    let reason = if fenced { node.reason_text() } else { "" };
    let shown = words::shorten(reason, 120);
    let finding = |kind, signature: &str, symptom: String, severity| Finding {
        kind,
        signature: signature.into(),
        symptom,
        node: Some(node.name.clone()),
        job: None,
        severity,
        settle: Duration::ZERO,
    };
    let silent = || finding(kind::NOT_RESPONDING, "silent", "stopped answering Slurm".into(), Severity::High);
    let mut found = if !fenced {
        Finding { settle: SILENCE, ..silent() }
    } else if reason.starts_with("Not responding") || reason.starts_with("ResumeTimeout") {
        silent()
    } else if reason.starts_with("Node unexpectedly rebooted") {
        finding(kind::NOT_RESPONDING, "rebooted", "rebooted unexpectedly".into(), Severity::High)
    } else if reason.contains("Low RealMemory") {
        finding(kind::LOW_MEMORY, &shown, "registered less memory than slurm.conf says".into(), Severity::Normal)
    } else if reason.starts_with("Prolog error") {
        finding(kind::PROLOG_ERROR, "prolog", "failed a job's prolog".into(), Severity::Normal)
    } else if reason.starts_with("Kill task failed") {
        finding(kind::KILL_TASK_FAILED, "kill", "could not kill a job's processes".into(), Severity::Normal)
    } else {
        let state = if node.closed { "drained" } else { "set down" };
        // Health checks often put the node's name into an otherwise equal reason.
        let signature = words::shorten(&reason.replace(&node.name, "*"), 300);
        finding(kind::DRAINED, &signature, format!("{state}: {shown}"), Severity::Normal)
    };
    if ["REBOOT", "REBOOT_ISSUED"].iter().any(|flag| has_flag(node, flag)) || reason.starts_with("Reboot ASAP") {
        found.settle = REBOOT;
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::{
        super::nodes::tests::{only_node, with_state},
        *,
    };

    #[test]
    fn each_recorded_fault_gets_its_kind() {
        for (text, expected) in [
            (include_str!("../../../tests/fixtures/slurm/undrain.txt"), kind::DRAINED),
            (include_str!("../../../tests/fixtures/slurm/low-memory.txt"), kind::LOW_MEMORY),
            (include_str!("../../../tests/fixtures/slurm/prolog-error.txt"), kind::PROLOG_ERROR),
            (include_str!("../../../tests/fixtures/slurm/kill-task-failed.txt"), kind::KILL_TASK_FAILED),
            (include_str!("../../../tests/fixtures/slurm/unexpected-reboot.txt"), kind::NOT_RESPONDING),
        ] {
            assert_eq!(of_node(&only_node(text)).unwrap().kind, expected);
        }
    }

    #[test]
    fn a_lingering_reason_or_a_sleeping_cloud_node_is_no_fault() {
        assert_eq!(of_node(&with_state("MIXED")), None);
        assert_eq!(of_node(&with_state("IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING")), None);
    }

    #[test]
    fn the_silence_after_a_resume_must_last_to_count() {
        let finding = of_node(&with_state("MIXED+NOT_RESPONDING")).unwrap();
        assert_eq!((finding.kind, finding.settle), (kind::NOT_RESPONDING, SILENCE));
    }
}
