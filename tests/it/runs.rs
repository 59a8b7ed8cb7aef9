use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;

use crate::support::*;

#[tokio::test]
async fn a_step_can_be_retried_skipped_handed_over_and_abandoned_across_a_restart() {
    let mut service = Service::offline().await;
    let case = service.open(json!({"jobs": "7"})).await;
    let first = case.step("record", "failed").await;
    service.stop(Signal::SIGKILL);
    service.start().await;

    case.act(&first, "retry", json!({})).await.expect(204);
    case.act(&first, "retry", json!({})).await.expect(409);
    let second = case.step("record", "failed").await;
    assert_ne!(first["id"], second["id"]);
    let browser = service.signed_in(Role::Operator).await;
    let hand_over = format!("{}/runs/{}/hand-over", case.page(), case.read().await["runs"][0]["id"]);
    browser.form(&hand_over, &[("to", "viewer")]).await.expect(422);
    browser.form(&hand_over, &[("to", " Lead ")]).await.expect(303);
    assert_eq!(case.read().await["owner"], "lead");
    case.act(&second, "skip", json!({"reason": " "})).await.expect(422);
    case.act(&second, "skip", json!({"reason": "no route"})).await.expect(204);
    assert_eq!(case.ended().await, ["succeeded"]);

    case.start("end-jobs", json!({"how": "Cancel"})).await;
    let gate = case.step("end_jobs", "failed").await;
    assert_has(case.act(&gate, "skip", json!({"reason": "hurry"})).await.expect(409).text(), "cannot be skipped");
    case.abandon().await.expect(204);
    case.act(&gate, "retry", json!({})).await.expect(409);
    let timeline = case.timeline().await;
    for event in ["Tried again", "to lead", "Skipped: no route", "Abandoned “Cancel or requeue jobs”: enough"] {
        assert_has(&timeline, event);
    }
}

#[tokio::test]
async fn the_catalogue_gives_each_step_its_effect() {
    let service = Service::offline().await;
    let listed = service.api(Role::Viewer).get("/api/v1/runbooks").await.json();
    let undrain = items(&listed["runbooks"]).iter().find(|book| book["id"] == "undrain").unwrap();
    let effect = |id: &str| items(&undrain["steps"]).iter().find(|step| step["id"] == id).unwrap()["effect"].clone();
    assert_eq!(undrain["scheduler"], "slurm");
    assert_eq!(["jobs", "end_jobs", "resume"].map(effect), ["read", "destroy", "change"]);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_run_waits_runs_children_in_turn_and_undoes_from_its_own_copy() {
    let runbook = "
format: 1
id: own
title: Maintenance
params: {nodes: nodes}
steps:
  - {id: drain, run: drain, each: params.nodes, with: {nodes: item, reason: \"'work on ' ~ item\"}}
  - {id: spare, act: scheduler.drain, with: {nodes: \"'node03'\", reason: \"'spare'\"}}
  - {id: hasty, wait: {probe: scheduler.jobs_on, until: result.empty, deadline: 1s}, on_fail: continue}
  - {id: empty, wait: {probe: scheduler.jobs_on, until: result.empty, deadline: 14d}, when: not hasty.ok}
  - {id: back, undo: spare}
  - {id: stop, end: failed}";
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    let mut service = Service::on(&lab, "").await;
    let case = service.task_from_file(runbook, "node[01-02]").await;
    for node in ["node01", "node02"] {
        let step = case
            .step_where("drain", |step| step["status"] == "waiting" && step["change"]["targets"][0]["key"] == node)
            .await;
        assert_eq!(lab.node_state("node02"), "MIXED");
        case.try_confirm(&step, json!({})).await.expect(204);
    }
    case.carry_out("spare").await;
    case.step_where("empty", |step| step["certainty"] == "found").await;

    service.stop(Signal::SIGKILL);
    lab.sh("head", &format!("scancel {job}"));
    service.start().await;
    case.carry_out("back").await;
    assert_eq!(case.ended().await, ["failed", "succeeded", "succeeded"]);
    assert_eq!(lab.sh("head", "sinfo -h -t drained -o %N"), "node[01-02]");
}
