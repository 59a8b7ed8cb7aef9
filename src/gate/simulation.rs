//! A simulator of a month on 1,000 nodes. It drives the rules of policies, without a database or a scheduler.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::Advance;
use crate::cluster::{
    Commands, Loss, Node, NodeState, Plan, Reason, Target, kind,
    policy::{Ledger, Policy},
};

const NODES: usize = 1000;
const TICKS_A_DAY: usize = 144;

#[derive(Clone, Default)]
struct Simulated {
    has_job: bool,
    broke_at: Option<usize>,
    has_persons_drain: bool,
    /// The steps of its repair that are still to be sent: a drain, a reboot and a resume.
    steps_left: u8,
}

impl Simulated {
    fn is_out(&self) -> bool {
        self.has_persons_drain || matches!(self.steps_left, 1 | 2)
    }
}

/// As the operations plan it: a reboot lists the job that it would lose, and a person's drain is a warning.
fn plan(name: &str, node: &Simulated) -> Plan {
    let mut target =
        Target { nodes: vec![name.into()], ..Target::new(name, name, Commands::on_head(String::new(), String::new())) };
    let job = crate::cluster::Job::bare("1".parse().unwrap(), "kim", crate::cluster::JobState::Running, "");
    target.loss.extend((node.steps_left == 2 && node.has_job).then(|| Loss::of(&job)));
    target.warnings.extend(node.has_persons_drain.then(|| "A person has drained it.".into()));
    Plan { targets: vec![target], destination: ("head".into(), true), ..Plan::default() }
}

#[test]
fn no_job_is_lost_no_drain_is_lifted_and_no_budget_is_exceeded() {
    let policy = Policy { max_out_percent: 2, ..Policy::new("night", vec![kind::HEALTH.into()], "alice") };
    let (mut random, mut nodes) = (StdRng::seed_from_u64(17), vec![Simulated::default(); NODES]);
    let (mut taken, mut stop, mut reset_at) = (Vec::<(usize, String)>::new(), None, 0);
    let (mut mended, mut left_to_a_person, mut trips, mut capped) = (0, 0, 0, 0);
    for now in 0..30 * TICKS_A_DAY {
        let rack = if random.random_bool(0.002) { 20 } else { usize::from(random.random_bool(0.12)) };
        // Some nodes fail again and again.
        let first = random.random_range(0..if now % 3 == 0 { 5 } else { NODES - rack });
        nodes[first..first + rack].iter_mut().for_each(|node| node.broke_at = node.broke_at.or(Some(now)));
        for node in &mut nodes {
            // People drain, resume and mend nodes, and a job can start whenever one is open.
            let busy = node.broke_at.is_some();
            node.has_persons_drain = random.random_bool(if node.has_persons_drain {
                0.98
            } else if busy {
                0.03
            } else {
                0.0003
            });
            node.has_job = random.random_bool(if node.has_job || !node.is_out() { 0.7 } else { 0.02 });
            if node.broke_at.is_some_and(|at| now - at > TICKS_A_DAY / 3) && node.steps_left == 0 {
                node.broke_at = None;
            }
        }
        if now % TICKS_A_DAY == 0 && stop.take().is_some() {
            reset_at = now;
        }
        let lately = |taken: &[(usize, String)]| {
            Vec::from_iter(taken.iter().filter(|(at, _)| now - at < TICKS_A_DAY).map(|(_, node)| node.clone()))
        };
        let failing_together =
            nodes.iter().filter(|node| node.broke_at.is_some_and(|at| now - at < 2 && at >= reset_at)).count();
        if let Some(why) = policy.trip(&Ledger { failing_together, ..Ledger::default() }).filter(|_| stop.is_none()) {
            (stop, trips) = (Some(why), trips + 1);
        }
        for place in 0..NODES {
            if nodes[place].broke_at.is_none() {
                continue;
            }
            let (names, out) = ([place.to_string()], nodes.iter().filter(|node| node.is_out()).count());
            let node = &mut nodes[place];
            let reason = node.has_persons_drain.then(|| Reason { text: "fan".into(), ..Reason::default() });
            let seen = Node { closed: node.has_persons_drain, state: NodeState::Idle, reason, ..Node::default() };
            let ledger = Ledger { stop: stop.clone(), own: lately(&taken), all: lately(&taken), ..Ledger::default() };
            if node.broke_at == Some(now) && !seen.is_held_by_a_person() && policy.admit(&names, &ledger).is_ok() {
                assert!(stop.is_none() && !ledger.all.contains(&names[0]) && ledger.own.len() < 10);
                taken.push((now, names[0].clone()));
                node.steps_left = 3;
            }
            if node.steps_left == 0 {
                continue;
            }
            let advance =
                serde_json::json!({"by": "alice", "nodes": names, "destination": ["head", true], "policy": "night"});
            let is_covered = serde_json::from_value::<Advance>(advance).unwrap().covers(&plan(&names[0], node), &[]);
            let is_capped = policy.over_the_cap(out, usize::from(node.steps_left == 3), NODES).is_some();
            if !is_covered || is_capped || stop.is_some() {
                (node.steps_left, left_to_a_person, capped) =
                    (0, left_to_a_person + 1, capped + usize::from(is_capped));
                continue;
            }
            assert!(
                !(node.has_persons_drain || node.steps_left == 2 && node.has_job) && (node.steps_left < 3 || out < 20)
            );
            node.steps_left -= 1;
            if node.steps_left == 0 {
                (node.broke_at, mended) = (None, mended + 1);
            }
        }
    }
    let counts = [mended, left_to_a_person, trips, capped];
    assert!(counts.iter().all(|count| *count > 0), "the month has not tried everything: {counts:?}");
}
