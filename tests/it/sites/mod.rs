//! Sites that are not like the plain lab: other set-ups of Slurm and HTCondor, and a real kernel.

mod htcondor;
mod slurm;
mod virtual_machine;
mod virtual_machine_soak;

use crate::support::*;

/// Stores the job's evidence, which must be whole, and returns all of it.
async fn evidence_of(service: &Service, job: &str) -> String {
    let case = service.task("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
    assert_eq!(
        case.step("end_jobs", "waiting").await["change"]["missing_evidence"],
        json!([]),
        "{}",
        case.timeline().await
    );
    let stored = case.raw_evidence().await;
    close(&case).await;
    stored
}

/// The pids that no live job owns, and what the reading says of them.
async fn strays(service: &Service, node: &str) -> (Vec<String>, String) {
    let case = service.task("stray-processes", json!({"nodes": node})).await;
    let summary = case.step("processes", "done").await["summary"].to_string();
    let rows = case.step("decide", "waiting").await["question"]["rows"].clone();
    close(&case).await;
    (items(&rows).iter().map(|key| key.as_str().unwrap().split('/').nth(1).unwrap().into()).collect(), summary)
}

async fn close(case: &Case) {
    case.abandon().await.expect(204);
    case.post("/resolve", json!({"cause": "a test"})).await;
}
