use super::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn exit_statuses_are_not_believed() {
    let (lab, _service, case) = about_to_drain("read_back_timeout = '2s'").await;
    lab.intercept("head", "scontrol", "[ $1 != update ] || exit 0");
    case.confirm("drain").await;
    let failed = case.step("drain", "failed").await;
    assert_has(&failed["summary"], "does not show the change: node02 is IDLE");

    lab.intercept("head", "scontrol", r#"[ $1 != update ] || { /usr/bin/scontrol "$@"; exit 1; }"#);
    case.act(&failed, "retry", json!({})).await.expect(204);
    assert_has(&case.carry_out("drain").await["summary"], "node02 is IDLE+DRAIN");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_resumed_node_must_stay_in_service() {
    let lab = Lab::slurm();
    lab.drain("node02", "health check");
    let service = Service::on(&lab, "steady_for = '1h'\nread_back_timeout = '15s'").await;
    let case = service.task("resume", json!({"nodes": "node02"})).await;
    case.confirm("resume").await;
    eventually("the node was seen in service", async || {
        let seen = service.count("SELECT count(reached_since) FROM changes").await;
        if seen == 1 { Ok(()) } else { Err(lab.node_state("node02")) }
    })
    .await;
    lab.drain("node02", "health check again");
    assert_has(&case.step("resume", "failed").await["summary"], "health check again");
}
