//! A confirmation given once, in advance, for work that loses no job on a fixed list of nodes.

use serde::{Deserialize, Serialize};
use sqlx::{Acquire, PgConnection};

use super::people::Authority;
use super::{Passage, people};
use crate::{
    auth::{Role, accounts},
    cluster::{Change, Effect, policy::Policy},
    cluster::{Need, Plan},
    error::{Error, Result},
    fleet::Cluster,
    incident::Incident,
    incident::timeline::{self, Kind, NewEntry},
};

/// What a policy may confirm, beside the steps of a safe reboot.
const REPAIRS: [&str; 6] = [
    "scheduler.resume",
    "slurm.restart_slurmd",
    "slurm.restart_munge",
    "slurm.test_job",
    "gridengine.clear_error",
    crate::health::GPU_RESET,
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Advance {
    by: String,
    nodes: Vec<String>,
    /// As in a plan: what was agreed for a read-only cluster must not be sent later.
    destination: (String, bool),
    /// It is this policy's, and `by` is the policy's owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    policy: Option<String>,
    /// The hashes of the site's scripts that the person was shown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    scripts: Vec<String>,
    /// The changes that it is limited to, if any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    only: Vec<String>,
}

impl Advance {
    pub fn new(by: &str, cluster: &Cluster, nodes: Vec<String>) -> Self {
        let destination = (cluster.head.to_string(), cluster.settings.allow_changes);
        Self { by: by.into(), nodes, destination, policy: None, scripts: Vec::new(), only: Vec::new() }
    }

    pub fn of_policy(policy: &Policy, cluster: &Cluster, nodes: Vec<String>) -> Self {
        Self { policy: Some(policy.name.clone()), ..Self::new(&policy.owner, cluster, nodes) }
    }

    pub fn with_scripts(self, scripts: Vec<String>) -> Self {
        Self { scripts, ..self }
    }

    pub fn only_for(self, only: Vec<String>) -> Self {
        Self { only, ..self }
    }

    pub fn is_a_policys(&self) -> bool {
        self.policy.is_some()
    }

    fn is_for(&self, change: &dyn Change, plan: &Plan) -> bool {
        match (&plan.script, self.is_a_policys()) {
            _ if !self.only.is_empty() && !self.only.iter().any(|own| own == change.name()) => false,
            // Without a read-back, only a person can say whether it has worked.
            (Some(_), _) if plan.check.is_none() => false,
            (Some(script), true) => script.effect == Effect::Change,
            (Some(script), false) => self.scripts.contains(&script.sha256),
            (None, is_a_policys) => {
                change.may_be_confirmed_in_advance() || (is_a_policys && REPAIRS.contains(&change.name()))
            }
        }
    }

    /// One that covers nothing. Its run still tells people when it stops.
    pub fn void(&self) -> Self {
        Self { nodes: Vec::new(), ..self.clone() }
    }

    /// Anything that a person would have to weigh is left to a person.
    pub(super) fn covers(&self, plan: &Plan, unmet: &[Need]) -> bool {
        plan.destination == self.destination
            && unmet.is_empty()
            && plan.targets.iter().all(|target| {
                target.loss.is_empty()
                    && target.warnings.iter().all(|warning| self.is_a_policys() && plan.routine.contains(warning))
                    && target.other_reasons.is_empty()
                    && target.locks.is_empty()
                    && !target.nodes.is_empty()
                    && target.nodes.iter().all(|node| self.nodes.contains(node))
            })
    }
}

impl Passage<'_> {
    /// Confirms the plan just proposed, if the advance covers it. The caller holds the cluster's turn.
    pub(super) async fn confirm_in_advance(
        &self,
        db: &mut PgConnection,
        incident: &Incident,
        plan: &Plan,
        unmet: &[Need],
    ) -> Result<bool> {
        let covering = |advance: &&Advance| advance.is_for(self.change, plan) && advance.covers(plan, unmet);
        let Some(advance) = self.advance.filter(covering) else { return Ok(false) };
        // A second try follows a failure, and so could be a second sending.
        let tries = sqlx::query_scalar!(
            r#"SELECT count(*) AS "tries!" FROM steps JOIN steps own USING (run_id, position) WHERE own.id = $1"#,
            self.step.0,
        );
        let tries: i64 = tries.fetch_one(&mut *db).await?;
        let by = accounts::active(db, &advance.by).await?.filter(|by| by.role >= Role::Operator);
        let Some(by) = by.filter(|_| tries == 1) else { return Ok(false) };
        if let Some(policy) = &advance.policy
            && let Some(why) = super::policy::hindrance(db, self.cluster, incident.id, policy, plan).await?
        {
            let summary = format!("Left “{}” to a person. {why}", plan.title);
            timeline::add(db, incident.id, NewEntry::new(&Policy::byline(policy), Kind::Run, summary)).await?;
            return Ok(false);
        }
        let authority =
            advance.policy.as_deref().map_or(Authority::InAdvance(&by), |name| Authority::Policy(name, &by));
        let mut attempt = db.begin().await?;
        match people::confirm_in_advance(&mut attempt, self.cluster, incident, self.step, authority).await {
            Ok(()) => Ok(attempt.commit().await.map(|()| true)?),
            Err(Error::Database(error)) => Err(error.into()),
            // The person who is asked instead meets the same refusal, with its reason.
            Err(_) => Ok(attempt.rollback().await.map(|()| false)?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Commands, Loss, Target};

    #[test]
    fn only_a_plain_plan_on_the_named_nodes_is_covered() {
        let (by, nodes, destination) = ("a".into(), vec!["n1".into()], ("head".into(), true));
        let advance = Advance { by, nodes, destination, policy: None, scripts: Vec::new(), only: Vec::new() };
        let plain =
            Target { nodes: vec!["n1".into()], ..Target::new("n1", "n1", Commands::on_head("g".into(), "c".into())) };
        let plan = |target| Plan { targets: vec![target], destination: ("head".into(), true), ..Plan::default() };
        assert!(advance.covers(&plan(plain.clone()), &[]));

        let text = String::new;
        let loss = Loss {
            job: text(),
            name: text(),
            owner: text(),
            cores: 1,
            started: None,
            is_process: false,
            is_remains: false,
        };
        for other in [
            Target { loss: vec![loss], ..plain.clone() },
            Target { warnings: vec![text()], ..plain.clone() },
            Target { other_reasons: vec![text()], ..plain.clone() },
            Target { locks: vec![text()], ..plain.clone() },
            Target { nodes: vec![], ..plain.clone() },
            Target { nodes: vec!["n1".into(), "n2".into()], ..plain.clone() },
        ] {
            assert!(!advance.covers(&plan(other.clone()), &[]), "{other:?}");
        }
        let unmet = Need { probe: text(), item: text(), subject: text(), label: text() };
        assert!(!advance.covers(&plan(plain.clone()), &[unmet]));
        assert!(!advance.covers(&Plan { destination: ("head".into(), false), ..plan(plain) }, &[]));
    }
}
