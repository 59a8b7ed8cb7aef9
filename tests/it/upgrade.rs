//! `fixtures/upgrade` holds dumps that earlier releases wrote while they worked on the lab.

use std::process::Command;

use nix::sys::signal::Signal;
use nodetriage::for_tests::issue_token;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_waiting_runs_of_an_earlier_release_go_on() {
    let lab = Lab::slurm();
    let mut service = Service::on(&lab, "").await;
    service.stop(Signal::SIGTERM);
    service.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
    let dump = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/upgrade/schema-4.sql");
    let url = service.process().database_url();
    let loaded = Command::new("psql").args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f", dump, &url]).output().unwrap();
    assert!(loaded.status.success(), "{loaded:?}");
    lab.drain("node02", "bad disk");
    lab.drain("node03", "nodetriage incident 3: cable");
    service.start().await;

    let token = issue_token(&mut service.db().acquire().await.unwrap(), "operator", "test", "test").await.unwrap();
    let [asking, proposed, in_force] = [1, 2, 3].map(|id| Case { id, api: Client::new(&service.url, Some(&token)) });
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
