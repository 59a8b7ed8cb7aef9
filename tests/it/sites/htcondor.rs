//! With the default UID_DOMAIN, slot users, a second startd, a foreign schedd and absent ads.

use super::{close, evidence_of, strays};
use crate::support::*;

const FOREIGN: &str = "checks.ignore_schedds = ['*@Far.Example']";

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_job_is_found_whichever_account_and_startd_run_it() {
    let lab = Lab::site("htcondor");
    lab.run(&["stage", "hidden-sandboxes", "node02"]);
    let on_startd = |name: &str| format!(r#"requirements = regexp("^slot[0-9_]+@{name}$", Name)"#);
    let jobs = [
        lab.run(&["submit", "node01", "cms001"]),
        lab.run(&["submit", "node02", "cms001", "working"]),
        lab.run(&["submit", "node03", "cms001", &on_startd("node03.lab")]),
        lab.run(&["submit", "node03", "bio003", &on_startd("extra@node03.lab")]),
    ];
    let service = Service::on(&lab, &format!("{FOREIGN}\nchecks.sample_gap = '3s'\nchecks.settle_for = '1s'")).await;
    for (job, account) in
        jobs.iter().zip(["node01 as nobody", "node02 as slot1", "node03 as nobody", "node03 as nobody"])
    {
        let stored = evidence_of(&service, job).await;
        let started = Vec::from_iter(stored.lines().filter(|line| line.contains(" starting on ")));
        assert!(
            started.len() == 1 && started[0].contains(&format!("#{job}#")) && started[0].ends_with(account),
            "{started:?}"
        );
    }
    assert_eq!(strays(&service, "node03").await.0, [] as [String; 0]);
    let case = service.task("high-load", json!({"nodes": "node[02-03]"})).await;
    assert_eq!(case.step("progress", "done").await["summary"], "Verdicts: stalled: 2 jobs; working: 1 job.");
    close(&case).await;

    // One is a daemon of the system, and the other has the environment of a job whose starter has gone.
    let start = "setsid setpriv --reuid 65534 sleep 7000 <&- >&- 2>&- & echo $!";
    lab.sh("node01", start);
    let left = lab.sh("node01", &format!("_CONDOR_SCRATCH_DIR=/var/lib/condor/execute/dir_99999 {start}"));
    let (pids, summary) = strays(&service, "node01").await;
    assert_eq!(pids, [left]);
    assert_has(summary, "1 process of nobody left over");

    // node01 denies its own condor_reconfig, and node03 has two startds.
    let case = service.task("drain", json!({"nodes": "node01 node03", "reason": "fan"})).await;
    case.carry_out("drain").await;
    lab.wait_for("head", "condor_status -constraint PartitionableSlot -af NodetriageDrain | grep -c fan", "3").await;
    case.start("resume", json!({})).await;
    case.carry_out("resume").await;
    assert_eq!(lab.sh("node01", "find /etc/condor -name '*nodetriage*'"), "");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_foreign_schedd_stops_work_only_where_its_jobs_are_and_not_at_all_once_it_is_ignored() {
    let lab = Lab::site("htcondor");
    lab.run(&["submit", "node01", "bio003", "--foreign-schedd"]);
    lab.run(&["submit", "node02", "cms001"]);
    lab.wait_for("head", "condor_status -af GlobalJobId", "far.example").await;
    let service = Service::on(&lab, "").await;
    assert_has(&service.found("schedd-down").await.read().await["title"], "submit@far.example");
    assert_has(
        &service.open(json!({"nodes": "node02"})).await.step("jobs", "done").await["summary"],
        "1 job on node02",
    );
    let blind = service.open(json!({"nodes": "node01"})).await;
    assert_has(&blind.step("jobs", "failed").await["summary"], "submit@far.example does not answer");
    drop(service);

    let service = Service::on(&lab, FOREIGN).await;
    assert_eq!(service.incidents().await, [] as [Value; 0]);
    let case = service.task("end-jobs", json!({"jobs": "1.0@submit@far.example", "how": "cancel"})).await;
    assert_has(&case.step("end_jobs", "failed").await["summary"], "ignore_schedds");
    close(&case).await;
    let case = service.task("evict", json!({"nodes": "node01", "reason": "kernel"})).await;
    let plan = case.step("evict", "waiting").await["change"].clone();
    assert_eq!((&plan["targets"][0]["loss"][0]["owner"], &plan["missing_evidence"]), (&json!("bio003"), &json!([])));
    assert_has(case.raw_evidence().await, "processed 1000");
    case.carry_out("evict").await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_dead_worker_opens_an_incident_with_or_without_an_absent_ad_unless_it_is_a_glidein() {
    let lab = Lab::site("htcondor");
    lab.run(&["submit", "node02", "cms001"]);
    let settings = format!("{FOREIGN}\nchecks.settle_for = '1s'");
    let (service, pilots) =
        (Service::on(&lab, &settings).await, Service::on(&lab, &format!("{settings}\nchecks.glideins = true")).await);
    std::thread::scope(|scope| {
        ["node02", "node03"].map(|node| scope.spawn(|| lab.run(&["stage", "host-down", node]))).len()
    });
    let case = service.found("not-responding").await;
    let both = async || containing(case.read().await["nodes"].to_string(), r#"["node02.lab","node03.lab"]"#);
    eventually("both are in it", both).await;
    case.step("decide", "waiting").await;
    eventually("its ad is read", async || containing(case.raw_evidence().await, r#""Absent": true"#)).await;
    assert_has(&case.step("jobs", "done").await["summary"], "1 job on node");
    pilots.sweep().await;
    assert_eq!(pilots.incidents().await, [] as [Value; 0]);

    // The absent ad of its dynamic slot is still there.
    lab.run(&["mend", "host-down", "node02"]);
    eventually("node02 is back", async || containing(case.timeline().await, "No longer down: node02.lab")).await;
    close(&case).await;
    service.sweep().await;
    service.sql("UPDATE sightings SET since = since - interval '1 hour'").await;
    service.sweep().await;
    assert_eq!(service.incidents().await, [] as [Value; 0]);
}
