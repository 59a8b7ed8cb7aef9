use nodetriage::for_tests::Role;

use super::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_drain_is_listed_with_its_intent_and_undone_only_when_asked() {
    let (lab, service, case) = about_to_drain("").await;
    lab.hold_sent_change("head", case.confirm("drain")).await;
    let entry = case.read().await["temporary_changes"][0].clone();
    assert_eq!((&entry["node"], &entry["owner"]), (&json!("node02"), &json!("operator")));
    lab.release_sent_change("head");
    case.step("drain", "done").await;

    case.post("/resolve", json!({})).await.expect(204);
    service.sweep().await;
    assert_eq!((service.incidents().await.len(), lab.node_state("node02")), (0, "IDLE+DRAIN".into()));
    let browser = service.signed_in(Role::Operator).await;
    let undo = format!("/register/{}/undo", entry["id"]);
    assert_has(browser.get(&case.page()).await.text(), &undo);

    browser.form(&undo, &[]).await.expect(303);
    case.step("undo", "waiting").await;
    assert_eq!(lab.changes(), DRAIN);
    case.carry_out("undo").await;
    assert_eq!((lab.node_state("node02"), &case.read().await["temporary_changes"]), ("IDLE".into(), &json!([])));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_drain_lifted_by_hand_leaves_the_register() {
    let (lab, service, case) = about_to_drain("").await;
    case.carry_out("drain").await;
    lab.run(&["mend", "drained", "node02"]);
    service.sweep().await;
    assert_eq!(case.read().await["temporary_changes"], json!([]));
    assert_has(case.timeline().await, "The drain of node02 is no longer in force");
}
