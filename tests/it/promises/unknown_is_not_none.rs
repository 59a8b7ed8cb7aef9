use super::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_failed_read_is_not_an_empty_queue_nor_a_finished_kill() {
    let (lab, service, case, job) = about_to_cancel("read_back_timeout = '2s'").await;
    lab.intercept("head", "scancel", "touch /run/broken; exit 0");
    lab.intercept("head", "squeue", "[ ! -e /run/broken ] || exit 1");
    case.confirm("end_jobs").await;
    let unknown = case.step("end_jobs", "waiting").await;
    assert_eq!(unknown["change"]["state"], "unknown");
    assert_has(case.get("/report.txt").await.text(), "its end was not seen");

    case.abandon().await.expect(204);
    case.start("end-jobs", json!({"how": "cancel"})).await;
    case.step("end_jobs", "failed").await;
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

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_queue_that_is_hidden_from_the_account_is_not_empty() {
    let lab = Lab::slurm();
    lab.sh("head", "echo PrivateData=jobs >>/etc/slurm/slurm.conf; lab-stop slurmctld");
    lab.run(&["mend", "controller-down"]);
    let service = Service::on(&lab, "ssh.user = 'nosudo'").await;
    assert_has(service.found("sweep-failed").await.timeline().await, "PrivateData hides");
}
