//! When the cluster or the database fails, the page says what it is and what to do.

pub mod table;

use nodetriage::for_tests::Role;

use crate::support::*;

async fn assert_reported(service: &Service, what: &str, next: &str) {
    service.sweep().await;
    let overview = service.signed_in(Role::Viewer).await.get("/").await.text();
    assert_has(&overview, what);
    assert_has(&overview, next);
    assert!(!overview.contains("Swept "), "{overview}");
    let case = service.found("sweep-failed").await;
    assert_has(case.timeline().await, what);
    assert!(!case.evidence().await.is_empty());
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_way_in_which_a_sweep_fails_shows_as_what_it_is() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "read_timeout = '15s'\nsweep_every = '1h'").await;
    let forged = "\nNodeName=node01 x\n   CPUAlloc=0 CPUTot=4\n   State=IDLE";
    lab.run(&["exec", "head", "scontrol", "update", "NodeName=node03", &format!("Comment={forged}")]);
    assert_reported(&service, "node01 appears twice", "raw output").await;
    lab.run(&[
        "exec",
        "head",
        "scontrol",
        "update",
        "NodeName=node03",
        &format!("Comment={}", forged.replace("01", "09")),
    ]);
    service.sweep().await;
    assert_eq!(service.count("SELECT count(*) FROM nodes, sweeps WHERE problem IS NULL").await, 3);

    for (fault, what, next) in [
        ("exit 0", "it lists no node", "raw output"),
        ("/usr/bin/scontrol \"$@\" | head -n 20; exit", "it lacks node[02-03]", "raw output"),
        ("/usr/bin/scontrol \"$@\"; kill -KILL 0", "was cut off", "Try again"),
        ("sleep 1000", "hung and was stopped at its deadline", "read_timeout"),
        ("exit 127", "scontrol failed on head", "`setup` line"),
    ] {
        lab.intercept("head", "scontrol", fault);
        assert_reported(&service, what, next).await;
    }
    lab.release("head", "scontrol");
    lab.run(&["stage", "controller-down"]);
    assert_reported(&service, "The Slurm controller does not answer", "scontrol ping").await;
    lab.run(&["stage", "host-down", "head"]);
    assert_reported(&service, "head cannot be reached over SSH", "powered on").await;

    let entries = service.count("SELECT count(*) FROM entries").await;
    service.sweep().await;
    assert_eq!((service.count("SELECT count(*) FROM entries").await, service.incidents().await.len()), (entries, 1));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_refused_sudo_or_host_key_shows_on_the_overview() {
    let lab = Lab::without_scheduler();
    assert_reported(
        &Service::on(&lab, "ssh.user = 'nosudo'\nssh.sudo = true").await,
        "sudo was refused on head",
        "without a password",
    )
    .await;
    assert_reported(
        &Service::on(&lab, "ssh.known_hosts_file = '/dev/null'").await,
        "The host key of head",
        "known_hosts",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn nothing_is_sent_while_the_database_is_away_and_the_work_then_goes_on() {
    let lab = Lab::slurm();
    lab.count_changes();
    let mut service = Service::on(&lab, "sweep_every = '1h'").await;
    let browser = service.signed_in(Role::Operator).await;
    let case = service.task("drain", json!({"nodes": "node02", "reason": "fan"})).await;
    lab.hold("head", "find");
    case.confirm("drain").await;
    lab.wait_until_held("head", "find").await;
    service.stop_database().await;
    lab.intercept("head", "timeout", "echo contacted >>/run/changes");
    lab.release("head", "find");

    eventually("the step gives up", async || containing(service.log(), "a step was interrupted")).await;
    browser.get("/healthz").await.expect(503);
    let refused =
        browser.form(&format!("{}/notes", case.page()), &[("note", "a long thought")]).await.expect(503).text();
    assert!(refused.contains("The database does not answer") && refused.contains("a long thought"), "{refused}");
    assert_eq!(lab.changes(), "");

    lab.release("head", "timeout");
    service.start_database().await;
    case.step("drain", "done").await;
    assert_eq!(lab.changes().lines().count(), 1);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_refused_dmesg_is_not_the_kernels_messages() {
    let lab = Lab::slurm();
    let refusal = "#!/bin/sh\necho 'dmesg: read kernel buffer failed: Operation not permitted' >&2; exit 1";
    lab.write("node02", "/usr/local/sbin/dmesg", refusal);
    let service = Service::on(&lab, "").await;
    let runbook =
        "{format: 1, id: own, title: T, params: {nodes: nodes}, steps: [{id: state, probe: reboot.baseline}]}";
    service.task_from_file(runbook, "node01").await.step("state", "done").await;
    let refused = service.task_from_file(runbook, "node02").await.step("state", "failed").await;
    assert_has(&refused["summary"], "Operation not permitted");
}
