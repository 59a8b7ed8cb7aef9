//! What takes minutes on the virtual machine. Only `make soak` runs these.

use super::virtual_machine::PATIENT;
use crate::{reboot::BOOT_ID, support::*};

const POWER: &str =
    r#"reboot.power_cycle = 'ipmitool -I lanplus -C 3 -H "$1-bmc" -U admin -P lab chassis power cycle'"#;

#[tokio::test]
#[ignore = "part of make soak"]
async fn a_kill_that_really_fails_and_a_restart_by_systemd() {
    let lab = Lab::virtual_machine();
    lab.run(&["stage", "kill-task-failed", "node01"]);
    let service = Service::on(&lab, PATIENT).await;
    let case = service.found("kill-task-failed").await;
    assert_has(&case.step("remains", "done").await["summary"], "left of jobs that have ended");
    assert_has(case.raw_evidence().await, "writing the index");
    case.answer("decide", json!({"cause": "a frozen file system"})).await;
    case.step_where("gone", |step| step["certainty"] == "found").await;
    lab.sh("node01", "fsfreeze --unfreeze /scratch");
    case.carry_out("resume").await;
    case.phase("cleared").await;
    case.post("/resolve", json!({})).await.expect(204);

    lab.run(&["stage", "not-responding", "node01"]);
    let case = service.found("not-responding").await;
    case.answer("decide", json!({"choice": "restart", "cause": "slurmd was stopped"})).await;
    case.carry_out("slurmd").await;
    assert_eq!(lab.sh("node01", "systemctl is-active slurmd"), "active");
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn a_safe_reboot_on_the_shipped_timers() {
    let lab = Lab::virtual_machine();
    let boot = lab.sh("node01", BOOT_ID);
    let service = Service::with_config(&format!("{}reboot.account = 'triage'", lab.config_with_default_timers())).await;
    service.sweep().await;
    let case = service.task("safe-reboot", json!({"nodes": "node01", "reason": "new kernel"})).await;
    case.answer("consent", json!({"choice": "advance"})).await;
    for step in ["fence", "reboot", "online", "first", "lift"] {
        case.step(step, "done").await;
    }
    assert_eq!((case.ended().await[0].clone(), lab.node_state("node01")), (json!("succeeded"), "IDLE".into()));
    assert_ne!(lab.sh("node01", BOOT_ID), boot);
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn a_node_that_has_panicked_is_power_cycled_through_its_bmc() {
    let lab = Lab::virtual_machine();
    let boot = lab.sh("node01", BOOT_ID);
    let service = Service::on(&lab, &format!("reboot.account = 'triage'\n{POWER}")).await;
    lab.run(&["stage", "panic", "node01"]);
    lab.wait_for("head", "sinfo -h -o %T", "down").await;
    let case = service.found("not-responding").await;
    case.step("decide", "waiting").await;
    case.abandon().await.expect(204);
    case.start("power-cycle", json!({"node": "node01", "reason": "it hangs"})).await;
    case.try_confirm(&case.step("power", "waiting").await, json!({"cause": "a panic", "waiver": "it hangs"}))
        .await
        .expect(204);
    case.step("power", "done").await;
    assert_ne!(lab.sh("node01", BOOT_ID), boot);
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn the_deb_is_installed_sweeps_is_upgraded_and_leaves_its_data() {
    let packages = std::env::var("NODETRIAGE_PACKAGES").expect("run it with `make soak`");
    let lab = Lab::virtual_machine();
    let folder = lab.run(&["dir"]);
    for (from, to) in [("old/*.deb", "old.deb"), ("new/*.deb", "new.deb")] {
        lab.copy(&format!("{packages}/{from}"), "head", &format!("/home/{to}"));
    }
    lab.copy(&format!("{folder}/id"), "node01", "/root/lab-key");
    lab.drain("node01", "fan");
    lab.sh("node01", "dpkg -i /home/old.deb; install -D -m 600 -o nodetriage /root/lab-key ~nodetriage/.ssh/id_ed25519; chown nodetriage ~nodetriage/.ssh");
    lab.sh(
        "node01",
        "cd /; sudo -Hu nodetriage nodetriage init root@head --config /etc/nodetriage/nodetriage.toml </dev/null",
    );
    lab.sh("node01", "systemctl enable --now nodetriage");
    let incidents = "cd /; sudo -u nodetriage psql -Ath /var/lib/nodetriage/.local/share/nodetriage/postgres -U nodetriage postgres -c 'SELECT id, title FROM incidents'";
    lab.wait_for("node01", incidents, "1|node01 drained: fan").await;

    let service = "systemctl show --value -p MainPID nodetriage";
    let before = lab.sh("node01", service);
    lab.sh("node01", "dpkg -i /home/new.deb");
    assert!(![before, "0".into()].contains(&lab.sh("node01", service)));
    lab.wait_for("node01", incidents, "1|node01 drained: fan").await;
    lab.sh("node01", "dpkg -L nodetriage | grep -q man1/nodetriage.1.gz; dpkg --purge nodetriage");
    let left = "pgrep -cu nodetriage; ls /usr/bin/nodetriage /etc/nodetriage/nodetriage.toml ~nodetriage/.local/share/*/*/PG_VERSION 2>&- | wc -l";
    assert_eq!(lab.sh("node01", &format!("set +e; {left}")), "0\n2");
}
