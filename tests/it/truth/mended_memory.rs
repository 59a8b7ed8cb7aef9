//! Memory that is mended before its override is made.

use crate::support::*;

const MEND: &str = "lab-stop slurmd; lab-set-memory 16000; lab-start slurmd";

fn real_memory(lab: &Lab, node: &str) -> String {
    lab.sh("head", &format!("sinfo -h -N -n {node} -o %m"))
}

async fn short_of_memory() -> (Lab, Service, Case) {
    let lab = Lab::slurm();
    lab.run(&["stage", "low-memory", "node02"]);
    let service = Service::on(&lab, "").await;
    let case = service.found("low-memory").await;
    case.step("decide", "waiting").await;
    (lab, service, case)
}

async fn choose_override(case: &Case) {
    case.answer("decide", json!({"choice": "override", "cause": "a DIMM"})).await;
}

fn mend(lab: &Lab) {
    lab.sh("node02", MEND);
    lab.sh("head", "while scontrol show node node02 | grep -q INVALID_REG; do sleep 0.2; done");
}

async fn is_resumed_with_all_its_memory(lab: &Lab, case: &Case) {
    case.confirm("resume").await;
    assert_eq!(case.ended().await, ["succeeded", "succeeded"]);
    assert_eq!([lab.node_state("node02"), real_memory(lab, "node02")], ["IDLE", "15900"]);
    assert_eq!(lab.sh("head", "grep -c ^NodeName /etc/slurm/slurm.conf"), "1");
    assert_eq!(case.read().await["temporary_changes"], json!([]));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn memory_that_is_mended_while_the_question_waits_gets_no_override() {
    let (lab, _service, case) = short_of_memory().await;
    // Slurm sees nothing of this, so the question stays as it is.
    lab.sh("node02", "lab-set-memory 16000");
    choose_override(&case).await;
    let step = case.step_where("set_memory", |step| step["status"] != "running").await;
    assert_has(&step["summary"], "node02 has its memory again (16000 MB, where 15900 are needed)");
    assert_has(&step["summary"], "a restart of slurmd");
    assert_eq!((&step["status"], &step["change"]), (&json!("done"), &Value::Null));

    let refused = case.step("resume", "failed").await;
    mend(&lab);
    case.act(&refused, "retry", json!({})).await.expect(204);
    is_resumed_with_all_its_memory(&lab, &case).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn memory_that_is_mended_while_the_plan_waits_gets_no_override_unless_one_is_asked_for() {
    let (lab, _service, case) = short_of_memory().await;
    choose_override(&case).await;
    case.step("set_memory", "waiting").await;
    mend(&lab);
    let step = case.carry_out("set_memory").await;
    assert_eq!(step["summary"], "node02 has its memory again (16000 MB, where 15900 are needed). Nothing was sent.");
    is_resumed_with_all_its_memory(&lab, &case).await;

    case.start("memory-override", json!({"node": "node02", "megabytes": "8000"})).await;
    case.carry_out("set_memory").await;
    assert_eq!(real_memory(&lab, "node02"), "8000");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn memory_that_is_mended_as_the_override_is_sent_fails_its_last_check() {
    let (lab, _service, case) = short_of_memory().await;
    choose_override(&case).await;
    let step = case.overtake(&lab, "set_memory", || mend(&lab)).await;
    assert_has(&step["summary"], "Not touched");
    assert_has(&step["summary"], "node02 has its memory again");
    case.act(&step, "retry", json!({})).await.expect(204);
    is_resumed_with_all_its_memory(&lab, &case).await;
}
