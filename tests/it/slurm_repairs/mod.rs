//! Slurm's other faults, each carried to its end.

mod states;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn nodes_lost_together_are_one_incident_and_those_that_pass_are_resumed() {
    let lab = Lab::slurm();
    let [bystander, victim] = ["node01", "node02"].map(|node| lab.run(&["submit", node, "cms001", "--no-requeue"]));
    lab.sh("node02", "lab-stop slurmd; lab-stop munge/munged");
    lab.run(&["stage", "host-down", "node03"]);
    lab.wait_for("head", "sinfo -h -t down -o %N", "node[02-03]").await;
    let service = Service::on(&lab, "").await;
    let case = service.found("not-responding").await;
    let ladder = case.step("ladder", "done").await;
    assert_eq!(
        ladder["summary"],
        "node03: it answers neither ping nor SSH, so it is off or cut off; node02: slurmd is not running."
    );

    case.answer("decide", json!({"choice": "restart", "cause": "power"})).await;
    case.carry_out("munge").await;
    let restart = case.step("slurmd", "waiting").await;
    assert_eq!(
        (&restart["change"]["effect"], &restart["change"]["targets"][0]["loss"][0]["job"]),
        (&json!("destroy"), &json!(victim))
    );
    let stored = case.raw_evidence().await;
    assert!(
        stored.contains(&format!("event-loop-{victim}"))
            && stored.contains(&format!("job {victim} starting on node02"))
    );
    case.carry_out("slurmd").await;
    // Slurm may return the node by itself once slurmd has registered.
    let resume = case.step_where("resume", |step| step["status"] != "running").await;
    if resume["status"] == "waiting" {
        case.confirm("resume").await;
    }
    assert_eq!(case.ended().await, ["succeeded"]);
    assert_has(&case.step("again", "done").await["summary"], "node03: it answers neither");
    assert_eq!([lab.node_state("node02"), lab.job_state(&bystander)], ["IDLE", "RUNNING"]);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn an_unexpected_reboot_gets_its_last_log_first() {
    let lab = Lab::slurm();
    lab.sh("node02", "echo 'kernel: Machine check events logged' >/var/log/messages");
    lab.run(&["reboot", "node02"]);
    let service = Service::on(&lab, "").await;
    let case = service.found("not-responding").await;
    case.answer("decide", json!({"choice": "resume", "cause": "a machine check"})).await;
    assert_has(case.raw_evidence().await, "Machine check events logged");
    case.carry_out("resume").await;
    assert_eq!(lab.node_state("node02"), "IDLE");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_prolog_error_is_explained_and_the_node_is_proven_before_its_job_is_released() {
    let lab = Lab::slurm();
    let job = lab.run(&["stage", "prolog-error", "node02"]);
    let service = Service::on(&lab, "").await;
    let case = service.found("prolog-error").await;
    assert_has(&case.step("prolog", "done").await["summary"], "Read-only file system");
    assert_has(case.raw_evidence().await, "-rwxr-xr-x 1 root root");
    case.answer("decide", json!({"choice": "resume", "cause": "scratch"})).await;
    case.carry_out("resume").await;
    case.confirm("test").await;
    let failed = case.step("test", "failed").await;

    lab.wait_for("head", "scontrol show node node02", "+DRAIN").await;
    lab.run(&["mend", "prolog-error", "node02"]);
    case.act(&failed, "retry", json!({})).await.expect(204);
    // The read-back may find the test job still running, which is proof enough.
    let proof = case.carry_out("test").await["summary"].to_string();
    assert!(proof.contains("is COMPLETED") || proof.contains("has passed the prolog on node02"), "{proof}");
    assert_has(lab.sh("head", &format!("squeue -h -j {job} -o %r")), "held");
    case.carry_out("release").await;
    assert!(!lab.sh("head", &format!("squeue -h -j {job} -o %r")).contains("held"));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_node_whose_kill_failed_is_resumed_only_once_the_process_is_gone() {
    let lab = Lab::slurm();
    lab.run(&["stage", "kill-task-failed", "node02"]);
    let service = Service::on(&lab, "").await;
    let case = service.found("kill-task-failed").await;
    assert_has(&case.step("remains", "done").await["summary"], "left of jobs that have ended");
    case.answer("decide", json!({"cause": "a hung mount"})).await;
    case.step_where("gone", |step| step["certainty"] == "found").await;
    assert_has(lab.node_state("node02"), "DRAIN");
    lab.sh("node02", "lab-stop hold-exit");
    case.confirm("resume").await;
    // Slurm may let go of the job only now, which changes the plan.
    let has_changed = |step: &Value| step["change"]["notice"].to_string().contains("the cluster has changed");
    if case.step_where("resume", |step| step["status"] == "done" || has_changed(step)).await["status"] != "done" {
        case.carry_out("resume").await;
    }
    assert!(!lab.node_state("node02").contains("DRAIN"));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn high_load_and_stray_processes_work_on_slurm_too() {
    let lab = Lab::slurm();
    let (stalled, working) =
        (lab.run(&["submit", "node02", "cms001"]), lab.run(&["submit", "node02", "cms001", "working"]));
    let stray = lab.sh("node02", "setsid setpriv --reuid 2003 sleep 7000 </dev/null >/dev/null 2>&1 & echo $!");
    lab.run(&["stage", "high-load", "node02"]);
    // With sudo, the service's own login is a user's process that no job owns.
    let settings = "checks.settle_for = '1s'\nchecks.sample_gap = '3s'\nssh.user = 'triage'\nssh.sudo = true";
    let service = Service::on(&lab, settings).await;
    let case = service.found("high-load").await;
    assert_eq!(case.step("progress", "done").await["summary"], "Verdicts: stalled: 1 job; working: 1 job.");
    case.answer("decide", json!({"choice": "cancel", "selected": [stalled], "cause": "stuck"})).await;
    case.carry_out("remove").await;
    assert_eq!(case.ended().await, ["succeeded"]);

    case.start("stray-processes", json!({})).await;
    let rows = case.step("decide", "waiting").await["question"]["rows"].clone();
    assert!(items(&rows).len() == 1 && rows[0].as_str().unwrap().starts_with(&format!("node02/{stray}/")), "{rows}");
    case.answer("decide", json!({"choice": "kill", "selected": rows})).await;
    case.carry_out("kill").await;
    assert_eq!([lab.job_state(&stalled), lab.job_state(&working)], ["CANCELLED", "RUNNING"]);
}
