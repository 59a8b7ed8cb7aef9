//! How much of a cluster may be touched at once. Putting nodes back is never limited.

use std::collections::BTreeSet;

use sqlx::PgConnection;

use crate::{
    cluster::{IncidentId, Plan, Problem, Service, StepId, words},
    fleet::Cluster,
    register,
};

pub async fn exceeded(
    db: &mut PgConnection,
    cluster: &Cluster,
    incident: IncidentId,
    step: StepId,
    plan: &Plan,
) -> sqlx::Result<Option<Problem>> {
    // A node that we had out may go out again: its test has failed. A task closes itself once it has put its
    // nodes back, so the second drain may belong to another incident.
    let had_out: Vec<String> = sqlx::query_scalar!(
        "SELECT register.node FROM register LEFT JOIN locks USING (cluster, node)
         WHERE register.cluster = $3 AND kind = $2 AND closed_how IS DISTINCT FROM 'never made'
           AND coalesce(locks.incident_id, $1) = $1
           AND (locks.incident_id = register.incident_id OR closed_how = 'undone' AND closed_at > now() - interval '1 hour')",
        incident.0,
        register::DRAIN,
        &cluster.name,
    )
    .fetch_all(&mut *db)
    .await?;
    let limited = plan.targets.iter().filter(|target| match target.service {
        Service::Unchanged => true,
        Service::TakesOut => !had_out.contains(&target.key),
        Service::PutsBack => false,
    });
    let limited: Vec<_> = limited.collect();
    let touched = BTreeSet::from_iter(limited.iter().flat_map(|target| &target.nodes)).len();
    let settings = &cluster.settings;
    // One wide job cannot be ended in parts.
    if limited.len() > 1 && touched > settings.max_nodes_per_step {
        let what = format!("This step would touch {touched} nodes, and the limit is {}.", settings.max_nodes_per_step);
        return Ok(Some(Problem::new(what, "Work on fewer at a time, or raise `max_nodes_per_step`.")));
    }
    let leaving: Vec<_> =
        limited.iter().filter(|target| target.service == Service::TakesOut).map(|target| &*target.key).collect();
    if leaving.is_empty() {
        return Ok(None);
    }
    // A confirmed change counts before it reaches the register, or two of them could pass together.
    let out: i64 = sqlx::query_scalar!(
        r#"SELECT count(*) AS "count!" FROM (
             SELECT node FROM register WHERE cluster = $1 AND kind = $2 AND closed_at IS NULL AND change_id IS NOT NULL
             UNION SELECT target->>'key'
             FROM changes JOIN incidents ON incidents.id = incident_id, jsonb_array_elements(plan->'targets') target
             WHERE settled_at IS NULL AND state IN ('confirmed', 'awaiting-approval') AND cluster = $1
               AND step_id <> $3 AND target->>'service' = 'takes-out'
             UNION SELECT unnest($4::text[])) AS nodes"#,
        &cluster.name,
        register::DRAIN,
        step.0,
        leaving as _,
    )
    .fetch_one(db)
    .await?;
    Ok((out as usize > settings.max_nodes_out).then(|| {
        let out = words::count(out as usize, "node");
        let what =
            format!("With this step we would have {out} out of service, and the limit is {}.", settings.max_nodes_out);
        Problem::new(what, "Put other nodes back first, or raise `max_nodes_out`.")
    }))
}
