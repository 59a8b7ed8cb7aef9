use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;

use super::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn they_share_sweeps_steps_and_live_updates() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "sweep_every = '1h'\nread_timeout = '5m'").await;
    let other = Process::new(service.folder.path().into());
    let other_url = other.start().await;
    until_no_sweep_is_due(&service).await;
    lab.intercept("head", "sinfo", "echo >>/run/sweeps");
    for _ in 0..4 {
        service.sweep().await;
    }
    assert_eq!(lab.sh("head", "wc -l </run/sweeps"), "4");

    // Arming lasts longer than a lease, and still only one worker does it.
    lab.count_changes();
    let case = drain(&service, "node02").await;
    lab.hold("head", "find");
    case.confirm("drain").await;
    lab.wait_until_held("head", "find").await;
    let epoch = service.count("SELECT epoch FROM runs").await;
    until_counted(&service, "SELECT count(*) FROM changes WHERE confirmed_at < now() - interval '15s'", 1).await;
    assert_eq!(service.count("SELECT epoch FROM runs").await, epoch);
    lab.release("head", "find");
    case.step("drain", "done").await;
    assert_eq!((lab.changes().lines().count(), lab.sh("head", "ls /run/nodetriage | wc -l")), (1, "1".into()));

    case.ended().await;
    let there = Client::new(&other_url, None);
    there.form("/login", &[("name", "operator"), ("password", PASSWORD)]).await.expect(303);
    let here = service.signed_in(Role::Operator).await;
    for (writer, reader, note) in [(&here, &there, "written here"), (&there, &here, "written there")] {
        let version = async || reader.get(&format!("{}/version", case.page())).await.expect(200).text();
        let before = version().await;
        writer.form(&format!("{}/notes", case.page()), &[("note", note)]).await.expect(303);
        assert_ne!(version().await, before);
        assert_has(reader.get(&case.page()).await.text(), note);
    }
}

/// Returns a second instance, frozen at this boundary of a drain. `service` is left stopped.
async fn frozen_at(boundary: Boundary, service: &mut Service, node: &str) -> (Process, Case) {
    let case = drain(service, node).await;
    case.confirm("drain").await;
    // The confirmation outlives this, and the only instance left is then the one to send it.
    let held = Boundary::BeforeIntent.reached(service.db()).await;
    service.stop(Signal::SIGKILL);
    held.pass(service.db()).await;
    service.sql("UPDATE runs SET lease_until = NULL").await;
    let frozen = Process::new(service.folder.path().into());
    frozen.start().await;
    let held = boundary.reached(service.db()).await;
    frozen.freeze();
    held.pass(service.db()).await;
    (frozen, case)
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn one_that_is_frozen_past_its_lease_changes_nothing_when_it_wakes() {
    let lab = Lab::slurm();
    lab.count_changes();
    let mut service = Service::on(&lab, "sweep_every = '1h'").await;
    service.expect_errors(&["idle-in-transaction timeout", "error communicating with database", "pool timed out"]);
    Boundary::install_all(service.db()).await;
    // Shows that a fire has reached the host, and has been dealt with there.
    lab.intercept("head", "setsid", "/usr/bin/setsid --wait \"$@\"; echo fired >>/run/fires; exit");
    let fired = async |times: &str| lab.wait_for("head", "wc -l </run/fires", times).await;

    // Judged by the other instance.
    let (frozen, case) = frozen_at(Boundary::AfterIntent, &mut service, "node01").await;
    service.start().await;
    assert_has(&case.step("drain", "failed").await["summary"], "never ran");
    frozen.signal(Signal::SIGCONT);
    fired("1").await;
    frozen.end();
    case.post("/resolve", json!({})).await.expect(204);

    // Judged by nobody, but its ticket has run out.
    let (frozen, case) = frozen_at(Boundary::AfterIntent, &mut service, "node01").await;
    lab.sh("head", "for ticket in /run/nodetriage/*/ticket; do echo 0 >$ticket; done");
    frozen.signal(Signal::SIGCONT);
    fired("2").await;
    Boundary::AfterSending.reached(service.db()).await.pass(service.db()).await;
    frozen.end();
    service.start().await;
    assert_has(&case.step("drain", "failed").await["summary"], "never ran");

    // The host has lost its folder.
    let (frozen, case) = frozen_at(Boundary::AfterIntent, &mut service, "node02").await;
    lab.sh("head", "rm -r /run/nodetriage");
    service.sql("UPDATE runs SET lease_until = NULL").await;
    service.start().await;
    assert_eq!(case.step("drain", "waiting").await["change"]["state"], "unknown");
    frozen.end();
    assert_eq!(lab.changes(), "");

    // Inside a transaction, with the incident locked. The other instance gets to send, once.
    let (frozen, case) = frozen_at(Boundary::BeforeIntent, &mut service, "node03").await;
    Boundary::remove_all(service.db()).await;
    service.start().await;
    case.step("drain", "done").await;
    frozen.end();
    assert_eq!(lab.changes().lines().count(), 1);
    assert_eq!(lab.sh("head", "sinfo -h -t drain -o %N"), "node03");
}
