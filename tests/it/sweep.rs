use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn one_cause_is_one_incident_and_a_quiet_sweep_stores_nothing() {
    let lab = Lab::slurm();
    lab.drain("node01", "NHC: node01 has no /scratch");
    lab.drain("node02", "NHC: node02 has no /scratch");
    let service = Service::on(&lab, "sweep_every = '1h'").await;
    let case = service.found("drained").await;
    case.step("decide", "waiting").await;
    assert_eq!(case.read().await["nodes"], json!(["node01", "node02"]));

    let entries = service.count("SELECT count(*) FROM entries").await;
    lab.intercept("head", "timeout", "echo command >>/run/changes");
    service.sweep().await;
    assert_eq!((service.count("SELECT count(*) FROM entries").await, lab.changes().lines().count()), (entries, 3));

    lab.drain("node03", "NHC: node03 has no /scratch");
    service.sweep().await;
    assert_eq!((service.incidents().await.len(), items(&case.read().await["nodes"]).len()), (1, 3));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_known_drain_is_silenced_but_hides_no_new_node() {
    let lab = Lab::slurm();
    lab.drain("node01", "awaiting parts");
    let service = Service::on(&lab, "").await;
    let (case, browser) = (service.found("drained").await, service.signed_in(Role::Operator).await);
    browser.form(&format!("{}/details", case.page()), &[("known_until", "31 Dec 2999")]).await.expect(303);
    assert_eq!(service.incidents().await[0]["status"], "known");
    assert_has(browser.get("/").await.text(), "No incident is open");

    lab.drain("node02", "awaiting parts");
    service.sweep().await;
    assert_eq!(service.incidents().await[0]["nodes"], json!(["node02"]));
    service.sql("UPDATE incidents SET known_until = '2020-01-01'").await;
    assert_eq!(case.read().await["status"], "open");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_reason_with_its_own_runbook_leads_there() {
    let lab = Lab::slurm();
    lab.run(&["stage", "low-memory", "node02"]);
    let service = Service::on(&lab, "").await;
    let case = service.found("low-memory").await;
    case.post("/resolve", json!({})).await.expect(204);
    let case = service.open(json!({"nodes": "node02"})).await;
    case.start("undrain", json!({})).await;
    case.step("low_memory", "running").await;
    case.step("decide", "waiting").await;
    assert_eq!(items(&case.read().await["runs"]).last().unwrap()["runbook"], "low-memory");
}

#[tokio::test]
async fn a_start_has_asked_for_its_sweep_by_the_time_the_service_answers() {
    let mut service = Service::offline().await;
    service.stop(Signal::SIGTERM);
    // As on a busy machine.
    let slow =
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(2); RETURN NEW; END';
                CREATE TRIGGER slow BEFORE INSERT ON sweeps FOR EACH ROW EXECUTE FUNCTION slow();
                UPDATE sweeps SET epoch = 0";
    service.sql(slow).await;
    service.start().await;
    assert_eq!(service.count("SELECT count(*) FROM sweeps WHERE due_at <= now() OR epoch > 0").await, 1);
}

#[tokio::test]
async fn a_time_that_is_finer_than_postgresql_takes_stops_no_sweep_or_notice() {
    let config = "notices.at_most_every = '1s 1ns'\n\
                  [clusters.lab]\nscheduler = 'slurm'\nhead = 'head'\nssh.config_file = 'no_ssh'\nsweep_every = '1h 1ns'";
    let service = Service::with_config(config).await;
    eventually("the failed sweep's notice is dispatched", async || {
        match service.count("SELECT count(dispatched_at) FROM notices").await {
            0 => Err(service.log()),
            _ => Ok(()),
        }
    })
    .await;
}
