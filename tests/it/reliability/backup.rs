use std::process::Command;

use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;

use super::*;

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into()
}

/// Without the queue for the log, which empties itself.
async fn rows_by_table(service: &Service) -> Vec<(String, String)> {
    let query = sqlx::query_as(
        "SELECT tablename::text, query_to_xml(format('SELECT count(*) FROM %I', tablename), false, true, '')::text
         FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'audit_to_log' ORDER BY 1",
    );
    query.fetch_all(service.db()).await.unwrap()
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_restored_dump_verifies_and_does_not_send_again_what_was_sent_after_it() {
    let runbook = "
format: 1
id: own
title: In advance
params: {nodes: nodes}
steps:
  - {id: consent, ask: {choose: [{id: all, label: All, advance: true}]}}
  - {id: pause, ask: {}}
  - {id: drain, act: scheduler.drain, with: {reason: \"'x'\"}}";
    let lab = Lab::slurm();
    lab.count_changes();
    let mut service = Service::on(&lab, "sweep_every = '1h'").await;
    let (single, ahead) = (drain(&service, "node01").await, service.task_from_file(runbook, "node02").await);
    ahead.answer("consent", json!({"choice": "all"})).await;
    ahead.step("pause", "waiting").await;
    lab.hold("head", "find");
    single.confirm("drain").await;
    lab.wait_until_held("head", "find").await;
    let head = single.read().await["chain_head"].as_str().unwrap().to_owned();
    let (url, dump) = (service.process().database_url(), service.file("dump"));
    succeeds(Command::new("pg_dump").args(["--format=custom", "--dbname", &url, "--file"]).arg(&dump));

    // A restart is no restore: both confirmations hold.
    service.stop(Signal::SIGKILL);
    lab.release("head", "find");
    service.sql("UPDATE runs SET lease_until = NULL").await;
    service.start().await;
    ahead.answer("pause", json!({})).await;
    for case in [&single, &ahead] {
        case.step("drain", "done").await;
    }
    service.stop(Signal::SIGTERM);
    lab.resume("node[01-02]");

    service.sql("CREATE DATABASE empty").await;
    for url in [url.replace("///postgres", "///empty"), url] {
        let options = ["--clean", "--if-exists", "--no-owner", "--single-transaction", "--dbname", &url];
        succeeds(Command::new("pg_restore").args(options).arg(&dump));
        let verified = succeeds(service.command().env("DATABASE_URL", &url).args(["verify", "--head", &head]));
        assert_has(verified, "2 incidents checked, 0 failed");
    }
    service.sql("UPDATE runs SET lease_until = NULL").await;
    service.start().await;
    ahead.answer("pause", json!({})).await;
    for case in [&single, &ahead] {
        let step = case.step_where("drain", |step| step["status"] != "running").await;
        assert_eq!(step["change"]["state"], "proposed");
        assert_has(case.timeline().await, "restored from a backup");
    }
    assert_eq!(lab.changes().lines().count(), 2);
    single.carry_out("drain").await;
    assert!(sqlx::query("DELETE FROM entries").execute(service.db()).await.is_err());
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn sweeps_of_a_healthy_cluster_add_no_row_to_any_table() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "sweep_every = '1h'").await;
    let browser = service.signed_in(Role::Viewer).await;
    let before = rows_by_table(&service).await;
    assert!(before.len() > 20, "{before:?}");
    for round in 0..10 {
        lab.sh("head", &format!("scancel -u root; sbatch -D / -o /dev/null -J job{round} --wrap 'sleep 99'"));
        service.sweep().await;
        browser.get("/").await.expect(200);
    }
    assert_eq!(rows_by_table(&service).await, before);

    service.sql("UPDATE sessions SET expires_at = now()").await;
    service.signed_in(Role::Viewer).await;
    assert_eq!(service.count("SELECT count(*) FROM sessions").await, 1);
}
