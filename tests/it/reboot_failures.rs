//! What can go wrong in a safe reboot. The procedure is written once, so Slurm stands for all.

use nodetriage::for_tests::Role;

use crate::{
    reboot::{ADMIN, BOOT_ID, statuses},
    support::*,
};

const RESERVATIONS: &str = "scontrol -o show res | sed -n 's/^ReservationName=\\([^ ]*\\).*/\\1/p'";

async fn begin(service: &Service, nodes: &str, pause: &str, consent: &str) -> Case {
    let case = service.task("safe-reboot", json!({"nodes": nodes, "reason": "firmware", "pause": pause})).await;
    case.answer("consent", json!({"choice": consent})).await;
    case
}

async fn in_force(service: &Service) -> Vec<(i64, String)> {
    let query = sqlx::query_as("SELECT id, kind FROM register WHERE closed_at IS NULL ORDER BY id DESC");
    query.fetch_all(service.db()).await.unwrap()
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_rolling_reboot_stops_at_the_node_whose_second_dummy_job_fails() {
    let lab = Lab::slurm();
    // On node02 it exits 0 too, and its output is that of another run.
    lab.write("node01", "/usr/local/bin/site-test", "#!/bin/sh");
    let stale = format!("out=$(echo nt-*.out); rm $out; echo nt-000000000000 passed on node02 $({BOOT_ID}) >$out");
    lab.write("node02", "/usr/local/bin/site-test", &format!("#!/bin/sh\n{stale}"));
    let boots = || ["node01", "node02", "node03"].map(|node| lab.sh(node, BOOT_ID));
    let before = boots();
    let service = Service::on(&lab, &format!("{ADMIN}\nreboot.dummy_script = '/usr/local/bin/site-test'")).await;
    let case = begin(&service, "node[01-03]", "no", "advance").await;
    case.step("first", "done").await;
    let failed = case.step("nodes", "failed").await;

    assert_eq!(statuses(&case, "reboot-node").await, ["succeeded", "failed"]);
    assert_eq!(std::array::from_fn(|at| boots()[at] != before[at]), [true, true, false]);
    assert_eq!(
        [lab.sh("head", "sinfo -h -t drain -o %N"), lab.sh("head", RESERVATIONS)],
        ["node02", "nodetriage_node02"]
    );
    assert_eq!(in_force(&service).await.iter().map(|(_, kind)| kind).collect::<Vec<_>>(), ["drain", "fence"]);
    assert_has(
        service.signed_in(Role::Viewer).await.get("/notices").await.text(),
        "node02 failed its second dummy job",
    );

    case.act(&failed, "retry", json!({})).await.expect(204);
    assert_eq!(case.step("reboot", "waiting").await["change"]["targets"][0]["key"], "node02");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_guard_stops_what_changed_after_the_confirmation() {
    let lab = Lab::slurm();
    let boot = lab.sh("node02", BOOT_ID);
    let service = Service::on(&lab, ADMIN).await;
    let case = begin(&service, "node02", "no", "each").await;
    case.carry_out("drain").await;
    case.carry_out("fence").await;
    let retry = async |step: &str, why: &str| {
        let failed = case.step(step, "failed").await;
        assert_has(&failed["summary"], why);
        failed
    };
    let admins_job = "setpriv --reuid triage --regid triage --init-groups sbatch -D / -o /dev/null --reservation nodetriage_node02 --wrap 'sleep 999'";
    let slip_in = async || {
        lab.sh("head", &format!("scontrol update NodeName=node02 State=RESUME; {admins_job}"));
        lab.wait_for("node02", "pgrep -af 'sleep 999$'", "sleep").await;
        lab.drain("node02", "nodetriage incident 1: firmware");
    };

    // A job arrives between the last plan and the command.
    assert_eq!(lab.hold_sent_change("node02", case.confirm("reboot")).await["change"]["effect"], "destroy");
    slip_in().await;
    lab.release_sent_change("node02");
    case.act(&retry("reboot", "Not touched").await, "retry", json!({})).await.expect(204);
    let failed = retry("reboot", "is not empty").await;
    lab.sh("head", "scancel -u triage; scontrol update NodeName=node02 State=RESUME");
    lab.wait_for("head", "squeue -h | wc -l", "0").await;
    lab.wait_for("head", "sinfo -h -n node02 -o '%T.'", "maint.").await;
    case.act(&failed, "retry", json!({})).await.expect(204);
    let failed = retry("reboot", "is in service").await;
    assert_eq!(lab.sh("node02", BOOT_ID), boot);
    lab.drain("node02", "nodetriage incident 1: firmware");
    case.act(&failed, "retry", json!({})).await.expect(204);
    case.carry_out("reboot").await;

    // The fence goes between the last plan and the command, and comes back too wide.
    lab.hold_sent_change("head", case.confirm("online")).await;
    lab.sh("head", "scontrol update ReservationName=nodetriage_node02 Users=triage,cms001");
    lab.release_sent_change("head");
    case.act(&retry("online", "Not touched").await, "retry", json!({})).await.expect(204);
    let failed = retry("online", "admits “triage,cms001”").await;
    assert_has(lab.node_state("node02"), "DRAIN");
    lab.sh("head", "scontrol update ReservationName=nodetriage_node02 Users=triage");
    case.act(&failed, "retry", json!({})).await.expect(204);
    case.carry_out("online").await;

    // Abandoned with a dummy job about, it offers the undo of exactly what is in force.
    case.carry_out("submit").await;
    case.step("clear", "waiting").await;
    case.abandon().await.expect(204);
    let left = in_force(&service).await;
    assert_eq!(left.iter().map(|(_, kind)| kind).collect::<Vec<_>>(), ["dummy-job", "fence"]);
    let pages = service.signed_in(Role::Operator).await;
    for (id, kind) in left {
        assert_has(pages.get(&case.page()).await.text(), &format!("/register/{id}/undo"));
        pages.form(&format!("/register/{id}/undo"), &[]).await.expect(303);
        let warnings = case.confirm("undo").await["change"]["targets"][0]["warnings"].to_string();
        assert_eq!(warnings.contains("No dummy job has passed"), kind == "fence");
        case.step("undo", "done").await;
    }
    assert_eq!([lab.sh("head", RESERVATIONS), lab.sh("head", "ls /home/triage")], ["", ""]);
    assert!(in_force(&service).await.is_empty());
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_fence_that_was_lost_stands_again_before_the_node_is_online() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, ADMIN).await;
    let case = begin(&service, "node02", "yes", "each").await;
    case.carry_out("drain").await;
    case.carry_out("fence").await;
    case.step("work", "waiting").await;
    lab.sh("head", "scontrol delete ReservationName=nodetriage_node02; ssh node02 reboot || true");
    case.answer("work", json!({"choice": "done"})).await;
    case.carry_out("refence").await;
    case.step("online", "waiting").await;
    assert_eq!(lab.sh("head", RESERVATIONS), "nodetriage_node02");
    assert_has(lab.node_state("node02"), "DRAIN");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_node_that_does_not_return_stays_out_until_its_power_is_cycled() {
    let lab = Lab::slurm();
    // It hangs on its way down. Its stand-in BMC watches the shared /home.
    let hang = "#!/bin/sh\npkill sshd; pkill slurmd\nuntil rm /home/cycle-node02 2>/dev/null; do sleep 0.2; done\n\
                lab-set-memory 15950; rm -f /usr/local/sbin/reboot; kill -TERM 1";
    lab.write("node02", "/usr/local/sbin/reboot", hang);
    lab.run(&["stage", "hung-mount", "node02"]);
    let settings = format!("{ADMIN}\nreboot.return_within = '10s'\nreboot.power_cycle = 'touch \"/home/cycle-$1\"'");
    let service = Service::on(&lab, &settings).await;
    let case = begin(&service, "node02", "yes", "advance").await;
    case.answer("work", json!({"choice": "reboot", "note": "flashed"})).await;
    let failed = case.step("reboot", "failed").await;
    assert_has(&failed["summary"], "node02 has not returned");
    lab.wait_for("head", "scontrol show node node02", "State=DOWN+DRAIN").await;

    case.start("power-cycle", json!({"reason": "hangs"})).await;
    let power = case.step("power", "waiting").await;
    case.try_confirm(&power, json!({})).await.expect(422);
    case.try_confirm(&power, json!({"waiver": "it cannot be read"})).await.expect(204);
    case.step_where("power", |step| step["status"] == "done" || step["status"] == "failed").await;
    lab.wait_for("node02", "ls /run/booted /home/cycle-node02", "booted").await;
    let boot = lab.sh("node02", BOOT_ID);
    case.act(&failed, "retry", json!({})).await.expect(204);
    let same = case.step_where("same", |step| step["certainty"] == "found").await;
    assert_has(&same["summary"], "stays offline: /mnt/hung is not mounted");
    assert_eq!(lab.sh("node02", BOOT_ID), boot);

    case.act(&same, "skip", json!({"reason": "that mount was retired"})).await.expect(204);
    let warning = "operator skipped “Has it all that it had?”. Make sure that this is safe without it.";
    assert_eq!(case.step("online", "waiting").await["change"]["targets"][0]["warnings"], json!([warning]));
    assert_eq!(service.count("SELECT count(*) FROM notices WHERE text LIKE '%Put it online” waits for you.'").await, 1);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_head_this_host_and_an_unfit_account_are_refused() {
    let lab = Lab::slurm();
    // The lab mounts this file over the kernel's, so a node can claim to be another machine.
    let claim = |node, id: String| lab.sh(node, &format!("echo {id} >/run/boot_id"));
    claim("node01", lab.sh("head", BOOT_ID));
    claim("node02", std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap().trim().into());
    lab.sh("node03", "userdel triage");
    lab.drain("node[01-02]", "test");
    let service = Service::on(&lab, &format!("{ADMIN}\nreboot.power_cycle = 'touch /home/cycle-$1'")).await;
    let case = service.task("safe-reboot", json!({"nodes": "node[01-03]", "reason": "x"})).await;
    case.step("check", "failed").await;
    let page = service.signed_in(Role::Operator).await.get(&case.page()).await.text();
    for refusal in ["node01 is the cluster", "node02 is the host of this service", "triage cannot run a dummy job"] {
        assert_has(&page, refusal);
    }
    // A runbook that leaves the check out gets no further.
    for (node, act) in [("node01", "reboot"), ("node02", "power_cycle")] {
        let own = format!(
            "{{format: 1, id: own, title: T, params: {{nodes: nodes}}, steps: [{{id: {act}, act: reboot.{act}, with: {{reason: \"'x'\"}}}}]}}"
        );
        assert_has(&service.task_from_file(&own, node).await.step(act, "failed").await["summary"], "never rebooted");
    }
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_confirmation_in_advance_reaches_no_other_node_operation_or_try() {
    let runbook = "
format: 1
id: own
title: Overreach
params: {nodes: nodes}
steps:
  - {id: consent, ask: {choose: [{id: all, label: All, advance: true}]}}
  - {id: other, act: scheduler.drain, with: {nodes: \"'node03'\", reason: \"'x'\"}}
  - {id: mine, act: scheduler.drain, with: {reason: \"'x'\"}}
  - {id: back, act: scheduler.resume}
  - {id: pause, ask: {}}
  - {id: theirs, act: reboot.reboot, with: {reason: \"'x'\"}}";
    let lab = Lab::slurm();
    let service = Service::on(&lab, "").await;
    let case = service.task_from_file(runbook, "node02").await;
    case.answer("consent", json!({"choice": "all"})).await;
    case.step("other", "waiting").await;
    lab.intercept("head", "scontrol", r#"case "$*" in update*node02*) exit 1 ;; esac"#);
    case.carry_out("other").await;
    let failed = case.step("mine", "failed").await;
    assert_has(case.timeline().await, "operator Confirmed in advance: Drain node02");
    lab.release("head", "scontrol");
    case.act(&failed, "retry", json!({})).await.expect(204);
    case.carry_out("mine").await;
    case.step("back", "waiting").await;
    case.carry_out("back").await;
    lab.drain("node02", "memtest, do not reboot");
    case.answer("pause", json!({})).await;
    assert_has(&case.step("theirs", "waiting").await["change"]["targets"][0]["warnings"], "memtest");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_confirmation_in_advance_lapses_when_its_person_is_demoted() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, ADMIN).await;
    let case = begin(&service, "node02", "yes", "advance").await;
    case.step("work", "waiting").await;
    service.sql("UPDATE runs SET advance = advance || '{\"by\": \"viewer\"}'").await;
    case.answer("work", json!({"choice": "reboot"})).await;
    let step = case.step_where("reboot", |step| step["status"] != "running").await;
    assert_eq!((&step["status"], &step["change"]["targets"][0]["warnings"]), (&json!("waiting"), &json!([])));
}
