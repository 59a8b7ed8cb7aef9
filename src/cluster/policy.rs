//! A confirmation that the configuration gives in advance, and its brakes. Nothing here reads or writes.

use std::collections::HashSet;

use chrono::NaiveTime;

use super::{Node, hostlist, kind, pasted::pattern, words};

/// The kinds of incident that are about nodes, and that the service opens by itself.
pub const KINDS: [&str; 14] = [
    kind::DRAINED,
    kind::OFFLINE,
    kind::NOT_RESPONDING,
    kind::LOW_MEMORY,
    kind::PROLOG_ERROR,
    kind::KILL_TASK_FAILED,
    kind::HIGH_LOAD,
    kind::LOAD_ALARM,
    kind::SUSPEND_ALARM,
    kind::QUEUE_ERROR,
    kind::HEALTH,
    kind::STORAGE,
    kind::BLACK_HOLE,
    kind::ALERT,
];

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Mode {
    Act,
    #[default]
    Shadow,
}

/// `docs/policies.md` explains each value.
#[derive(Clone, Debug)]
pub struct Policy {
    pub name: String,
    pub kinds: Vec<String>,
    pub owner: String,
    pub mode: Mode,
    pub reasons: Option<regex::Regex>,
    pub nodes: Option<HashSet<String>>,
    pub hours: Option<(NaiveTime, NaiveTime)>,
    pub max_per_day: usize,
    pub max_per_node: usize,
    pub max_out_percent: usize,
    pub trip_at_nodes: usize,
    pub trip_at_failures: usize,
}

/// What has happened lately, as far as it bears on one policy.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// Why it is stopped.
    pub stop: Option<String>,
    /// The nodes of its repairs that are under way, or have ended in the last 24 hours.
    pub own: Vec<String>,
    /// The same, of all policies in its mode. A node is here once for each time.
    pub all: Vec<String>,
    pub failing_together: usize,
    pub failed_repairs: usize,
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    Relapse(Vec<String>),
    Other(String),
}

impl Policy {
    pub fn new(name: &str, kinds: Vec<String>, owner: &str) -> Self {
        Self {
            name: name.into(),
            kinds,
            owner: owner.into(),
            mode: Mode::default(),
            reasons: None,
            nodes: None,
            hours: None,
            max_per_day: 10,
            max_per_node: 1,
            max_out_percent: 10,
            trip_at_nodes: 5,
            trip_at_failures: 3,
        }
    }

    /// As the record names it.
    pub fn byline(name: &str) -> String {
        format!("policy {name}")
    }

    /// What its own text shows to be wrong with it.
    pub fn mistake(&self) -> Option<String> {
        let unknown = self.kinds.iter().find(|kind| !KINDS.contains(&kind.as_str()));
        let unknown = unknown.map(|kind| {
            format!("`{}` is no kind that a policy can take. Use {}.", words::shorten(kind, 60), KINDS.join(", "))
        });
        unknown.or(self.kinds.is_empty().then(|| "It names no kind.".into()))
    }

    pub fn is_on_duty(&self, now: NaiveTime) -> bool {
        self.hours.is_none_or(|(from, to)| if from < to { (from..to).contains(&now) } else { now >= from || now < to })
    }

    /// `reason` is what the incident says of the node.
    pub fn is_for(&self, node: &str, reason: &str) -> bool {
        self.nodes.as_ref().is_none_or(|own| own.contains(node) || own.contains(hostlist::short(node)))
            && self.reasons.as_ref().is_none_or(|pattern| pattern.is_match(reason))
    }

    /// Why its breaker must trip.
    pub fn trip(&self, ledger: &Ledger) -> Option<String> {
        if ledger.failing_together >= self.trip_at_nodes {
            return Some(format!(
                "{} have failed together, so the cause is probably not in the nodes.",
                words::count(ledger.failing_together, "node")
            ));
        }
        (ledger.failed_repairs >= self.trip_at_failures)
            .then(|| format!("{} of its repairs have failed or not lasted.", ledger.failed_repairs))
    }

    /// Whether its brakes let it take these nodes on.
    pub fn admit(&self, nodes: &[String], ledger: &Ledger) -> Result<(), Refusal> {
        if let Some(why) = ledger.stop.clone().or_else(|| self.trip(ledger)) {
            return Err(Refusal::Other(format!("It is stopped. {why}")));
        }
        let has_relapsed = |node: &&String| ledger.all.iter().filter(|own| own == node).count() >= self.max_per_node;
        match Vec::from_iter(nodes.iter().filter(has_relapsed).cloned()) {
            relapsed if !relapsed.is_empty() => Err(Refusal::Relapse(relapsed)),
            _ if ledger.own.len() + nodes.len() > self.max_per_day => Err(Refusal::Other(self.over_budget())),
            _ => Ok(()),
        }
    }

    pub fn over_budget(&self) -> String {
        format!("It may take on {} in 24 hours, and this would be more.", words::count(self.max_per_day, "node"))
    }

