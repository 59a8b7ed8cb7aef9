//! What can happen to nodes while they are out for `maintenance`.

use nodetriage::for_tests::Role;

use crate::{
    reboot::{ADMIN, BOOT_ID, statuses},
    staying_out::{drains, undo},
    support::*,
};

pub async fn begin(service: &Service, nodes: &str) -> Case {
    let case = service.task("maintenance", json!({"nodes": nodes, "reason": "new cables"})).await;
    case.carry_out("drain").await;
    case
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn nodes_are_called_ready_only_while_they_are_drained() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    let service = Service::on(&lab, "sweep_every = '1h'").await;
    let case = begin(&service, "node[02-03]").await;
    let waiting =
        async || case.step_where("empty", |step| step["status"] == "running" && step["certainty"] == "found").await;
    let stopped = async |node: &str| {
        let failed = case.step("empty", "failed").await;
        assert_has(&failed["summary"], &format!("The drain of {node} is gone"));
        case.act(&failed, "retry", json!({})).await.expect(204);
        assert_eq!(case.carry_out("drain").await["change"]["title"], format!("Drain {node}"));
        assert_eq!(drains(&service).await.len(), 2);
    };
    waiting().await;
    lab.resume("node03");
    service.notice("stopped", "at “Wait for their jobs to end”. The drain of").await;
    stopped("node03").await;

    waiting().await;
    let entry = drains(&service).await.into_iter().find(|entry| entry["node"] == "node02").unwrap();
    let step = undo(&service, &entry).await.confirm("undo").await;
    assert_has(&step["change"]["targets"][0]["warnings"], "“Maintenance” in incident 1 is still under way");
    case.step("undo", "done").await;
    lab.sh("head", &format!("scancel {job}"));
    case.step("empty", "failed").await;
    assert_eq!(service.count("SELECT count(*) FROM notices WHERE kind = 'ready'").await, 0);
    stopped("node02").await;

    case.answer("work", json!({"note": "done"})).await;
    assert_eq!(service.count("SELECT count(*) FROM notices WHERE kind = 'ready'").await, 1);
    case.carry_out("online").await;
    assert_eq!(case.ended().await, ["succeeded"; 3]);
    assert_eq!(lab.sh("head", "sinfo -h -t idle -o %N"), "node[01-03]");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_node_that_was_rebooted_during_the_work_gets_its_dummy_jobs() {
    let lab = Lab::slurm();
    lab.run(&["stage", "first-job-failure", "node02"]);
    let service = Service::on(&lab, ADMIN).await;
    let case = begin(&service, "node[02-03]").await;
    case.step("work", "waiting").await;
    let job = lab.run(&["queue", "node02", "cms001"]);
    reboot_by_hand(&lab, "node02").await;
    case.answer("work", json!({})).await;
    assert_has(&case.step("rebooted", "done").await["summary"], "Rebooted meanwhile: node02.");
    case.answer("consent", json!({"choice": "advance"})).await;
    case.step("test", "done").await;
    assert_eq!(statuses(&case, "dummy-job").await, ["failed", "succeeded"]);
    assert_eq!(case.confirm("online").await["change"]["title"], "Resume node03");
    assert_eq!(case.ended().await[0], "succeeded");
    lab.wait_for("head", &format!("squeue -h -j {job} -o %T"), "RUNNING").await;
    assert!(drains(&service).await.is_empty());
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_node_that_was_already_out_is_not_said_to_be_online() {
    let lab = Lab::slurm();
    lab.drain("node02", "bad DIMM");
    let service = Service::on(&lab, "").await;
    let case = service.task("maintenance", json!({"nodes": "node02", "reason": "new cables"})).await;
    case.answer("work", json!({})).await;
    assert_has(&case.confirm("online").await["change"]["targets"][0]["other_reasons"], "root wrote “bad DIMM”");
    assert_has(&case.step("online", "skipped").await["summary"], "Still out of service for another reason: node02");
    assert_eq!(
        (lab.sh("head", "sinfo -h -t drain -o '%N %E'"), drains(&service).await),
        ("node02 bad DIMM".into(), vec![])
    );
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn nodes_that_were_removed_hold_up_no_others_and_can_be_dismissed() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "").await;
    let case = begin(&service, "node[01-03]").await;
    case.step("work", "waiting").await;
    lab.sh("head", r"sed -i 's/node\[01-03\]/node01/' /etc/slurm/slurm.conf; scontrol reconfigure");
    lab.wait_for("head", "sinfo -h -o '%N.'", "node01.").await;
    // The resume's guard holds the boot time, which a reconfigure forgets until the node registers.
    lab.wait_for("head", "scontrol show node node01 | grep -c 'BootTime=[0-9]'", "1").await;
    case.answer("work", json!({})).await;
    let online = case.carry_out("online").await;
    assert_eq!(online["change"]["left_out"], json!(["Slurm no longer lists node[02-03]."]));
    assert_eq!((&case.ended().await[0], lab.node_state("node01").contains("DRAIN")), (&json!("succeeded"), false));

    let [first, second] = &drains(&service).await[..] else { panic!("two entries are left") };
    let pages = service.signed_in(Role::Operator).await;
    let url = format!("/register/{}/dismiss", first["id"]);
    assert_has(pages.get("/register").await.text(), &url);
    pages.form(&url, &[("reason", " ")]).await.expect(422);
    pages.form(&url, &[("reason", "sold")]).await.expect(303);
    pages.form(&url, &[("reason", "sold")]).await.expect(409);
    let url = format!("/api/v1/register/{}/dismiss", second["id"]);
    case.api.post(&url, json!({"reason": "scrapped"})).await.expect(204);
    assert!(drains(&service).await.is_empty());
    assert_has(case.timeline().await, "operator Dismissed the drain of node03 without undoing it: scrapped");
}

pub async fn reboot_by_hand(lab: &Lab, node: &str) {
    let boot = lab.sh(node, BOOT_ID);
    lab.sh("head", &format!("ssh {node} reboot || true"));
    lab.wait_for(node, &format!("[ $({BOOT_ID}) = {boot} ] || echo new"), "new").await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_node_that_hangs_or_is_kept_out_holds_up_no_other_and_stays_out() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, ADMIN).await;
    let case = begin(&service, "node[01-03]").await;
    case.step("work", "waiting").await;
    case.start("drain", json!({"nodes": "node02", "reason": "bad DIMM"})).await;
    reboot_by_hand(&lab, "node02").await;
    lab.sh("node03", "pkill sshd");
    case.answer("work", json!({})).await;
    let waiting = case.step_where("answering", |step| step["summary"].to_string().contains("from node03, as")).await;
    case.act(&waiting, "skip", json!({"reason": "it is dead"})).await.expect(204);
    case.answer("consent", json!({"choice": "each"})).await;
    case.carry_out("refence").await;
    assert_has(&case.confirm("online").await["change"]["targets"][0]["other_reasons"], "bad DIMM");
    case.step("test", "failed").await;
    let last =
        case.step_where("online", |step| step["title"] == "Put them online" && step["status"] == "waiting").await;
    for untested in &items(&last["change"]["targets"])[1..] {
        assert_has(&untested["other_reasons"], "it has passed no dummy job since its reboot");
    }
    case.carry_out("online").await;
    assert_eq!(
        (&case.ended().await[0], lab.sh("head", "sinfo -h -t drain -o %N")),
        (&json!("failed"), "node[02-03]".into())
    );
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn an_htcondor_worker_that_is_away_is_waited_for_and_not_said_to_be_drained() {
    let lab = Lab::with("htcondor");
    let service = Service::on(&lab, "").await;
    let case = begin(&service, "node01.lab,node02.lab").await;
    case.step("work", "waiting").await;
    lab.sh("node02", "condor_off -fast -master; pkill sshd");
    lab.wait_for("head", "condor_status -af Machine | grep -c node02", "0").await;
    case.answer("work", json!({})).await;
    let seen = case.step_where("answering", |step| step["certainty"].is_string()).await;
    assert_has(&seen["summary"], "No answer over SSH from node02.lab");

    let drain = service.task("drain", json!({"nodes": "node02.lab,node03.lab", "reason": "bad DIMM"})).await;
    drain.confirm("drain").await;
    assert_eq!(drain.step_where("drain", |step| step["status"] != "running").await["status"], "failed");
}
