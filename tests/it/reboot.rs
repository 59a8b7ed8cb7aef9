//! The safe reboot, on every scheduler. What goes wrong on the way is in `reboot_failures`.

use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;

use crate::support::*;

pub const ADMIN: &str = "reboot.account = 'triage'";
pub const BOOT_ID: &str = "cat /proc/sys/kernel/random/boot_id";

pub async fn statuses(case: &Case, runbook: &str) -> Vec<Value> {
    let incident = case.read().await;
    items(&incident["runs"]).iter().filter(|run| run["runbook"] == runbook).map(|run| run["status"].clone()).collect()
}

/// `traces` prints whatever fence or dummy job the scheduler still has.
async fn no_users_job_is_the_first(lab: Lab, traces: (&str, &str)) {
    let running = lab.run(&["submit", "node02", "cms001"]);
    lab.run(&["stage", "first-job-failure", "node02"]);
    // A user's job never ends by itself, so the dummy job would meet one that had slipped in.
    lab.write(
        "node02",
        "/usr/local/bin/site-test",
        "#!/bin/sh\n! pgrep -u atlas002,bio003 && echo the site is content",
    );
    let boot = lab.sh("node02", BOOT_ID);
    let mut service = Service::on(&lab, &format!("{ADMIN}\nreboot.dummy_script = '/usr/local/bin/site-test'")).await;
    let case = service.task("safe-reboot", json!({"nodes": "node02", "reason": "new kernel"})).await;
    case.answer("consent", json!({"choice": "advance"})).await;
    assert_has(&case.step_where("empty", |step| step["certainty"] == "found").await["summary"], "1 job on node02");
    let queued = ["atlas002", "bio003"].map(|user| lab.run(&["queue", "node02", user]));

    service.stop(Signal::SIGKILL);
    service.start().await;
    service.sweep().await;
    assert_eq!(lab.sh("node02", BOOT_ID), boot);
    lab.sh("node02", "pkill -u cms001 -f '^event-loop-'");
    case.step("lift", "done").await;
    if lab.scheduler == "torque" {
        let offered = case.step("choose", "waiting").await["question"]["rows"].clone();
        assert_eq!(items(&offered).len(), queued.len(), "{offered}");
        case.answer("choose", json!({"choice": "release", "selected": offered})).await;
        case.carry_out("release").await;
    }
    assert_eq!(case.ended().await[0], "succeeded");

    assert_ne!(lab.sh("node02", BOOT_ID), boot);
    assert_eq!(statuses(&case, "dummy-job").await, ["failed", "succeeded"]);
    assert_has(case.raw_evidence().await, "the site is content");
    assert_has(lab.sh("head", "cat /home/cms001/*"), "processed 1000");
    lab.wait_for("node02", "pgrep -u atlas002 >/dev/null && pgrep -u bio003 >/dev/null && echo both run", "both run")
        .await;
    assert_eq!(
        service.count("SELECT count(*) FROM changes, jsonb_path_query(plan, '$.targets[*].loss[*]')").await,
        0,
        "{running}"
    );
    assert_eq!(service.count("SELECT count(*) FROM register WHERE closed_at IS NULL").await, 0);
    assert_eq!([lab.sh(traces.0, traces.1), lab.sh("head", "ls /home/triage")], ["", ""]);
    let ending = "Rebooted, tested, back in service: node02";
    assert_eq!(case.phase("resolved").await["headline"].as_str().unwrap().trim_end_matches(".lab"), ending);
    assert_eq!(
        (
            service.count("SELECT count(*) FROM incidents WHERE kind <> 'sweep-failed'").await,
            service.notices("worse").await
        ),
        (1, Vec::new())
    );

    let pages = service.signed_in(Role::Viewer).await;
    assert_has(pages.get("/").await.text(), ending);
    pages.form("/notices/read", &[("up_to", "99")]).await.expect(303);
    assert!(!pages.get("/").await.text().contains(ending));
    assert_has(pages.get("/notices").await.text(), "is drained and empty.");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_slurm() {
    no_users_job_is_the_first(Lab::slurm(), ("head", "squeue -h -u triage; scontrol show res | sed -n /Name=/p")).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_htcondor() {
    let traces = "condor_q -name head.lab triage -af ClusterId; find /etc/condor -name '*nodetriage*'";
    no_users_job_is_the_first(Lab::with("htcondor"), ("node02", traces)).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_grid_engine() {
    no_users_job_is_the_first(Lab::with("gridengine"), ("head", "qstat -u triage; ! qconf -srqsl 2>/dev/null")).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_the_torque_simulator() {
    let traces = "showres | sed -n /nodetriage/p; qstat -u triage | sed -n '/ [QRH] /p'";
    no_users_job_is_the_first(Lab::with("torque"), ("head", traces)).await;
}

#[tokio::test]
async fn every_scheduler_lists_it_as_destructive() {
    let service = Service::offline().await;
    let listed = service.api(Role::Viewer).get("/api/v1/runbooks").await.json();
    let destroys = |book: &&Value| items(&book["steps"]).iter().any(|step| step["effect"] == "destroy");
    let books = items(&listed["runbooks"]).iter().filter(|book| book["id"] == "safe-reboot").filter(destroys);
    assert_eq!(
        books.map(|book| book["scheduler"].as_str().unwrap()).collect::<Vec<_>>(),
        nodetriage::for_tests::scheduler_names()
    );
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_dummy_jobs_alone_can_be_confirmed_in_advance() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, ADMIN).await;
    let case = service.task("safe-reboot", json!({"nodes": "node02", "reason": "new kernel"})).await;
    case.answer("consent", json!({"choice": "main"})).await;
    for step in ["drain", "fence", "reboot", "online", "lift"] {
        case.carry_out(step).await;
    }
    assert_eq!(statuses(&case, "dummy-job").await, ["succeeded"; 2]);
}
