//! The short form. `make soak` attaches the same crasher to the scenarios of all runbooks.

use nodetriage::for_tests::Role;
use strum::VariantArray;

use super::*;

fn at_each_boundary(steps: &[&str]) -> Vec<String> {
    steps.iter().flat_map(|step| Boundary::VARIANTS.iter().map(move |at| format!("{step} {at}"))).collect()
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_drain_a_kill_and_an_undo_each_run_once_though_the_service_dies_at_every_boundary() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    lab.count_changes();
    let mut service = Service::on(&lab, "sweep_every = '1h'").await;
    service.attach_crasher(&lab, Victim::Service).await;
    let case = drain(&service, "node02").await;
    case.carry_out("drain").await;
    case.start("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
    case.carry_out("end_jobs").await;
    let undo = format!("/register/{}/undo", case.read().await["temporary_changes"][0]["id"]);
    service.signed_in(Role::Operator).await.form(&undo, &[]).await.expect(303);
    case.carry_out("undo").await;

    assert_eq!(service.finish_crasher(), at_each_boundary(&["drain drain", "end-jobs end_jobs", "undo undo"]));
    assert_eq!((lab.changes().lines().count(), lab.witnessed().len()), (3, 3), "{}", lab.changes());
    assert_eq!(lab.job_state(&job), "CANCELLED");
    assert_eq!(case.read().await["temporary_changes"], json!([]));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_drain_runs_once_though_postgresql_dies_at_every_boundary_and_the_link_is_cut() {
    let lab = Lab::slurm();
    lab.count_changes();
    let mut service = Service::on(&lab, "sweep_every = '1h'").await;
    service.attach_crasher(&lab, Victim::Database).await;
    // Each step is struck only once, so the second meets nothing but the cut link.
    for node in ["node01", "node02"] {
        drain(&service, node).await.carry_out("drain").await;
    }
    assert_eq!(service.finish_crasher(), at_each_boundary(&["drain drain"]));
    assert_eq!(lab.changes().lines().count(), 2, "{}", lab.changes());
    assert_eq!(
        service.count("SELECT count(*) FROM entries WHERE command LIKE 'fire %' AND trouble IS NOT NULL").await,
        1
    );
}
