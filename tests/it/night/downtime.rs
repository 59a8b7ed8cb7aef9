use nodetriage::for_tests::Role;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn troubles_within_it_are_recorded_and_listed_at_its_end() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "max_nodes_per_step = 1").await;
    let case = service.task("downtime", json!({"nodes": "all", "reason": "power work", "end": "2099-01-01"})).await;
    case.carry_out("reserve").await;
    assert_has(lab.sh("head", "scontrol show reservation"), "Flags=MAINT");
    let window = case.step_where("window", |step| step["summary"].to_string().contains("told to nobody")).await;
    lab.drain("node02", "fan");
    service.sweep().await;
    assert_has(case.timeline().await, "node02");
    assert_eq!((service.incidents().await.len(), service.count(super::NOTICES).await), (1, 0));

    case.act(&window, "skip", json!({"reason": "done early"})).await.expect(204);
    assert_has(&case.step("back", "done").await["summary"], "1 of 3 nodes did not come back whole: node02.");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_sites_own_reservation_counts_too() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "").await;
    lab.sh("head", "scontrol create ReservationName=own StartTime=now Duration=60 Users=root Flags=MAINT Nodes=node02");
    lab.wait_for("head", "scontrol show node node02 | grep -c MAINT", "1").await;
    lab.drain("node02", "fan");
    service.sweep().await;
    assert_eq!(service.incidents().await, [] as [Value; 0]);
    lab.sh("head", "scontrol delete ReservationName=own");
    service.found("drained").await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn no_policy_acts_within_it_and_one_that_is_called_off_hides_nothing() {
    let lab = Lab::slurm();
    let service =
        Service::on(&lab, "policies.night = {kinds = ['not-responding'], owner = 'operator', mode = 'act'}").await;
    let operator = service.api(Role::Operator);
    operator.post("/api/v1/policies/stop", json!({})).await.expect(204);
    lab.run(&["stage", "not-responding", "node02"]);
    service.found("not-responding").await.step("decide", "waiting").await;
    let case = service.task("downtime", json!({"nodes": "all", "reason": "power work", "end": "2099-01-01"})).await;
    case.carry_out("reserve").await;
    case.step("parts", "done").await;
    operator.post("/api/v1/policies/start", json!({})).await.expect(204);
    service.sweep().await;
    assert_eq!(service.count("SELECT count(*) FROM policy_decisions WHERE verdict = 'acted'").await, 0);

    case.abandon().await.expect(204);
    lab.drain("node01", "fan");
    service.found("drained").await;
}
