//! An array is cancelled by its id, in two confirmations, while its tasks come and go.

use nodetriage::for_tests::Role;

use crate::support::*;

const HOLDS: &str = "SELECT count(*) FROM register WHERE kind = 'hold' AND closed_at IS NULL";

async fn cancel(service: &Service, id: &str) -> Case {
    let case = service.task("end-jobs", json!({"jobs": id, "how": "cancel"})).await;
    case.carry_out("hold").await;
    assert_eq!(service.count(HOLDS).await, 1);
    let shown = case.confirm("end_jobs").await;
    assert_eq!(items(&shown["change"]["unmet"]), [] as [Value; 0]);
    case.step("end_jobs", "done").await;
    assert_eq!((case.ended().await, service.count(HOLDS).await), (vec![json!("succeeded")], 0));
    case
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_slurm() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "").await;
    let submit = |tasks: &str, seconds: &str| {
        lab.as_user(
            "cms001",
            &format!(
                "sbatch --parsable -w node01 --array={tasks} --wrap 'echo begun $SLURM_ARRAY_TASK_ID; sleep {seconds}'"
            ),
        )
    };
    let short = submit("1-120", "$((SLURM_ARRAY_TASK_ID == 1 ? 999 : 3))");
    lab.wait_for("head", &format!("cat /home/cms001/slurm-{short}_1.out"), "begun").await;
    assert_has(cancel(&service, &short).await.raw_evidence().await, "begun 1");
    assert_eq!(lab.sh("head", "squeue -h"), "");

    let long = submit("1-9", "999");
    lab.wait_for("head", "squeue -h -t R | wc -l", "4").await;
    cancel(&service, &format!("{long}_[1-7]")).await;
    assert_eq!(lab.sh("head", "squeue -h -r -S i -o %K"), "8\n9");
    assert!(!lab.sh("head", "squeue -h -r -o %r").contains("Held"));

    let kept = submit("1-9", "999");
    let case = service.task("end-jobs", json!({"jobs": kept, "how": "cancel"})).await;
    case.carry_out("hold").await;
    case.step("end_jobs", "waiting").await;
    case.abandon().await.expect(204);
    let entry = service.count("SELECT id FROM register WHERE closed_at IS NULL").await;
    let undo = service.api(Role::Operator).post(&format!("/api/v1/register/{entry}/undo"), json!({})).await;
    assert!(undo.status < 300, "{}", undo.text());
    case.carry_out("undo").await;
    assert!(!lab.sh("head", "squeue -h -r -o %r").contains("Held"));
    assert_eq!(service.count(HOLDS).await, 0);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_htcondor_where_a_full_pool_is_not_the_jobs_fault() {
    let lab = Lab::with("htcondor");
    let job = "executable = /bin/sleep\narguments = 999\ntransfer_executable = false";
    lab.condor_submit(&format!("{job}\nrequest_cpus = 3\nqueue 5"));
    lab.condor_submit(&format!("{job}\nrequest_cpus = 64\nqueue"));
    lab.wait_for("head", "condor_status -claimed -af GlobalJobId | grep -c '#1[.]'", "3").await;
    let service = Service::on(&lab, "").await;
    let viewer = service.signed_in(Role::Viewer).await;
    assert_has(viewer.look_up("why-waiting?jobs=1").await, "it waits for");
    assert_has(viewer.look_up("why-waiting?jobs=2.0").await, "Ask for less");
    cancel(&service, "1").await;
    assert_eq!(lab.sh("head", "condor_q -allusers -af ClusterId"), "2");
    assert_has(viewer.look_up("why-ended?jobs=1").await, "Job 1 has 5 tasks: 0 completed");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_grid_engine() {
    let lab = Lab::with("gridengine");
    let array = lab.as_user("cms001", "qsub -terse -t 1-9 -l h=node01 -b y sleep 999 | cut -d. -f1");
    lab.wait_for("node01", "pgrep -cxf 'sleep 999'", "4").await;
    cancel(&Service::on(&lab, "").await, &array).await;
    assert_eq!(lab.sh("head", "qstat -u '*'"), "");
}
