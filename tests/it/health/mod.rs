//! From a fault to its verdict, its repair and its report. The GPUs and NHC are stand-ins.

mod reasons;
mod virtual_machine;
mod virtual_machine_soak;

use nodetriage::for_tests::Role;

use crate::{reboot::ADMIN, support::*};

pub const ROUND: &str = "checks.round_every = '4s'";

async fn inspect(service: &Service, node: &str) -> (Case, String) {
    let case = service.task("inspect-node", json!({"nodes": node})).await;
    case.ended().await;
    let summary = case.step("health", "done").await["summary"].as_str().unwrap().into();
    (case, summary)
}

/// Returns once the round has begun to visit the node twice more, so one whole visit lies between.
async fn visited(service: &Service, node: &str) {
    let last = async || {
        let query =
            sqlx::query_scalar::<_, Option<String>>("SELECT max(visited_at)::text FROM node_health WHERE node = $1");
        query.bind(node).fetch_one(service.db()).await.unwrap()
    };
    for _ in 0..2 {
        let before = last().await;
        eventually("the round comes by", async || if last().await != before { Ok(()) } else { Err(service.log()) })
            .await;
    }
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_round_finds_a_gpu_fault_which_is_reset_twice_and_then_goes_to_the_vendor() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    let service = Service::on(&lab, &format!("{ROUND}\nreboot.burn_in = 'echo burnt; ! rm /run/fails'")).await;
    visited(&service, "node02").await;
    assert_eq!(service.count("SELECT count(*) FROM entries").await, 0);

    for round in 0..2 {
        lab.run(&["stage", "gpu-fault", "node02"]);
        let case = service.found("health").await;
        let question = case.step("decide", "waiting").await;
        assert_has(
            &case.read().await["diagnosis"],
            "GPU 00000000:3b:00.0 (serial LAB-node02-3b) is marked for a reset",
        );
        assert_has(&question["question"], "gpu_reset");
        case.answer("decide", json!({"choice": "gpu_reset", "cause": "its firmware hangs"})).await;
        case.carry_out("drain").await;
        if round == 0 {
            case.step_where("empty", |step| step["certainty"] == "found").await;
            lab.sh("node02", "touch /run/gpu-in-use /run/fails");
            lab.sh("head", &format!("scancel {job}"));
            assert_eq!(case.confirm("reset").await["change"]["effect"], "destroy");
            let refused = case.step("reset", "failed").await;
            lab.sh("node02", "rm /run/gpu-in-use");
            case.act(&refused, "retry", json!({})).await.expect(204);
        }
        case.carry_out("reset").await;
        case.carry_out("start_burn_in").await;
        if round == 0 {
            let failed = case.step("burnt_in", "failed").await;
            assert_has(lab.node_state("node02"), "DRAIN");
            case.act(&failed, "retry", json!({})).await.expect(204);
            case.carry_out("start_burn_in").await;
        }
        case.carry_out("resume").await;
        // Its Xid is still in the kernel's log.
        case.phase("cleared").await;
        case.post("/resolve", json!({})).await.expect(204);
    }

    lab.run(&["stage", "gpu-fault", "node02"]);
    let case = service.found("health").await;
    case.step("decide", "waiting").await;
    assert_has(&case.read().await["diagnosis"], "It has come back after 2 resets");
    let file = case.get("/vendor-case/node02").await.text();
    for wanted in [
        "Serial number: LAB-node02-3b",
        "550.54.15",
        "): 119,",
        "The action is repair",
        "xid-firmware (reset), incident 1",
    ] {
        assert_has(&file, wanted);
    }
    assert_eq!(file.matches("GPU reset with nvidia-smi\n").count(), 2, "{file}");
    assert_has(&file, "GPU reset with nvidia-smi, without success");
    assert!(["private-model", "node01", "cms001"].iter().all(|private| !file.contains(private)), "{file}");
    assert_has(service.signed_in(Role::Operator).await.get(&case.page()).await.text(), "/vendor-case/node02");
    service.api(Role::Operator).get(&format!("/api/v1{}/vendor-case/node01", case.page())).await.expect(404);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_reset_of_one_gpu_does_not_clear_another() {
    let lab = Lab::slurm();
    lab.run(&["stage", "gpus", "node02"]);
    lab.sh("node02", "lab-log 'NVRM: Xid (PCI:0000:3b:00): 119, pid=1, name=x, Timeout waiting for RPC from GSP'");
    let service = Service::on(&lab, "").await;
    let case = service.task("gpu-reset", json!({"node": "node02", "gpus": "0000:07:00.0"})).await;
    case.carry_out("drain").await;
    case.carry_out("reset").await;
    assert_has(&case.step("after", "failed").await["summary"], "3b:00");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn nodes_that_name_one_server_are_one_incident_and_a_hung_tool_costs_only_itself() {
    let lab = Lab::slurm();
    for node in ["node01", "node03"] {
        lab.sh(node, "lab-log 'nfs: server home1 not responding, still trying'");
    }
    let service = Service::on(&lab, &format!("{ROUND}\nread_timeout = '15s'")).await;
    let case = service.found("storage").await;
    let title = "node[01,03] reported trouble with the server home1";
    eventually("both are in it", async || containing(case.read().await["title"].to_string(), title)).await;
    assert_eq!(service.incidents().await.len(), 1);
    drop(service);

    let service = Service::on(&lab, "read_timeout = '15s'").await;
    lab.write("node01", "/usr/local/bin/nvidia-smi", "#!/bin/sh\nexec sleep 999");
    let summary = inspect(&service, "node01").await.1;
    assert_has(&summary, "has an NVIDIA driver that does not answer. 1 more finding. Not checked: GPUs");
    let summary = inspect(&service, "node02").await.1;
    assert!(summary.starts_with("No fault shows in the kernel's log") && summary.contains("SMART"), "{summary}");
    let case = service.task("fan-out", json!({"nodes": "node[01-03]", "probe": "kernel-errors"})).await;
    assert_eq!(case.step("ask", "done").await["summary"], "3 of 3 nodes answered, in 2 different ways.");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn no_node_comes_back_a_gpu_short_unless_a_person_says_so() {
    let lab = Lab::slurm();
    ["node01", "node02"].iter().for_each(|node| drop(lab.run(&["stage", "gpus", node])));
    let service = Service::on(&lab, ADMIN).await;
    let case = service.task("safe-reboot", json!({"nodes": "node01", "reason": "firmware", "pause": "yes"})).await;
    case.answer("consent", json!({"choice": "advance"})).await;
    case.step("work", "waiting").await;
    lab.sh("node01", "echo 07 >/etc/lab/gpus");
    case.answer("work", json!({"choice": "reboot"})).await;
    let missing = "GPU 0000:3b:00 was there before, and is missing now";
    case.step_where("same", |step| step["summary"].as_str().unwrap().contains(missing)).await;
    assert_has(lab.node_state("node01"), "DRAIN");

    let case = service.task("drain", json!({"nodes": "node02", "reason": "fan"})).await;
    case.carry_out("drain").await;
    case.ended().await;
    lab.sh("node02", "echo 07 >/etc/lab/gpus");
    case.start("resume", json!({})).await;
    let step = case.step("resume", "waiting").await;
    assert_has(&step["change"], missing);
    case.try_confirm(&step, json!({})).await.expect(422);
    case.try_confirm(&step, json!({"put_back": ["node02"]})).await.expect(204);
    case.step("resume", "done").await;
    assert_has(inspect(&service, "node02").await.1, "No fault shows");
}
