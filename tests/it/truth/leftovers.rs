//! What a kill of leftovers leaves behind.

use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_child_that_is_newer_than_the_question_is_spared_and_named() {
    let lab = Lab::with("gridengine");
    lab.run(&["submit", "node02", "bio003"]);
    // It waits on a pipe, with no child, until it is told to start one.
    let script = "read -r _ </tmp/go; setsid sleep 7001 & wait";
    let start = format!(
        "mkfifo -m 666 /tmp/go; setsid setpriv --reuid 2003 sh -c '{script}' </dev/null >/dev/null 2>&1 & echo $!"
    );
    let parent = lab.sh("node02", &start);
    let service = Service::on(&lab, "").await;
    let case = service.task("stray-processes", json!({"nodes": "node02"})).await;
    let rows = case.step("decide", "waiting").await["question"]["rows"].clone();
    assert_eq!(items(&rows).len(), 1, "{rows}");

    let find = "timeout 30 sh -c 'until pgrep -xf \"sleep 7001\"; do sleep 0.1; done'";
    let child = lab.sh("node02", &format!("echo >/tmp/go; {find}"));
    // The same owner's next job is newer too, and is no survivor.
    lab.run(&["submit", "node02", "bio003"]);
    case.answer("decide", json!({"choice": "kill", "selected": rows, "cause": "strays"})).await;
    case.confirm("kill").await;

    let summary = case.step("kill", "done").await["summary"].clone();
    assert_has(&summary, &format!("Process {parent} on node02 is gone"));
    assert_has(
        &summary,
        &format!("still running: 1 newer process of the same owner (sleep with pid {child} on node02)"),
    );
    assert_eq!(lab.sh("node02", find), child);
}

/// A run of `stray-processes` that waits, with one stray on each of two nodes. Both have a secret in their arguments.
async fn two_strays() -> (Lab, Service, Case) {
    let lab = Lab::with("gridengine");
    for node in ["node01", "node02"] {
        lab.sh(
            node,
            "setsid setpriv --reuid 2003 bash -c 'exec -a \"solver hunter2\" sleep 7001' </dev/null >/dev/null 2>&1 &",
        );
    }
    let service = Service::on(&lab, "").await;
    let case = service.task("stray-processes", json!({"nodes": "node[01-02]"})).await;
    case.step("decide", "waiting").await;
    (lab, service, case)
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_selected_process_on_an_unticked_node_is_not_killed() {
    let (_lab, _service, case) = two_strays().await;
    let rows = case.step("decide", "waiting").await["question"]["rows"].clone();
    assert_eq!(items(&rows).len(), 2, "{rows}");
    case.answer("decide", json!({"choice": "kill", "subjects": ["node01"], "selected": rows, "cause": "strays"})).await;
    let targets = case.step("kill", "waiting").await["change"]["targets"].clone();
    assert!(items(&targets).len() == 1 && !targets.to_string().contains("node02"), "{targets}");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_purge_reaches_the_copy_in_a_question() {
    let (_lab, service, case) = two_strays().await;
    case.abandon().await.expect(204);
    let copies = "SELECT count(*) FROM steps WHERE outcome::text LIKE '%hunter2%'";
    assert_eq!(service.count(copies).await, 1);
    let admin = service.signed_in(nodetriage::for_tests::Role::Admin).await;
    let entry = case.evidence().await.pop().unwrap();
    admin
        .form(&format!("{}/evidence/{}/purge", case.page(), entry["id"]), &[("reason", "a password")])
        .await
        .expect(303);
    assert_eq!(service.count(copies).await, 0);
}
