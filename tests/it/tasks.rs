//! The Tasks page, on real Slurm. `torque.rs` has the tasks that only Torque has.

use nodetriage::for_tests::Role;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn look_ups_store_nothing_and_a_time_limit_only_grows() {
    let lab = Lab::slurm();
    let running = lab.run(&["submit", "node01", "cms001", "--time=60"]);
    let sbatch = |options: &str| lab.sh("head", &format!("sbatch --parsable -D / -o /dev/null {options}"));
    let (held, failed) = (sbatch("--hold --wrap=true"), sbatch("--wrap='exit 3'"));
    lab.wait_for("head", &format!("squeue -h -t all -j {failed} -o %T"), "FAILED").await;
    let service = Service::on(&lab, "").await;
    let (viewer, operator) = (service.signed_in(Role::Viewer).await, service.signed_in(Role::Operator).await);

    assert_has(viewer.get("/").await.text(), "/clusters/lab/tasks");
    let page = viewer.get("/clusters/lab/tasks").await.expect(200).text();
    assert!(page.contains("tasks/why-ended") && !page.contains("tasks/time-limit") && !page.contains("queue-access"));
    for (question, answer) in [
        (format!("where?jobs={running}"), format!("Job {running} runs on node01.")),
        ("where?jobs=".into(), "1 job running.".into()),
        ("where?jobs=*".into(), "is not the id of one job".into()),
        (format!("why-waiting?jobs={held}"), "has held it, and it does not start".into()),
        (format!("why-ended?jobs={failed}"), "failed (FAILED, exit status 3)".into()),
        ("why-ended?jobs=999".into(), "Slurm has no record of job 999".into()),
        ("occupancy".into(), "1 of 12 cores are in use".into()),
        ("reservations".into(), "No node is reserved.".into()),
    ] {
        assert_has(viewer.look_up(&question).await, &answer);
    }
    let question = format!("why-ended?jobs={failed}");
    assert_has(operator.look_up(&question).await, "WEXITSTATUS 3");
    assert!(!viewer.look_up(&question).await.contains("WEXITSTATUS"));
    assert_eq!(service.count("SELECT (SELECT count(*) FROM entries) + (SELECT count(*) FROM incidents)").await, 0);

    let bare = operator.form("/clusters/lab/tasks/time-limit", &[("jobs", &running), ("limit", "48")]).await;
    assert_has(bare.text(), "has no unit");
    assert_has(bare.expect(422).text(), "value=\"48\"");
    let lower = service.task("time-limit", json!({"jobs": running, "limit": "30 min"})).await;
    assert_has(lower.step("set_limit", "failed").await, "is less than its limit, 01:00:00");
    let higher = service.task("time-limit", json!({"jobs": running, "limit": "2 Days"})).await;
    higher.carry_out("set_limit").await;
    assert_eq!(higher.read().await["kind"], "task");
    assert_eq!(lab.sh("head", &format!("squeue -h -j {running} -o '%l %T'")), "2-00:00:00 RUNNING");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_reservation_is_in_the_register_for_as_long_as_slurm_has_it() {
    let lab = Lab::slurm();
    lab.run(&["submit", "node01", "cms001"]);
    let group = lab.sh("head", "id -gn cms001");
    let service = Service::on(&lab, "timezone = 'Asia/Tokyo'\nmax_nodes_per_step = 2").await;
    let operator = service.signed_in(Role::Operator).await;
    let reserve = async |changes: Value| {
        let mut params = json!({"nodes": "node[01-02]", "group": group, "reason": "a course", "name": "course"});
        params.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        service.task("reserve", params).await
    };
    for (changes, why) in [
        (json!({"group": "nosuch"}), "knows no group named nosuch"),
        (json!({"name": "a Users=root"}), "cannot be the name"),
        (json!({"end": "2020-01-01"}), "would end before it starts"),
        (json!({"nodes": "node[01-03]"}), "the limit is 2"),
    ] {
        let case = reserve(changes).await;
        assert_has(case.step("reserve", "failed").await, why);
        case.post("/resolve", json!({})).await.expect(204);
    }

    let day = (chrono::Utc::now() + chrono::TimeDelta::days(3)).date_naive();
    let case =
        reserve(json!({"start": day.format("%d.%m.%Y 9:00").to_string(), "end": format!("{day} 6:00 pm")})).await;
    case.carry_out("reserve").await;
    let shown = lab.sh("head", "TZ=UTC scontrol -o show reservation course");
    assert_has(
        &shown,
        &format!("StartTime={day}T00:00:00 EndTime={day}T09:00:00 Duration=09:00:00 Nodes=node[01-02] "),
    );
    assert_has(operator.look_up("reservations").await, &format!("{day} 18:00 JST"));
    service.sweep().await;
    assert_has(operator.get("/register").await.text(), "a course");
    operator.form("/register/1/undo", &[]).await.expect(303);
    case.carry_out("undo").await;
    assert_has(lab.sh("head", "scontrol show reservation"), "No reservations");

    let case = reserve(json!({})).await;
    case.carry_out("reserve").await;
    assert_eq!(service.count("SELECT count(*) FROM register WHERE closed_at IS NULL").await, 1);
    let release = service.task("release-reservation", json!({"name": "Course"})).await;
    assert_has(release.step("release", "waiting").await, "scontrol delete ReservationName=course");
    lab.sh("head", "scontrol delete ReservationName=course");
    service.sweep().await;
    assert_has(case.timeline().await, "The reservation of course is no longer in force");
}
