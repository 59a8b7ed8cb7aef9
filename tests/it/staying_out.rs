//! A node stays out of service until every reason for it is lifted.

use nodetriage::for_tests::Role;

use crate::{reboot::ADMIN, support::*};

const DIMM: &str = "bad DIMM, keep out";

pub async fn drains(service: &Service) -> Vec<Value> {
    let register = service.api(Role::Viewer).get("/api/v1/register").await.json();
    let mut entries = items(&register["temporary_changes"]).to_vec();
    entries.retain(|entry| entry["kind"] == "drain");
    entries
}

pub async fn undo(service: &Service, entry: &Value) -> Case {
    let started = service.api(Role::Operator).post(&format!("/api/v1/register/{}/undo", entry["id"]), json!({})).await;
    service.case(&started.expect(201).json()["incident"])
}

async fn colleague_drains(service: &Service, nodes: &str) -> Case {
    let start = json!({"runbook": "drain", "params": {"nodes": nodes, "reason": DIMM}});
    service.case(&service.api(Role::Lead).post("/api/v1/clusters/lab/runs", start).await.expect(201).json()["incident"])
}

async fn until_drains(service: &Service, count: usize) -> Vec<Value> {
    eventually("the register has them", async || match drains(service).await {
        entries if entries.len() == count => Ok(entries),
        entries => Err(format!("{entries:?}")),
    })
    .await
}

fn other_reasons(step: &Value) -> Vec<String> {
    items(&step["change"]["targets"]).iter().map(|target| target["other_reasons"].to_string()).collect()
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_colleagues_drain_outlasts_a_reboot_that_was_confirmed_in_advance() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    let service = Service::on(&lab, ADMIN).await;
    let case = service.task("safe-reboot", json!({"nodes": "node02", "reason": "new kernel"})).await;
    case.answer("consent", json!({"choice": "advance"})).await;
    case.step_where("empty", |step| step["certainty"] == "found").await;
    colleague_drains(&service, "node02").await;
    let theirs = until_drains(&service, 2).await.pop().unwrap();
    assert_eq!((&theirs["owner"], theirs["why"].to_string().contains(DIMM)), (&json!("lead"), true));
    lab.sh("head", &format!("scancel {job}"));

    let said = format!("lead drained node02 in incident 1: “{DIMM}”");
    let reboot = case.step_where("reboot", |step| step["status"] != "running").await;
    assert_has(&reboot["change"]["targets"][0]["warnings"], &said);
    case.carry_out("reboot").await;
    let online = case.step_where("online", |step| step["status"] != "running").await;
    assert_has(&other_reasons(&online)[0], &said);

    // The colleague lifts theirs, and only theirs.
    undo(&service, &theirs).await.confirm("undo").await;
    assert_has(&case.step("undo", "skipped").await["summary"], "Still out of service for another reason: node02");
    assert_has(&until_drains(&service, 1).await[0]["why"], "new kernel");
    assert_has(lab.node_state("node02"), "DRAIN");
    case.act(&online, "retry", json!({})).await.expect(204);
    assert_eq!(other_reasons(&case.carry_out("online").await), ["[]"]);
}

