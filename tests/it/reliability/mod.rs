//! What `docs/reliability.md` says.

mod backup;
mod cleaned_tmp;
mod crashes;
mod default_timers;
mod double_clicks;
mod full_disk;
mod limits;
mod logged_errors;
mod renamed_cluster;
mod storm;
mod two_instances;

pub use storm::ADD_ABSENT_NODES;

use crate::support::*;

async fn until_counted(service: &Service, query: &'static str, wanted: i64) {
    eventually(&format!("`{query}` is {wanted}"), async || match service.count(query).await {
        count if count == wanted => Ok(()),
        count => Err(count.to_string()),
    })
    .await;
}

/// Each start of an instance asks for a sweep.
async fn until_no_sweep_is_due(service: &Service) {
    until_counted(service, "SELECT count(*) FROM sweeps WHERE lease_until IS NOT NULL OR due_at <= now()", 0).await;
}

async fn drain(service: &Service, node: &str) -> Case {
    service.task("drain", json!({"nodes": node, "reason": "fan"})).await
}
