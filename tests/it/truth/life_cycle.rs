//! How incidents come to their end, and where work is filed.

use nodetriage::for_tests::Role;
use reqwest::{Method, multipart};

use crate::{reboot::ADMIN, support::*};

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_cleared_incident_needs_nobody_and_resolves_itself_unless_it_was_reopened() {
    let lab = Lab::slurm();
    lab.drain("node[01-02]", "cables");
    let service = Service::on(&lab, "resolve_cleared_after = '1h'").await;
    let (case, pages) = (service.found("drained").await, service.signed_in(Role::Operator).await);
    case.step("decide", "waiting").await;
    lab.resume("node01");
    case.state_where(|state| state["headline"] == "node02 is still drained").await;
    // The question is read again in the moment for which Slurm calls a resumed node silent.
    lab.intercept(
        "head",
        "scontrol",
        r#"$real "$@" | sed '/^NodeName=node02/,/^$/s/State=IDLE /State=IDLE+NOT_RESPONDING /'; exit"#,
    );
    lab.resume("node02");
    case.step_where("state", |step| step["summary"].to_string().contains("stopped answering")).await;
    lab.release("head", "scontrol");
    assert_eq!(case.phase("cleared").await["headline"], "Back in service: node[01-02]");
    assert_has(pages.get("/").await.text(), "No incident needs a person");
    assert_has(pages.get("/incidents").await.text(), "is-cleared");
    assert!(!pages.get(&case.page()).await.text().contains("What next"));

    service.sweep().await;
    assert_eq!(case.read().await["status"], "open");
    service.sql("UPDATE incidents SET cleared_at = now() - interval '61 minutes'").await;
    assert_eq!(case.phase("resolved").await["headline"], "No longer drained: node[01-02]");
    assert_eq!(case.ended().await, ["abandoned"]);

    case.post("/reopen", json!({})).await.expect(204);
    service.sweep().await;
    assert_eq!(case.read().await["status"], "open");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_task_closes_itself_and_frees_its_node_once_nothing_is_in_force() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "").await;
    let case = service.task("drain", json!({"nodes": "node02", "reason": "cables"})).await;
    case.carry_out("drain").await;
    assert_eq!(case.phase("in-force").await["headline"], "node02 is drained by us");
    assert_eq!(service.task("resume", json!({"nodes": "node02"})).await.id, case.id);
    case.carry_out("resume").await;
    assert_eq!(case.phase("resolved").await["headline"], "Resume node02: done");
    assert_eq!(service.count("SELECT count(*) FROM locks").await, 0);

    case.post("/resolve", json!({"resolution": "The cables are new."})).await.expect(204);
    assert_has(case.report().await, "The cables are new.");
    case.post("/reopen", json!({})).await.expect(204);
    service.sweep().await;
    assert_eq!(case.read().await["status"], "open");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_report_of_a_kill_stands_alone_and_the_kill_counts() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    let service = Service::on(&lab, "").await;
    let case = service.task("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
    case.carry_out("end_jobs").await;
    case.phase("resolved").await;
    assert_has(case.get("/report.eml").await.text(), &format!("Subject: [lab] We ended job {job} of cms001\r\n"));
    assert_has(case.report().await, "of cms001, on node02, started");
    let trends = service.api(Role::Viewer).get("/api/v1/trends").await.json();
    let lost = &trends["weekly"][5]["series"][0]["whole"];
    assert!(lost["value"].as_f64().unwrap() > 0.0, "{lost}");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_reboot_says_how_it_ended_and_a_failed_test_says_where() {
    let lab = Lab::slurm();
    lab.write("node01", "/usr/local/bin/site-test", "#!/bin/sh");
    lab.write("node02", "/usr/local/bin/site-test", "#!/bin/sh\necho no /cvmfs; exit 1");
    let service = Service::on(&lab, &format!("{ADMIN}\nreboot.dummy_script = '/usr/local/bin/site-test'")).await;
    let mut cases = Vec::new();
    for node in ["node01", "node02"] {
        let case = service.task("safe-reboot", json!({"nodes": node, "reason": "firmware"})).await;
        case.answer("consent", json!({"choice": "advance"})).await;
        cases.push(case);
    }
    cases[0].step("lift", "done").await;
    assert_eq!(cases[0].phase("resolved").await["headline"], "Rebooted, tested, back in service: node01");
    let pages = service.signed_in(Role::Operator).await;
    let overview = pages.get("/").await.text();
    assert_has(&overview, "Rebooted, tested, back in service: node01");
    assert!(!overview.contains("node01 is drained and empty"), "{overview}");

    let state = cases[1].phase("failed").await;
    assert_eq!(state["headline"], "“Safe reboot” failed on node02 at “Second dummy job, which must pass”");
    assert_has(&state["wrong"][0]["text"], "failed");
    assert_has(pages.get(&cases[1].page()).await.text(), "runbooks/test-again\">Test nodes again");
    service.notice("stopped", "“Safe reboot” failed on node02 at “Second dummy job, which must pass”. ").await;
    cases[1]
        .post(&format!("/runs/{}/abandon", cases[1].read().await["runs"][0]["id"]), json!({"reason": "later"}))
        .await
        .expect(204);
    assert_has(pages.get(&cases[1].page()).await.text(), "runbooks/test-again?nodes=node02\">Test again");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_notice_is_new_until_someone_acts_on_it() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "").await;
    let case = service.task("maintenance", json!({"nodes": "node02", "reason": "cables"})).await;
    case.carry_out("drain").await;
    case.step("work", "waiting").await;
    let pages = service.signed_in(Role::Viewer).await;
    assert_has(pages.get("/").await.text(), "ready for work");
    case.answer("work", json!({})).await;
    assert!(!pages.get("/").await.text().contains("ready for work"));
    assert_has(pages.get("/notices").await.text(), "ready for work");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn work_and_pasted_output_go_to_the_nodes_own_incident() {
    let lab = Lab::slurm();
    lab.drain("node03", "bad disk");
    let service = Service::on(&lab, "sweep_every = '1h'").await;
    let own = service.found("drained").await;
    let question = service.task("fan-out", json!({"nodes": "node[01-03]", "probe": "load"})).await;
    question.ended().await;
    let drain = service.task("drain", json!({"nodes": "node01", "reason": "fan"})).await;
    assert!(![own.id, question.id].contains(&drain.id));
    assert_eq!(service.task("drain", json!({"nodes": "node03", "reason": "fan"})).await.id, own.id);

    let pages = service.signed_in(Role::Operator).await;
    let paste = async |node: &str| {
        let send = async |path, fields: &[(&'static str, &str)]| {
            let form =
                fields.iter().fold(multipart::Form::new(), |form, (name, value)| form.text(*name, value.to_string()));
            Reply::to(pages.request(Method::POST, path).multipart(form)).await
        };
        let page = send("/paste", &[("output", &lab.sh("head", &format!("scontrol show node {node}")))]).await.text();
        let kept = page.split_once("name=\"kept\" value=\"").unwrap().1.split('"').next().unwrap();
        send("/paste/incident", &[("kept", kept), ("cluster", "lab"), ("finding", "0")]).await.expect(303);
    };
    paste("node03").await;
    assert_has(own.timeline().await, "Pasted: scontrol show node");
    // A sweep that comes after the paste opens no twin either.
    lab.drain("node02", "cables");
    paste("node02").await;
    service.sweep().await;
    assert_eq!(service.count("SELECT count(*) FROM incidents WHERE kind = 'drained'").await, 2);
    assert_eq!(service.incidents().await[0]["state"]["headline"], "node02 is drained");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_deleted_node_leaves_the_overview_and_its_incident_says_so() {
    let lab = Lab::with("torque");
    lab.sh("head", "pbsnodes -o -N retired node03");
    let service = Service::on(&lab, "").await;
    let case = service.found("offline").await;
    lab.sh("head", "qmgr -c 'delete node node03'");
    assert_eq!(case.phase("cleared").await["headline"], "No longer listed by the scheduler: node03");
    assert!(!service.signed_in(Role::Viewer).await.get("/").await.text().contains("/nodes/node03"));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn what_a_read_back_has_shown_to_be_over_is_not_recorded_as_lasting() {
    let lab = Lab::slurm();
    lab.drain("node01", "cables");
    lab.drain("node02", "fan");
    let service = Service::on(&lab, "sweep_every = '1h'").await;
    let [by_hand, by_us] = [1, 2].map(|id| service.case(&json!(id)));
    lab.resume("node01");
    by_hand.post("/resolve", json!({"fixed_outside": true})).await.expect(204);
    // Only a sweep lists all nodes.
    lab.intercept("head", "scontrol", r#"[ "$*" != "-a show nodes" ] || while [ -e $0 ]; do sleep 0.1; done"#);
    by_us.answer("decide", json!({"choice": "resume", "cause": "a new fan"})).await;
    by_us.carry_out("resume").await;
    by_us.post("/resolve", json!({})).await.expect(204);
    for (case, node) in [(by_hand, "node01"), (by_us, "node02")] {
        assert_eq!(case.read().await["state"]["headline"], format!("No longer drained: {node}"));
    }
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn an_incident_that_a_person_opened_is_never_called_cleared() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "checks.settle_for = '1s'").await;
    let case = service.open(json!({"nodes": "node02", "title": "A fan is noisy"})).await;
    case.start("drain", json!({"reason": "fan"})).await;
    case.carry_out("drain").await;
    lab.run(&["stage", "high-load", "node02"]);
    service.notice("worse", "node02 has more load").await;
    lab.run(&["mend", "high-load", "node02"]);
    lab.resume("node02");
    assert_eq!(case.phase("idle").await["headline"], "No longer overloaded: node02");
}
