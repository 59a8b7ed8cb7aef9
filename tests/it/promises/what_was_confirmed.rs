use super::*;

/// Not at once: slurmd refuses a job that starts again within a second or so of being killed.
fn restart(lab: &Lab, job: &str) {
    lab.sh(
        "head",
        &format!(
            "scontrol requeue {job}
         until [ $(squeue -h -j {job} -o %T) = PENDING ]; do sleep 0.2; done
         scontrol update JobId={job} StartTime=now+4
         until [ $(squeue -h -j {job} -o %T) = RUNNING ]; do sleep 0.2; done"
        ),
    );
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_changed_plan_is_asked_again_and_the_old_confirmation_is_void() {
    let (lab, _service, case, job) = about_to_cancel("").await;
    restart(&lab, &job);
    let old = case.confirm("end_jobs").await;
    let new = case.step("end_jobs", "waiting").await;
    assert_has(&new["change"]["notice"], "has changed since the confirmation");
    case.try_confirm(&old, json!({})).await.expect(409);
    assert_eq!(lab.changes(), "");

    case.carry_out("end_jobs").await;
    assert_eq!(lab.changes(), new["change"]["targets"][0]["command"]);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_host_spares_a_job_that_restarted_after_the_last_check() {
    let (lab, _service, case, job) = about_to_cancel("").await;
    lab.hold("head", "find");
    case.confirm("end_jobs").await;
    lab.wait_until_held("head", "find").await;
    restart(&lab, &job);
    lab.release("head", "find");

    assert_has(&case.step("end_jobs", "failed").await["summary"], "Not touched");
    assert_eq!((lab.changes(), lab.job_state(&job)), (String::new(), "RUNNING".into()));
    assert!(!case.get("/report.txt").await.text().contains("WHAT WAS ENDED"));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_host_spares_a_drain_that_someone_set_after_the_last_check() {
    let (lab, service, case) = about_to_drain("").await;
    lab.drain("node03", "old reason");
    let resume = service.task("resume", json!({"nodes": "node03"})).await;
    lab.hold("head", "find");
    case.confirm("drain").await;
    resume.confirm("resume").await;
    lab.wait_for("head", "pgrep -cf '^/bin/sh /usr/local/bin/find'", "2").await;
    lab.drain("node[02-03]", "on fire");
    lab.release("head", "find");

    assert_has(&resume.step("resume", "failed").await["summary"], "on fire");
    assert_has(&case.step("drain", "done").await["summary"], "Not touched");
    assert_eq!(lab.changes(), "");
    assert_eq!(case.read().await["temporary_changes"], json!([]));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_vanished_target_is_listed_and_none_is_added() {
    let lab = Lab::slurm();
    let [gone, stays] = ["cms001", "bio003"].map(|user| lab.run(&["submit", "node02", user]));
    lab.drain("node01", "a");
    lab.count_changes();
    let service = Service::on(&lab, "").await;
    let jobs = service.task("end-jobs", json!({"jobs": [gone, stays], "how": "requeue"})).await;
    let nodes = service.task("resume", json!({"nodes": "node[01,03]"})).await;
    jobs.step("end_jobs", "waiting").await;
    nodes.step("resume", "waiting").await;
    lab.sh("head", &format!("scancel {gone}"));
    lab.wait_for("head", &format!("squeue -h -t all -j {gone} -o %T"), "CANCELLED").await;
    lab.drain("node03", "b");

    jobs.carry_out("end_jobs").await;
    assert_has(jobs.timeline().await, &format!("Job {gone} has left the queue"));
    nodes.confirm("resume").await;
    assert_eq!(nodes.step("resume", "waiting").await["change"]["title"], "Resume node[01,03]");
    assert_eq!((lab.changes(), lab.job_state(&stays)), (format!("scontrol requeue {stays}"), "PENDING".into()));
}
