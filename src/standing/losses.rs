//! What was lost, and by whose hand.

use indexmap::IndexMap;

use super::facts::Facts;
use crate::{cluster::JobAction, incident::jobs::Fate};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum How {
    /// By us. Without an action, it went with its node when we rebooted that, or the like.
    Ended(Option<JobAction>),
    /// We sent the command, and no read-back has shown its effect.
    NotSeenToEnd,
    ProcessKilled,
    /// We restarted a daemon that kills what is left of a job which the scheduler has given up.
    RemainsKilled,
    /// By the fault. Each names the node that was down, if the sweep saw which.
    FailedWithNode(Option<String>),
    RequeuedFromNode(String),
    LeftOnDeadNode(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lost {
    /// A pid, for a process.
    pub id: String,
    pub is_process: bool,
    pub name: String,
    pub owner: String,
    pub how: How,
    /// Known only for a job that we ended: the sweep does not see the moment at which a node dies.
    pub core_hours: f64,
    /// The fault took it, and no notice has said so yet.
    pub untold: bool,
}

pub(super) fn of(facts: &Facts) -> Vec<Lost> {
    // A job on several nodes is a loss of each of them, and a failed change may be tried again.
    let mut ours = IndexMap::new();
    for deed in &facts.deeds {
        for (loss, was_seen) in &deed.losses {
            let how = match was_seen {
                false => How::NotSeenToEnd,
                true if loss.is_remains => How::RemainsKilled,
                true if loss.is_process => How::ProcessKilled,
                true => How::Ended(deed.job_action),
            };
            let core_hours = if matches!(how, How::Ended(_)) { loss.core_hours(deed.at) } else { 0.0 };
            let (id, name, owner) = (loss.job.clone(), loss.name.clone(), loss.owner.clone());
            let lost = Lost { id, is_process: loss.is_process, name, owner, how, core_hours, untold: false };
            let known = ours.entry((&loss.job, loss.started, loss.is_process, loss.is_remains)).or_insert(lost.clone());
            if known.how == How::NotSeenToEnd {
                *known = lost;
            }
        }
    }
    let ended = ours.iter().filter(|(_, lost)| matches!(lost.how, How::Ended(_)));
    let ended: std::collections::HashSet<_> = ended.map(|((job, started, ..), _)| (*job, *started)).collect();
    let by_the_fault = facts.jobs.iter().filter(|job| !ended.contains(&(&job.job, job.started))).filter_map(|job| {
        let how = match (job.fate?, job.down_node.clone()) {
            (Fate::LostWithNode, node) => How::FailedWithNode(node),
            (Fate::Requeued, Some(node)) => How::RequeuedFromNode(node),
            (Fate::Left, Some(node)) => How::LeftOnDeadNode(node),
            _ => return None,
        };
        let (id, name, owner) = (job.job.clone(), job.name.clone(), job.owner.clone());
        Some(Lost { id, is_process: false, name, owner, how, core_hours: 0.0, untold: !job.told })
    });
    let mut all = Vec::from_iter(by_the_fault);
    all.extend(ours.values().cloned());
    all
}
