use super::*;

on_each_scheduler!(
    a_changed_plan_is_asked_again_and_the_old_confirmation_is_void,
    the_host_spares_a_job_that_restarted_after_the_last_check,
    a_vanished_target_is_listed,
    no_target_is_added,
    the_host_spares_a_drain_that_someone_set_after_the_last_check,
    the_host_spares_a_reason_that_someone_changed_after_the_last_check,
);

async fn a_changed_plan_is_asked_again_and_the_old_confirmation_is_void(cluster: &Cluster) {
    let (_service, case, job) = cluster.about_to_cancel("").await;
    cluster.restart(&job).await;
    let old = case.confirm("end_jobs").await;
    let new = case.step("end_jobs", "waiting").await;
    assert_has(&new["change"]["notice"], "has changed since the confirmation");
    case.try_confirm(&old, json!({})).await.expect(409);
    assert_eq!(cluster.lab.changes(), "");

    case.carry_out("end_jobs").await;
    let words = |line: &str| line.replace('\'', "");
    assert_eq!(words(&cluster.lab.changes()), words(new["change"]["targets"][0]["command"].as_str().unwrap()));
}

async fn the_host_spares_a_job_that_restarted_after_the_last_check(cluster: &Cluster) {
    let (_service, case, job) = cluster.about_to_cancel("").await;
    cluster.confirm_and_hold(&case, "end_jobs", "head").await;
    cluster.restart(&job).await;
    cluster.lab.release("head", "find");

    assert_has(&case.step("end_jobs", "failed").await["summary"], "Not touched");
    assert_eq!((cluster.lab.changes(), cluster.runs(&job)), (String::new(), true));
    assert!(!case.get("/report.txt").await.text().contains("WHAT WAS ENDED"));
}

async fn a_vanished_target_is_listed(cluster: &Cluster) {
    let (stays, gone) = (cluster.submit("cms001").await, cluster.submit("bio003").await);
    let (service, first_start) = (cluster.service("").await, cluster.started_at(&stays));
    let case = service.task("end-jobs", json!({"jobs": [gone, stays], "how": "requeue"})).await;
    case.step("end_jobs", "waiting").await;
    cluster.cancel(&gone).await;

    let targets = case.carry_out("end_jobs").await["change"]["targets"].clone();
    assert_eq!((items(&targets).len(), &targets[0]["key"]), (1, &json!(stays)));
    assert_has(case.timeline().await, &format!("Job {gone} is not in the queue"));
    assert_ne!(cluster.started_at(&stays), first_start);
}

async fn no_target_is_added(cluster: &Cluster) {
    let service = cluster.service("").await;
    let case = service.task("drain", json!({"nodes": "node01", "reason": "fan"})).await;
    case.carry_out("drain").await;
    case.start("resume", json!({"nodes": "node[01-02]"})).await;
    assert_eq!(items(&case.step("resume", "waiting").await["change"]["targets"]).len(), 1);
    cluster.drain("theirs").await;

    case.confirm("resume").await;
    assert_has(&case.step("resume", "waiting").await["change"]["title"], "Resume node[01-02]");
    assert_ne!(cluster.drained_for(), "");
}

async fn the_host_spares_a_drain_that_someone_set_after_the_last_check(cluster: &Cluster) {
    let (service, (host, ..)) = (cluster.service("").await, cluster.scheduler.drain_tool);
    let case = service.task("drain", json!({"nodes": "node02", "reason": "fan"})).await;
    cluster.confirm_and_hold(&case, "drain", host).await;
    cluster.drain("on fire").await;
    let theirs = cluster.drained_for();
    cluster.lab.release(host, "find");

    let done = case.step("drain", "done").await;
    // There, ours is a file of its own, which replaces nothing of `condor_drain`'s.
    if cluster.lab.scheduler == "htcondor" {
        return assert_has(cluster.lab.sh("head", "condor_status -direct node02.lab -af DrainReason"), "on fire");
    }
    assert_has(&done["summary"], "Not touched");
    assert_eq!(cluster.drained_for(), theirs);
    assert_has(&case.read().await["temporary_changes"][0]["why"], "fan");
}

async fn the_host_spares_a_reason_that_someone_changed_after_the_last_check(cluster: &Cluster) {
    if !cluster.scheduler.keeps_reasons {
        return;
    }
    cluster.drain("old reason").await;
    let service = cluster.service("").await;
    let case = service.task("resume", json!({"nodes": "node02"})).await;
    cluster.confirm_and_hold(&case, "resume", "head").await;
    cluster.drain("on fire").await;
    cluster.lab.release("head", "find");

    let failed = case.step("resume", "failed").await;
    for seen in [failed["summary"].to_string(), cluster.drained_for()] {
        assert_has(seen, "on fire");
    }
    assert_has(&failed["summary"], "Not touched");
}
