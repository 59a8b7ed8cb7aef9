//! “Skip this step” never gets past a safeguard unsaid.

use nodetriage::for_tests::Role;

use crate::{
    reboot::{ADMIN, BOOT_ID},
    support::*,
};

fn hurry() -> Value {
    json!({"reason": "in a hurry"})
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_node_with_a_stuck_process_needs_a_tick_however_it_is_resumed() {
    let lab = Lab::slurm();
    lab.run(&["stage", "kill-task-failed", "node02"]);
    let service = Service::on(&lab, "").await;
    let case = service.found("kill-task-failed").await;
    case.answer("decide", json!({"cause": "a hung mount"})).await;
    let gone = case.step_where("gone", |step| step["certainty"] == "found").await;
    case.act(&gone, "skip", hurry()).await.expect(204);
    let after_skip = case.step("resume", "waiting").await;
    assert_has(&after_skip["change"]["targets"][0]["warnings"], "operator skipped “Wait until they are gone”");
    service.task("resume", json!({"nodes": "node02"})).await;
    let plain = case.step_where("resume", |step| step["status"] == "waiting" && step["id"] != after_skip["id"]).await;
    for step in [after_skip, plain] {
        assert_has(&step["change"]["targets"][0]["other_reasons"], "could not kill are still on node02");
        case.try_confirm(&step, json!({})).await.expect(422);
    }
    assert_has(lab.node_state("node02"), "DRAIN");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn neither_the_pause_of_a_reboot_nor_the_reboot_itself_can_be_skipped() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, ADMIN).await;
    let case = service.task("safe-reboot", json!({"nodes": "node02", "reason": "firmware", "pause": "yes"})).await;
    case.answer("consent", json!({"choice": "advance"})).await;
    case.act(&case.step("work", "waiting").await, "skip", hurry()).await.expect(409);
    assert!(!service.signed_in(Role::Operator).await.get(&case.page()).await.text().contains("Skip this step"));
    case.answer("work", json!({"choice": "done"})).await;
    let back = case.step_where("back", |step| step["certainty"] == "none").await;
    assert_has(&back["summary"], "it has not rebooted");
    case.act(&back, "skip", hurry()).await.expect(409);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_skip_ends_a_confirmation_in_advance_in_any_runbook() {
    let runbook = "
format: 1
id: own
title: Own
params: {nodes: nodes}
steps:
  - {id: consent, ask: {choose: [{id: all, label: All, advance: true}]}}
  - {id: pause, title: Tell the users, ask: {}}
  - {id: child, run: reboot-node, with: {node: 'params.nodes[0]', reason: \"'x'\"}}";
    let lab = Lab::slurm();
    let boot = lab.sh("node02", BOOT_ID);
    let service = Service::on(&lab, ADMIN).await;
    let case = service.task_from_file(runbook, "node02").await;
    case.answer("consent", json!({"choice": "all"})).await;
    case.act(&case.step("pause", "waiting").await, "skip", hurry()).await.expect(204);
    assert_eq!(case.step_where("drain", |step| step["status"] != "running").await["status"], "waiting");
    assert_eq!((lab.sh("node02", BOOT_ID), lab.node_state("node02")), (boot, "IDLE".into()));
}
