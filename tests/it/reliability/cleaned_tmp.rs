//! The service gets a /tmp of its own here, and only that is cleaned.

use std::{fs, path::PathBuf, process::Command};

use nix::{sys::signal::Signal, unistd::geteuid};

use super::*;

/// Returns the path to that /tmp from outside. It leads through the test's folder, so it can never be the machine's.
async fn restart_with_own_tmp(service: &mut Service) -> PathBuf {
    service.stop(Signal::SIGTERM);
    let mut command = Command::new("unshare");
    if !geteuid().is_root() {
        command.args(["--map-current-user", "--keep-caps"]);
    }
    // The binary and the test's folder may be under the /tmp that this hides.
    let script = r#"exec 3<"$0"; mkdir tmp; mount -t tmpfs -o size=1m,nr_inodes=50 tmpfs tmp; mount --bind tmp /tmp
                    exec /proc/self/fd/3 "$@""#;
    command.args(["--mount", "sh", "-ec", script, env!("CARGO_BIN_EXE_nodetriage")]).current_dir(&service.folder);
    command.env("DATABASE_URL", "postgres:///postgres?user=nodetriage&host=/proc/self/cwd/postgres");
    command.env("NODETRIAGE_CONFIG", "nodetriage.toml").env_remove("TMPDIR");
    service.process().start_with(command).await;
    format!("/proc/{}/cwd/tmp", service.process().pid()).into()
}

/// Removes what these tests of `find` match, which must be something.
fn clean(tmp: &std::path::Path, tests: &[&str]) {
    let find = Command::new("find").arg(tmp).args(["-mindepth", "1"]).args(tests).args(["-print", "-delete"]).output();
    let find = find.unwrap();
    assert!(find.status.success() && !find.stdout.is_empty(), "{tests:?}: {find:?}");
}

async fn assert_sweeps(service: &Service) {
    service.sweep().await;
    assert_eq!(service.count("SELECT count(*) FROM sweeps WHERE problem IS NULL").await, 1);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn ssh_goes_on_without_one_failed_read_whatever_is_cleaned_away() {
    let lab = Lab::slurm();
    let mut service = Service::on(&lab, "sweep_every = '1h'").await;
    let tmp = restart_with_own_tmp(&mut service).await;
    until_no_sweep_is_due(&service).await;

    // A cleaner that goes by age takes the file that is read least. Only a new login misses it.
    clean(&tmp, &["-name", "config"]);
    assert_eq!(service.open(json!({"nodes": "node01"})).await.step("vitals", "done").await["certainty"], "found");
    until_counted(&service, "SELECT count(*) FROM runs WHERE status = 'active'", 0).await;
    for part in [&["-type", "s"][..], &[]] {
        clean(&tmp, part);
        assert_sweeps(&service).await;
    }

    // Unlike a read, the sending of a change gets no second try.
    let case = drain(&service, "node02").await;
    lab.hold("head", "find");
    case.confirm("drain").await;
    lab.wait_until_held("head", "find").await;
    clean(&tmp, &[]);
    lab.release("head", "find");
    case.step("drain", "done").await;
    assert_eq!(lab.node_state("node02"), "IDLE+DRAIN");
    assert_eq!(service.count("SELECT count(*) FROM entries WHERE trouble IS NOT NULL").await, 0);
    assert_eq!(fs::read_dir(&tmp).unwrap().count(), 1);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn it_is_not_healthy_while_ssh_has_no_room_there() {
    let lab = Lab::slurm();
    let mut service = Service::on(&lab, "sweep_every = '1h'").await;
    service.expect_errors(&["Status code: 503"]);
    let (tmp, anyone) = (restart_with_own_tmp(&mut service).await, Client::new(&service.url, None));
    until_no_sweep_is_due(&service).await;

    // First beside the service's folder, and then in its place.
    for _ in 0..2 {
        assert!((0..100).any(|n| fs::write(tmp.join(format!("filler{n}")), "").is_err()));
        assert_has(anyone.get("/healthz").await.expect(503).text(), "SSH connections in /tmp");
        clean(&tmp, &[]);
    }
    anyone.get("/healthz").await.expect(200);
    assert_sweeps(&service).await;
}
