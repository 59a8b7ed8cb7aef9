use super::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_held_node_is_taken_over_only_with_a_recorded_reason() {
    let (lab, service, first) = about_to_drain("").await;
    first.carry_out("drain").await;
    let second = service.open(json!({"nodes": "node02"})).await;
    second.start("resume", json!({})).await;
    let step = second.step("resume", "waiting").await;
    assert_has(&step["change"]["targets"][0]["warnings"], "node02 was taken out of service earlier");
    assert_has(second.try_confirm(&step, json!({})).await.expect(409).text(), "Incident 1 holds node02");
    let page = service.signed_in(nodetriage::for_tests::Role::Operator).await.get(&second.page()).await.text();
    assert_has(page, "node02 is held by <a href=\"/incidents/1\">incident 1</a> (operator)");

    second.try_confirm(&step, json!({"takeover": "the fan is in"})).await.expect(204);
    second.step("resume", "done").await;
    for case in [&first, &second] {
        assert_has(case.timeline().await, "Incident 2 took node02 over from incident 1: the fan is in");
    }
    assert_eq!(lab.node_state("node02"), "IDLE");

    second.post("/resolve", json!({})).await.expect(204);
    first.start("drain", json!({"reason": "again"})).await;
    first.carry_out("drain").await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn limits_stop_taking_nodes_out_but_never_putting_them_back() {
    let (lab, service, first) = about_to_drain("max_nodes_per_step = 1\nmax_nodes_out = 1").await;
    let wide = service.task("drain", json!({"nodes": "node[01,03]", "reason": "x"})).await;
    assert_has(&wide.step("drain", "failed").await["summary"], "would touch 2 nodes");
    wide.post("/resolve", json!({})).await.expect(204);

    let second = service.task("drain", json!({"nodes": "node03", "reason": "x"})).await;
    let planned_before = second.step("drain", "waiting").await;
    lab.hold("head", "find");
    first.confirm("drain").await;
    assert_has(second.try_confirm(&planned_before, json!({})).await.expect(409).text(), "2 nodes out of service");
    lab.release("head", "find");
    first.step("drain", "done").await;

    lab.drain("node01", "someone else");
    first.start("resume", json!({"nodes": "node[01-02]"})).await;
    first.try_confirm(&first.step("resume", "waiting").await, json!({"put_back": ["node01"]})).await.expect(204);
    first.step("resume", "done").await;
    second.carry_out("drain").await;
    first.start("drain", json!({"nodes": "node02", "reason": "its test failed"})).await;
    first.carry_out("drain").await;
    assert_eq!(lab.sh("head", "sinfo -h -t drained -o %N"), "node[02-03]");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_drain_never_overwrites_someone_elses_reason() {
    let lab = Lab::slurm();
    lab.drain("node01", "theirs");
    lab.sh("head", "scontrol update NodeName=node02 State=DOWN Reason='bad DIMM'");
    let service = Service::on(&lab, "").await;
    service.task("drain", json!({"nodes": "node[01-03]", "reason": "ours"})).await.carry_out("drain").await;
    assert_eq!(lab.sh("head", "sinfo -h -N -o %E"), "theirs\nbad DIMM\n#3 ours (nodetriage)");
    // With ReturnToService=2, DOWN alone would end when slurmd next registers.
    assert_eq!(lab.node_state("node02"), "DOWN+DRAIN");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn nothing_is_sent_to_a_node_that_the_incident_has_lost_since_the_confirmation() {
    let (lab, service, case) = about_to_drain("").await;
    service.open(json!({"nodes": "node02"})).await;
    lab.hold("head", "find");
    case.confirm("drain").await;
    lab.wait_until_held("head", "find").await;
    service.sql("UPDATE locks SET incident_id = 2").await;
    lab.release("head", "find");
    assert_has(&case.step_where("drain", |step| step["status"] != "running").await["summary"], "no longer holds");
    assert_eq!(lab.changes(), "");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_change_whose_operation_is_gone_waits_for_a_person_and_then_frees_its_node() {
    let (lab, service, case) = about_to_drain("").await;
    lab.hold_sent_change("head", case.confirm("drain")).await;
    service.sql("UPDATE runs SET book = replace(book::text, 'scheduler.drain', 'scheduler.renamed')::jsonb").await;
    lab.release_sent_change("head");
    let step = case.step_where("drain", |step| step["status"] != "running").await;
    assert_eq!((&step["status"], &step["change"]["state"]), (&json!("waiting"), &json!("unknown")));
    case.abandon().await.expect(204);
    lab.wait_for("head", "scontrol show node node02", "DRAIN").await;
    case.start("resume", json!({})).await;
    case.carry_out("resume").await;
}
