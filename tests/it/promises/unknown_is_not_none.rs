use super::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_failed_read_is_not_an_empty_queue_nor_a_finished_kill() {
    let (lab, service, case, job) = about_to_cancel("read_back_timeout = '2s'").await;
    lab.intercept("head", "scancel", "touch /run/broken; exit 0");
    lab.intercept("head", "squeue", "[ ! -e /run/broken ] || exit 1");
    case.confirm("end_jobs").await;
    let failed = case.step("end_jobs", "failed").await;
    assert_has(&failed["summary"], "could not be read");

    case.act(&failed, "retry", json!({})).await.expect(204);
    let again = case.step_where("end_jobs", |step| step["id"] != failed["id"] && step["status"] != "running").await;
    assert_eq!(again["status"], "failed");
    let node = service.open(json!({"nodes": "node02"})).await;
    assert_eq!(node.step("jobs", "failed").await["certainty"], "unknown");
    assert_eq!(lab.job_state(&job), "RUNNING");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_failed_sweep_clears_no_finding_and_proves_no_fix() {
    let lab = Lab::slurm();
    lab.drain("node02", "fan");
    let service = Service::on(&lab, "").await;
    let case = service.found("drained").await;
    assert_has(case.post("/resolve", json!({"fixed_outside": true})).await.expect(409).text(), "It is not fixed");

    lab.intercept("head", "scontrol", "exit 0");
    service.sweep().await;
    assert_has(case.post("/resolve", json!({"fixed_outside": true})).await.expect(409).text(), "could not be read");
    assert!(!case.timeline().await.contains("no longer finds"));

    lab.release("head", "scontrol");
    lab.run(&["mend", "drained", "node02"]);
    service.sweep().await;
    assert_has(case.timeline().await, "The sweep no longer finds this on node02");
    assert_eq!(case.read().await["status"], "open");
    case.post("/resolve", json!({"fixed_outside": true})).await.expect(204);
    assert_has(case.timeline().await, "Fixed outside. Read back: Slurm answers; node02 idle");
}
