//! Finds black holes: nodes that fail one job after another, of users whose jobs work elsewhere.

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Finding, JobAttempt, JobId, Problem, Severity, Time, kind};

const SEVERAL_USERS: usize = 3;
/// A wider job says too little about any one of its nodes.
const WIDEST: usize = 16;
/// What is remembered of each user's jobs: this many nodes, for this long.
const NODES_OF_A_USER: usize = 16;
const LATELY: TimeDelta = TimeDelta::hours(1);
/// Fewer failures elsewhere may be chance.
const FAILURES_ELSEWHERE: u32 = 3;
const PASSES_TO_CLEAR: u32 = 3;
const FORGOTTEN_AFTER: TimeDelta = TimeDelta::days(7);
const JOBS_OF_AN_OWNER: usize = 200;
const MAX_OWNERS: usize = 200;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Failures {
    users: HashMap<String, Vec<OnNode>>,
    pub streaks: BTreeMap<String, Streak>,
}

#[derive(Debug, Serialize, Deserialize)]
struct OnNode {
    node: String,
    at: Time,
    failed_in_a_row: u32,
}

/// The jobs that a node has failed in a row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Streak {
    pub since: Time,
    pub last: Time,
    pub owners: BTreeMap<String, Victims>,
    pub is_black_hole: bool,
    passed_since: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Victims {
    pub count: usize,
    /// The first of them.
    pub jobs: Vec<JobId>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub ended: i64,
    pub failed: i64,
}

/// What is known of some nodes' jobs. The tallies are of today and yesterday.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Beside {
    pub nodes: Vec<(String, Tally, Option<Streak>)>,
    pub others: Tally,
    pub read_at: Option<Time>,
    pub unread: Option<Problem>,
}

impl Streak {
    pub fn count(&self) -> usize {
        self.owners.values().map(|victims| victims.count).sum()
    }
}

/// Each node of each job that has passed or failed, with its time and whether it failed.
pub fn verdicts(attempts: &[JobAttempt], now: Time) -> impl Iterator<Item = (&JobAttempt, &String, Time, bool)> {
    let narrow = attempts.iter().filter(|attempt| attempt.nodes.len() <= WIDEST);
    narrow.filter_map(|attempt| Some((attempt, attempt.ending.has_failed()?))).flat_map(move |(attempt, failed)| {
        attempt.nodes.iter().map(move |node| (attempt, node, attempt.ended.unwrap_or(now).min(now), failed))
    })
}

impl Failures {
    /// `attempts` are in the order of their ends. `limit` failures in a row make a black hole.
    pub fn take(&mut self, attempts: &[JobAttempt], limit: usize, now: Time) {
        // The users first, so that a job is held against all that is known of its owner.
        verdicts(attempts, now)
            .for_each(|(attempt, node, at, failed)| self.note_user(&attempt.owner, node, at, failed));
        for (attempt, node, at, failed) in verdicts(attempts, now) {
            if failed { self.note_failure(attempt, node, at, limit) } else { self.note_pass(attempt, node) }
        }
        let Self { users, streaks } = self;
        for (node, streak) in streaks.iter_mut().filter(|(_, streak)| !streak.is_black_hole) {
            streak.owners.retain(|owner, _| !fails_elsewhere(users.get(owner), node));
        }
        streaks.retain(|_, streak| {
            streak.is_black_hole || (!streak.owners.is_empty() && now - streak.last < FORGOTTEN_AFTER)
        });
        users.values_mut().for_each(|nodes| nodes.retain(|one| now - one.at < LATELY));
        users.retain(|_, nodes| !nodes.is_empty());
    }

    fn note_user(&mut self, owner: &str, node: &str, at: Time, failed: bool) {
        let nodes = self.users.entry(owner.into()).or_default();
        let earlier = nodes.iter().position(|one| one.node == node).map(|place| nodes.remove(place));
        let failed_in_a_row = if failed { earlier.map_or(0, |one| one.failed_in_a_row).saturating_add(1) } else { 0 };
        nodes.push(OnNode { node: node.into(), at, failed_in_a_row });
        nodes.drain(..nodes.len().saturating_sub(NODES_OF_A_USER));
    }

