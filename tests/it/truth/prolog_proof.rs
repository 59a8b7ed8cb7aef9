//! What proves a mended prolog on a node with a backlog, and what is said of one that still fails.

use crate::support::*;

/// Far beyond any test's patience: a read-back that waits for its time limit fails the test.
const SETTINGS: &str = "read_back_timeout = '1h'\nsteady_for = '5s'";

fn is_held(lab: &Lab, job: &str) -> bool {
    lab.sh("head", &format!("squeue -h -j {job} -o %r")).contains("held")
}

/// It takes the whole node, so no test job starts beside it.
fn queue_long_job(lab: &Lab) -> String {
    lab.sh("head", "sbatch --parsable -w node02 -c 4 -D / -o /dev/null --wrap 'sleep 7000'")
}

async fn prolog_error(settings: &str) -> (Lab, Service, Case, String) {
    let lab = Lab::slurm();
    let held = lab.run(&["stage", "prolog-error", "node02"]);
    let service = Service::on(&lab, settings).await;
    let case = service.found("prolog-error").await;
    (lab, service, case, held)
}

async fn say_repaired(case: &Case) {
    case.answer("decide", json!({"choice": "resume", "cause": "scratch"})).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_job_of_the_backlog_is_proof_once_it_has_passed_the_prolog() {
    let (lab, _service, case, held) = prolog_error(SETTINGS).await;
    let backlog = queue_long_job(&lab);
    lab.write("node02", "/etc/slurm/prolog", "#!/bin/sh\nwhile [ ! -e /run/go ]; do sleep 0.1; done");
    say_repaired(&case).await;
    case.carry_out("resume").await;
    lab.wait_for("head", &format!("squeue -h -j {backlog} -o %T"), "RUNNING").await;

    // Slurm calls it running, but it is still in the prolog.
    case.confirm("test").await;
    case.step_where("test", |step| step["change"]["state"] == "checking").await;
    lab.sh("node02", "touch /run/go");
    let proof = format!("job {backlog} has passed the prolog on node02, and the test job on node02 is PENDING");
    assert_has(&case.step("test", "done").await["summary"], &proof);
    case.carry_out("release").await;
    assert_eq!((case.ended().await, is_held(&lab, &held)), (vec![json!("succeeded")], false));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_repair_that_is_claimed_too_early_is_named_and_both_held_jobs_are_released_in_the_end() {
    let (lab, _service, case, first) = prolog_error(&SETTINGS.replace("5s", "20s")).await;
    let second = queue_long_job(&lab);
    say_repaired(&case).await;
    case.confirm("resume").await;
    let failed = case.step("resume", "failed").await;
    assert_has(&failed["summary"], "Resumed, and taken out of service again: node02");
    assert_has(&failed["summary"], "Prolog error");
    assert!(is_held(&lab, &second));

    case.act(&failed, "back", json!({})).await.expect(204);
    case.step("decide", "waiting").await;
    assert_has(&case.step("prolog", "done").await["summary"], &format!("cannot create /scratch/{second}"));
    lab.sh("node02", "rm /etc/lab/prolog-fails");
    let backlog = queue_long_job(&lab);
    say_repaired(&case).await;
    case.carry_out("resume").await;
    lab.wait_for("node02", "pgrep -a slurmstepd", &format!("[{backlog}.batch]")).await;
    let test = case.step_where("test", |step| step["status"] != "running").await;
    if test["status"] == "waiting" {
        case.confirm("test").await;
    }
    let proof = format!("Job {backlog} has passed the prolog on node02. Nothing was sent.");
    assert_eq!(case.step("test", "done").await["summary"], proof);
    case.carry_out("release").await;
    assert_eq!([&first, &second].map(|job| is_held(&lab, job)), [false; 2]);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_test_job_that_fails_in_the_prolog_is_named_with_the_new_cause() {
    let (lab, _service, case, held) = prolog_error(SETTINGS).await;
    lab.write("node02", "/etc/slurm/prolog", "#!/bin/sh\necho no licence server; exit 1");
    say_repaired(&case).await;
    case.carry_out("resume").await;
    case.confirm("test").await;
    let failed = case.step("test", "failed").await;
    assert_has(&failed["summary"], "The prolog has failed again: node02");
    assert_has(&failed["summary"], "no licence server");
    assert!(is_held(&lab, &held));

    lab.wait_for("head", "scontrol show node node02", "+DRAIN").await;
    lab.write("node02", "/etc/slurm/prolog", "#!/bin/sh");
    case.act(&failed, "retry", json!({})).await.expect(204);
    case.carry_out("resume").await;
    // The read-back may find the test job still running, which is proof enough.
    let proof = case.carry_out("test").await["summary"].to_string();
    assert!(proof.contains("is COMPLETED") || proof.contains("has passed the prolog on node02"), "{proof}");
    case.carry_out("release").await;
    assert!(!is_held(&lab, &held));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_prolog_is_named_even_before_slurm_has_drained_the_node_for_it() {
    let (lab, _service, case, _) = prolog_error(SETTINGS).await;
    lab.write("node02", "/etc/slurm/prolog", "#!/bin/sh\necho no licence server; exit 1");
    say_repaired(&case).await;
    case.carry_out("resume").await;
    lab.intercept("head", "scontrol", r#"$real "$@" | sed 's/+DRAIN//'; exit"#);
    case.confirm("test").await;
    let failed = case.step("test", "failed").await;
    assert_has(&failed["summary"], "The prolog has failed again: node02 (1 of 1). node02 has failed its test job");
    assert_has(&failed["summary"], "no licence server");
}
