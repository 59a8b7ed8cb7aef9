//! The page and the API show the plan that will be sent, and ask for all that its confirmation needs.

use nodetriage::for_tests::Role;

use crate::{staying_out::undo, support::*};

async fn restrict(service: &Service, groups: &str) -> Case {
    let rules = json!({"queue": "batch", "groups": groups, "membership": "any-group", "needed": "either-list", "lasts": "for-now"});
    service.task("set-queue-access", rules).await
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_second_restriction_of_a_queue_takes_over_and_is_undone_alone() {
    let lab = Lab::with("torque");
    let service = Service::on(&lab, "").await;
    let groups = || lab.sh("head", "qmgr -c 'print queue batch' | sed -n 's/.*acl_groups +*= //p'");
    let register =
        async || items(&service.api(Role::Viewer).get("/api/v1/register").await.json()["temporary_changes"]).to_vec();
    restrict(&service, "biology").await.carry_out("set_access").await;
    let other = lab.sh("head", "id -gn cms001");
    let second = restrict(&service, &other).await;
    let step = second.step("set_access", "waiting").await;
    assert_eq!(step["change"]["held_by"], json!([{"what": "queue batch", "incident": 1}]));
    let page = service.signed_in(Role::Operator).await.get(&second.page()).await.text();
    ["queue batch is held by", "name=\"takeover\""].iter().for_each(|part| assert_has(&page, part));
    second.try_confirm(&step, json!({"takeover": "agreed"})).await.expect(204);
    second.step("set_access", "done").await;

    let [older, newer] = &register().await[..] else { panic!("there are two entries") };
    assert_has(&newer["earlier"], "biology");
    undo(&service, newer).await.carry_out("undo").await;
    assert_eq!((groups(), register().await), ("biology".into(), vec![older.clone()]));

    second.start("set-queue-access", step_params(&second).await).await;
    second.carry_out("set_access").await;
    let first = undo(&service, older).await;
    let step = first.step("undo", "waiting").await;
    assert_has(&step["change"]["targets"][0]["warnings"], "This also undoes the later change");
    let overtaken = undo(&service, &register().await[1]).await.step("undo", "waiting").await;
    first.try_confirm(&step, json!({"takeover": "it is over"})).await.expect(204);
    first.step("undo", "done").await;
    second.try_confirm(&overtaken, json!({"takeover": "late"})).await.expect(204);
    assert_has(&second.step("undo", "done").await["summary"], "nothing to do");
    assert_eq!((groups(), register().await), (String::new(), vec![]));
}

async fn step_params(case: &Case) -> Value {
    case.read().await["runs"][0]["params"].clone()
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_api_shows_the_constraint_of_condor_rm() {
    let lab = Lab::with("htcondor");
    // Only jobs that do not run share one command.
    lab.condor_submit("executable = /bin/true\nhold = true\nqueue");
    let service = Service::on(&lab, "").await;
    let case = service.task("end-jobs", json!({"jobs": "1.0", "how": "cancel"})).await;
    let change = case.step("end_jobs", "waiting").await["change"].clone();
    assert_has(&change["targets"][0]["command"], "ClusterId");
    assert_eq!(
        (&change["targets"][0]["command"], &change["lacks_cause"]),
        (&change["hosts"][0]["commands"], &json!(true))
    );
    case.carry_out("end_jobs").await;
    let sent = case.read().await["timeline"].clone();
    assert!(items(&sent).iter().any(|entry| entry["command"] == change["hosts"][0]["commands"]), "{sent}");
}
