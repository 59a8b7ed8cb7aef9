//! Only `make soak` runs these: the changing steps that no other scenario takes, and the roll call.

use std::{collections::BTreeSet, fs};

use nodetriage::for_tests::Catalogue;
use strum::VariantArray;

use crate::{
    maintenance,
    reboot::{ADMIN, BOOT_ID},
    support::*,
};

async fn carry_out(service: &Service, runbook: &str, step: &str, params: Value) {
    let case = service.task(runbook, params).await;
    case.carry_out(step).await;
    case.ended().await;
    case.post("/resolve", json!({})).await.expect(204);
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn the_runbooks_of_one_step_on_slurm() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node01", "cms001"]);
    let group = lab.sh("head", "id -gn cms001");
    let service = Service::on(&lab, ADMIN).await;
    for (runbook, step, params) in [
        ("drain", "drain", json!({"nodes": "node02", "reason": "fan"})),
        ("resume", "resume", json!({"nodes": "node02"})),
        ("reserve", "reserve", json!({"nodes": "node02", "group": group, "reason": "a course", "name": "course"})),
        ("release-reservation", "release", json!({"name": "course"})),
        ("fence", "fence", json!({"node": "node03"})),
        ("adjust-jobs", "adjust_jobs", json!({"jobs": job, "how": "suspend"})),
        ("end-jobs", "end_jobs", json!({"jobs": job, "how": "cancel"})),
    ] {
        carry_out(&service, runbook, step, params).await;
    }
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn maintenance_with_a_reboot() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, ADMIN).await;
    let case = maintenance::begin(&service, "node[02-03]").await;
    case.step("work", "waiting").await;
    maintenance::reboot_by_hand(&lab, "node02").await;
    case.answer("work", json!({})).await;
    case.step("consent", "waiting").await;
    // Only then has the step that keeps it out anything to send.
    lab.wait_for("node02", "pgrep -c slurmd", "1").await;
    lab.resume("node02");
    case.answer("consent", json!({"choice": "advance"})).await;
    case.step("test", "done").await;
    case.carry_out("online").await;
    assert_eq!(case.ended().await[0], "succeeded");
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn the_tasks_that_only_torque_has() {
    let lab = Lab::with("torque");
    lab.sh("head", "pbsnodes -o -N fan node01");
    let service = Service::on(&lab, "").await;
    let case = service.found("offline").await;
    case.answer("decide", json!({"choice": "resume", "cause": "mended"})).await;
    case.carry_out("resume").await;
    let access = json!({"queue": "batch", "users": "cms001", "membership": "any-group", "needed": "either-list", "lasts": "for-good"});
    for (runbook, step, params) in [
        ("set-queue-access", "set_access", access),
        ("drain", "drain", json!({"nodes": "node03", "reason": "retired"})),
        ("delete-node", "delete", json!({"nodes": "node03", "reason": "retired"})),
        ("add-node", "add", json!({"name": "node03", "cores": "4"})),
    ] {
        carry_out(&service, runbook, step, params).await;
    }
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn plain_returns_to_service_on_slurm() {
    let lab = Lab::slurm();
    lab.drain("node01", "fan");
    lab.run(&["stage", "low-memory", "node02"]);
    let service = Service::on(&lab, "").await;
    let cases = [service.found("drained").await, service.found("low-memory").await];
    cases[1].step("decide", "waiting").await;
    lab.sh("node02", "lab-stop slurmd; lab-set-memory 16000; lab-start slurmd");
    for case in cases {
        case.answer("decide", json!({"choice": "resume", "cause": "mended"})).await;
        case.carry_out("resume").await;
    }
    assert_eq!(lab.sh("head", "sinfo -h -t drain -o %N"), "");
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn a_power_cycle_and_a_dummy_job_that_must_be_started() {
    let lab = Lab::slurm();
    let boot = lab.sh("node02", BOOT_ID);
    lab.intercept("head", "sbatch", "set -- --begin=now+1hour \"$@\"");
    let service = Service::on(&lab, &format!("{ADMIN}\nreboot.power_cycle = 'ssh \"$1\" reboot; true'")).await;
    let case = service.task("safe-reboot", json!({"nodes": "node02", "reason": "hangs", "pause": "yes"})).await;
    case.answer("consent", json!({"choice": "advance"})).await;
    case.answer("work", json!({"choice": "power"})).await;
    case.carry_out("power").await;
    assert_ne!(lab.sh("node02", BOOT_ID), boot);
    case.step("start", "done").await;
    case.step("first", "done").await;
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn a_removal_and_an_eviction_on_htcondor() {
    let lab = Lab::with("htcondor");
    lab.run(&["stage", "held-jobs"]);
    let service = Service::on(&lab, "").await;
    let case = service.found("held-jobs").await;
    case.answer("decide", json!({"choice": "cancel", "cause": "no output"})).await;
    case.carry_out("remove").await;
    assert_eq!(lab.sh("head", "condor_q -allusers -af ClusterId"), "");

    lab.run(&["submit", "node02", "cms001"]);
    service.task("evict", json!({"nodes": "node02", "reason": "kernel update"})).await.carry_out("evict").await;
    lab.wait_for("head", "condor_q -allusers -af JobStatus", "1").await;
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn a_job_left_in_x_on_htcondor() {
    let lab = Lab::with("htcondor");
    lab.condor_submit("executable = /bin/true\nhold = true\nleave_in_queue = true\nqueue");
    lab.sh("head", "condor_rm 1.0");
    let service = Service::on(&lab, "").await;
    carry_out(&service, "force-remove", "force", json!({"jobs": "1.0"})).await;
    assert_eq!(lab.sh("head", "condor_q -allusers -af ClusterId"), "");
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn a_drain_for_a_repair() {
    let lab = Lab::slurm();
    lab.sh("node02", "lab-log 'EDAC MC0: 1 UE memory read error on DIMM_A1 (channel:0)'");
    let service = Service::on(&lab, crate::health::ROUND).await;
    let case = service.found("health").await;
    case.answer("decide", json!({"choice": "drain", "cause": "a bad module"})).await;
    case.carry_out("drain").await;
    assert_has(lab.node_state("node02"), "DRAIN");
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn the_other_ways_out_of_sick_jobs() {
    let lab = Lab::slurm();
    let (held, running) =
        (lab.as_user("cms001", "sbatch --parsable --hold --wrap true"), lab.run(&["submit", "node01", "cms001"]));
    let service = Service::on(&lab, "checks.black_hole_after = 20").await;
    for (runbook, params, choice) in [
        ("failed-start", json!({"jobs": held}), "cancel"),
        ("stuck-jobs", json!({"jobs": running}), "drain"),
        ("black-hole", json!({"nodes": "node02"}), "drain"),
    ] {
        let case = service.task(runbook, params).await;
        case.answer("decide", json!({"choice": choice, "cause": "a test"})).await;
        case.carry_out(choice).await;
        if runbook == "black-hole" {
            case.answer("repaired", json!({"choice": "resume"})).await;
            case.carry_out("resume").await;
        }
    }
}

#[test]
#[ignore = "part of make soak"]
fn roll_call() {
    let log = fs::read_to_string(std::env::var_os(CRASH_LOG).expect("run it with `make soak`")).unwrap();
    let struck = |step: &str| Boundary::VARIANTS.iter().all(|at| log.contains(&format!(" {step} {at}\n")));
    let mut changing = BTreeSet::new();
    for (_, book) in Catalogue::with([]).unwrap().books() {
        let steps = book.runbook().steps.iter().filter(|step| step.act.is_some() || step.undo.is_some());
        changing.extend(steps.map(|step| format!("{} {}", book.runbook().id, step.id)));
    }
    let missed: Vec<_> = changing.iter().filter(|step| !struck(step)).collect();
    println!("{} of {} changing steps were struck at every boundary", changing.len() - missed.len(), changing.len());
    assert!(missed.is_empty(), "no scenario reaches {missed:?}");
}
