//! Grid Engine's runbooks. The scheduler and the node are asked for each outcome.

mod states;

use nodetriage::for_tests::Role;

use crate::support::*;

const QUICK: &str = "checks.settle_for = '1s'\nchecks.sample_gap = '1s'";

fn is_alive(lab: &Lab, pid: &str) -> bool {
    lab.try_run(&["exec", "node02", "test", "-e", &format!("/proc/{pid}")]).status.success()
}

/// The key under which the run offers this pid.
fn offered(step: &Value, pid: &str) -> Value {
    items(&step["question"]["rows"])
        .iter()
        .find(|key| key.as_str().unwrap().starts_with(&format!("node02/{pid}/")))
        .unwrap()
        .clone()
}

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn a_leftover_is_told_from_its_owners_live_job_and_killed_after_asking() {
    let lab = Lab::with("gridengine");
    let job = lab.run(&["submit", "node02", "cms001"]);
    let leftover = lab.run(&["stage", "overload", "node02"]);
    lab.sh("head", "echo 'gone:x:621:621::/:/bin/sh' >>/etc/passwd");
    let stranger = lab.sh("node02", "setsid setpriv --reuid 621 sleep 7000 </dev/null >/dev/null 2>&1 & echo $!");
    let service = Service::on(&lab, QUICK).await;
    let browser = Browser::on(&service).await;
    browser.press("node02 is in load alarm").await;

    let table = browser.shows(".current table", "which no live job holds").await;
    assert_has(&table, "gone unknown No job claims it, and the node has no account with uid 621");
    assert_eq!(
        (browser.count(".current [name=selected]").await, browser.count(".current [name=selected]:checked").await),
        (2, 1)
    );
    let diagnosis = browser.shows(".diagnosis", "1 process of cms001 left over").await;
    assert!(
        diagnosis.contains("with load 21.00 and 1 of 4 slots used") && diagnosis.contains("ENABLE_ADDGRP_KILL is off"),
        "{diagnosis}"
    );
    assert_has(browser.shows("#results", &format!("cms001 job {job} Runs under")).await, "sgeadmin system");
    browser.press("Continue").await;
    browser.shows(".draft", &format!("(pid {leftover}) of cms001")).await;
    browser.click(".current [value=kill]").await;
    assert!(is_alive(&lab, &leftover));
    browser.press("Continue").await;
    browser.press("Confirm: Kill 1 process").await;
    browser.shows("[data-step=closing], .settled", "We killed process").await;

    assert!(!is_alive(&lab, &leftover) && is_alive(&lab, &stranger));
    assert_eq!(lab.sh("node02", &format!("pgrep -cf '^event-loop-{job} '")), "2");
    assert!(!lab.sh("head", "qstat -f -xml").contains("<state>a"));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn only_the_confirmed_identities_are_killed_and_kill_follows_an_ignored_term() {
    let lab = Lab::with("gridengine");
    let job = lab.run(&["submit", "node02", "bio003"]);
    let start =
        "setsid setpriv --reuid 2001 sh -c 'trap \"\" TERM; exec sleep 7000' </dev/null >/dev/null 2>&1 & echo $!";
    let [stubborn, reused] = [(); 2].map(|()| lab.sh("node02", start));
    let service = Service::on(&lab, QUICK).await;
    let case = service.task("stray-processes", json!({"nodes": "node02"})).await;
    let step = case.step("decide", "waiting").await;
    assert_eq!(items(&step["question"]["rows"]).len(), 2);
    let selected = [offered(&step, &stubborn), offered(&step, &reused)];
    case.answer("decide", json!({"choice": "kill", "selected": selected, "cause": "strays"})).await;

    lab.hold_sent_change("node02", case.confirm("kill")).await;
    // The lab may not choose pids, so the script is made to expect another start, as if the pid had been reused.
    let start_ticks = selected[1].as_str().unwrap().split('/').nth(2).unwrap();
    lab.sh("node02", &format!("sed -i 's/ {reused} {start_ticks} / {reused} 1 /' /run/nodetriage/attempt-*/script"));
    lab.release_sent_change("node02");
    assert_has(&case.step("kill", "failed").await["summary"], "Not touched");
    assert!(!is_alive(&lab, &stubborn) && is_alive(&lab, &reused));

    let worker = lab.sh("node02", &format!(
        "p=$(pgrep -nf '^event-loop-{job} '); echo node02/$p/$(cut -d' ' -f22 /proc/$p/stat)/2003/$(cat /proc/sys/kernel/random/boot_id)"
    ));
    let runbook = format!(
        "{{format: 1, id: own, title: T, params: {{nodes: nodes}}, steps: [{{id: blunt, act: scheduler.kill_processes, with: {{processes: \"'{worker}'\"}}}}]}}"
    );
    assert_has(
        &service.task_from_file(&runbook, "node02").await.step("blunt", "done").await["summary"],
        "nothing to do",
    );
}

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn a_queue_error_is_explained_recorded_and_cleared() {
    let lab = Lab::with("gridengine");
    let job = lab.run(&["stage", "queue-error", "node02"]);
    let service = Service::on(&lab, "steady_for = '8s'").await;
    let browser = Browser::on(&service).await;
    browser.press("node02 has a queue in error").await;
    browser.shows("#results", "Read-only file system").await;
    lab.sh("node02", "rm /etc/lab/prolog-fails");
    browser.click(".current [name=choice][value=clear]").await;
    browser.press("Continue").await;
    browser.press("Confirm: Clear the error on node02").await;
    browser.shows("#results", "all.q@node02 is clear").await;
    browser.shows("[data-step=closing], .settled", "Back in service: node02").await;
    lab.wait_for("node02", "ps -eo args", &format!("event-loop-{job}")).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_job_is_deleted_after_its_evidence_and_an_unreachable_host_is_no_load_alarm() {
    let lab = Lab::with("gridengine");
    let array = lab.run(&["submit", "node02", "cms001", "-t", "1-2"]);
    lab.wait_for("node02", "pgrep -cf ^event-loop", "4").await;
    let service = Service::on(&lab, QUICK).await;
    let case = service.task("end-jobs", json!({"jobs": format!("{array}.2"), "how": "cancel"})).await;
    case.carry_out("end_jobs").await;
    let page = service.signed_in(Role::Operator).await.get(&case.page()).await.text();
    assert!(page.contains(&format!("cms-reco.o{array}.2")) && page.contains("processed 1000"), "{page}");
    assert_eq!(lab.sh("head", "qstat -xml -u '*' | grep -o '<tasks>.'"), "<tasks>1");

    case.start("drain", json!({"nodes": "node03", "reason": "disk"})).await;
    case.carry_out("drain").await;
    case.post("/resolve", json!({})).await.expect(204);
    lab.run(&["stage", "not-responding", "node02"]);
    service.sweep().await;
    let mut kinds: Vec<_> = service.incidents().await.iter().map(|incident| incident["kind"].clone()).collect();
    // The job on that host may have been there long enough.
    kinds.retain(|kind| kind != "stuck-jobs");
    assert_eq!(kinds, ["not-responding"]);
    service.task("resume", json!({"nodes": "node03"})).await.carry_out("resume").await;

    lab.run(&["stage", "controller-down"]);
    let failed = service.found("sweep-failed").await;
    eventually("it names the qmaster", async || containing(failed.timeline().await, "The qmaster does not answer"))
        .await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_host_list_takes_a_queue_and_a_host_group_within_another() {
    let lab = Lab::with("gridengine");
    for (name, hosts) in [("@gpu", "node03"), ("@rack1", "node01 @gpu"), ("@spare", "NONE")] {
        lab.sh(
            "head",
            &format!("printf 'group_name {name}\\nhostlist {hosts}\\n' >/tmp/group; qconf -Ahgrp /tmp/group"),
        );
    }
    let service = Service::on(&lab, "").await;
    let ask = |nodes: &str| json!({"nodes": nodes, "probe": "kernel"});
    for (typed, meant) in [("@Rack1", json!(["node01", "node03"])), ("@all.q", json!(["node01", "node02", "node03"]))] {
        assert_eq!(service.task("fan-out", ask(typed)).await.read().await["nodes"], meant);
    }
    let empty = json!({"runbook": "fan-out", "params": ask("@spare")});
    service.api(Role::Operator).post("/api/v1/clusters/lab/runs", empty).await.expect(422);
    let viewer = service.signed_in(Role::Viewer).await;
    assert_has(viewer.get("/clusters/lab?q=@gpu").await.text(), ">1 of 3 nodes");
    assert_has(viewer.get("/clusters/lab/nodes/node03").await.text(), "@gpu, @rack1");
}
