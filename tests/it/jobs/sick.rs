//! Jobs that are stuck, set aside or blocked.

use nodetriage::for_tests::Role;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_slurm_a_job_in_cg_a_failed_launch_and_a_rank_that_hangs() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "checks.settle_for = '2s'\nchecks.sample_gap = '2s'").await;
    lab.write("node01", "/etc/slurm/epilog", "#!/bin/sh\nwhile [ -e /run/hangs ]; do sleep 0.2; done");
    lab.sh("node01", "touch /run/hangs");
    let stuck = lab.as_user("cms001", "sbatch --parsable -w node01 --wrap true");
    let case = service.found("stuck-jobs").await;
    assert_eq!(case.read().await["title"], format!("Job {stuck} told to end, and still on node01 (COMPLETING)"));
    case.step("decide", "waiting").await;
    case.start("end-jobs", json!({"how": "cancel"})).await;
    assert_has(&case.step("end_jobs", "done").await["summary"], "Telling it again does nothing");
    lab.sh("node01", "rm /run/hangs");
    case.state_where(|state| !state.to_string().contains("is stuck")).await;

    let held = lab.run(&["stage", "prolog-error", "node03"]);
    let case = service.found("held-jobs").await;
    case.step("decide", "waiting").await;
    let why = case.read().await["diagnosis"].to_string();
    assert!(why.contains("failed to launch") && !why.contains("expects"), "{why}");
    case.answer("decide", json!({"choice": "release", "cause": "the prolog"})).await;
    case.carry_out("release").await;
    assert!(!lab.sh("head", &format!("squeue -h -j {held} -o %r")).contains("held"));

    lab.run(&["stage", "hung-mount", "node02"]);
    let ranks = r#"srun sh -c "[ \$SLURM_PROCID = 1 ] && exec cat /mnt/hung/a; while :; do :; done""#;
    let parallel = lab.as_user("cms001", &format!("sbatch --parsable -N2 -w 'node[01-02]' --wrap '{ranks}'"));
    lab.wait_for("node02", "pgrep -c --runstates D -x cat", "1").await;
    let case = service.open(json!({"jobs": parallel})).await;
    case.step("progress", "done").await;
    let verdict = case.read().await["diagnosis"].to_string();
    assert!(
        ["is blocked on I/O", "(cat) on node02", "/mnt/hung hangs on node02"].iter().all(|part| verdict.contains(part)),
        "{verdict}"
    );
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_grid_engine_a_job_in_error_one_that_waits_and_one_on_a_dead_host() {
    let lab = Lab::with("gridengine");
    let stranded = lab.run(&["submit", "node03", "bio003"]);
    lab.as_user("cms001", "qsub -wd /home/cms001/gone -b y true");
    let waiting = lab.as_user("cms001", "qsub -terse -l h=node01,mem_free=900G -b y true");
    let service = Service::on(&lab, "checks.settle_for = '2s'").await;
    let case = service.found("held-jobs").await;
    case.step("decide", "waiting").await;
    assert_has(&case.read().await["diagnosis"], "/home/cms001/gone");
    lab.as_user("cms001", "mkdir gone");
    case.answer("decide", json!({"choice": "release", "cause": "its folder was missing"})).await;
    case.carry_out("release").await;

    let viewer = service.signed_in(Role::Viewer).await;
    assert_has(viewer.look_up(&format!("why-waiting?jobs={waiting}")).await, "mem_free");
    service.task("end-jobs", json!({"jobs": waiting, "how": "hold"})).await.carry_out("end_jobs").await;
    assert_has(viewer.look_up(&format!("why-waiting?jobs={waiting}")).await, "It is held (hqw)");

    lab.run(&["stage", "host-down", "node03"]);
    let case = service.found("stuck-jobs").await;
    assert_eq!(case.read().await["title"], format!("Job {stranded} stranded on node03, which does not answer"));
    case.answer("decide", json!({"choice": "force", "cause": "the host is dead"})).await;
    let step = case.step("force", "waiting").await;
    case.try_confirm(&step, json!({})).await.expect(422);
    case.try_confirm(&step, json!({"waiver": "it has no power"})).await.expect(204);
    case.step("force", "done").await;
}
