use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;

use crate::{
    health::ROUND,
    reboot::{ADMIN, BOOT_ID},
    support::*,
};

const SENT: &str = "SELECT count(*) FROM changes WHERE state NOT IN ('proposed', 'withdrawn')";

/// `more` are further keys of the policy, one to a line.
fn policy(more: &str) -> String {
    let mode = if more.contains("mode") { "" } else { "mode = 'act'" };
    format!(
        "{ADMIN}\n[clusters.lab.policies.night]\nowner = 'operator'\n\
         kinds = ['not-responding', 'health', 'drained']\n{mode}\n{more}"
    )
}

async fn says(case: &Case, wanted: &str) {
    eventually(wanted, async || containing(case.timeline().await, wanted)).await;
}

async fn page_says(service: &Service, wanted: &str) {
    let viewer = service.signed_in(Role::Viewer).await;
    eventually(wanted, async || containing(viewer.get("/policies").await.text(), wanted)).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_dead_slurmd_is_restarted_and_a_relapse_stays_drained() {
    let lab = Lab::slurm();
    let mut service = Service::on(&lab, &policy("")).await;
    lab.run(&["stage", "not-responding", "node02"]);
    let case = service.found("not-responding").await;
    case.step("resume", "done").await;
    assert_eq!(lab.node_state("node02"), "IDLE");
    page_says(&service, "policies repaired 1 node").await;
    assert_has(case.timeline().await, "policy night");
    assert_has(case.report().await, "policy night");
    // Under the crasher, a change that never ran is tried again by a person.
    let by_people = service.count("SELECT count(*) FROM changes WHERE policy IS DISTINCT FROM 'night'").await;
    let failed = service.count("SELECT count(*) FROM changes WHERE state = 'failed'").await;
    assert!(by_people <= if crasher_is_attached() { failed } else { 0 });

    service.sweep().await;
    service.stop(Signal::SIGKILL);
    service.start().await;
    lab.run(&["stage", "not-responding", "node02"]);
    service.notice("stopped", "node02 is in trouble again within a day").await;
    lab.wait_for("head", "scontrol show node node02 | grep -c 'State=.*DRAIN'", "1").await;
    assert_eq!(lab.sh("node02", "pgrep -cx slurmd || true"), "0");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_node_that_needs_a_reset_is_rebooted_once_its_job_has_ended() {
    let lab = Lab::slurm();
    let (job, boot) = (lab.run(&["submit", "node02", "cms001"]), lab.sh("node02", BOOT_ID));
    let service = Service::on(&lab, &format!("{ROUND}\n{}", policy(""))).await;
    lab.sh("node02", "lab-log 'NVRM: Xid (PCI:0000:3b:00): 79, pid=1, name=x, GPU has fallen off the bus.'");
    let case = service.found("health").await;
    case.step_where("empty", |step| step["certainty"] == "found").await;
    assert_eq!(lab.job_state(&job), "RUNNING");
    lab.sh("head", &format!("scancel {job}"));
    case.step("lift", "done").await;
    assert_ne!(lab.sh("node02", BOOT_ID), boot);
    assert_eq!(crate::reboot::statuses(&case, "dummy-job").await, ["succeeded"; 2]);
    assert_eq!(lab.node_state("node02"), "IDLE");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_persons_drain_and_a_users_job_are_left_alone() {
    let lab = Lab::slurm();
    lab.run(&["submit", "node03", "cms001"]);
    let service = Service::on(&lab, &policy("")).await;
    lab.drain("node01", "moving the rack");
    says(&service.found("drained").await, "A person may have taken node01 out of service").await;

    // A slurmd that returns would kill what is left of the job.
    lab.run(&["stage", "not-responding", "node03"]);
    let step = service.found("not-responding").await.step("slurmd", "waiting").await;
    assert_eq!(step["change"]["state"], "proposed");
    service.sweep().await;
    assert_eq!(service.count(SENT).await, 0);
    assert_has(lab.node_state("node01"), "DRAIN");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_failing_rack_trips_the_breaker_until_a_person_resets_it() {
    let lab = Lab::slurm();
    let mut service = Service::on(&lab, &policy("trip_at_nodes = 2")).await;
    service.stop(Signal::SIGTERM);
    ["node01", "node02"].iter().for_each(|node| drop(lab.run(&["stage", "not-responding", node])));
    service.start().await;
    let case = service.found("not-responding").await;
    service.notice("stopped", "2 nodes have failed together").await;
    says(&case, "Left this to a person. It is stopped.").await;
    page_says(&service, "tripped").await;
    assert_eq!(service.count(SENT).await, 0);

    let operator = service.signed_in(Role::Operator).await;
    operator.form("/policies/start", &[("cluster", "lab"), ("policy", "night")]).await.expect(303);
    case.step("resume", "done").await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn two_instances_share_one_budget() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, &policy("max_per_day = 1")).await;
    let other = Process::new(service.folder.path().into());
    other.start().await;
    lab.run(&["stage", "not-responding", "node02"]);
    service.found("not-responding").await.step("resume", "done").await;
    service.process().stop(Signal::SIGTERM);

    let sent = service.count(SENT).await;
    lab.run(&["stage", "not-responding", "node03"]);
    service.notice("stopped", "It may take on 1 node in 24 hours").await;
    assert_eq!((service.count(SENT).await, lab.sh("node03", "pgrep -cx slurmd || true")), (sent, "0".into()));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_stop_and_the_cap_hold_a_repair_that_is_under_way() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    let boot = lab.sh("node02", BOOT_ID);
    let service = Service::on(&lab, &format!("{ROUND}\n{}", policy(""))).await;
    let fall_off =
        |node| lab.sh(node, "lab-log 'NVRM: Xid (PCI:0000:3b:00): 79, pid=1, name=x, GPU has fallen off the bus.'");
    fall_off("node02");
    let case = service.found("health").await;
    case.step_where("empty", |step| step["certainty"] == "found").await;

    lab.sh("node01", "lab-log 'EDAC MC0: 1 UE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0 (channel:1 slot:0)'");
    eventually("the cap holds", async || {
        let said = "SELECT count(*) FROM entries WHERE summary LIKE '%2 of 3 nodes would be out of service%'";
        if service.count(said).await > 0 { Ok(()) } else { Err(json!(service.incidents().await).to_string()) }
    })
    .await;
    assert_eq!(lab.node_state("node01"), "IDLE");

    service.signed_in(Role::Operator).await.form("/policies/stop", &[]).await.expect(303);
    lab.sh("head", &format!("scancel {job}"));
    says(&case, "It is stopped. operator has stopped all policies.").await;
    assert_eq!((service.count(SENT).await, lab.sh("node02", BOOT_ID)), (1, boot));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn in_shadow_mode_it_sends_nothing_and_is_compared_with_the_person() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, &policy("mode = 'shadow'")).await;
    lab.run(&["stage", "not-responding", "node02"]);
    let case = service.found("not-responding").await;
    page_says(&service, "Would have chosen: Restart the dead daemons").await;
    service.sweep().await;
    assert_eq!(service.count("SELECT count(*) FROM changes").await, 0);
    case.answer("decide", json!({"choice": "restart", "cause": "it crashed"})).await;
    page_says(&service, "operator chose the same.").await;
    assert_eq!(case.step("slurmd", "waiting").await["change"]["state"], "proposed");
}

#[tokio::test]
async fn a_bad_policy_is_named_by_check_and_on_the_page() {
    let service = Service::with_config(
        "[clusters.lab]\nscheduler = 'slurm'\nhead = 'head'\nssh.config_file = 'no_ssh'\n\
         policies.a = {kinds = ['helth'], owner = 'operator'}\n\
         policies.b = {kinds = ['health'], owner = 'viewer'}\n\
         policies.c = {kinds = ['Health'], owner = 'Operator', mode = 'ACT'}\n",
    )
    .await;
    let check = service.command().arg("check").output().unwrap();
    for fault in ["`helth` is no kind", "has no account, is disabled, or is no operator", "the cluster is read-only"] {
        assert_has(String::from_utf8_lossy(&check.stdout), fault);
        page_says(&service, fault).await;
    }
}
