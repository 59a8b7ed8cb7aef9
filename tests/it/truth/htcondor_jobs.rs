//! What we say of HTCondor's jobs is so.

use crate::support::*;

const EXPLAIN: &str = "{format: 1, id: own, title: T, scheduler: htcondor, params: {nodes: nodes}, steps: [
    {id: checks, probe: htcondor.explain, with: {jobs: \"['1.0', '1.1', '2.0']\"}},
    {id: tell, notify: \"{% for own in checks.owners %}{{ own.owner }} {{ own.jobs | join('+') }} {{ own.alike }}; {% endfor %}\"},
    {id: pick, ask: {select: checks}}]}";

#[tokio::test]
#[ignore = "needs the lab"]
async fn jobs_that_are_released_and_held_again_are_said_to_be() {
    let lab = Lab::with("htcondor");
    lab.run(&["stage", "held-jobs", "node02"]);
    // Its next hold has the code of the missing output again.
    lab.sh("head", "condor_qedit 1.2 HoldReasonCode 13");
    let service = Service::on(&lab, "steady_for = '100s'").await;
    let case = service.task("adjust-jobs", json!({"jobs": "1.0, 1.1, 1.2", "how": "release"})).await;
    case.confirm("adjust_jobs").await;
    let summary = case.step("adjust_jobs", "failed").await["summary"].to_string();
    assert_has(&summary, "Released, and held again for the same cause: 1.0, 1.1 (2 of 3).");
    assert_has(&summary, "Released, and held again for another cause: 1.2 (1 of 3).");
    assert!(!summary.contains("does not show the change"), "{summary}");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_owner_is_explained_and_each_job_can_be_chosen() {
    let lab = Lab::with("htcondor");
    lab.condor_submit("executable = /bin/true\nhold = true\nqueue 2");
    lab.run(&["submit", "node02", "cms001"]);
    let service = Service::on(&lab, "").await;
    let case = service.task_from_file(EXPLAIN, "node02").await;
    assert_eq!(case.step("pick", "waiting").await["question"]["rows"], json!(["1.0", "1.1", "2.0"]));
    assert_has(&case.step("tell", "done").await["summary"], "bio003 1.0+1.1 1; cms001 2.0 0;");
    assert_has(
        &case.step("checks", "done").await["summary"],
        "Job 2.0 of cms001 is running, and no check finds a fault.",
    );
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_job_on_a_worker_without_power_could_not_be_checked() {
    let lab = Lab::with("htcondor");
    let job = lab.run(&["submit", "node02", "cms001"]);
    let service = Service::on(&lab, "checks.sample_gap = '1s'").await;
    lab.run(&["stage", "host-down", "node02"]);
    let case = service.open(json!({"jobs": job})).await;
    let summary = case.step("checks", "done").await["summary"].to_string();
    assert_has(&summary, "Could not check whether it is still there, because its worker node02.lab does not answer.");
    assert!(!summary.contains("no check finds a fault"), "{summary}");

    case.answer("decide", json!({"choice": "leave", "cause": "a dead worker"})).await;
    case.ended().await;
    let mail = case.read().await["drafts"][0]["body"].to_string();
    assert_has(&mail, "We could not check whether it is still there");
    assert!(!mail.contains("no fault"), "{mail}");
}
