use nix::sys::signal::Signal;

use super::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn many_clicks_send_one_command() {
    let (lab, service, case) = about_to_drain("").await;
    assert_eq!(service.task("drain", json!({"nodes": "NODE02", "reason": "fan"})).await.id, case.id);
    let step = case.step("drain", "waiting").await;
    let replies = futures_util::future::join_all((0..8).map(|_| case.try_confirm(&step, json!({})))).await;
    let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [204, 409, 409, 409, 409, 409, 409, 409]);
    assert_eq!(case.ended().await, ["succeeded"]);
    assert_eq!(lab.changes(), DRAIN);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_change_outlives_a_crash_and_a_cut_link_and_is_not_sent_again() {
    let (lab, mut service, case) = about_to_drain("").await;
    let slow =
        r#"[ $1 != update ] || { echo "scontrol $*" >>/run/changes; until [ -e /run/go ]; do sleep 0.1; done; }"#;
    lab.intercept("head", "scontrol", slow);
    case.confirm("drain").await;
    lab.wait_for("head", "cat /run/changes", DRAIN).await;
    service.stop(Signal::SIGKILL);
    lab.sh("head", "pkill -KILL -P $(cat /run/sshd.pid)");
    service.start().await;

    assert_has(case.abandon().await.expect(409).text(), "is being sent");
    lab.sh("head", "touch /run/go");
    case.step("drain", "done").await;
    assert_eq!((lab.changes(), lab.node_state("node02")), (DRAIN.into(), "IDLE+DRAIN".into()));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_sender_that_wakes_after_the_verdict_does_nothing() {
    let (lab, _service, case) = about_to_drain("").await;
    lab.hold("head", "setsid");
    case.confirm("drain").await;
    assert_has(&case.step("drain", "failed").await["summary"], "never ran");
    lab.release("head", "setsid");
    lab.wait_for("head", "pgrep -f '[m]v ticket' || echo woke and left", "woke and left").await;
    assert_eq!((lab.changes(), lab.node_state("node02")), (String::new(), "IDLE".into()));
    assert_eq!(case.read().await["temporary_changes"], json!([]));

    case.act(&case.step("drain", "failed").await, "retry", json!({})).await.expect(204);
    case.carry_out("drain").await;
    assert_eq!(lab.changes(), DRAIN);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_worker_that_has_lost_its_run_sends_nothing() {
    let (lab, mut service, case) = about_to_drain("").await;
    lab.hold("head", "find");
    case.confirm("drain").await;
    lab.wait_until_held("head", "find").await;
    // As when another instance claims the run, and has not yet got far.
    service.sql("UPDATE runs SET epoch = epoch + 1, lease_until = now() + interval '1 hour'").await;
    lab.release("head", "find");
    lab.wait_for("head", "ls /run/nodetriage/*", "ticket").await;
    service.stop(Signal::SIGTERM);
    assert_eq!((lab.changes(), service.count("SELECT count(*) FROM attempts").await), (String::new(), 0));

    service.sql("UPDATE runs SET lease_until = NULL").await;
    service.start().await;
    case.step("drain", "done").await;
    assert_eq!(lab.changes(), DRAIN);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn an_unknown_outcome_keeps_the_lock_and_waits_for_a_person() {
    let (lab, service, case) = about_to_drain("").await;
    lab.intercept(
        "head",
        "scontrol",
        r#"[ $1 != update ] || { echo "scontrol $*" >>/run/changes; rm -r /run/nodetriage; }"#,
    );
    case.confirm("drain").await;
    let step = case.step("drain", "waiting").await;
    assert_eq!(step["change"]["state"], "unknown");
    case.post("/resolve", json!({})).await.expect(409);
    case.act(&step, "retry", json!({})).await.expect(409);
    lab.wait_for("head", "sinfo -h -n node02 -o %T", "drained").await;
    let other = service.open(json!({"nodes": "node02"})).await;
    other.start("resume", json!({})).await;
    let refused = other.try_confirm(&other.step("resume", "waiting").await, json!({"takeover": "mine"})).await;
    assert_has(refused.expect(409).text(), "is not settled yet");

    case.act(&step, "read-back", json!({})).await.expect(204);
    case.step("drain", "done").await;
    assert_eq!(lab.changes(), DRAIN);
}
