//! A node that fails every job, beside a user whose jobs fail everywhere.

use nodetriage::for_tests::Role;

use crate::{reboot::ADMIN, support::*};

const USERS: [&str; 3] = ["cms001", "atlas002", "bio003"];
/// The shipped limit of 20 is the unit tests' and Slurm's.
const SOON: &str = "checks.black_hole_after = 6";

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_slurm_without_accounting_it_is_drained_tested_and_its_victims_are_told() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, &format!("{ADMIN}\nchecks.black_hole_after = 20")).await;
    let counted = async |jobs| {
        let count = async || service.count("SELECT coalesce(sum(ended), 0) FROM job_counts").await;
        eventually("the jobs are counted", async || {
            Some(count().await).filter(|count| *count == jobs).ok_or(service.log())
        })
        .await
    };
    lab.as_user("cms001", "sbatch --array=1-24 -w node01 --wrap false");
    counted(24).await;
    assert_eq!(service.incidents().await, [] as [Value; 0]);

    lab.run(&["stage", "black-hole", "node02"]);
    for user in USERS {
        lab.as_user(
            user,
            "sbatch --wait -w node01 /usr/local/bin/needs-node; sbatch --array=1-7 -w node02 /usr/local/bin/needs-node",
        );
    }
    counted(48).await;
    let case = service.found("black-hole").await;
    assert_has(&case.step("decide", "waiting").await["question"], "a row, of 3 users");
    assert_has(&case.step("why", "done").await["summary"], "a shared library is missing");
    assert_eq!(case.read().await["nodes"], json!(["node02"]));
    case.answer("decide", json!({"choice": "drain", "cause": "a mount is missing"})).await;
    case.carry_out("drain").await;
    case.step("repaired", "waiting").await;
    let operator = service.signed_in(Role::Operator).await;
    assert_eq!(operator.get(&case.page()).await.text().matches("so the fault is probably ours").count(), 3);

    lab.run(&["mend", "black-hole", "node02"]);
    case.answer("repaired", json!({"choice": "test"})).await;
    case.step("lift", "done").await;
    case.phase("cleared").await;
    assert_eq!(lab.node_state("node02"), "IDLE");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn failed_launches_count_although_slurm_leaves_the_node_in_service() {
    let lab = Lab::slurm();
    lab.sh("node02", "mv /var/spool/slurmd /var/spool/gone; touch /var/spool/slurmd");
    let service = Service::on(&lab, SOON).await;
    USERS.iter().for_each(|user| drop(lab.as_user(user, "sbatch --array=1-2 -w node02 --wrap true")));
    let why = service.found("black-hole").await.step("why", "done").await;
    assert_has(&why["summary"], "could not be started on its node (REQUEUED). The cause lies with the node (node02).");
}

/// `submit` starts two jobs on the node.
async fn is_found(lab: &Lab, (node, name): (&str, &str), submit: &str) -> (Service, Case) {
    lab.run(&["stage", "black-hole", node]);
    let service = Service::on(lab, SOON).await;
    USERS.iter().for_each(|user| drop(lab.as_user(user, submit)));
    let case = service.found("black-hole").await;
    case.step("decide", "waiting").await;
    assert_has(&case.read().await["diagnosis"], &format!("{name} has failed 6 jobs in a row, of 3 users"));
    assert_has(
        &case.step("why", "done").await["summary"],
        "exit status 127), and its stderr says that a shared library",
    );
    service.sweep().await;
    assert_eq!(service.count("SELECT sum(failed) FROM job_counts").await, 6);
    (service, case)
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_slurm_with_accounting_and_it_stands_while_that_is_down() {
    let lab = Lab::site("slurm");
    let (service, case) =
        is_found(&lab, ("node02", "node02"), "sbatch -t 5 --array=1-2 -w node02 /usr/local/bin/needs-node").await;
    let operator = service.signed_in(Role::Operator).await;
    let trends = operator.get("/trends").await.text().to_owned();
    assert_has(trends.split("Nodes that fail jobs").nth(1).unwrap(), "/clusters/lab/nodes/node02");
    let array = lab.as_user(
        "cms001",
        "sbatch --parsable --wait -t 5 --array=1-6 -w node01 --wrap 'test $SLURM_ARRAY_TASK_ID != 4' || true",
    );
    let told = async || {
        containing(
            operator.look_up(&format!("why-ended?jobs={array}")).await,
            &format!("5 completed, {array}_4 failed"),
        )
    };
    eventually("the array is told", told).await;

    lab.intercept("head", "sacct", "echo 'sacct: error: Problem talking to the database' >&2; exit 1");
    // A sweep in the same second as the one before does not ask sacct.
    let unread = "Could not tell how the latest jobs on lab have ended";
    eventually("the trends say so", async || containing(operator.get("/trends").await.text(), unread)).await;
    assert_has(operator.look_up("why-ended?jobs=999").await, "Could not tell how job 999 has ended");
    assert_has(&case.read().await["state"], "failing jobs");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_htcondor() {
    let description = r"executable=/usr/local/bin/needs-node\nerror=err.$(Process)\nrequirements=Machine==\042node02.lab\042\nqueue 2\n";
    is_found(&Lab::with("htcondor"), ("node02", "node02.lab"), &format!("printf '{description}' | condor_submit -"))
        .await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_grid_engine() {
    is_found(&Lab::with("gridengine"), ("node02", "node02"), "qsub -t 1-2 -l h=node02 -b y /usr/local/bin/needs-node")
        .await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_the_torque_simulator() {
    let line = "echo /usr/local/bin/needs-node | qsub -l nodes=node02";
    is_found(&Lab::with("torque"), ("node02", "node02"), &format!("{line}; {line}")).await;
}
