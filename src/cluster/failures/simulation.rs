//! A simulator of a cluster's jobs, for the detector's misses and false alarms. docs/jobs.md describes it.

use std::collections::HashSet;

use chrono::TimeDelta;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::Failures;
use crate::cluster::{Ending, JobAttempt, Time};

const USERS: usize = 200;
const LOOKS_TO_MISS: usize = 5;
const LOOKS_A_DAY: usize = 720;

#[derive(Debug, Default, PartialEq)]
struct Score {
    jobs: usize,
    bad_nodes: usize,
    /// Found by a later sweep than the one at which it was due.
    late: usize,
    misses: usize,
    false_alarms: usize,
}

/// A node that fails every job, and what it has failed so far.
struct Hole {
    node: usize,
    failed: usize,
    users: HashSet<usize>,
    looks_overdue: usize,
}

fn simulate(seed: u64, nodes: usize, days: usize) -> Score {
    let (mut random, mut score, mut failures) = (StdRng::seed_from_u64(seed), Score::default(), Failures::default());
    let usual_rate = Vec::from_iter((0..USERS).map(|user| [0.01, 0.02, 0.05, 0.05, 0.1, 0.3][user % 6]));
    let (mut broken_until, mut holes) = ([0; USERS], Vec::<Hole>::new());
    let mut now = Time::from_timestamp(1_800_000_000, 0).unwrap();
    let per_thousand_nodes = |a_day: f64| a_day * nodes as f64 / 1000.0 / LOOKS_A_DAY as f64;
    for look in 0..days * LOOKS_A_DAY {
        now += TimeDelta::minutes(2);
        // A few users own most of the jobs.
        let any_user = |random: &mut StdRng| (random.random::<f64>().powi(3) * USERS as f64) as usize;
        if random.random_bool(per_thousand_nodes(5.0)) {
            broken_until[any_user(&mut random)] = look + random.random_range(5..180);
        }
        if random.random_bool(per_thousand_nodes(3.0)) {
            holes.push(Hole {
                node: random.random_range(0..nodes),
                failed: 0,
                users: HashSet::new(),
                looks_overdue: 0,
            });
        }
        // Each is a node, a user, and whether the job itself is at fault.
        let mut jobs =
            Vec::from_iter((0..nodes / 7).map(|_| (random.random_range(0..nodes), any_user(&mut random), false)));
        for hole in &holes {
            let users = [(); 3].map(|()| any_user(&mut random));
            jobs.extend((0..random.random_range(2..60)).map(|_| (hole.node, users[random.random_range(0..3)], false)));
        }
        if random.random_bool(per_thousand_nodes(20.0)) {
            let (user, first, width) =
                (any_user(&mut random), random.random_range(0..nodes), random.random_range(1..=4));
            let place = random.random_range(0..=jobs.len());
            let array = (0..random.random_range(10..200)).map(|task| ((first + task % width) % nodes, user, true));
            jobs.splice(place..place, array);
        }
        let mut attempts = Vec::new();
        for (node, user, is_faulty) in jobs {
            let is_faulty = is_faulty || broken_until[user] > look;
            let hole = holes.iter_mut().find(|hole| hole.node == node);
            let fails = is_faulty || hole.is_some() || random.random_bool(usual_rate[user]);
            if let Some(hole) = hole.filter(|_| !is_faulty) {
                hole.failed += 1;
                hole.users.insert(user);
            }
            let attempt = JobAttempt::new("1".parse().unwrap(), &user.to_string(), Ending::of_status(fails.into()), "");
            attempts.push(JobAttempt {
                nodes: vec![node.to_string()],
                started: Some(now),
                ended: Some(now),
                ..attempt
            });
        }
        score.jobs += attempts.len();
        failures.take(&attempts, 20, now);
        // Someone mends each node that is found.
        let found = Vec::from_iter(failures.black_holes().map(|(node, _)| node.parse::<usize>().unwrap()));
        score.false_alarms += found.iter().filter(|node| holes.iter().all(|hole| hole.node != **node)).count();
        for hole in holes.iter_mut().filter(|hole| !found.contains(&hole.node)) {
            hole.looks_overdue += usize::from(hole.failed >= 20 && hole.users.len() >= 3);
        }
        for hole in holes.extract_if(.., |hole| found.contains(&hole.node) || hole.looks_overdue > LOOKS_TO_MISS) {
            score.bad_nodes += 1;
            score.late += usize::from(found.contains(&hole.node) && hole.looks_overdue > 0);
            score.misses += usize::from(!found.contains(&hole.node));
            failures.streaks.remove(&hole.node.to_string());
        }
        failures.streaks.retain(|_, streak| !streak.is_black_hole);
    }
    score
}

#[test]
fn three_days_of_a_thousand_nodes() {
    let score = simulate(1, 1000, 3);
    assert!(score.bad_nodes > 0 && (score.misses, score.false_alarms) == (0, 0), "{score:?}");
}

mod soak {
    #[test]
    #[ignore = "part of make soak"]
    fn six_months_of_a_thousand_nodes() {
        let months = Vec::from_iter((1..=6).map(|seed| super::simulate(seed, 1000, 30)));
        println!("{months:#?}");
        assert!(months.iter().map(|month| month.false_alarms).sum::<usize>() < months.len());
        assert!(months.iter().all(|month| month.misses == 0));
    }
}
