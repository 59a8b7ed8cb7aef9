//! What a node's state says is wrong. The flags decide: a reason lingers on a healthy node.

use std::time::Duration;

use super::nodes::has_flag;
use crate::cluster::{Finding, Node, NodeState, Severity, kind, words};

/// RESUME raises NOT_RESPONDING for a few seconds, and so does one lost ping.
const SILENCE: Duration = Duration::from_mins(1);
const REBOOT: Duration = Duration::from_mins(30);
/// A node may wait days for its last job. If the reboot then fails, Slurm drops its flag.
const WHILE_FLAGGED: Duration = Duration::from_hours(365 * 24);

pub fn of_node(node: &Node) -> Vec<Finding> {
    let is_down = has_flag(node, "DOWN") || node.state == NodeState::Down;
    let reason = if node.closed || is_down { node.reason_text() } else { "" };
    // When Slurm sets a node down, it adds its own reason to any that is there, however old.
    let (earlier, last) = reason.rsplit_once(" : ").unwrap_or(("", reason));
    let lost = |signature, symptom| {
        let reason = Some(last.to_owned());
        Finding { severity: Severity::High, reason, ..Finding::new(kind::NOT_RESPONDING, signature, symptom) }
            .on(&node.name)
    };
    let is_lost = is_down || node.state == NodeState::NotResponding;
    let silent = || match has_flag(node, "POWERED_DOWN") {
        true => lost("powered-down", "did not start in time, and is switched off again (POWERED_DOWN)"),
        false => lost("silent", "stopped answering Slurm"),
    };
    let (silence, reason) = if is_lost && (last.starts_with("Not responding") || last.starts_with("ResumeTimeout")) {
        (Some(silent()), (node.closed && !earlier.is_empty()).then_some(earlier))
    } else if is_lost && last.starts_with("Node unexpectedly rebooted") {
        (Some(lost("rebooted", "rebooted unexpectedly")), (node.closed && !earlier.is_empty()).then_some(earlier))
    } else {
        let silence = (node.state == NodeState::NotResponding).then(|| silent().after(SILENCE));
        (silence, (node.closed || is_down).then_some(reason))
    };
    let mut found = Vec::from_iter(reason.map(|reason| taken_out(node, reason)).into_iter().chain(silence));
    let is_rebooting = ["REBOOT", "REBOOT_ISSUED"].iter().any(|flag| has_flag(node, flag));
    for finding in &mut found {
        if finding.kind == kind::DRAINED && (is_rebooting || has_flag(node, "REBOOT_REQUESTED")) {
            finding.settle = WHILE_FLAGGED;
        } else if is_rebooting {
            finding.settle = REBOOT;
        }
    }
    found
}

fn taken_out(node: &Node, reason: &str) -> Finding {
    let shown = words::shorten(reason, 120);
    let finding = if reason.contains("Low RealMemory") {
        Finding::new(kind::LOW_MEMORY, shown, "registered less memory than slurm.conf says")
    } else if reason.starts_with("Prolog error") {
        Finding::new(kind::PROLOG_ERROR, "prolog", "failed a job's prolog")
    } else if reason.starts_with("Kill task failed") {
        Finding::new(kind::KILL_TASK_FAILED, "kill", "could not kill a job's processes")
    } else {
        let state = if node.closed { "drained" } else { "set down" };
        let state =
            if has_flag(node, "REBOOT_REQUESTED") && reason.is_empty() { "drained for a reboot" } else { state };
        let invalid = if has_flag(node, "INVALID_REG") { " (INVALID_REG)" } else { "" };
        let symptom = format!("{state}{invalid}: {shown}");
        Finding::taken_out(kind::DRAINED, node, Some(reason), symptom.trim_end_matches([':', ' ']))
    };
    Finding { reason: Some(reason.into()), ..finding }.on(&node.name)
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
            assert_eq!(of_node(&only_node(text))[0].kind, expected);
        }
    }

    #[test]
    fn a_lingering_reason_or_a_sleeping_cloud_node_is_no_fault() {
        assert_eq!(of_node(&with_state("MIXED")), []);
        assert_eq!(of_node(&with_state("IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING")), []);
    }

    #[test]
    fn the_flags_decide_before_the_reason() {
        let kinds = |flags, reason: &str| {
            let reason = Some(crate::cluster::Reason { text: reason.into(), by: None, at: None });
            Vec::from_iter(of_node(&Node { reason, ..with_state(flags) }).iter().map(|finding| finding.kind))
        };
        assert_eq!(kinds("DOWN+NOT_RESPONDING", "old : Not responding"), [kind::NOT_RESPONDING]);
        assert_eq!(kinds("DOWN", "Low RealMemory : Not responding"), [kind::NOT_RESPONDING]);
        assert_eq!(kinds("DOWN+DRAIN+NOT_RESPONDING", "fan : Not responding"), [kind::DRAINED, kind::NOT_RESPONDING]);
        assert_eq!(kinds("IDLE+DRAIN+NOT_RESPONDING", "fan"), [kind::DRAINED, kind::NOT_RESPONDING]);
        assert_eq!(kinds("IDLE+DRAIN", "Not responding to IPMI"), [kind::DRAINED]);
        assert_eq!(kinds("DOWN", "disk : sdb"), [kind::DRAINED]);
    }

    #[test]
    fn a_reboot_that_slurm_was_asked_for_is_no_fault_until_it_fails() {
        let waits = |flags, reason: &str| {
            let reason = Some(crate::cluster::Reason { text: reason.into(), by: None, at: None });
            of_node(&Node { reason, ..with_state(flags) })[0].settle
        };
        assert_eq!(waits("MIXED+DRAIN+REBOOT_REQUESTED", "Reboot ASAP"), WHILE_FLAGGED);
        assert_eq!(waits("DOWN+DRAIN+REBOOT_ISSUED", "new kernel : reboot issued"), WHILE_FLAGGED);
        assert_eq!(waits("DOWN+DRAIN", "Reboot ASAP : reboot timed out"), Duration::ZERO);
        assert_eq!(waits("MIXED+DRAIN+REBOOT_REQUESTED", "Kill task failed"), Duration::ZERO);
    }

    #[test]
    fn the_silence_after_a_resume_must_last_to_count() {
        let finding = of_node(&with_state("MIXED+NOT_RESPONDING")).remove(0);
        assert_eq!((finding.kind, finding.settle), (kind::NOT_RESPONDING, SILENCE));
    }
}
