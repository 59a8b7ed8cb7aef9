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
    // This release words a drain's reason in another way, so it is another plan.
    let old = proposed.confirm("drain").await;
    proposed.step_where("drain", |new| new["change"]["plan_hash"] != old["change"]["plan_hash"]).await;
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

/// The sweep found both incidents. The first cost a job and is resolved. In the second, two runs wait, one for each node.
#[tokio::test]
#[ignore = "needs the lab"]
async fn incidents_reports_and_chains_open_whole_and_frozen_questions_go_on() {
    let lab = Lab::slurm();
    lab.drain("node01,node03", "NHC: /scratch is 98% full");
    let (service, [resolved, asking, _]) = upgraded(&lab, "schema-13-found.sql").await;
    let report = resolved.report().await;
    for wanted in [
        "node02 drained: fan 3 alarm. Set by root at 2026-12-29 11:17 UTC.",
        "Job 1 (cms-reco) of cms001, on node02",
        "node02 drained: fan 3 alarm. This lasted 5 s",
        "We ended job 1 of cms001",
        "slurmd answers on node02.",
        "It has a new fan.",
        "that it is unchanged, is d69c0bc468364a63302b64701a63aed40631df3ab31d451ced6200f5ec00cdc9",
    ] {
        assert_has(&report, wanted);
    }
    let pages = service.signed_in(nodetriage::for_tests::Role::Operator).await;
    assert_has(pages.get(&resolved.page()).await.expect(200).text(), "<th>Running for</th>");

    service.sweep().await;
    assert_eq!(asking.phase("waiting").await["headline"], "node[01,03] are drained");
    assert_eq!(
        (
            service.count("SELECT count(*) FROM incidents WHERE kind <> 'sweep-failed'").await,
            service.notices("worse").await
        ),
        (2, Vec::new())
    );
    while asking.state_where(|state| state["phase"] == "waiting" || state["phase"] == "cleared").await["phase"]
        == "waiting"
    {
        let runs = asking.read().await["runs"].clone();
        let steps = items(&runs).iter().flat_map(|run| items(&run["steps"]));
        let Some(step) = steps.into_iter().find(|step| step["status"] == "waiting") else { continue };
        match step["change"].is_null() {
            true => asking.act(step, "answer", json!({"choice": "resume", "cause": "cleaned up"})).await.expect(204),
            false => asking.try_confirm(step, json!({})).await.expect(204),
        };
    }
    assert_eq!(lab.sh("head", "sinfo -h -t drain -o %N"), "");
    assert_eq!(service.count("SELECT count(*) FROM runs WHERE incident_id = 2").await, 2);
    assert!(service.command().arg("verify").output().unwrap().status.success());
}
