//! What a restart of slurmd kills.

use nodetriage::for_tests::Role;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_restart_of_slurmd_kills_leftover_processes_and_no_job() {
    let lab = Lab::slurm();
    let failed = lab.run(&["submit", "node02", "cms001", "--no-requeue"]);
    let requeued = lab.run(&["submit", "node02", "bio003"]);
    lab.run(&["stage", "not-responding", "node02"]);
    lab.sh("head", &format!("scontrol update JobId={requeued} StartTime=now+1hour"));
    let service = Service::on(&lab, "steady_for = '10s'").await;
    let case = service.found("not-responding").await;
    case.answer("decide", json!({"choice": "restart", "cause": "slurmd crashed"})).await;
    case.step("slurmd", "waiting").await;

    let page = service.signed_in(Role::Operator).await.get(&case.page()).await.text();
    assert_has(&page, "Killed: the leftover processes of 2 jobs");
    assert_has(&page, "the scheduler has already ended or requeued them");
    assert!(!page.contains("Lost: 2 jobs") && !page.contains("Core-hours"), "{page}");

    let gone =
        format!("a new slurmd runs on node02; the processes that Slurm had left of jobs {failed}, {requeued} are gone");
    assert_has(&case.carry_out("slurmd").await["summary"], &gone);
    assert_eq!([lab.job_state(&failed), lab.job_state(&requeued)], ["NODE_FAIL", "PENDING"]);
}
