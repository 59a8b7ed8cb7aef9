//! A read-back is a whole read of its targets, so it can show that a trouble is gone.

use super::{ChangeRecord, State};
use crate::{
    cluster::{JobAction, Service, Target, kind},
    incident::episodes::{Mend, Subject},
    register,
};

/// Silence is left out: it takes the scheduler minutes to see it again, so a sweep sees it gone.
const ENDED_BY_A_RESUME: &[&str] =
    &[kind::DRAINED, kind::OFFLINE, kind::LOW_MEMORY, kind::PROLOG_ERROR, kind::KILL_TASK_FAILED, kind::QUEUE_ERROR];

impl ChangeRecord {
    pub fn mends(&self) -> Vec<Mend> {
        let Some(at) = self.reached_since.filter(|_| self.state == State::Succeeded) else { return Vec::new() };
        let ends_a_hold = matches!(self.job_action(), Some(JobAction::Release | JobAction::Cancel));
        let mend = |target: &Target| {
            let key = target.key.clone();
            let (subject, kinds) = match (target.service, target.lifts.as_deref()) {
                (Service::PutsBack, Some(register::DRAIN)) => (Subject::Node(key), ENDED_BY_A_RESUME),
                (Service::PutsBack, None) => (Subject::Node(key), &[kind::QUEUE_ERROR][..]),
                _ if ends_a_hold => (Subject::Job(key), &[kind::HELD_JOBS][..]),
                _ => return None,
            };
            Some(Mend { subject, kinds, at })
        };
        self.plan.targets.iter().filter_map(mend).collect()
    }
}
