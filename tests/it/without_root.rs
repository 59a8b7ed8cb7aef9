//! A first look: an ordinary account, on the head alone.

use nodetriage::for_tests::Role;

use crate::{init::run, support::*};

/// Goes the README's way, and returns the service and what `check` has said.
async fn first_look(lab: &Lab) -> (Service, String) {
    let folder = tempfile::tempdir().unwrap();
    let (done, said) = run(folder.path(), &format!("init nosudo@head -F {}/ssh_config", lab.run(&["dir"])));
    assert!(done && said.contains("no node is contacted") && !said.contains("FAIL"), "{said}");
    let (sound, checked) = run(folder.path(), "check");
    assert!(sound && checked.contains("with an ordinary account"), "{checked}");
    let written = std::fs::read_to_string(folder.path().join("nodetriage.toml")).unwrap();
    let config = written.replace("[clusters.\"main\"]", "[clusters.lab]\nsweep_every = '2s'\nsteady_for = '1s'");
    (Service::with_config(&config).await, checked)
}

/// Confirms, runs the commands as an admin would, and has them read back.
async fn by_hand(lab: &Lab, case: &Case, name: &str, confirmation: Value) -> Value {
    case.try_confirm(&case.step(name, "waiting").await, confirmation).await.expect(204);
    let step = case.step_where(name, |step| step["change"]["state"] == "by-hand" && step["status"] == "waiting").await;
    lab.sh("head", step["change"]["targets"][0]["command"].as_str().unwrap());
    case.act(&step, "read-back", json!({})).await.expect(204);
    case.step(name, "done").await;
    step
}

fn logins_on_nodes(lab: &Lab) -> String {
    ["node01", "node02", "node03"].map(|node| lab.sh(node, "grep nosudo /var/log/sshd.log || true")).concat()
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_slurm_incidents_open_and_changes_are_made_by_hand() {
    let lab = Lab::slurm();
    let job = lab.run(&["stage", "drained", "node02"]);
    let (service, _) = first_look(&lab).await;
    let case = service.found("drained").await;
    assert_has(&case.step("jobs", "done").await["summary"], "node02");
    let daemon = case.step("daemon", "failed").await;
    assert_eq!(
        (&daemon["summary"], &daemon["certainty"]),
        (&json!("This needs root, so nothing was read on node02."), &json!("unknown"))
    );
    case.answer("decide", json!({"choice": "resume", "cause": "mended"})).await;
    let resume = by_hand(&lab, &case, "resume", json!({})).await;
    assert_has(&resume["change"]["targets"][0]["warnings"], "“Is slurmd alive?” needs root, and was left out");

    let kill = service.task("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
    let refused = kill.try_confirm(&kill.step("end_jobs", "waiting").await, json!({"cause": "a test"})).await;
    assert_has(refused.expect(422).text(), "Evidence is missing");
    by_hand(&lab, &kill, "end_jobs", json!({"cause": "a test", "waiver": "no root yet", "takeover": "ours"})).await;

    // The ladder would otherwise pause the run, and blame the node's sshd.
    lab.sh("node03", "lab-stop slurmd");
    lab.sh("head", "scontrol update NodeName=node03 State=DOWN Reason='Not responding'");
    let silent = service.found("not-responding").await;
    silent.step("decide", "waiting").await;
    assert_has(&silent.step("ladder", "failed").await["summary"], "This needs root");
    assert!(!silent.read().await["diagnosis"].to_string().contains("SSH"));

    let reboot = service.task("safe-reboot", json!({"nodes": "node01", "reason": "kernel"})).await;
    assert_has(&reboot.step("check", "failed").await["summary"], "A safe reboot needs root");
    reboot.phase("failed").await;
    assert_has(service.signed_in(Role::Viewer).await.get("/").await.text(), "read-only, without root");
    assert_eq!(logins_on_nodes(&lab), "");

    lab.sh("head", "echo PrivateData=jobs >>/etc/slurm/slurm.conf; lab-stop slurmctld");
    lab.run(&["mend", "controller-down"]);
    lab.run(&["submit", "node01", "cms001"]);
    lab.drain("node01", "bad disk");
    a_hidden_queue_is_not_an_empty_one(&lab, "drained", "node01").await;
}

async fn a_hidden_queue_is_not_an_empty_one(lab: &Lab, kind: &str, node: &str) {
    let (service, checked) = first_look(lab).await;
    assert_has(checked, "a queue cannot be read");
    let case = service.found(kind).await;
    assert_has(&case.step("jobs", "failed").await["summary"], "This needs root");
    case.step("decide", "waiting").await;
    let pages = service.signed_in(Role::Viewer).await;
    assert_has(pages.get("/").await.text(), "the jobs are not counted");
    assert!(!pages.get(&format!("/clusters/lab/nodes/{node}")).await.expect(200).text().contains("No job ran"));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_the_torque_simulator_nodes_are_swept_although_the_queue_is_hidden() {
    let lab = Lab::with("torque");
    lab.run(&["stage", "offline", "node02"]);
    lab.sh("head", "qmgr -c 'set server query_other_jobs = False'");
    a_hidden_queue_is_not_an_empty_one(&lab, "offline", "node02").await;
    lab.sh("head", "qmgr -c 'set server query_other_jobs = True'");
    assert_has(first_look(&lab).await.1, "3 nodes and 1 job");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_htcondor_and_grid_engine_a_run_reaches_its_question() {
    for (scheduler, fault, kind) in
        [("htcondor", "held-jobs", "held-jobs"), ("gridengine", "queue-error", "queue-error")]
    {
        let lab = Lab::with(scheduler);
        lab.run(&["stage", fault]);
        let (service, checked) = first_look(&lab).await;
        assert!(!checked.contains("a queue cannot be read"), "{checked}");
        service.found(kind).await.step("decide", "waiting").await;
        assert_eq!(logins_on_nodes(&lab), "");
    }
}
