use std::{fs, io, path::PathBuf, process::Command};

use nix::{sys::signal::Signal, unistd::geteuid};
use nodetriage::for_tests::Role;

use super::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_a_host_it_stops_a_change_or_leaves_it_to_a_read_back() {
    let lab = Lab::slurm();
    lab.count_changes();
    lab.run(&["stage", "full-run-disk", "head"]);
    let service = Service::on(&lab, "sweep_every = '1h'").await;
    let case = drain(&service, "node02").await;
    case.confirm("drain").await;
    let failed = case.step("drain", "failed").await;
    assert_has(service.signed_in(Role::Viewer).await.get(&case.page()).await.text(), "/run must have room");
    assert_eq!((lab.changes(), &case.read().await["temporary_changes"]), (String::new(), &json!([])));

    lab.run(&["mend", "full-run-disk", "head"]);
    let fill = r#"[ $1 != update ] || { echo "scontrol $*" >>/run/changes; cat /dev/zero >/run/nodetriage/filler; }"#;
    lab.intercept("head", "scontrol", &format!("{fill} 2>/dev/null"));
    case.act(&failed, "retry", json!({})).await.expect(204);
    case.confirm("drain").await;
    let unknown =
        case.step_where("drain", |step| step["change"]["state"] == "unknown" && step["status"] == "waiting").await;
    case.act(&unknown, "read-back", json!({})).await.expect(204);
    case.step("drain", "done").await;
    assert_eq!(lab.changes().lines().count(), 1);
}

/// Restarts the service with a PostgreSQL of its own, on a small file system that only those two
/// see. Returns the path to that from outside.
async fn move_to_small_disk(service: &mut Service) -> PathBuf {
    service.stop(Signal::SIGTERM);
    service.stop_database().await;
    let mut command = Command::new("unshare");
    if !geteuid().is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    let script = r#"mkdir disk; mount -t tmpfs -o size=128m,mode=755 tmpfs disk; cp -a postgres disk; exec "$@""#;
    command.args(["--mount", "sh", "-ec", script, "sh", env!("CARGO_BIN_EXE_nodetriage")]);
    command.current_dir(&service.folder).env_remove("DATABASE_URL").env("NODETRIAGE_DATA_DIR", service.file("disk"));
    command.env("NODETRIAGE_CONFIG", service.file("nodetriage.toml"));
    service.process().start_with(command).await;
    format!("/proc/{}/root{}", service.process().pid(), service.file("disk").display()).into()
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn under_postgresql_it_stops_changes_and_loses_nothing_that_was_acknowledged() {
    let lab = Lab::slurm();
    lab.count_changes();
    let mut service = Service::on(&lab, "sweep_every = '1h'\nread_timeout = '5m'").await;
    let disk = move_to_small_disk(&mut service).await;
    service.expect_errors(&["No space left on device"]);
    let browser = service.signed_in(Role::Operator).await;
    let case = drain(&service, "node02").await;
    lab.hold("head", "find");
    case.confirm("drain").await;
    lab.wait_until_held("head", "find").await;

    io::copy(&mut io::repeat(0), &mut fs::File::create(disk.join("filler")).unwrap()).unwrap_err();
    let mut acknowledged = Vec::new();
    let (note, refusal) = loop {
        let note = format!("note {:032x}", rand::random::<u128>());
        match browser.form(&format!("{}/notes", case.page()), &[("note", &note)]).await {
            reply if reply.status == 303 => acknowledged.push(note),
            reply => break (note, reply.expect(503).text()),
        }
        assert!(acknowledged.len() < 1000, "the disk is not full");
    };
    assert!(refusal.contains("disk is full") && refusal.contains(&note), "{refusal}");
    lab.release("head", "find");
    eventually("the step gives up", async || containing(service.log(), "a step was interrupted")).await;
    assert_eq!(lab.changes(), "");

    // A full disk often ends in a crash of PostgreSQL. The service starts its own again.
    fs::remove_file(disk.join("filler")).unwrap();
    crash_database(&disk).await;
    eventually("PostgreSQL is back", async || containing(browser.get("/healthz").await.text(), "ok\n")).await;
    case.step("drain", "done").await;
    assert_eq!(lab.changes().lines().count(), 1);
    let timeline = case.timeline().await;
    acknowledged.iter().for_each(|note| assert_has(&timeline, note));
    assert!(!timeline.contains(&note));
}
