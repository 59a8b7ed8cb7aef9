//! The ways on from a reboot that has failed or was abandoned.

use nodetriage::for_tests::Role;

use crate::{
    reboot::{ADMIN, BOOT_ID, statuses},
    support::*,
};

const SITE_TEST: &str = "/usr/local/bin/site-test";
const IN_FORCE: &str = "SELECT count(*) FROM register WHERE closed_at IS NULL";

/// A safe reboot of node02, which is paused because the second dummy job has failed.
async fn failed_reboot(lab: &Lab) -> (Service, Case, Value) {
    lab.write("node02", SITE_TEST, "#!/bin/sh\nexit 1");
    let service = Service::on(lab, &format!("{ADMIN}\nreboot.dummy_script = '{SITE_TEST}'")).await;
    let case = service.task("safe-reboot", json!({"nodes": "node02", "reason": "firmware"})).await;
    case.answer("consent", json!({"choice": "advance"})).await;
    case.step("broken", "failed").await;
    let failed = case.step("nodes", "failed").await;
    (service, case, failed)
}

async fn tests_end(case: &Case, wanted: &[&str]) {
    eventually("the test has ended", async || {
        let seen = statuses(case, "test-again").await;
        if seen == wanted { Ok(()) } else { Err(format!("{:#}", case.read().await["runs"])) }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_node_that_failed_its_dummy_job_is_tested_again_without_a_reboot() {
    let lab = Lab::slurm();
    let (service, case, failed) = failed_reboot(&lab).await;
    let (boot, job) = (lab.sh("node02", BOOT_ID), lab.run(&["queue", "node02", "cms001"]));
    let test_again = async || {
        case.start("test-again", json!({"nodes": "node[01-02]"})).await;
        case.answer("consent", json!({"choice": "advance"})).await;
    };
    test_again().await;
    tests_end(&case, &["failed"]).await;
    assert_has(lab.node_state("node02"), "DRAIN");
    assert_has(lab.job_state(&job), "PENDING");

    // A user's job never ends by itself, so the dummy job would meet one that had slipped in.
    lab.write("node02", SITE_TEST, "#!/bin/sh\n! pgrep -u cms001");
    test_again().await;
    tests_end(&case, &["failed", "succeeded"]).await;
    lab.wait_for("head", &format!("squeue -h -j {job} -o %T"), "RUNNING").await;
    assert_eq!(service.count(IN_FORCE).await, 0);
    assert_eq!(service.count("SELECT count(*) FROM changes WHERE 'node01' = ANY(nodes)").await, 0);

    case.act(&failed, "retry", json!({})).await.expect(204);
    assert_eq!(case.ended().await[0], "succeeded");
    assert_has(&case.step("left", "done").await["summary"], "Already rebooted and back in service: node02.");
    assert_eq!(lab.sh("node02", BOOT_ID), boot);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_second_test_lifts_no_other_drain_without_a_tick() {
    let lab = Lab::slurm();
    let (service, case, _) = failed_reboot(&lab).await;
    let other = service.open(json!({"nodes": "node01"})).await;
    assert_ne!(other.id, case.id);
    other.start("maintenance", json!({"nodes": "node02", "reason": "loose cable"})).await;
    other.step("work", "waiting").await;
    other.abandon().await.expect(204);
    case.start("drain", json!({"nodes": "node02", "reason": "bad fan"})).await;
    case.step_where("drain", |step| step["summary"].to_string().contains("Already out of service")).await;
    lab.drain("node02", "bad DIMM");

    case.start("test-again", json!({"nodes": "node02"})).await;
    case.answer("consent", json!({"choice": "advance"})).await;
    let online = case.step("online", "waiting").await;
    let reasons = &online["change"]["targets"][0]["other_reasons"];
    assert_eq!(items(reasons).len(), 3, "{reasons}");
    ["loose cable", "bad fan", "bad DIMM"].into_iter().for_each(|reason| assert_has(reasons, reason));
    case.confirm("online").await;
    tests_end(&case, &["failed"]).await;
    assert_eq!(lab.sh("head", "sinfo -h -t drain -o '%N %E'"), "node02 bad DIMM");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn jobs_that_maui_deferred_for_an_abandoned_reboot_are_told_and_released() {
    let lab = Lab::with("torque");
    let service = Service::on(&lab, ADMIN).await;
    let case = service.task("safe-reboot", json!({"nodes": "node02", "reason": "firmware", "pause": "yes"})).await;
    case.answer("consent", json!({"choice": "advance"})).await;
    case.step("work", "waiting").await;
    lab.run(&["queue", "node02", "cms001"]);
    lab.wait_for("head", "showq -b", "Deferred").await;
    case.abandon().await.expect(204);
    case.ended().await;
    let pages = service.signed_in(Role::Operator).await;
    assert_has(pages.get("/notices").await.text(), "Still out of service: node02. The scheduler has deferred job ");

    let left = case.read().await["temporary_changes"].clone();
    assert_eq!(items(&left).len(), 2);
    for entry in items(&left) {
        // Nothing is asked while the node is still offline or fenced.
        case.ended().await;
        pages.form(&format!("/register/{}/undo", entry["id"]), &[]).await.expect(303);
        case.carry_out("undo").await;
    }
    let offered = case.step("choose", "waiting").await["question"]["rows"].clone();
    case.answer("choose", json!({"choice": "release", "selected": offered})).await;
    case.carry_out("release").await;
    lab.wait_for("node02", "pgrep -u cms001 >/dev/null && echo runs", "runs").await;
}

mod soak {
    use super::*;

    #[tokio::test]
    #[ignore = "part of make soak"]
    async fn an_untested_node_that_was_resumed_by_hand_is_drained_before_its_next_test() {
        let lab = Lab::slurm();
        let (service, case, _) = failed_reboot(&lab).await;
        lab.resume("node02");
        service.sweep().await;
        case.start("test-again", json!({"nodes": "node02"})).await;
        case.answer("consent", json!({"choice": "each"})).await;
        case.carry_out("untested").await;
        assert_has(lab.node_state("node02"), "DRAIN");
    }
}
