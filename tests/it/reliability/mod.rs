//! What `docs/reliability.md` says.

mod backup;
mod crashes;
mod default_timers;
mod full_disk;
mod limits;
mod logged_errors;
mod storm;
mod two_instances;

use crate::support::*;

async fn until_counted(service: &Service, query: &'static str, wanted: i64) {
    eventually(&format!("`{query}` is {wanted}"), async || match service.count(query).await {
        count if count == wanted => Ok(()),
        count => Err(count.to_string()),
    })
    .await;
}

async fn drain(service: &Service, node: &str) -> Case {
    service.task("drain", json!({"nodes": node, "reason": "fan"})).await
}
