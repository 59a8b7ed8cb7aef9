//! A policy's authority. It is checked when it confirms a plan, and again in the transaction that stores the intent.

use sqlx::PgConnection;

use crate::{
    cluster::{IncidentId, Plan, Service, policy::Mode},
    fleet::Cluster,
    inventory::downtimes,
    policies,
};

/// Why this plan must wait for a person. The caller holds the cluster's turn.
pub(super) async fn hindrance(
    db: &mut PgConnection,
    cluster: &Cluster,
    incident: IncidentId,
    name: &str,
    plan: &Plan,
) -> sqlx::Result<Option<String>> {
    let policy = cluster.settings.policies.iter().find(|policy| policy.name == name && policy.mode == Mode::Act);
    let Some(policy) = policy else { return Ok(Some("The configuration no longer lets it act.".into())) };
    let ledger = policies::ledger(db, &cluster.name, policy).await?;
    let leaving = plan.targets.iter().filter(|target| target.service == Service::TakesOut);
    let (out, more, all) =
        policies::share_out(db, &cluster.name, &Vec::from_iter(leaving.map(|own| own.key.clone()))).await?;
    let nodes = Vec::from_iter(plan.targets.iter().flat_map(|target| target.nodes.clone()));
    let in_a_downtime = downtimes::among(db, &cluster.name, &nodes, chrono::Utc::now()).await?;
    let reasons = [
        (!in_a_downtime.is_empty()).then(|| "Its nodes are in a downtime.".into()),
        policies::fault(db, &cluster.settings, policy).await?,
        ledger.stop.map(|why| format!("It is stopped. {why}")),
        (!policies::has_taken(db, incident, name).await?).then(|| "It has not taken this incident on.".into()),
        (ledger.own.len() > policy.max_per_day).then(|| policy.over_budget()),
        policy.over_the_cap(out, more, all),
    ];
    Ok(reasons.into_iter().flatten().next())
}
