use super::*;

on_each_scheduler!(
    a_kills_exit_status_is_not_believed,
    a_drains_exit_status_is_not_believed,
    a_resumed_node_must_stay_in_service
);

async fn a_kills_exit_status_is_not_believed(cluster: &Cluster) {
    let (service, case, job) = cluster.about_to_cancel("").await;
    let (lab, tool) = (&cluster.lab, cluster.scheduler.kill_tool);
    lab.intercept("head", tool, "exit 0");
    case.confirm("end_jobs").await;
    let failed = outlast_the_read_back(&service, &case, "end_jobs", "failed").await;
    assert_has(&failed["summary"], "does not show the change");
    assert!(cluster.runs(&job));

    lab.intercept("head", tool, &format!("$real \"$@\"; {FAIL_WHEN_TOLD}"));
    case.act(&failed, "retry", json!({})).await.expect(204);
    case.confirm("end_jobs").await;
    cluster.until_no_job_is_left().await;
    lab.sh("head", "touch /run/broken");
    assert_has(&case.step("end_jobs", "done").await["summary"], "has left the queue");
}

async fn a_drains_exit_status_is_not_believed(cluster: &Cluster) {
    let (lab, (host, tool, draining)) = (&cluster.lab, cluster.scheduler.drain_tool);
    let service = cluster.service("").await;
    lab.intercept(host, tool, &format!("case $* in {draining}) exit 0 ;; esac"));
    let case = service.task("drain", json!({"nodes": "node02", "reason": "fan"})).await;
    case.confirm("drain").await;
    let failed = outlast_the_read_back(&service, &case, "drain", "failed").await;
    assert_has(&failed["summary"], "does not show the change: node02");
    assert_eq!(cluster.drained_for(), "");

    lab.intercept(host, tool, &format!("case $* in {draining}) $real \"$@\"; {FAIL_WHEN_TOLD} ;; esac"));
    case.act(&failed, "retry", json!({})).await.expect(204);
    case.confirm("drain").await;
    eventually("node02 is drained", async || match cluster.drained_for().is_empty() {
        true => Err(case.timeline().await),
        false => Ok(()),
    })
    .await;
    lab.sh(host, "touch /run/broken");
    assert_has(&case.step("drain", "done").await["summary"], "Read back: node02");
}

/// After an error, the read-back waits only briefly. So the error comes once the scheduler shows the change.
const FAIL_WHEN_TOLD: &str = "until [ -e /run/broken ]; do sleep 0.1; done; exit 1";

async fn a_resumed_node_must_stay_in_service(cluster: &Cluster) {
    cluster.drain("health check").await;
    let service = cluster.service("steady_for = '1h'").await;
    let case = service.task("resume", json!({"nodes": "node02"})).await;
    case.confirm("resume").await;
    eventually("the node was seen in service", async || {
        match service.count("SELECT count(reached_since) FROM changes").await {
            1 => Ok(()),
            _ => Err(cluster.drained_for()),
        }
    })
    .await;
    cluster.drain("health check again").await;
    // Where the scheduler names a new reason, the step fails at once. Elsewhere it waits out its time.
    let lost_or_ended = "SELECT count(*) FROM changes WHERE reached_since IS NULL OR settled_at IS NOT NULL";
    eventually("the node was seen drained", async || match service.count(lost_or_ended).await {
        1 => Ok(()),
        _ => Err(cluster.drained_for()),
    })
    .await;
    service.sql("UPDATE changes SET checking_since = now() - interval '1 day' WHERE state = 'checking'").await;
    let failed = case.step("resume", "failed").await;
    let seen = if cluster.scheduler.keeps_reasons { "health check again" } else { "does not show the change" };
    assert_has(&failed["summary"], seen);
}
