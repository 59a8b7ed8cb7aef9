//! An incident has one question for its present nodes, which follows the facts.

use nodetriage::for_tests::Role;

use crate::support::*;

pub const BY_HAND: &str = "sweep_every = '1h'";

/// The question about exactly these.
pub async fn asked_about(case: &Case, subjects: Value) -> Value {
    case.step_where("decide", |step| step["question"]["subjects"] == subjects && step["question"]["reading"] == false)
        .await
}

async fn drained(nodes: &str) -> (Lab, Service, Case) {
    let lab = Lab::slurm();
    lab.drain(nodes, "no scratch");
    let service = Service::on(&lab, BY_HAND).await;
    let case = service.found("drained").await;
    case.step("decide", "waiting").await;
    (lab, service, case)
}

fn out(lab: &Lab) -> String {
    lab.sh("head", "sinfo -h -t drain -o %N")
}

async fn runs(case: &Case) -> usize {
    items(&case.read().await["runs"]).len()
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn three_nodes_drained_a_sweep_apart_are_all_resumed_by_one_answer() {
    let (lab, service, case) = drained("node01").await;
    for node in ["node02", "node03"] {
        lab.drain(node, "no scratch");
        service.sweep().await;
    }
    let step = asked_about(&case, json!(["node01", "node02", "node03"])).await;
    assert_eq!(step["question"]["recommendation"]["choice"], "resume");
    assert_eq!(service.count("SELECT count(*) FROM runs WHERE background").await, 1);
    case.act(&step, "answer", json!({"choice": "resume", "cause": "scratch is back"})).await.expect(204);
    case.carry_out("resume").await;
    assert_eq!((case.ended().await, out(&lab)), (vec![json!("succeeded")], String::new()));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn an_answer_or_a_plan_never_covers_a_node_that_came_later() {
    let (lab, service, case) = drained("node01").await;
    let first = case.step("decide", "waiting").await;
    lab.drain("node02", "no scratch");
    service.sweep().await;
    asked_about(&case, json!(["node01", "node02"])).await;
    let answer = json!({"choice": "resume", "cause": "scratch is back"});
    case.act(&first, "answer", answer.clone()).await.expect(204);
    case.act(&first, "answer", answer).await.expect(409);
    case.step("resume", "waiting").await;
    lab.drain("node03", "no scratch");
    service.sweep().await;
    assert_eq!(runs(&case).await, 1);
    case.carry_out("resume").await;
    assert_eq!(out(&lab), "node[02-03]");

    asked_about(&case, json!(["node02", "node03"])).await;
    lab.resume("node02");
    service.sweep().await;
    asked_about(&case, json!(["node03"])).await;
    lab.resume("node03");
    service.sweep().await;
    let last = case.step_where("decide", |step| step["question"]["recovered"] == true).await;
    assert_eq!((&last["question"]["recommendation"], runs(&case).await), (&Value::Null, 2));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn an_unticked_node_is_spared_by_steps_that_work_from_earlier_results() {
    let lab = Lab::slurm();
    for node in ["node02", "node03"] {
        lab.run(&["stage", "low-memory", node]);
    }
    let service = Service::on(&lab, BY_HAND).await;
    let case = service.found("low-memory").await;
    let step = asked_about(&case, json!(["node02", "node03"])).await;
    let answer = |subjects| json!({"choice": "override", "cause": "a DIMM", "subjects": subjects});
    for wrong in [json!([]), json!(["node01"])] {
        case.act(&step, "answer", answer(wrong)).await.expect(422);
    }
    case.act(&step, "answer", answer(json!(["node03"]))).await.expect(204);
    assert_has(&case.confirm("set_memory").await["change"]["title"], "node03");
    case.confirm("resume").await;
    assert_eq!(case.ended().await, ["succeeded", "succeeded"]);
    service.sweep().await;
    assert_eq!((out(&lab), runs(&case).await), ("node02".into(), 2));
    assert_eq!(case.read().await["category"], "hardware");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn leaving_nodes_silences_the_incident_once_none_needs_a_decision() {
    let (lab, service, case) = drained("node01").await;
    let (first, pages) = (case.step("decide", "waiting").await, service.signed_in(Role::Operator).await);
    lab.drain("node02", "no scratch");
    service.sweep().await;
    let url = format!("{}/steps/{}/answer", case.page(), first["id"]);
    let leave =
        async |until| pages.form(&url, &[("choice", "leave"), ("cause", "parts are due"), ("until", until)]).await;
    assert_has(leave("").await.expect(422).text(), "Say until when");
    leave("2001-01-01").await.expect(422);
    leave("2999-01-31").await.expect(303);

    let second = asked_about(&case, json!(["node02"])).await;
    assert_eq!(case.read().await["status"], "open");
    case.act(&second, "answer", json!({"choice": "leave", "until": "2999-12-31"})).await.expect(204);
    case.ended().await;
    service.sweep().await;
    let incident = case.read().await;
    assert_eq!(
        json!([incident["status"], incident["known_until"], runs(&case).await]),
        json!(["known", "2999-01-31", 2])
    );

    service.sql("UPDATE incidents SET known_until = '2020-01-01'").await;
    service.sql("UPDATE asked SET left_until = '2020-01-01' WHERE left_until = '2999-01-31'").await;
    service.sweep().await;
    asked_about(&case, json!(["node01"])).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_question_can_be_answered_while_it_is_read_again_and_outlives_a_failed_reading() {
    let (lab, _service, case) = drained("node02").await;
    let first = case.step("decide", "waiting").await;
    lab.intercept("head", "squeue", "exit 1");
    case.act(&first, "look-again", json!({})).await.expect(204);
    let unread = case.step_where("decide", |step| step["question"]["problem"].is_object()).await;
    assert_eq!(unread["question"]["recommendation"], Value::Null);
    assert_eq!(unread["question"]["read_at"], first["question"]["read_at"]);

    lab.hold("head", "squeue");
    case.act(&first, "look-again", json!({})).await.expect(204);
    lab.wait_until_held("head", "squeue").await;
    assert_eq!(case.step("decide", "waiting").await["question"]["reading"], true);
    case.act(&first, "answer", json!({"choice": "resume", "cause": "scratch is back"})).await.expect(204);
    lab.release("head", "squeue");
    case.carry_out("resume").await;
    assert_eq!((case.ended().await, out(&lab)), (vec![json!("succeeded")], String::new()));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn resume_is_not_preselected_for_a_node_that_cannot_take_jobs() {
    let (lab, service, case) = drained("node02").await;
    let pages = service.signed_in(Role::Operator).await;
    let is_preselected = async |case: &Case| {
        let page = pages.get(&case.page()).await.text();
        assert_has(&page, r#"name="choice""#);
        page.lines().any(|line| line.contains(r#"name="choice""#) && line.contains(" checked"))
    };
    assert!(is_preselected(&case).await);
    lab.sh("node02", "lab-stop slurmd");
    let first = case.step("decide", "waiting").await;
    case.act(&first, "look-again", json!({})).await.expect(204);
    let dead = case.step_where("decide", |step| step["id"] != first["id"] && step["status"] == "waiting").await;
    assert_ne!(dead["question"]["recommendation"]["choice"], "resume");
    assert!(!is_preselected(&case).await);

    lab.run(&["stage", "low-memory", "node01"]);
    lab.run(&["stage", "host-down", "node03"]);
    for (node, runbook, choice, grounds) in
        [("node01", "low-memory", json!("override"), "lost hardware"), ("node03", "not-responding", Value::Null, "off")]
    {
        let case = service.open(json!({"nodes": node})).await;
        case.start(runbook, json!({})).await;
        let advice = case.step("decide", "waiting").await["question"]["recommendation"].clone();
        assert_eq!((&advice["choice"], is_preselected(&case).await), (&choice, !choice.is_null()));
        assert_has(&advice["grounds"], grounds);
    }

    let off = service.task("not-responding", json!({"nodes": "node03"})).await;
    off.answer("decide", json!({"choice": "resume", "cause": "power"})).await;
    off.act(&off.step("again", "failed").await, "back", json!({})).await.expect(204);
    off.step("decide", "waiting").await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_plan_says_when_its_job_has_ended_or_its_node_is_back() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    lab.drain("node[02-03]", "no scratch");
    let service = Service::on(&lab, "").await;
    let (case, pages) = (service.found("drained").await, service.signed_in(Role::Operator).await);
    case.answer("decide", json!({"choice": "cancel", "selected": [job], "cause": "stuck"})).await;
    case.step("end_jobs", "waiting").await;
    lab.count_changes();
    lab.sh("head", &format!("scancel {job}"));
    let kill = case.step_where("end_jobs", |step| step["change"]["needless"] == json!([job])).await;
    assert_has(&kill["change"]["notice"], &format!("Job {job} has left the queue."));
    case.act(&kill, "retry", json!({})).await.expect(204);

    case.step("resume", "waiting").await;
    for (node, needless, can_confirm) in
        [("node02", json!(["node02"]), true), ("node03", json!(["node02", "node03"]), false)]
    {
        lab.resume(node);
        case.step_where("resume", |step| step["change"]["needless"] == needless).await;
        let page = pages.get(&case.page()).await.text();
        assert_has(&page, "already in service.");
        assert_eq!(page.contains("plan_hash"), can_confirm);
    }
    case.confirm("resume").await;
    assert_eq!((case.ended().await.len(), lab.changes()), (2, String::new()));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_failure_in_a_child_run_leads_back_to_a_fresh_question() {
    let lab = Lab::slurm();
    lab.run(&["stage", "low-memory", "node02"]);
    let service = Service::on(&lab, BY_HAND).await;
    let case = service.found("low-memory").await;
    let first = case.step("decide", "waiting").await;
    case.act(&first, "back", json!({})).await.expect(409);
    lab.sh(
        "head",
        "mv /etc/slurm/slurm.conf /run/conf; { cat /run/conf; echo 'NodeName=node02 CPUs=4'; } >/etc/slurm/slurm.conf",
    );
    case.act(&first, "answer", json!({"choice": "override", "cause": "a DIMM"})).await.expect(204);
    let failed = case.step("set_memory", "failed").await;
    assert_eq!(failed["can_go_back"], true);
    assert_has(service.signed_in(Role::Operator).await.get(&case.page()).await.text(), "Back to the question");

    lab.sh("head", "cat /run/conf >/etc/slurm/slurm.conf");
    lab.run(&["mend", "low-memory", "node02"]);
    case.act(&failed, "back", json!({})).await.expect(204);
    case.act(&failed, "back", json!({})).await.expect(409);
    let again = case.step("decide", "waiting").await;
    assert!(!items(&again["question"]["choices"]).iter().any(|choice| choice["id"] == "override"), "{again}");
    case.act(&first, "answer", json!({"choice": "leave"})).await.expect(409);
    case.act(&again, "answer", json!({"choice": "leave"})).await.expect(204);
    assert_eq!(case.ended().await, ["succeeded", "abandoned"]);
}

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn what_was_entered_outlasts_a_change_of_the_facts_and_a_fresh_look() {
    let (lab, service, case) = drained("node[01-02]").await;
    let browser = Browser::on(&service).await;
    browser.go(&case.page()).await;
    browser.shows(".advice", "Recommended: Resume").await;
    browser.fill(".current [name=cause]", "half a thought").await;
    browser.click(".current option[value=storage]").await;
    browser.click(".current [name=subjects][value=node01]").await;
    lab.drain("node03", "no scratch");
    service.sweep().await;
    let before = asked_about(&case, json!(["node01", "node02", "node03"])).await;
    browser.shows(".behind", "There is newer information").await;

    browser.press("Look again").await;
    case.step_where("decide", |step| step["id"] != before["id"]).await;
    browser.shows(&format!("form[action$='/answer']:not([action*='/{}/'])", before["id"]), "Decide for these 3").await;
    assert_eq!(browser.value(".current [name=cause]").await, "half a thought");
    browser.press("Continue").await;
    browser.shows(".current", "Resume node[02-03]").await;
    lab.resume("node[02-03]");
    service.sweep().await;
    browser.shows(".current", "node[02-03] are already in service.").await;
    browser.press("Back to the question").await;
    asked_about(&case, json!(["node01"])).await;
    let incident = case.read().await;
    assert_eq!(json!([incident["cause"], incident["category"]]), json!(["half a thought", "storage"]));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn two_thousand_nodes_that_join_over_many_sweeps_are_one_question_and_few_readings() {
    let lab = Lab::slurm();
    lab.sh("head", crate::reliability::ADD_ABSENT_NODES);
    lab.wait_for("head", "sinfo -h -t idle -p batch -o %N", "node[01-03]").await;
    let mut service = Service::on(&lab, BY_HAND).await;
    let own = "{format: 1, id: own, title: T, for: [drained, not-responding], reason: rack, params: {nodes: nodes},
                steps: [{id: state, probe: scheduler.jobs_on}, {id: decide, ask: {cause: true}}]}";
    let config = lab.config(BY_HAND) + "[runbooks]\nfolder = 'runbooks'\n";
    crate::site_runbooks::restart_with(&mut service, &config, &[("own.yaml", own)]).await;
    let waiting = "SELECT count(*) FROM runs WHERE book->>'main' = 'own' AND status = 'waiting'";
    // 100 s after its start, slurmctld finds them silent, and later ones would open another incident.
    for wave in 0..8 {
        lab.drain(&format!("gone[{:04}-{:04}]", wave * 250 + 1, wave * 250 + 250), "rack");
        service.sweep().await;
        if wave == 0 {
            eventually("it asks", async || containing(service.count(waiting).await.to_string(), "1")).await;
        }
        assert_eq!(service.count(waiting).await, 1);
    }
    let incident = service.count("SELECT incident_id FROM runs WHERE book->>'main' = 'own'").await;
    let case = service.case(&json!(incident));
    let step = case.step_where("decide", |step| items(&step["question"]["subjects"]).len() == 2000).await;
    let readings = service.count("SELECT count(*) FROM readings WHERE probe = 'scheduler.jobs_on'").await;
    assert!(readings < 8, "{readings}");
    assert_eq!(
        service.signed_in(Role::Operator).await.get(&case.page()).await.text().matches(r#"name="subjects""#).count(),
        2000
    );
    case.act(&step, "answer", json!({"cause": "a breaker"})).await.expect(204);
    assert_eq!(case.ended().await, ["succeeded"]);
}
