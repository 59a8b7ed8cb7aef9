use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;

use crate::{
    reboot::{ADMIN, BOOT_ID},
    site_runbooks::{restart_with, vouch},
    support::*,
};

const UPDATE: &str = "touch /var/tmp/updated";
const CHECK: &str = "test -e /var/tmp/updated";

struct Update {
    case: Case,
    path: String,
}

impl Update {
    async fn start(service: &Service, params: Value) -> Self {
        let case = service.task("rolling-update", params).await;
        Self { path: format!("/runs/{}/progress", case.read().await["runs"][0]["id"]), case }
    }

    async fn is_at(&self, stages: [&str; 3]) -> Value {
        eventually(&format!("the nodes are {stages:?}"), async || {
            let progress = self.case.get(&self.path).await.json();
            let seen = Vec::from_iter(items(&progress["nodes"]).iter().map(|node| node["stage"].clone()));
            if seen == stages { Ok(progress) } else { Err(format!("{progress}\n{}", self.case.timeline().await)) }
        })
        .await
    }

    async fn steer(&self, state: &str) {
        self.case.post(&self.path, json!({"state": state})).await.expect(204);
    }
}

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn one_confirmation_covers_the_script_and_idle_nodes_do_not_wait_for_a_busy_one() {
    let lab = Lab::slurm();
    let (job, boot) = (lab.run(&["submit", "node01", "cms001"]), lab.sh("node01", BOOT_ID));
    let mut service = Service::on(&lab, ADMIN).await;
    let kernel = format!(
        "format: 1\nid: kernel\ntitle: Kernel\nparams: {{nodes: nodes}}\n\
         steps: [{{id: update, script: {{where: nodes, text: '{UPDATE}', check: '{CHECK}'}}}}]"
    );
    let config =
        format!("{}[runbooks]\nfolder = 'runbooks'\n[runbooks.vouched]\n{}", lab.config(ADMIN), vouch(CHECK, "read"));
    restart_with(&mut service, &config, &[("kernel.yaml", &kernel)]).await;
    let params = json!({"nodes": "all", "reason": "new kernel", "at_once": 2, "script_before": "kernel"});
    let update = Update::start(&service, params).await;
    let operator = service.signed_in(Role::Operator).await;
    assert_has(&update.case.step("consent", "waiting").await["question"]["choices"][0]["scripts"], UPDATE);
    assert_has(operator.get(&update.case.page()).await.text(), UPDATE);
    update.case.answer("consent", json!({"choice": "advance"})).await;

    update.is_at(["not-begun", "updating", "not-begun"]).await;
    update.case.step("lift", "done").await;
    // Under the crasher, the trial has failed on its way.
    if crasher_is_attached() && update.case.get(&update.path).await.json()["state"] == "paused" {
        update.steer("running").await;
    }
    assert_eq!(update.is_at(["draining", "done", "done"]).await["nodes"][0]["jobs"][0]["id"], job);
    let browser = Browser::on(&service).await;
    browser.go(&(update.case.page() + &update.path)).await;
    browser.shows("main", "cms001").await;
    assert_eq!(crate::daily::crawl::check(&browser, "rolling-update").await, [""; 0]);
    drop(browser);
    update.steer("paused").await;
    service.stop(Signal::SIGKILL);
    lab.sh("head", &format!("scancel {job}"));
    service.start().await;
    lab.wait_for("head", "squeue -h | wc -l", "0").await;
    service.sweep().await;
    assert_eq!(update.is_at(["draining", "done", "done"]).await["state"], "paused");
    assert_eq!(lab.sh("node01", BOOT_ID), boot);

    update.steer("running").await;
    assert_eq!(update.case.ended().await[0], "succeeded");
    for node in ["node01", "node02", "node03"] {
        assert_eq!(
            (lab.node_state(node), lab.sh(node, "ls /var/tmp/updated")),
            ("IDLE".into(), "/var/tmp/updated".into())
        );
    }
    service.notice("ready", "back in service").await;
    assert_eq!(service.count(super::NOTICES).await, 1);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_failed_trial_pauses_it_and_a_stop_ends_it() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, &format!("{ADMIN}\nreboot.dummy_script = '/bin/false'")).await;
    let update = Update::start(&service, json!({"nodes": "all", "reason": "new kernel", "at_once": 3})).await;
    update.case.answer("consent", json!({"choice": "advance"})).await;
    service.notice("stopped", "has paused itself, because node01 failed").await;
    update.is_at(["failed", "not-begun", "not-begun"]).await;
    update.steer("stopped").await;
    update.case.post(&update.path, json!({"state": "running"})).await.expect(409);
    assert_eq!(["node02", "node03"].map(|node| lab.node_state(node)), ["IDLE"; 2]);
}
