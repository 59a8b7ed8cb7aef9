//! Job arrays and short ids. The simulator's answers follow `tests/fixtures/torque/real-run`.

use super::qsub;
use crate::support::*;

const SUSPENSIONS: &str = "SELECT count(*) FROM register WHERE kind = 'suspension' AND closed_at IS NULL";

#[tokio::test]
#[ignore = "needs the lab"]
async fn arrays_and_short_ids_mean_what_they_mean_to_torque() {
    let lab = Lab::with("torque");
    lab.sh("head", "qmgr -c 'set server next_job_number = 101'");
    lab.run(&["submit", "node01", "cms001"]);
    let service = Service::on(&lab, &format!("sweep_every = '1h'\n{}", crate::reboot::ADMIN)).await;
    a_suspension_by_a_short_id_stays_in_the_register(&lab, &service).await;
    an_array_is_not_a_job_that_has_left(&lab, &service).await;
    deferred_tasks_are_released(&lab, &service).await;

    qsub(&lab, "bio003", "-t 1-4 -l nodes=node01:ppn=2", "sleep 9999").unwrap();
    lab.wait_for("head", "qstat -f '104[1]'", "job_state = R").await;
    let case = service.task("end-jobs", json!({"jobs": "104[1-3]", "how": "cancel"})).await;
    case.carry_out("hold").await;
    assert_has(lab.sh("head", "qstat -f '104[3]'"), "job_state = H");
    case.carry_out("end_jobs").await;
    lab.wait_for("head", "qstat -f '104[4]'", "job_state = R").await;
}

async fn a_suspension_by_a_short_id_stays_in_the_register(lab: &Lab, service: &Service) {
    service.task("adjust-jobs", json!({"jobs": "101", "how": "suspend"})).await.carry_out("adjust_jobs").await;
    service.sweep().await;
    assert_eq!(service.count(SUSPENSIONS).await, 1);
    lab.sh("head", "qsig -s resume 101");
    service.sweep().await;
    assert_eq!(service.count(SUSPENSIONS).await, 0);
}

async fn an_array_is_not_a_job_that_has_left(lab: &Lab, service: &Service) {
    assert_eq!(qsub(lab, "bio003", "-t 1-2 -l nodes=node02", "sleep 9999").unwrap(), "102[]");
    lab.wait_for("head", "qstat -f '102[2]'", "job_state = R").await;
    for id in ["102", "102[].head"] {
        let case = service.task("end-jobs", json!({"jobs": id, "how": "cancel"})).await;
        assert_eq!(case.step("end_jobs", "waiting").await["change"]["title"], "Cancel 2 jobs");
        case.abandon().await.expect(204);
    }
    service.task("end-jobs", json!({"jobs": "102-1", "how": "cancel"})).await.carry_out("end_jobs").await;
    assert_has(lab.sh("head", "qstat -f '102[1]'"), "job_state = C");
    assert_has(lab.sh("head", "qstat -f '102[2]'"), "job_state = R");
}

async fn deferred_tasks_are_released(lab: &Lab, service: &Service) {
    lab.sh("head", "pbsnodes -o node03");
    lab.wait_for("head", "checknode node03", "Drained").await;
    qsub(lab, "bio003", "-t 1-2 -l nodes=node03", "sleep 9999").unwrap();
    lab.wait_for("head", "checkjob '103[2]' || :", "job is deferred").await;
    lab.sh("head", "pbsnodes -c node03");
    lab.wait_for("head", "checknode node03", "Idle").await;
    let case = service.task("deferred-jobs", json!({"nodes": "node03"})).await;
    case.answer("choose", json!({"choice": "release", "selected": ["103-1", "103-2"]})).await;
    case.carry_out("release").await;
    for task in ["103[1]", "103[2]"] {
        lab.wait_for("head", &format!("qstat -f '{task}'"), "job_state = R").await;
    }
}