    fn note_failure(&mut self, attempt: &JobAttempt, node: &str, at: Time, limit: usize) {
        let is_known =
            self.streaks.get(node).is_some_and(|own| own.is_black_hole && own.owners.contains_key(&attempt.owner));
        if !is_known && fails_elsewhere(self.users.get(&attempt.owner), node) {
            return;
        }
        let new = || Streak { since: at, last: at, owners: BTreeMap::new(), is_black_hole: false, passed_since: 0 };
        let streak = self.streaks.entry(node.into()).or_insert_with(new);
        (streak.last, streak.passed_since) = (at, 0);
        if streak.owners.len() < MAX_OWNERS || streak.owners.contains_key(&attempt.owner) {
            let victims = streak.owners.entry(attempt.owner.clone()).or_default();
            victims.count += 1;
            if victims.jobs.len() < JOBS_OF_AN_OWNER && !victims.jobs.contains(&attempt.job) {
                victims.jobs.push(attempt.job.clone());
            }
        }
        if !streak.is_black_hole && streak.count() >= limit {
            streak.owners.retain(|owner, _| !fails_elsewhere(self.users.get(owner), node));
            // One user's broken array, and two other jobs that fail by chance beside it, happen daily on a large site.
            let most = streak.owners.values().map(|victims| victims.count).max().unwrap_or(0);
            streak.is_black_hole =
                streak.count() >= limit && streak.owners.len() >= SEVERAL_USERS && streak.count() - most >= limit / 5;
        }
    }

    fn note_pass(&mut self, attempt: &JobAttempt, node: &str) {
        let Some(streak) = self.streaks.get_mut(node) else { return };
        // A job that was running before the trouble began says nothing of new ones.
        streak.passed_since += u32::from(attempt.started > Some(streak.since));
        if !streak.is_black_hole || streak.passed_since >= PASSES_TO_CLEAR {
            self.streaks.remove(node);
        }
    }

    pub fn black_holes(&self) -> impl Iterator<Item = (&String, &Streak)> {
        self.streaks.iter().filter(|(_, streak)| streak.is_black_hole)
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        let finding = Finding::new(kind::BLACK_HOLE, "failures", "failed one job after another, of several users");
        self.black_holes().map(move |(node, _)| Finding { severity: Severity::High, ..finding.clone() }.on(node))
    }
}

/// By nodes and not by jobs, because a black hole gets most of a user's jobs.
fn fails_elsewhere(lately: Option<&Vec<OnNode>>, node: &str) -> bool {
    let others = || lately.into_iter().flatten().filter(|one| one.node != node).map(|one| one.failed_in_a_row);
    others().filter(|failed| *failed > 0).count() * 2 > others().count()
        && others().fold(0, u32::saturating_add) >= FAILURES_ELSEWHERE
}

#[cfg(test)]
mod simulation;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Ending;

    /// Each word is a user's letter, a node's digit, and `+` for a pass or `-` for a failure.
    fn black_holes(script: &str) -> Vec<String> {
        let now = Time::from_timestamp(1_800_000_000, 0).unwrap();
        let attempt = |(number, word): (usize, &str)| JobAttempt {
            nodes: vec![word[1..2].into()],
            started: Some(now - TimeDelta::seconds(if word.ends_with("old") { 9999 } else { 999 - number as i64 })),
            ended: Some(now - TimeDelta::seconds(999 - number as i64)),
            ..JobAttempt::new("1".parse().unwrap(), &word[..1], Ending::of_status(word.contains('-').into()), "")
        };
        let mut failures = Failures::default();
        failures.take(&Vec::from_iter(script.split_whitespace().enumerate().map(attempt)), 20, now);
        failures.black_holes().map(|(node, _)| node.clone()).collect()
    }

    #[test]
    fn it_takes_twenty_in_a_row_from_three_users() {
        let sixteen = "a1- ".repeat(16);
        assert_eq!(black_holes(&format!("{sixteen} b1- c1- b1- c1-")), ["1"]);
        for rest in ["b1- b1- b1- b1-", "b1+ b1- b1- c1- c1-", "b2- b2- c1- c1-", "a1- a1- a1- b1- c1-"] {
            assert_eq!(black_holes(&format!("{sixteen} {rest}")), [""; 0], "{rest}");
        }
    }

    #[test]
    fn users_whose_jobs_fail_everywhere_blame_no_node_but_two_bad_nodes_do_not_hide_each_other() {
        let two = "a1- b1- c1- a2- b2- c2- ".repeat(9);
        assert_eq!(black_holes(&two), [""; 0]);
        assert_eq!(black_holes(&format!("{two} a3+ b3+ c3+")), ["1", "2"]);
    }

    #[test]
    fn only_new_jobs_that_pass_clear_a_node() {
        let found = "a1- b1- c1- ".repeat(7);
        assert_eq!(black_holes(&format!("{found} a1+old a1+old a1+old a1+ a1+")), ["1"]);
        assert_eq!(black_holes(&format!("{found} a1+ a1+ a1+")), [""; 0]);
    }
}
