use super::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_read_only_cluster_gets_the_same_gate_and_commands_to_run_by_hand() {
    let (lab, service, case, job) = about_to_cancel("allow_changes = false").await;
    case.try_confirm(&case.step("end_jobs", "waiting").await, json!({})).await.expect(422);
    case.confirm("end_jobs").await;
    let step = case.step("end_jobs", "waiting").await;
    assert_eq!(step["change"]["state"], "by-hand");
    let page = service.signed_in(nodetriage::for_tests::Role::Operator).await.get(&case.page()).await.text();
    assert_has(page, &format!(">scancel {job}</pre>"));
    assert_eq!((lab.changes(), lab.job_state(&job)), (String::new(), "RUNNING".into()));
    assert_eq!(lab.sh("head", "ls /run | grep -c nodetriage || true"), "0");

    service.sql("UPDATE coverage SET at = at - interval '16 min'").await;
    let page = service.signed_in(nodetriage::for_tests::Role::Operator).await.get(&case.page()).await.text();
    assert!(page.contains("grown stale") && !page.contains(&format!(">scancel {job}</pre>")));
    case.act(&step, "retry", json!({})).await.expect(204);
    case.confirm("end_jobs").await;
    case.step("end_jobs", "waiting").await;

    lab.sh("head", step["change"]["targets"][0]["command"].as_str().unwrap());
    case.act(&step, "read-back", json!({})).await.expect(204);
    assert_has(&case.step("end_jobs", "done").await["summary"], "has left the queue");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_confirmation_to_run_by_hand_is_not_one_to_send() {
    let (lab, mut service, case) = about_to_drain("allow_changes = false").await;
    service.stop(nix::sys::signal::Signal::SIGTERM);
    std::fs::write(service.file("nodetriage.toml"), lab.config("")).unwrap();
    service.start().await;
    case.confirm("drain").await;
    assert_has(&case.step("drain", "waiting").await["change"]["notice"], "has changed");
    assert_eq!(lab.changes(), "");
}
