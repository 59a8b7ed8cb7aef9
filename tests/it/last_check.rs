//! What happens between the last plan and the command.

use crate::support::*;

const POWER: &str = "reboot.power_cycle = 'touch /home/cycled-$1'";
const HEAD_SCRIPT: &str = "{format: 1, id: own, title: T, params: {nodes: nodes}, \
                           steps: [{id: own, title: T, script: {where: head, text: 'touch /home/cycled'}}]}";

/// `close` and `open` are what an admin types on the head.
async fn the_head_looks_at_the_node_once_more(lab: Lab, node: &str, by_hand: Option<(&str, &str)>) {
    let service = Service::on(&lab, POWER).await;
    let case = service.task_from_file(HEAD_SCRIPT, node).await;
    let step = case.overtake(&lab, "own", || {
        lab.run(&["submit", "node02", "cms001"]);
        if lab.scheduler == "htcondor" {
            lab.sh("head", "until condor_status -af GlobalJobId | grep -q '#'; do sleep 0.2; done");
        }
    });
    assert_has(&step.await["change"]["notice"], "it was not run");
    case.abandon().await.expect(204);
    assert_eq!(lab.sh("head", "ls /home | grep -c cycled || true"), "0");

    if let Some((close, open)) = by_hand {
        lab.sh("head", close);
        case.start("power-cycle", json!({"reason": "hangs"})).await;
        let step = case.overtake(&lab, "power", || drop(lab.sh("head", open))).await;
        assert_has(&step["summary"], "Not touched");
        assert_eq!(lab.sh("head", "ls /home | grep -c cycled || true"), "0");
        case.abandon().await.expect(204);
        if lab.scheduler == "slurm" {
            lab.wait_for("head", "sinfo -h -n node02 -o '%T.'", "mixed.").await;
        }
    }

    let case = service.task_from_file(HEAD_SCRIPT, node).await;
    assert_has(&case.overtake(&lab, "own", || {}).await["change"]["notice"], "it exited 0");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_slurm() {
    let by_hand =
        ("scontrol update NodeName=node02 State=DRAIN Reason=x", "scontrol update NodeName=node02 State=RESUME");
    the_head_looks_at_the_node_once_more(Lab::slurm(), "node02", Some(by_hand)).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_htcondor() {
    the_head_looks_at_the_node_once_more(Lab::with("htcondor"), "node02.lab", None).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_grid_engine() {
    let by_hand = ("qmod -d '*@node02'", "qmod -e '*@node02'");
    the_head_looks_at_the_node_once_more(Lab::with("gridengine"), "node02", Some(by_hand)).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_the_torque_simulator() {
    let by_hand = ("pbsnodes -o node02", "pbsnodes -c node02");
    the_head_looks_at_the_node_once_more(Lab::with("torque"), "node02", Some(by_hand)).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_job_that_arrives_while_the_evidence_is_gathered_is_put_to_the_operator() {
    let lab = Lab::slurm();
    lab.drain("node02", "hangs");
    let service = Service::on(&lab, &format!("{POWER}\nread_timeout = '3min'")).await;
    // Its checks call dmesg too.
    service.found("drained").await.step("decide", "waiting").await;
    let case = service.task("power-cycle", json!({"node": "node02", "reason": "hangs"})).await;
    case.step("power", "waiting").await;
    service.sql("UPDATE coverage SET at = at - interval '1 day'").await;
    let slow = "#!/bin/sh\necho held >/run/held-dmesg; while [ -e /run/held-dmesg ]; do sleep 0.1; done; echo quiet";
    lab.write("node02", "/usr/local/sbin/dmesg", slow);
    case.confirm("power").await;
    lab.wait_until_held("node02", "dmesg").await;
    lab.resume("node02");
    let job = lab.run(&["submit", "node02", "cms001"]);
    lab.drain("node02", "hangs");
    lab.write("node02", "/usr/local/sbin/dmesg", "#!/bin/sh\necho quiet");
    lab.sh("node02", "rm /run/held-dmesg");
    let change = case.step_where("power", |step| step["status"] != "running").await["change"].clone();
    assert_eq!((&change["state"], &change["targets"][0]["loss"][0]["job"]), (&json!("proposed"), &json!(job)));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_job_that_ended_by_itself_is_not_said_to_be_requeued() {
    let lab = Lab::slurm();
    let jobs = ["node01", "node02", "node03"].map(|node| lab.run(&["submit", node, "cms001"]));
    let service = Service::on(&lab, "").await;
    let end = |job: &str| {
        drop(lab.sh("head", &format!("scancel {job}; while squeue -h -o %i | grep -qx {job}; do sleep 0.1; done")))
    };
    let case = service.task("end-jobs", json!({"jobs": jobs[0], "how": "requeue"})).await;
    let step = case.overtake(&lab, "end_jobs", || end(&jobs[0])).await;
    let why = "Not touched, because the last check before the command did not pass";
    let said = format!("Nothing was changed. {why}: Job {} has left the queue.", jobs[0]);
    assert_eq!((&step["status"], &step["summary"]), (&json!("done"), &json!(said)));
    assert!(!case.timeline().await.contains("succeeded"));
    assert_has(case.get("/report.txt").await.text(), "We ended no job.");

    let case = service.task("end-jobs", json!({"jobs": jobs[1..], "how": "requeue"})).await;
    let change = case.overtake(&lab, "end_jobs", || end(&jobs[1])).await["change"].clone();
    assert_eq!((&change["state"], &change["targets"][0]["key"]), (&json!("succeeded"), &json!(jobs[2])));
    assert_has(&change["left_out"], &format!("Job {} has left the queue", jobs[1]));
}
