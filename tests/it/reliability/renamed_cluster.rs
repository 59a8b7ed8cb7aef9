use std::{fs, process::Command};

use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;

use super::*;

const MANUAL: &str = include_str!("../../../docs/configuration.md");
const LEFT: &str =
    "The cluster lab is no longer configured, but has 2 open incidents, 1 unfinished run and 1 temporary change";

fn check(service: &Service) -> (bool, String) {
    let output = service.command().arg("check").output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn check_and_the_log_name_its_open_work_and_the_manual_moves_that() {
    let lab = Lab::slurm();
    let mut service = Service::on(&lab, "sweep_every = '1h'").await;
    let in_force = drain(&service, "node01").await;
    in_force.carry_out("drain").await;
    in_force.ended().await;
    let waiting = drain(&service, "node02").await;
    waiting.step("drain", "waiting").await;
    assert!(check(&service).0);

    service.stop(Signal::SIGTERM);
    fs::write(service.file("nodetriage.toml"), "").unwrap();
    assert_has(check(&service).1, LEFT);
    fs::write(service.file("nodetriage.toml"), lab.config("").replace("clusters.lab", "clusters.main")).unwrap();
    let (sound, said) = check(&service);
    assert!(!sound && said.contains(LEFT) && said.contains("Renaming or removing a cluster"), "{said}");
    assert_has(MANUAL, "## Renaming or removing a cluster");
    service.start().await;
    assert_has(service.log(), LEFT);
    service.stop(Signal::SIGTERM);

    fs::write(service.file("rename.sql"), MANUAL.split("```sql\n").nth(1).unwrap().split("```").next().unwrap())
        .unwrap();
    let mut psql = Command::new("psql");
    psql.args(["-X", "-1", "-v", "ON_ERROR_STOP=1", "-v", "old=lab", "-v", "new=main", "-f"]);
    let renamed = psql.arg(service.file("rename.sql")).arg(service.process().database_url()).output().unwrap();
    assert!(renamed.status.success(), "{renamed:?}");
    let tables_left_out =
        "WITH named AS MATERIALIZED (
            SELECT table_name FROM information_schema.columns WHERE table_schema = 'public' AND column_name = 'cluster')
        SELECT count(*) FROM named WHERE query_to_xml(format('SELECT cluster FROM %I', table_name), false, true, '')::text LIKE '%>lab<%'";
    assert_eq!(service.count(tables_left_out).await, 0);
    assert!(check(&service).0);

    service.start().await;
    waiting.carry_out("drain").await;
    let undo = format!("/register/{}/undo", in_force.read().await["temporary_changes"][0]["id"]);
    service.signed_in(Role::Operator).await.form(&undo, &[]).await.expect(303);
    in_force.carry_out("undo").await;
    assert_eq!(lab.sh("head", "sinfo -h -t drain -o %N"), "node02");
    assert!(service.command().arg("verify").output().unwrap().status.success());
}

#[tokio::test]
async fn check_passes_over_settled_work_and_neither_makes_nor_migrates_a_database() {
    let mut service = Service::offline().await;
    service.stop(Signal::SIGTERM);
    fs::write(service.file("nodetriage.toml"), "").unwrap();
    assert_has(check(&service).1, "The cluster lab is no longer configured, but has 1 open incident");
    service.start().await;
    service.case(&json!(1)).post("/resolve", json!({})).await.expect(204);
    service.stop(Signal::SIGTERM);
    assert_has(check(&service).1, "ok    the database has no open work");

    // The old release still runs on it while the new one's `check` is tried.
    service.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
    assert_has(check(&service).1, "ok    the database has no open work");
    assert_eq!(service.count("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'").await, 0);

    let elsewhere = service.command().env_remove("DATABASE_URL").args(["check", "--data-dir", "absent"]).output();
    assert_has(String::from_utf8(elsewhere.unwrap().stdout).unwrap(), "there is no database");
    assert!(!service.file("absent").exists());
}
