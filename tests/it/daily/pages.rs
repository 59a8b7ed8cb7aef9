use nodetriage::for_tests::Role;

use super::*;

#[tokio::test]
async fn nodes_are_found_grouped_and_ticked() {
    let service = large_cluster().await;
    let operator = service.signed_in(Role::Operator).await;
    let page = async |path: &str| operator.get(path).await.expect(200).text();
    for (query, count) in [
        ("", 600),
        ("state=out-of-service", 14),
        ("q=@GPU", 40),
        ("q=n[001-003]", 3),
        ("q=Ticket+0", 2),
        ("state=reserved", 1),
    ] {
        assert_has(page(&format!("/clusters/lab?{query}")).await, &format!(">{count} of 600 nodes"));
    }
    assert_eq!(page("/clusters/lab?state=drained&group=reason").await.matches("Select all ticket").count(), 6);

    let ticked = [("runbook", "resume"), ("node", "n[042,084]"), ("node", "n042")];
    let form = operator.form("/clusters/lab/ticked", &ticked).await.expect(303);
    assert_has(page(form.header("location")).await, "value=\"n[042,084]\"");
    assert_has(operator.form("/clusters/lab/ticked", &ticked[..1]).await.expect(422).text(), "names no node");
    let form = operator.form("/incidents/ticked", &[("runbook", "drain"), ("id", "2"), ("id", "3")]).await.expect(303);
    assert_has(page(form.header("location")).await, "value=\"n[014,028]\"");
    operator.form("/incidents/ticked", &[("runbook", "drain"), ("id", "1"), ("id", "2")]).await.expect(422);
    assert_eq!(service.task("drain", json!({"nodes": "@gpu", "reason": "x"})).await.read().await["nodes"][39], "n040");

    for (typed, found) in
        [("N123.example.org", "/nodes/n123"), ("9123", "/nodes/n123"), ("user7", "9057"), ("%232", "The fan 1 ")]
    {
        assert_has(page(&format!("/search?q={typed}")).await, found);
    }
}

#[tokio::test]
async fn a_node_keeps_the_history_of_its_states_but_not_of_its_jobs() {
    let service = large_cluster().await;
    service.sql(r#"UPDATE nodes SET node = node || '{"state": "idle"}' WHERE name IN ('n001', 'n042')"#).await;
    assert_eq!(service.count("SELECT count(*) FROM node_states").await, 601);
    let page = service.signed_in(Role::Viewer).await.get("/clusters/lab/nodes/n042").await.text();
    assert!(page.contains("drained from") && page.contains("in service from"), "{page}");
}

#[tokio::test]
async fn old_mail_counts_alerts_and_states_go_unless_they_still_say_something() {
    let mut service = Service::offline().await;
    service.stop(nix::sys::signal::Signal::SIGTERM);
    service
        .sql(
            "INSERT INTO outbox (key, incident_id, state, channel, recipients, subject, queued_by, queued_at, due_at)
             SELECT *, 'mail', '{}', '', '', '2020-01-01', '2999-01-01' FROM (VALUES
                 ('goes', NULL, 'sent'), ('stays 1', 1, 'sent'), ('stays 2', NULL, 'queued')) AS mails;
             INSERT INTO job_counts VALUES ('lab', '2020-01-01', 'goes', 1, 0), ('lab', now(), 'stays 3', 1, 0);
             INSERT INTO alerts (labels_sha256, is_firing, incident_id, name, host, summary, heard_at)
             VALUES ('goes', false, 1, '', '', '', '2020-01-01'), ('stays 4', true, 1, '', '', '', '2020-01-01');
             INSERT INTO node_states VALUES ('lab', 'n1', 'goes', '2020-01-01'), ('lab', 'n1', 'stays 5', '2020-01-02')",
        )
        .await;
    service.start().await;
    let left =
        "SELECT string_agg(key, ', ' ORDER BY key) FROM (SELECT key FROM outbox UNION ALL SELECT node FROM job_counts
                UNION ALL SELECT labels_sha256 FROM alerts UNION ALL SELECT state FROM node_states) AS rows";
    eventually("they are pruned", async || {
        let left: String = sqlx::query_scalar(left).fetch_one(service.db()).await.unwrap();
        if left == "stays 1, stays 2, stays 3, stays 4, stays 5" { Ok(()) } else { Err(left) }
    })
    .await;
}

#[tokio::test]
async fn old_sign_ins_and_notices_go_and_the_record_stays() {
    let mut service = large_cluster().await;
    service.signed_in(Role::Viewer).await;
    for resolved in [2, 4] {
        service.case(&json!(resolved)).post("/resolve", json!({})).await.expect(204);
    }
    let has_a_step =
        async || (service.count("SELECT count(*) FROM steps").await > 0).then_some(()).ok_or(String::new());
    eventually("a run has begun", has_a_step).await;
    service.stop(nix::sys::signal::Signal::SIGTERM);
    service
        .sql(
            "DELETE FROM notices; INSERT INTO notices (incident_id, kind, text, at) SELECT id, 'ready', 'old', '2020-01-01' FROM generate_series(2, 4) id;
             UPDATE incidents SET resolved_at = '2020-01-02' WHERE id IN (2, 4); UPDATE account_events SET at = '2020-01-01';
             INSERT INTO register (incident_id, step_id, cluster, node, subject, kind, why, earlier, undo, undo_args, owner, review_at)
             SELECT 4, min(id), 'lab', 'n056', 'n056', 'drain', 'fan', 'idle', 'scheduler.resume', '{}', 'lead', '2999-01-01' FROM steps",
        )
        .await;
    let kept = "SELECT (SELECT count(*) FROM entries WHERE incident_id = 2) + (SELECT count(*) FROM account_events WHERE event <> 'signed in')";
    let before = service.count(kept).await;
    service.start().await;
    // Incident 3 is open, and the drain of incident 4 is in force.
    let left = "SELECT (SELECT sum(incident_id) FROM notices WHERE text = 'old')::bigint + (SELECT count(*) FROM account_events WHERE event = 'signed in')";
    eventually(
        "they are pruned",
        async || if service.count(left).await == 3 + 4 { Ok(()) } else { Err(service.log()) },
    )
    .await;
    assert_eq!(service.count(kept).await, before);
}
