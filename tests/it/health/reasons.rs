//! Each reason for a drain has its own evidence and advice.

use crate::support::*;

async fn diagnosis(service: &Service, node: &str) -> (Case, String) {
    let incident = eventually(&format!("{node} has an incident"), async || {
        let all = service.incidents().await;
        all.iter().find(|one| one["nodes"] == json!([node])).cloned().ok_or(format!("{all:?}"))
    })
    .await;
    let case = service.case(&incident["id"]);
    case.step("decide", "waiting").await;
    let said = case.read().await["diagnosis"].to_string();
    (case, said)
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn slurms_own_reasons_are_told_apart() {
    let lab = Lab::slurm();
    lab.run(&["stage", "low-cpus", "node01"]);
    let cleaned = lab.run(&["stage", "epilog-error", "node02"]);
    lab.sh("node03", "for job in 2 3 4; do mkdir -p /var/spool/slurmd/job0000$job/slurm_script; done");
    let failed = lab.run(&["queue", "node03", "cms001"]);
    lab.wait_for("head", &format!("squeue -h -j {failed} -o %r"), "launch failed").await;
    // The failure is real, but the lab's release only holds the job for it.
    lab.drain("node03", "batch job complete failure");
    let service = Service::on(&lab, "").await;

    let (case, said) = diagnosis(&service, "node01").await;
    assert_has(said, "node01 has fewer CPUs than slurm.conf says: CPUs is 2, and should be 4");
    assert!(!case.report().await.contains("agrees with"));
    let busy = format!("(job {cleaned}): “epilog: cannot remove /scratch/{cleaned}: Device or resource busy”");
    assert_has(diagnosis(&service, "node02").await.1, &busy);
    assert_has(diagnosis(&service, "node03").await.1, &format!("node03 could not start a batch job (job {failed})"));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn one_failed_check_is_one_incident_and_only_nodes_that_pass_it_again_are_resumed() {
    let lab = Lab::slurm();
    for node in ["node01", "node02", "node03"] {
        lab.run(&["stage", "failed-health-check", node]);
    }
    lab.sh("node01", "rm /etc/lab/scratch-used");
    lab.sh("node03", "rm /etc/lab/scratch-used");
    let service = Service::on(&lab, "checks.health_check = 'nhc -l - MARK_OFFLINE=0'").await;
    let case = service.found("drained").await;
    case.step("decide", "waiting").await;
    assert_eq!(service.incidents().await.len(), 1);
    assert_has(&case.read().await["diagnosis"], "node[01-03] failed check_fs_used: “/scratch is 97% full");
    assert_eq!(
        case.step("check", "done").await["summary"],
        "The health check passes on node[01,03], and fails on node02."
    );
    assert_has(case.raw_evidence().await, "Health check failed:  check_fs_used:  /scratch is 99% full");
    assert_eq!(lab.sh("head", "sinfo -h -t drain -o %N"), "node[01-03]");

    lab.sh("node03", "echo 99 >/etc/lab/scratch-used");
    case.answer("decide", json!({"choice": "passing", "cause": "scratch was cleaned"})).await;
    case.carry_out("resume_passing").await;
    assert_eq!(lab.sh("head", "sinfo -h -t drain -o %N"), "node[02-03]");
    lab.run(&["mend", "failed-health-check", "node02"]);
    let told = "not by this service (NHC resumes a node whose checks pass): node02";
    let timeline = eventually("NHC's resume is told", async || containing(case.timeline().await, told)).await;
    assert_has(timeline, "No longer drained: node01");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_health_scripts_of_torque_and_htcondor_are_treated_alike() {
    let lab = Lab::with("torque");
    lab.run(&["stage", "health-error", "node02"]);
    let service = Service::on(&lab, "checks.health_check = 'echo ERROR still full'").await;
    let (case, said) = diagnosis(&service, "node02").await;
    assert_has(said, "node02 failed its health script: “ERROR");
    assert_has(&case.step("check", "done").await["summary"], "fails on node02");

    let lab = Lab::with("htcondor");
    let attributes = "NODE_IS_HEALTHY = False\nNODE_STATUS = \"no CVMFS\"\nSTARTD_ATTRS = $(STARTD_ATTRS) NODE_IS_HEALTHY NODE_STATUS";
    lab.write("node02", "/etc/condor/config.d/70-health.conf", attributes);
    lab.sh("node02", "condor_reconfig -startd");
    let service = Service::on(&lab, "checks.health_check = 'echo NODE_IS_HEALTHY = True'").await;
    let (case, said) = diagnosis(&service, "node02.lab").await;
    assert_has(said, "node02.lab failed its health script: “no CVMFS”");
    assert_has(&case.step("check", "done").await["summary"], "passes on node02.lab");
}
