//! `fixtures/upgrade` holds dumps that earlier releases wrote while they worked on the lab.

use std::process::Command;

use nix::sys::signal::Signal;
use nodetriage::for_tests::issue_token;

use crate::support::*;

/// The service on that dump, and its first three incidents.
async fn upgraded(lab: &Lab, dump: &str) -> (Service, [Case; 3]) {
    let mut service = Service::on(lab, crate::reboot::ADMIN).await;
    service.stop(Signal::SIGTERM);
    service.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
    let dump = format!("{}/tests/fixtures/upgrade/{dump}", env!("CARGO_MANIFEST_DIR"));
    let url = service.process().database_url();
    let loaded = Command::new("psql").args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f", &dump, &url]).output().unwrap();
    assert!(loaded.status.success(), "{loaded:?}");
    service.start().await;
    let token = issue_token(&mut service.db().acquire().await.unwrap(), "operator", "test", "test").await.unwrap();
    let cases = [1, 2, 3].map(|id| Case { id, api: Client::new(&service.url, Some(&token)) });
    (service, cases)
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_waiting_runs_of_an_earlier_release_go_on() {
    let lab = Lab::slurm();
    lab.drain("node02", "bad disk");
    lab.drain("node03", "nodetriage incident 3: cable");
    let (service, [asking, proposed, in_force]) = upgraded(&lab, "schema-4.sql").await;
    let pages = service.signed_in(nodetriage::for_tests::Role::Operator).await;
    assert_has(pages.get(&asking.page()).await.expect(200).text(), "Der Lüfter ist bestellt.");
    assert_has(asking.raw_evidence().await, "Reason=bad disk");
    asking.answer("decide", json!({"choice": "resume", "cause": "a new disk"})).await;
    asking.carry_out("resume").await;
    proposed.carry_out("drain").await;
    pages
        .form(&format!("/register/{}/undo", service.count("SELECT min(id) FROM register").await), &[])
        .await
        .expect(303);
    in_force.carry_out("undo").await;
    assert_eq!(lab.sh("head", "sinfo -h -t drain -o %N"), "node01");
    assert!(service.command().arg("verify").output().unwrap().status.success());
}

/// This dump leaves out the bytes of its evidence.
#[tokio::test]
#[ignore = "needs the lab"]
async fn maintenance_and_a_reboot_go_on_and_a_stranded_change_frees_its_node() {
    let lab = Lab::slurm();
    for (incident, reason) in (1..).zip(["new cables", "firmware", "fan"]) {
        lab.drain(&format!("node0{incident}"), &format!("nodetriage incident {incident}: {reason}"));
    }
    let (service, [maintenance, reboot, stranded]) = upgraded(&lab, "schema-13.sql").await;
    maintenance.answer("work", json!({})).await;
    maintenance.carry_out("online").await;
    reboot.answer("work", json!({"choice": "done"})).await;
    reboot.carry_out("refence").await;
    reboot.carry_out("online").await;
    stranded.start("resume", json!({})).await;
    stranded.carry_out("resume").await;
    assert_eq!(lab.sh("head", "sinfo -h -t drain -o %N"), "");
    assert_eq!(service.count("SELECT count(*) FROM register WHERE kind = 'drain' AND closed_at IS NULL").await, 0);
}