    /// Why it may not take `more` nodes out of a cluster of `all`, of which `out` are out already.
    pub fn over_the_cap(&self, out: usize, more: usize, all: usize) -> Option<String> {
        let cap = (all * self.max_out_percent / 100).max(1);
        (more > 0 && out + more > cap)
            .then(|| format!("{} of {all} nodes would be out of service, and it may go up to {cap}.", out + more))
    }
}

impl Node {
    /// It is out of service, and not by the scheduler's or a health check's own doing.
    pub fn is_held_by_a_person(&self) -> bool {
        let automatic = pattern!(concat!(
            r"^(NHC: |Health check: |gres/\S+ (count|type) |Low socket\*core|(Low (RealMemory|CPUs|TmpDisk)|(Prolog|Epilog) error|",
            r"Kill task failed|batch job complete failure|Duplicate jobid|SlurmdSpoolDir is full)( \(.*\))?$)"
        ));
        let lost = pattern!("^(Not responding$|ResumeTimeout reached$|Node unexpectedly rebooted( boot_time=|$))");
        let by = self.reason.as_ref().and_then(|reason| reason.by.as_deref());
        // Slurm adds this to whatever reason the node still has, its own included.
        match (self.closed, self.reason_text().trim_end_matches(" : Not responding")) {
            _ if by.is_some_and(|by| !["root", "slurm"].contains(&by)) => self.closed || !self.state.in_service(),
            (_, reason) if automatic.is_match(reason) => false,
            // What Torque's health script prints.
            (false, reason) if by.is_none() && reason.starts_with("ERROR") => false,
            (true, _) => true,
            // A person can also set a node down.
            (false, reason) => !self.state.in_service() && !reason.is_empty() && !lost.is_match(reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{NodeState, Reason};

    fn policy() -> Policy {
        Policy::new("night", vec![kind::HEALTH.into()], "alice")
    }

    fn nodes(list: &str) -> Vec<String> {
        hostlist::expand(list).unwrap()
    }

    #[test]
    fn each_brake_holds_at_its_limit_and_not_before() {
        let is_admitted = |ledger: Ledger| policy().admit(&nodes("a[1-2]"), &ledger).is_ok();
        let none = Ledger::default;
        assert!(is_admitted(Ledger {
            own: nodes("b[1-8]"),
            all: nodes("b[1-8]"),
            failing_together: 4,
            failed_repairs: 2,
            stop: None
        }));
        assert!(!is_admitted(Ledger { own: nodes("b[1-9]"), ..none() }));
        assert!(!is_admitted(Ledger { failing_together: 5, ..none() }));
        assert!(!is_admitted(Ledger { failed_repairs: 3, ..none() }));
        assert!(!is_admitted(Ledger { stop: Some("x".into()), ..none() }));
        assert_eq!(
            policy().admit(&nodes("a[1-2]"), &Ledger { all: nodes("a2"), ..none() }),
            Err(Refusal::Relapse(nodes("a2")))
        );
        let fits = |(out, more, all)| policy().over_the_cap(out, more, all).is_none();
        assert_eq!(
            [(9, 1, 100), (10, 1, 100), (50, 0, 100), (0, 1, 3), (1, 1, 3)].map(fits),
            [true, false, true, true, false]
        );
    }

    #[test]
    fn its_hours_may_cross_midnight() {
        let at = |hour| NaiveTime::from_hms_opt(hour, 0, 0).unwrap();
        let night = Policy { hours: Some((at(22), at(7))), ..policy() };
        assert_eq!([21, 22, 3, 7].map(|hour| night.is_on_duty(at(hour))), [false, true, true, false]);
    }

    #[test]
    fn any_reason_that_no_machine_writes_is_a_persons() {
        for (closed, state, text, is_a_persons) in [
            (false, NodeState::NotResponding, "Not responding", false),
            (false, NodeState::NotResponding, "Not responding : Not responding", false),
            (false, NodeState::Idle, "an old reason", false),
            (true, NodeState::Drained, "NHC: check_fs_used", false),
            (true, NodeState::Drained, "fan", true),
            (true, NodeState::Drained, "", true),
            (true, NodeState::NotResponding, "Not responding", true),
            (false, NodeState::NotResponding, "fan : Not responding", true),
            (false, NodeState::Down, "moving the rack", true),
            (false, NodeState::Down, "Not responding, swapping the PSU", true),
            (true, NodeState::Drained, "ERROR on DIMM B2, keep out", true),
            (true, NodeState::Drained, "gres/gpu test", true),
            (true, NodeState::Drained, "Prolog error, see ticket 4", true),
            (true, NodeState::Drained, "Low RealMemory (reported:1 < 100.00% of configured:2)", false),
        ] {
            let node = Node {
                closed,
                state,
                reason: Some(Reason { text: text.into(), ..Reason::default() }),
                ..Node::default()
            };
            assert_eq!(node.is_held_by_a_person(), is_a_persons, "{text}");
            let reason = Some(Reason { text: text.into(), by: Some("kim".into()), at: None });
            assert_eq!(Node { reason, ..node }.is_held_by_a_person(), state != NodeState::Idle, "{text}");
        }
    }
}
