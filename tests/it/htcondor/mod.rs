//! HTCondor's runbooks. The scheduler and the worker are asked for each outcome.

mod states;

use nodetriage::for_tests::Role;

use crate::support::*;

const QUICK: &str = "checks.settle_for = '1s'\nchecks.sample_gap = '3s'\nchecks.scratch_folders = ['/scratch/OSG']";

fn queue(lab: &Lab) -> String {
    lab.sh("head", "condor_q -global -allusers -af Owner JobStatus | sort")
}

/// An overloaded worker with one idle job, whose incident waits for the decision.
async fn overloaded(settings: &str) -> (Lab, Service, Case) {
    let lab = Lab::with("htcondor");
    lab.run(&["submit", "node02", "cms001"]);
    lab.run(&["stage", "high-load", "node02"]);
    let service = Service::on(&lab, &format!("{QUICK}\n{settings}")).await;
    let case = service.found("high-load").await;
    case.step("decide", "waiting").await;
    (lab, service, case)
}

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn a_blocked_job_is_judged_reported_and_removed_and_its_output_outlives_its_sandbox() {
    let lab = Lab::with("htcondor");
    lab.run(&["stage", "hung-mount", "node02"]);
    // Both are job 1.0, each on its own schedd.
    lab.run(&["submit", "node02", "cms001", "blocked", "--second-schedd", "environment = TOKEN=FAKE-SECRET"]);
    lab.run(&["submit", "node02", "bio003", "working"]);
    lab.run(&["submit", "node02", "atlas002"]);
    lab.run(&["submit", "node03", "atlas002"]);
    lab.run(&["stage", "high-load", "node02"]);
    let service =
        Service::on(&lab, &format!("{QUICK}\nchecks.long_job = '1s'\n[site]\nmail_to = 'list@example.org'")).await;
    let case = service.found("high-load").await;
    let browser = Browser::on(&service).await;
    browser.go(&case.page()).await;

    browser.shows(".current", "Record the cause").await;
    let diagnosis =
        browser.shows(".diagnosis", "Job 1.0@grid@head.lab of cms001 on node02.lab is blocked on I/O").await;
    for fact in [
        "stayed in state D",
        "3 jobs on node02.lab; 3 running for over 1s",
        "stalled: 1 job; working: 1 job",
        "/mnt/hung on node02.lab hangs",
    ] {
        assert_has(&diagnosis, fact);
    }
    assert_eq!(browser.value(".current [name=cause]").await, case.read().await["diagnosis"]);
    browser.click(".current option[value=not-ours]").await;
    browser.click(".current [value=cancel]").await;
    browser.click(".current [name=selected][value='1.0@grid@head.lab']").await;
    browser.press("Continue").await;
    browser.shows(".current", "condor_rm -name grid@head.lab").await;
    browser.press("Confirm: Kill job 1.0@grid@head.lab").await;
    browser.shows("[data-step=closing], .settled", "We ended job 1.0@grid@head.lab of cms001").await;

    assert_eq!(queue(&lab), "atlas002 2\natlas002 2\nbio003 2");
    assert_eq!(lab.sh("node02", "pgrep -cu cms001 || true; find /var/lib/condor/execute -user cms001 | wc -l"), "0\n0");
    assert_has(browser.shows("#results", "job grid@head.lab#1.0").await, "All of its processes are gone");
    let incident = case.read().await;
    let mail = case.get(&format!("/drafts/{}", incident["drafts"][0]["id"])).await.text();
    assert_has(&mail, "To: list@example.org");
    assert_has(&incident["drafts"][0]["body"], "Job 1.0@grid@head.lab of cms001, on node02.lab");
    assert!(incident["flagged"] == true && !mail.contains("FAKE-SECRET") && !mail.contains("bio003"));
    assert_has(case.raw_evidence().await, "FAKE-SECRET");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn our_fault_opens_a_follow_up_and_a_suspension_can_be_undone() {
    let (lab, service, case) = overloaded("").await;
    case.answer(
        "decide",
        json!({"choice": "suspend", "selected": ["1.0"], "cause": "our NFS server", "fault": "ours"}),
    )
    .await;
    case.carry_out("suspend").await;
    assert_eq!(queue(&lab), "cms001 7");
    let follower = service.found("follow-up").await.read().await;
    assert_eq!((&follower["title"], &follower["follows"]), (&json!("Repair: our NFS server"), &json!(case.id)));

    let undo = format!("/register/{}/undo", case.read().await["temporary_changes"][0]["id"]);
    service.signed_in(Role::Operator).await.form(&undo, &[]).await.expect(303);
    case.carry_out("undo").await;
    assert_eq!((queue(&lab), &case.read().await["temporary_changes"]), ("cms001 2".into(), &json!([])));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_job_on_a_dead_worker_takes_a_waiver_and_then_a_second_confirmation_to_force() {
    let (lab, service, case) = overloaded("").await;
    let early = service.task("force-remove", json!({"jobs": "1.0"})).await;
    assert_has(&early.step("force", "done").await["summary"], "nothing to do");
    // A sweep would have the question read again, and then without the job's processes.
    service.sweep().await;
    service.sql("UPDATE sweeps SET due_at = now() + interval '1 hour'").await;
    lab.run(&["stage", "host-down", "node02"]);
    service.sql("UPDATE coverage SET at = at - interval '16 min'").await;
    case.answer("decide", json!({"choice": "cancel", "selected": ["1.0"], "cause": "dead worker"})).await;
    service.sweep().await;

    for step in ["remove", "force"] {
        let step = case.step_where(step, |step| step["status"] == "waiting").await;
        assert_has(case.try_confirm(&step, json!({})).await.expect(422).text(), "Evidence is missing");
        assert_eq!(queue(&lab), if step["step"] == "force" { "cms001 3" } else { "cms001 2" });
        case.try_confirm(&step, json!({"waiver": "it is dead"})).await.expect(204);
        if step["step"] == "remove" {
            crate::promises::outlast_the_read_back(&service, &case, "remove", "failed").await;
        }
    }
    case.step("force", "done").await;
    assert_eq!(lab.sh("head", "condor_q -allusers -af ClusterId"), "");
    assert_eq!(case.step_where("survivors", |step| !step["certainty"].is_null()).await["certainty"], "unknown");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_process_that_outlives_its_job_is_shown_and_calls_for_a_reboot() {
    let (lab, _service, case) = overloaded("").await;
    lab.sh("node02", "setsid hold-exit $(pgrep -nf ^event-loop) </dev/null >/dev/null 2>&1 &");
    case.answer("decide", json!({"choice": "hold", "selected": ["1.0"], "cause": "stuck"})).await;
    case.carry_out("remove").await;
    assert_eq!(queue(&lab), "cms001 5");
    case.step_where("survivors", |step| {
        step["summary"].as_str().unwrap().starts_with("1 process outlived the job. Only a reboot")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_job_that_restarted_elsewhere_is_spared() {
    let (lab, _service, case) = overloaded("read_timeout = '3min'").await;
    case.answer("decide", json!({"choice": "cancel", "selected": ["1.0"], "cause": "stuck"})).await;
    lab.hold("head", "find");
    case.confirm("remove").await;
    lab.wait_until_held("head", "find").await;
    lab.sh("head", r#"condor_qedit 1.0 Requirements 'Machine == "node03.lab"'; condor_vacate_job -fast 1.0"#);
    lab.wait_for("head", "condor_q 1.0 -af RemoteHost", "node03").await;
    lab.release("head", "find");

    assert_has(&case.step("remove", "failed").await["summary"], "Not touched");
    assert_eq!((case.ended().await, queue(&lab)), (vec![json!("failed")], "cms001 2".into()));
}

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn held_jobs_are_one_incident_that_ends_in_an_answer_to_their_owner() {
    let lab = Lab::with("htcondor");
    lab.run(&["stage", "held-jobs", "node02"]);
    let service = Service::on(&lab, "[site]\nmail_domain = 'example.org'").await;
    let case = service.found("held-jobs").await;
    let browser = Browser::on(&service).await;
    browser.press("3 jobs of atlas002 held: an output file is missing").await;
    browser.shows(".diagnosis", "the file's name is probably wrong").await;
    browser.shows("#results", "wrote histograms to results.root").await;
    browser.fill(".current [name=note]", "It writes results.root.").await;
    browser.click(".current [value=cancel]").await;
    browser.press("Continue").await;
    browser.press("Confirm: Kill 3 jobs").await;
    browser.shows("[data-step=closing], .settled", "No longer held: 3 jobs").await;

    assert_eq!(lab.sh("head", "condor_q -allusers -af ClusterId"), "");
    let draft = browser.shows(".draft", "like 2 more of yours").await;
    assert!(draft.contains("result.root") && draft.contains("It writes results.root."), "{draft}");
    assert_has(case.get("/drafts/1").await.text(), "To: atlas002@example.org");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn five_thousand_held_jobs_are_one_incident_and_a_few_commands() {
    let lab = Lab::with("htcondor");
    lab.condor_submit("executable = /bin/true\nrequirements = false\nhold = true\nqueue 5001");
    lab.sh("head", "condor_qedit -constraint 'ProcId < 5000' HoldReasonCode 13");
    lab.intercept("head", "condor_release", "echo release >>/run/changes");
    let service = Service::on(&lab, "sweep_every = '1h'").await;
    let case = service.found("held-jobs").await;
    assert_eq!((service.incidents().await.len(), items(&case.read().await["jobs"]).len()), (1, 5000));
    case.answer("decide", json!({"choice": "release", "cause": "the input is back"})).await;
    let whole_ads = case.raw_evidence().await.matches(r#""GlobalJobId""#).count();
    assert!((5000..5010).contains(&whole_ads), "{whole_ads}: reading one job must not fetch its whole cluster");
    case.carry_out("release").await;
    assert_eq!(lab.sh("head", "condor_q -allusers -constraint 'JobStatus == 5' -af ProcId"), "5000");
    assert_eq!(lab.changes().lines().count(), 25);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn an_idle_job_gets_the_clause_that_no_slot_meets_and_the_sites_limits() {
    let lab = Lab::with("htcondor");
    lab.run(&["submit", "node01", "bio003"]);
    lab.sh("head", "touch /home/bio003/in.dat");
    lab.condor_submit("executable = /bin/true\nrequest_memory = 64000\ntransfer_input_files = in.dat\nshould_transfer_files = YES\nqueue");
    lab.sh("head", "rm /home/bio003/in.dat");
    let service = Service::on(&lab, "checks.max_running_per_user = 1").await;
    let case = service.open(json!({"jobs": "2.0"})).await;
    case.answer("decide", json!({"choice": "leave", "cause": "too large"})).await;
    case.ended().await;
    for finding in ["in.dat is missing", "TotalSlotMemory >= 64000", "1 job running, of at most 1"] {
        assert_has(&case.read().await["drafts"][0]["body"], finding);
    }
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_drain_keeps_jobs_and_an_eviction_passes_the_gate() {
    let lab = Lab::with("htcondor");
    lab.run(&["submit", "node02", "cms001"]);
    let service = Service::on(&lab, "").await;
    let case = service.task("drain", json!({"nodes": "node02", "reason": "say \"$(EXECUTE)\" \\"})).await;
    case.carry_out("drain").await;
    assert_eq!((queue(&lab), lab.sh("node02", "condor_config_val START")), ("cms001 2".into(), "False".into()));
    service.sweep().await;
    case.start("resume", json!({})).await;
    case.carry_out("resume").await;

    case.start("evict", json!({"reason": "kernel update"})).await;
    lab.hold("head", "find");
    let step = case.confirm("evict").await;
    assert_eq!(step["change"]["targets"][0]["loss"][0]["owner"], "cms001");
    assert_has(case.raw_evidence().await, "processed 1000");
    lab.wait_until_held("head", "find").await;
    lab.run(&["submit", "node02", "bio003"]);
    lab.release("head", "find");
    let refused = case.step("evict", "failed").await;
    assert_eq!(queue(&lab), "bio003 2\ncms001 2");

    case.act(&refused, "retry", json!({})).await.expect(204);
    case.carry_out("evict").await;
    lab.wait_for("head", "condor_q -allusers -af JobStatus | paste -s", "1\t1").await;
    case.start("resume", json!({})).await;
    case.step("resume", "waiting").await;
    case.carry_out("resume").await;
    assert_eq!(service.count("SELECT count(*) FROM incidents").await, 1);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_sweep_finds_a_user_on_the_access_node_a_dead_schedd_and_an_orphan_slot_but_no_spike() {
    let lab = Lab::with("htcondor");
    lab.run(&["submit", "node02", "cms001", "--second-schedd"]);
    lab.run(&["stage", "high-load", "node01"]);
    let hog = lab.run(&["stage", "access-node-hog"]);
    lab.sh("head", &format!("renice 0 {hog}"));
    lab.wait_for("head", &format!("ps -o times= -p {hog} | awk '{{ print ($1 >= 1) }}'"), "1").await;
    lab.sh("head", &format!("renice 19 {hog}; condor_q -name grid@head.lab -allusers"));
    let service = Service::on(&lab, "checks.access_node_cpu = '1s'\nsweep_every = '1h'").await;
    service.sweep().await;
    assert_eq!(service.incidents().await, [] as [Value; 0]);
    lab.run(&["mend", "high-load", "node01"]);
    let settle = async || {
        service.sweep().await;
        service.sql("UPDATE sightings SET since = since - interval '6 min'").await;
        service.sweep().await;
    };
    settle().await;
    assert_has(&service.found("access-node").await.read().await["title"], "computing by bio003");
    assert_eq!(service.incidents().await.len(), 1);
    lab.run(&["mend", "access-node-hog"]);

    lab.intercept("head", "condor_q", "case $* in *grid@*) exit 1 ;; esac");
    service.sweep().await;
    assert_has(&service.found("schedd-down").await.read().await["title"], "The schedd grid@head.lab does not answer");
    service.open(json!({"nodes": "node02"})).await.step("jobs", "failed").await;
    lab.release("head", "condor_q");

    lab.sh("node02", "pkill -STOP -x condor_starter");
    lab.sh("head", "condor_rm -name grid@head.lab 1.0; pkill -STOP -x condor_shadow; condor_rm -name grid@head.lab -forcex 1.0 || true");
    settle().await;
    assert_eq!(service.found("orphan-slot").await.read().await["nodes"], json!(["node02.lab"]));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_workflow_is_refused_a_local_job_takes_a_waiver_and_a_failing_ps_costs_no_evidence() {
    let lab = Lab::with("htcondor");
    lab.run(&["submit", "node02", "cms001"]);
    let lines = "executable = /bin/sleep\narguments = 999\nuniverse = scheduler\nqueue";
    lab.condor_submit(lines);
    lab.condor_submit(&lines.replace("scheduler", "local"));
    lab.wait_for("head", "pgrep -cu bio003 -x sleep", "2").await;
    lab.intercept("node02", "ps", "[ $1 != -eww ] || exit 1");
    let service = Service::on(&lab, "").await;
    let cancel = async |job: &str| service.task("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
    assert_eq!(cancel("1.0").await.step("end_jobs", "waiting").await["change"]["missing_evidence"], json!([]));
    assert_has(&cancel("2.0").await.step("end_jobs", "failed").await["summary"], "runs a workflow");
    assert_eq!(items(&cancel("3.0").await.step("end_jobs", "waiting").await["change"]["missing_evidence"]).len(), 2);
}
