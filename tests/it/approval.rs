//! The second person for destructive steps.

use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;

use crate::{
    reboot::{ADMIN, BOOT_ID},
    support::*,
};

const TWO: &str = "destroy_needs_approval = true";

async fn in_state(case: &Case, name: &str, state: &str) -> Value {
    let step = case.step_where(name, |step| step["status"] != "running").await;
    assert_eq!(step["change"]["state"], state, "{step:#}");
    step
}

fn as_lead(service: &Service, case: &Case) -> Case {
    Case { id: case.id, api: service.api(Role::Lead) }
}

fn seen(step: &Value) -> Value {
    json!({"plan_hash": step["change"]["plan_hash"]})
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_job_is_ended_only_after_someone_else_has_approved_that_plan() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    lab.count_changes();
    let mut service = Service::on(&lab, TWO).await;
    let case = service.task("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
    let lead = as_lead(&service, &case);
    let step = in_state(&case, "end_jobs", "proposed").await;
    lead.act(&step, "approve", seen(&step)).await.expect(409);
    case.confirm("end_jobs").await;
    in_state(&case, "end_jobs", "awaiting-approval").await;
    assert_eq!(service.count("SELECT count(*) FROM notices WHERE kind = 'approval'").await, 1);

    let (own_page, leads_page) = (service.signed_in(Role::Operator).await, service.signed_in(Role::Lead).await);
    let (url, hash) = (format!("{}/steps/{}", case.page(), step["id"]), step["change"]["plan_hash"].as_str().unwrap());
    case.act(&step, "approve", seen(&step)).await.expect(403);
    own_page.form(&format!("{url}/approve"), &[("plan_hash", hash)]).await.expect(403);
    lead.act(&step, "approve", json!({"plan_hash": "another"})).await.expect(409);
    lead.try_confirm(&step, json!({})).await.expect(409);
    case.act(&step, "read-back", json!({})).await.expect(409);
    let page = leads_page.get(&case.page()).await.text();
    for shown in [&format!(">scancel {job}</pre>"), "Lost: 1 job", "a test", "Evidence stored first", "/approve"] {
        assert_has(&page, shown);
    }
    assert!(!own_page.get(&case.page()).await.text().contains("/approve"));

    lead.act(&step, "refuse", json!({"reason": " "})).await.expect(422);
    leads_page.form(&format!("{url}/refuse"), &[("reason", "ask its owner first")]).await.expect(303);
    assert_has(&in_state(&case, "end_jobs", "proposed").await["change"]["notice"], "ask its owner first");

    // The next approver sees the refusal, even in a new run.
    case.abandon().await.expect(204);
    case.start("end-jobs", json!({"how": "cancel"})).await;
    case.confirm("end_jobs").await;
    let step = in_state(&case, "end_jobs", "awaiting-approval").await;
    assert_has(&step["change"]["refusals"], "ask its owner first");
    let page = service.signed_in(Role::Admin).await.get(&case.page()).await.text();
    assert_has(page, &format!("<strong>lead has refused Cancel job {job} (plan "));

    // A late approval does not revive the confirmation of someone who has been disabled.
    service.sql("UPDATE users SET disabled = true WHERE name = 'operator'").await;
    lead.act(&step, "approve", seen(&step)).await.expect(204);
    let failed = in_state(&lead, "end_jobs", "dismissed").await;
    assert_has(&failed["summary"], "the account operator was disabled");
    service.sql("UPDATE users SET disabled = false").await;
    case.act(&failed, "retry", json!({})).await.expect(204);

    // Whatever put a change into `confirmed`, the intent looks at the approval itself.
    for flaw in [
        "approved_by = NULL",
        "approved_by = confirmed_by, approved_hash = plan_hash",
        "approved_by = 'lead', approved_hash = 'another'",
        "approved_by = 'viewer', approved_hash = plan_hash",
    ] {
        case.confirm("end_jobs").await;
        let slip = format!(
            "UPDATE changes SET state = 'confirmed', {flaw} WHERE state = 'awaiting-approval';
             UPDATE steps SET status = 'running' WHERE status = 'waiting';
             UPDATE runs SET status = 'active', wake_at = now() WHERE status = 'waiting'"
        );
        sqlx::raw_sql(sqlx::AssertSqlSafe(slip)).execute(service.db()).await.unwrap();
        let failed = in_state(&case, "end_jobs", "dismissed").await;
        assert_has(&failed["summary"], "No valid approval");
        case.act(&failed, "retry", json!({})).await.expect(204);
    }

    // The plan changes under the approval: the cluster has become read-only.
    let step = case.confirm("end_jobs").await;
    service.stop(Signal::SIGTERM);
    std::fs::write(service.file("nodetriage.toml"), lab.config(&format!("{TWO}\nallow_changes = false"))).unwrap();
    service.start().await;
    lead.act(&step, "approve", seen(&step)).await.expect(204);
    let new = in_state(&case, "end_jobs", "proposed").await;
    assert_eq!(new["change"]["approved_by"], Value::Null);
    case.confirm("end_jobs").await;
    in_state(&case, "end_jobs", "awaiting-approval").await;
    lead.act(&step, "approve", seen(&step)).await.expect(409);
    let hash = new["change"]["plan_hash"].as_str().unwrap();
    let url = format!("{}/steps/{}/approve", case.page(), new["id"]);
    leads_page.form(&url, &[("plan_hash", hash)]).await.expect(303);
    in_state(&case, "end_jobs", "by-hand").await;
    assert_eq!((lab.changes(), lab.job_state(&job)), (String::new(), "RUNNING".into()));
    assert_has(case.timeline().await, "lead Approved: ");
    assert_has(leads_page.get("/review/audit?topic=change&who=operator").await.text(), &format!("scancel {job}"));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn confirming_in_advance_drains_and_fences_but_does_not_reboot() {
    let lab = Lab::slurm();
    let boot = lab.sh("node02", BOOT_ID);
    let service = Service::on(&lab, &format!("{ADMIN}\n{TWO}")).await;
    let case = service.task("safe-reboot", json!({"nodes": "node02", "reason": "new kernel"})).await;
    case.answer("consent", json!({"choice": "advance"})).await;
    let step = in_state(&case, "reboot", "awaiting-approval").await;
    case.act(&step, "approve", seen(&step)).await.expect(403);
    assert_eq!(lab.sh("node02", BOOT_ID), boot);
    assert_eq!(service.count("SELECT count(*) FROM notices WHERE kind <> 'ready'").await, 1);

    as_lead(&service, &case).act(&step, "approve", seen(&step)).await.expect(204);
    case.step("reboot", "done").await;
    assert_ne!(lab.sh("node02", BOOT_ID), boot);
}
