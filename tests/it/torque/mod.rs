//! Torque and Maui, on the lab's simulator of them.

mod arrays;
mod states;

use nodetriage::for_tests::Role;

use crate::{faults::table::overtaken, support::*};

fn qsub(lab: &Lab, user: &str, options: &str, script: &str) -> Result<String, String> {
    let line = format!("cd && echo '{script}' | qsub {options}");
    let output = lab.try_run(&["exec", "head", "runuser", "-u", user, "--", "sh", "-c", &line]);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(number(&text(&output.stdout))) } else { Err(text(&output.stderr)) }
}

fn number(job: &str) -> String {
    job.split('.').next().unwrap().into()
}

#[test]
#[ignore = "needs Python"]
fn the_simulator_answers_as_the_recordings_do() {
    let replay = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/torque-replay/replay.py");
    let output = std::process::Command::new(replay).output().unwrap();
    assert_has(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), "182 of 186 recordings match");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_sweep_finds_each_kind_and_takes_no_silence_for_health() {
    let lab = Lab::with("torque");
    let job = number(&lab.run(&["stage", "offline", "node01"]));
    lab.run(&["stage", "high-load", "node02"]);
    lab.run(&["stage", "health-error", "node03"]);
    let service = Service::on(&lab, "checks.settle_for = '1s'\nchecks.sample_gap = '1s'").await;
    assert_eq!(service.found("high-load").await.read().await["nodes"], json!(["node02"]));
    assert_has(&service.found("not-responding").await.read().await["title"], "scratch is full");
    let case = service.found("offline").await;
    assert_has(&case.step("jobs", "done").await["summary"], "1 job on node01");

    case.start("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
    case.carry_out("end_jobs").await;
    assert_has(case.raw_evidence().await, "processed 1000");
    assert_has(lab.sh("head", &format!("qstat -f {job}")), "job_state = C");

    // pbsnodes refuses with exit status 0.
    lab.write("head", "/usr/local/sbin/pbsnodes", "#!/bin/sh\n[ \"$1\" = -c ] || exec /usr/local/bin/pbsnodes \"$@\"");
    case.answer("decide", json!({"choice": "resume", "cause": "a new fan"})).await;
    case.confirm("resume").await;
    let failed = crate::promises::outlast_the_read_back(&service, &case, "resume", "failed").await;
    lab.sh("head", "rm /usr/local/sbin/pbsnodes");
    case.act(&failed, "retry", json!({})).await.expect(204);
    case.carry_out("resume").await;
    assert!(!lab.sh("head", "pbsnodes node01").contains("note ="));

    let check = |settings| {
        std::fs::write(service.file("other.toml"), lab.config(settings)).unwrap();
        String::from_utf8(service.command().args(["check", "--config", "other.toml"]).output().unwrap().stdout).unwrap()
    };
    assert_has(check(""), "root is a Torque manager and a Maui admin");
    assert_has(check(""), "simulator");
    lab.sh("head", "sed -i 's/^ADMIN1.*/ADMIN1 maui/' /var/spool/torque/maui/maui.cfg");
    assert_has(check(""), "root is not a Maui admin");

    lab.run(&["stage", "controller-down"]);
    service.sweep().await;
    let viewer = service.signed_in(Role::Viewer).await;
    assert_has(viewer.look_up("where?jobs=").await, "pbs_server does not answer");
    assert!(!service.found("high-load").await.timeline().await.contains("no longer"));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn look_ups_time_limits_and_reservations() {
    let lab = Lab::with("torque");
    lab.sh("head", "pbsnodes -o node03");
    let deferred = qsub(&lab, "bio003", "-l nodes=node03", "true").unwrap();
    let failed = qsub(&lab, "bio003", "", "exit 3").unwrap();
    let running = number(&lab.run(&["submit", "node01", "cms001"]));
    lab.wait_for("head", &format!("qstat -f {failed}"), "exit_status = 3").await;
    lab.wait_for("head", "showq -b", "Deferred").await;
    let service = Service::on(&lab, "timezone = 'Asia/Tokyo'").await;
    let operator = service.signed_in(Role::Operator).await;
    for (question, answer) in [
        (format!("where?jobs={running}.head"), "runs on node01."),
        (format!("why-waiting?jobs={deferred}"), "Maui has deferred it"),
        (format!("why-ended?jobs={failed}"), "failed (exit status 3)"),
        ("nodes-by-property?properties=Intel+infiniband".into(), "1 node: node02."),
        ("server-configuration".into(), "keep_completed"),
        ("occupancy".into(), "cores are in use"),
    ] {
        assert_has(operator.look_up(&question).await, answer);
    }

    let lower = service.task("time-limit", json!({"jobs": running, "limit": "1s"})).await;
    assert_has(lower.step("set_limit", "failed").await, "than");
    service.task("time-limit", json!({"jobs": running, "limit": "3 days"})).await.carry_out("set_limit").await;
    assert_has(lab.sh("head", &format!("qstat -f {running}")), "Resource_List.walltime = 72:00:00");

    // An unanchored `node01` would take this one too.
    lab.sh("head", "echo 10.77.0.15 node010 >>/etc/hosts; qmgr -c 'create node node010'");
    lab.wait_for("head", "checknode node010", "checking node").await;
    let day = (chrono::Utc::now() + chrono::TimeDelta::days(20)).date_naive();
    let (start, end) = (format!("{day} 9:00"), format!("{day} 18:00"));
    let params = json!({"nodes": "node01", "group": "physics", "reason": "a course", "start": start, "end": end});
    let case = service.task("reserve", params).await;
    case.carry_out("reserve").await;
    let reserved = "showres -n | awk '$2 == \"User\" { print $1, $7, $11 }'";
    assert_eq!(lab.sh("head", reserved), "node01 9:00:00 00:00:00");
    assert_has(operator.look_up("reservations").await, "physics");

    // Maui gives a name that has become free to the next reservation, which is not ours to undo.
    lab.sh(
        "head",
        "releaseres physics.0; setres -g physics '^node02$'; setres -n nodetriage_node03 -u triage '^node03$'",
    );
    service.sweep().await;
    assert_has(case.timeline().await, "The reservation of physics.0 is no longer in force");
    let fence = service.task("release-reservation", json!({"name": "nodetriage_node03"})).await;
    assert_has(fence.step("release", "failed").await, "is kept for the reservation");
    service.task("release-reservation", json!({"name": "physics"})).await.carry_out("release").await;
    assert!(lab.sh("head", reserved).starts_with("node03 "));
    assert_eq!(service.count("SELECT count(*) FROM register WHERE closed_at IS NULL").await, 0);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn queue_access_is_previewed_and_only_an_empty_offline_node_is_deleted() {
    let lab = Lab::with("torque");
    let job = lab.run(&["submit", "node02", "cms001"]);
    let service = Service::on(&lab, crate::reboot::ADMIN).await;
    let admitted = || ["cms001", "atlas002", "bio003"].map(|user| qsub(&lab, user, "-h", "true").is_ok());

    let rules = json!({"queue": "batch", "groups": "biology", "users": "cms001", "membership": "any-group",
                       "needed": "either-list", "lasts": "for-now"});
    let case = service.task("set-queue-access", rules).await;
    let plan = case.step("set_access", "waiting").await["change"].to_string();
    let losing = plan.split("Losing access").nth(1).unwrap().split("Gaining").next().unwrap();
    assert!(losing.contains("atlas002") && !losing.contains("cms001") && !losing.contains("bio003"), "{losing}");
    assert!(plan.find("acl_groups += biology").unwrap() < plan.find("acl_group_enable = ").unwrap(), "{plan}");
    let failed = overtaken(&lab, &case, "set_access", "qmgr -c 'set queue batch acl_users = triage'").await;
    assert_eq!(admitted(), [true; 3]);
    case.act(&failed, "retry", json!({})).await.expect(204);
    case.carry_out("set_access").await;
    assert_eq!(admitted(), [true, false, true]);
    let reboot = service.task("safe-reboot", json!({"nodes": "node01", "reason": "x"})).await;
    assert_has(reboot.step("check", "failed").await, "and so not to triage");
    let entry = service.count("SELECT max(id) FROM register").await;
    service.signed_in(Role::Operator).await.form(&format!("/register/{entry}/undo"), &[]).await.expect(303);
    case.carry_out("undo").await;
    assert_eq!(admitted(), [true; 3]);

    service
        .task("add-node", json!({"name": "node04", "cores": "24", "properties": "gpu"}))
        .await
        .carry_out("add")
        .await;
    assert_has(lab.sh("head", "pbsnodes -x node04"), "<np>24</np><properties>gpu<");

    let case = service.task("delete-node", json!({"nodes": "node02", "reason": "retired"})).await;
    for (why, mend) in [("is not offline", "pbsnodes -o node02".into()), ("still runs 1 job", format!("qdel {job}"))] {
        let failed = case.step("delete", "failed").await;
        assert_has(&failed, why);
        lab.sh("head", &mend);
        if mend.starts_with("qdel") {
            lab.wait_for("head", &format!("qstat -f {job}"), "job_state = C").await;
        }
        case.act(&failed, "retry", json!({})).await.expect(204);
    }
    let failed = overtaken(&lab, &case, "delete", "pbsnodes -c node02").await;
    lab.sh("head", "pbsnodes node02; pbsnodes -o node02");
    case.act(&failed, "retry", json!({})).await.expect(204);
    case.carry_out("delete").await;
    assert_has(case.raw_evidence().await, "create node node02");
    assert!(!lab.sh("head", "pbsnodes -l all").contains("node02"));
}
