//! The other tests shorten the timers, which hides whatever goes wrong only in a long wait.

use super::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_drained_node_is_found_resumed_and_watched_for_half_a_minute() {
    let lab = Lab::slurm();
    lab.drain("node02", "fan");
    lab.count_changes();
    let service = Service::with_config(&lab.config_with_default_timers()).await;
    let case = service.found("drained").await;
    case.answer("decide", json!({"choice": "resume", "cause": "a new fan"})).await;
    case.carry_out("resume").await;
    assert_eq!(case.ended().await, ["succeeded"]);

    assert_eq!((lab.node_state("node02"), lab.changes().lines().count()), ("IDLE".into(), 1));
    assert_eq!(service.count("SELECT count(*) FROM changes WHERE settled_at - sent_at >= interval '30s'").await, 1);
    // The next sweep on the timer is two minutes away, so this is the one that follows a change.
    eventually("the finding clears", async || containing(case.timeline().await, "No longer drained")).await;
    case.post("/resolve", json!({})).await.expect(204);
}
