//! One module for each promise of `docs/promises.md`. The Torque of `on_each_scheduler` is a simulator.

mod at_most_once;
mod cluster;
mod evidence_first;
mod nothing_left_behind;
mod one_hand;
mod read_back;
mod read_only;
mod record_stands;
mod unknown_is_not_none;
mod what_was_confirmed;

use cluster::{Cluster, on_each_scheduler};

use crate::support::*;

/// Lets `read_back_timeout` pass at once, and returns the step when it has this status. A short timeout
/// would also cut off the read-backs that are meant to succeed.
pub async fn outlast_the_read_back(service: &Service, case: &Case, step: &str, status: &str) -> Value {
    let age = "WITH aged AS (UPDATE changes SET checking_since = now() - interval '1 day' WHERE state = 'checking' RETURNING id)
               SELECT count(*) FROM aged";
    let aged = async || if service.count(age).await == 1 { Ok(()) } else { Err(case.timeline().await) };
    eventually("the change is being read back", aged).await;
    case.step(step, status).await
}

/// A running job, and an incident that waits for the confirmation to cancel it.
async fn about_to_cancel(settings: &str) -> (Lab, Service, Case, String) {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    lab.count_changes();
    let service = Service::on(&lab, settings).await;
    let case = service.task("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
    case.step("end_jobs", "waiting").await;
    (lab, service, case, job)
}

async fn about_to_drain(settings: &str) -> (Lab, Service, Case) {
    let lab = Lab::slurm();
    lab.count_changes();
    let service = Service::on(&lab, settings).await;
    let case = service.task("drain", json!({"nodes": "node02", "reason": "fan"})).await;
    case.step("drain", "waiting").await;
    (lab, service, case)
}

const DRAIN: &str = "scontrol update NodeName=node02 State=DRAIN Reason=#1 fan (nodetriage)";