async fn maintenance_lifts_only_its_own_reason(lab: Lab, nodes: [&str; 2]) {
    let service = Service::on(&lab, "").await;
    let case = service.task("maintenance", json!({"nodes": nodes, "reason": "cables"})).await;
    case.carry_out("drain").await;
    case.step("work", "waiting").await;
    for _twice in 0..2 {
        colleague_drains(&service, nodes[1]).await;
        eventually("the drain's run ends", async || {
            let live = service.count("SELECT count(*) FROM runs WHERE ended_at IS NULL").await;
            if live == 1 { Ok(()) } else { Err(live.to_string()) }
        })
        .await;
    }
    assert_eq!(drains(&service).await.len(), 3);
    case.answer("work", json!({})).await;
    let online = case.confirm("online").await;
    assert_eq!(other_reasons(&online)[0], "[]");
    assert_has(&other_reasons(&online)[1], DIMM);
    let stays = format!("Still out of service for another reason: {}", nodes[1]);
    assert_has(&case.step("online", "done").await["summary"], &stays);
    let closed = async || {
        service.sweep().await;
        service.count("SELECT count(*) FROM nodes WHERE (node->'closed')::bool").await
    };
    assert_eq!((closed().await, service.incidents().await.len()), (1, 1));

    // The scheduler still shows the reason of the maintenance, so a list must not hide the colleague's.
    case.ended().await;
    let resume = service.task("resume", json!({"nodes": nodes})).await.step("resume", "waiting").await;
    assert_has(&other_reasons(&resume)[0], DIMM);
    assert_has(case.try_confirm(&resume, json!({})).await.expect(422).text(), "another reason to keep");

    let last = until_drains(&service, 1).await.remove(0);
    assert_eq!(other_reasons(&undo(&service, &last).await.confirm("undo").await), ["[]"]);
    case.step("undo", "done").await;
    assert_eq!((closed().await, drains(&service).await.len()), (0, 0));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn maintenance_lifts_only_its_own_reason_on_slurm() {
    maintenance_lifts_only_its_own_reason(Lab::slurm(), ["node01", "node02"]).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn maintenance_lifts_only_its_own_reason_on_htcondor() {
    maintenance_lifts_only_its_own_reason(Lab::with("htcondor"), ["node01.lab", "node02.lab"]).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn maintenance_lifts_only_its_own_reason_on_grid_engine() {
    maintenance_lifts_only_its_own_reason(Lab::with("gridengine"), ["node01", "node02"]).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn maintenance_lifts_only_its_own_reason_on_the_torque_simulator() {
    maintenance_lifts_only_its_own_reason(Lab::with("torque"), ["node01", "node02"]).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_drain_that_races_with_a_resume_or_another_drain_is_never_lost() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "").await;
    let case = service.task("drain", json!({"nodes": "node02", "reason": "fan"})).await;
    case.carry_out("drain").await;

    // It comes after the resume's last plan.
    case.start("resume", json!({})).await;
    lab.hold("head", "find");
    case.confirm("resume").await;
    lab.wait_until_held("head", "find").await;
    colleague_drains(&service, "node02").await;
    until_drains(&service, 2).await;
    lab.release("head", "find");
    let again = case.step_where("resume", |step| step["status"] != "running").await;
    assert_has(&other_reasons(&again)[0], DIMM);

    // It comes while the resume is on its way.
    let confirm = async { case.try_confirm(&again, json!({"put_back": ["node02"]})).await.expect(204) };
    lab.hold_sent_change("head", confirm).await;
    case.start("drain", json!({"reason": "smoke"})).await;
    let late = case
        .step_where("drain", |step| {
            step["status"] != "running" && step["change"].is_null() && !step["summary"].to_string().contains("Already")
        })
        .await;
    assert_has(&late["summary"], "“Resume node02” was under way");
    lab.release_sent_change("head");
    case.step("resume", "done").await;

    // Someone at a terminal is quicker than our command.
    case.act(&late, "retry", json!({})).await.expect(204);
    lab.hold_sent_change("head", case.confirm("drain")).await;
    lab.drain("node02", "theirs");
    lab.release_sent_change("head");
    assert_has(&case.step("drain", "done").await["summary"], "Nothing was changed");
    assert_has(&until_drains(&service, 1).await[0]["why"], "smoke");
    lab.sh("head", "scontrol update NodeName=node02 State=RESUME");
    until_drains(&service, 0).await;
    assert_eq!(
        service.count("SELECT count(*) FROM notices WHERE text LIKE '%node02 back in service by hand%'").await,
        1
    );
}

#[tokio::test]
#[ignore = "needs the lab and a browser"]
async fn a_node_with_a_reason_of_its_own_needs_its_own_tick_in_a_host_list() {
    let lab = Lab::slurm();
    lab.drain("node02", "bad DIMM - DO NOT RESUME");
    let service = Service::on(&lab, "").await;
    let case = service.task("drain", json!({"nodes": "node[01,03]", "reason": "cables"})).await;
    case.carry_out("drain").await;
    case.ended().await;
    let drained = || lab.sh("head", "sinfo -h -t drain -o %N");
    case.start("resume", json!({"nodes": "node[01-03]"})).await;
    case.confirm("resume").await;
    assert_eq!(case.step("resume", "done").await["change"]["title"], "Resume node[01,03]");
    assert_eq!(drained(), "node02");

    case.ended().await;
    case.start("resume", json!({"nodes": "node[01-03]"})).await;
    let browser = Browser::on(&service).await;
    browser.go(&case.page()).await;
    browser.shows(".current .choices", "root wrote “bad DIMM - DO NOT RESUME”").await;
    browser.press("Confirm as ticked").await;
    browser.shows("main", "Tick each node that goes back").await;
    browser.click("[name=put_back]").await;
    browser.press("Confirm as ticked").await;
    browser.shows("[data-step=closing], .settled", "Resume node").await;
    assert_eq!(drained(), "");
    assert_has(case.timeline().await, "). node02 was taken out of service earlier: root wrote");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_failed_dummy_job_does_not_put_a_node_back_over_a_colleagues_drain() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, ADMIN).await;
    let runbook = "{format: 1, id: own, title: T, params: {nodes: nodes}, steps: [\
                   {id: consent, ask: {choose: [{id: all, label: All, advance: true}]}}, \
                   {id: fence, act: reboot.fence}, {id: first, ask: {}}, {id: reopen, act: reboot.reopen}]}";
    let case = service.task_from_file(runbook, "node02").await;
    case.answer("consent", json!({"choice": "all"})).await;
    case.step("first", "waiting").await;
    lab.drain("node02", "Prolog error");
    colleague_drains(&service, "node02").await;
    until_drains(&service, 1).await;
    case.answer("first", json!({})).await;
    assert_has(&other_reasons(&case.step_where("reopen", |step| step["status"] != "running").await)[0], DIMM);
    assert_has(lab.node_state("node02"), "DRAIN");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_reason_that_differs_from_the_incidents_or_was_dismissed_still_counts() {
    let lab = Lab::slurm();
    lab.drain("node[01-02]", "cables");
    let service = Service::on(&lab, "").await;
    let case = service.found("drained").await;
    lab.drain("node02", "bad DIMM");
    case.answer("decide", json!({"choice": "resume", "cause": "new cables"})).await;
    let reasons = other_reasons(&case.step("resume", "waiting").await);
    assert!(reasons[0] == "[]" && reasons[1].contains("bad DIMM"), "{reasons:?}");

    let first = service.task("drain", json!({"nodes": "node03", "reason": "smoke"})).await;
    first.carry_out("drain").await;
    first.ended().await;
    let url = format!("/api/v1/register/{}/dismiss", drains(&service).await[0]["id"]);
    first.api.post(&url, json!({"reason": "tidying up"})).await.expect(204);
    let second = service.open(json!({"nodes": "node03"})).await;
    second.start("maintenance", json!({"reason": "labels"})).await;
    second.answer("work", json!({})).await;
    assert_has(&other_reasons(&second.step("online", "waiting").await)[0], "smoke");
}
