//! What an incident says of each node and job, held against Slurm.

use nodetriage::for_tests::Role;

use crate::support::*;

const QUIET: &str = "sweep_every = '1h'";

#[tokio::test]
#[ignore = "needs the lab"]
async fn an_old_reason_does_not_make_a_dead_node_a_drained_one() {
    let lab = Lab::slurm();
    lab.drain("node02", "old");
    lab.resume("node02");
    lab.run(&["stage", "host-down", "node02"]);
    lab.wait_for("head", "scontrol show node node02", "old : Not responding").await;
    let service = Service::on(&lab, "").await;
    let case = service.found("not-responding").await;
    assert_eq!(
        (service.incidents().await.len(), &case.phase("waiting").await["headline"]),
        (1, &json!("node02 is down"))
    );
    assert_eq!(service.count("SELECT count(*) FROM incidents WHERE suggested_cause LIKE '%old%'").await, 0);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_crash_under_our_own_drain_is_told_with_the_job_that_it_cost() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001", "--no-requeue"]);
    let service = Service::on(&lab, "").await;
    let case = service.task("maintenance", json!({"nodes": "node02", "reason": "new cables"})).await;
    case.carry_out("drain").await;
    lab.run(&["stage", "host-down", "node02"]);
    case.step("work", "waiting").await;
    assert_eq!(lab.job_state(&job), "NODE_FAIL");

    let lost = format!("The scheduler failed job {job} of cms001 when node02 went down.");
    let state = case.state_where(|state| state["lost"] == json!([lost])).await;
    assert_eq!(state["headline"], "node02 is down; node02 is drained by us");
    service.notice("worse", &lost).await;
    assert_eq!(
        service.notices("ready").await,
        ["No job is left on node02, but node02 went down, so jobs may have been lost."]
    );
    assert_has(case.report().await, "We ended no job.");
    case.start("inspect-node", json!({})).await;
    case.step_where("state", |step| step["summary"].to_string().contains("and stopped answering Slurm")).await;
    assert_eq!(service.incidents().await.len(), 1);
}

async fn each_job_has_its_true_fate(fault: &str) -> (Lab, Service, Case) {
    let lab = Lab::slurm();
    let failed = lab.run(&["submit", "node02", "cms001", "--no-requeue"]);
    let requeued = lab.run(&["submit", "node02", "atlas002"]);
    let service = Service::on(&lab, "").await;
    lab.run(&["stage", fault, "node02"]);
    let case = service.found("not-responding").await;
    let state = case.state_where(|state| items(&state["lost"]).len() == 2).await;
    let failed = format!("The scheduler failed job {failed} of cms001 when node02 went down.");
    let requeued = format!("The scheduler requeued job {requeued} of atlas002 when node02 went down.");
    assert_eq!(state["lost"], json!([failed, requeued]));
    (lab, service, case)
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_job_is_told_as_lost_when_its_node_goes_down_within_a_sweep() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001", "--no-requeue"]);
    let service = Service::on(&lab, "sweep_every = '1h'").await;
    lab.sh("head", "scontrol -a show nodes | sed 's/State=MIXED/&+NOT_RESPONDING/' >/run/before");
    lab.intercept("head", "scontrol", r#"[ "$*" != "-a show nodes" ] || exec cat /run/before"#);
    lab.run(&["stage", "not-responding", "node02"]);
    service.sweep().await;
    lab.release("head", "scontrol");
    service.sweep().await;
    let lost = &service.found("not-responding").await.read().await["state"]["lost"];
    assert_has(lost, &format!("The scheduler failed job {job} of cms001 when node02 went down."));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_restart_of_slurmd_is_told_as_ours_and_the_lost_jobs_are_not() {
    let (_lab, _service, case) = each_job_has_its_true_fate("not-responding").await;
    case.answer("decide", json!({"choice": "restart", "cause": "slurmd died"})).await;
    case.carry_out("slurmd").await;
    if case.step_where("resume", |step| step["status"] != "running").await["status"] == "waiting" {
        case.confirm("resume").await;
    }
    let state =
        case.state_where(|state| state["phase"] == "cleared" && state["headline"] == "Back in service: node02").await;
    assert_eq!(state["done"][0], "Restart slurmd on node02: done");
    let report = case.report().await;
    for wanted in
        ["We ended no job.", "The scheduler failed job", "Our restart was to kill the processes that were left of"]
    {
        assert_has(&report, wanted);
    }
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_jobs_of_a_host_that_is_off_have_their_fate_too() {
    let (_lab, _service, case) = each_job_has_its_true_fate("host-down").await;
    assert_has(case.report().await, "of atlas002, on node02, started");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_drain_does_not_mend_an_overload() {
    let lab = Lab::slurm();
    lab.run(&["stage", "high-load", "node02"]);
    let service = Service::on(&lab, "checks.settle_for = '1s'").await;
    let case = service.found("high-load").await;
    case.start("drain", json!({"reason": "overloaded"})).await;
    case.carry_out("drain").await;
    service.sweep().await;
    assert_eq!(case.read().await["state"]["headline"], "node02 is still overloaded; node02 is drained by us");
    lab.run(&["mend", "high-load", "node02"]);
    case.state_where(|state| state["recovered"] == json!(["No longer overloaded: node02."])).await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_drain_that_is_back_before_any_sweep_saw_it_gone_is_a_relapse() {
    let lab = Lab::slurm();
    lab.drain("node02", "NHC: /scratch is 97% full");
    let service = Service::on(&lab, QUIET).await;
    let case = service.found("drained").await;
    case.answer("decide", json!({"choice": "resume", "cause": "cleaned up"})).await;
    case.step("resume", "waiting").await;
    // Only a sweep lists all nodes.
    lab.intercept("head", "scontrol", r#"[ "$*" != "-a show nodes" ] || while [ -e $0 ]; do sleep 0.1; done"#);
    case.carry_out("resume").await;
    assert_eq!(case.ended().await, ["succeeded"]);
    assert_eq!(case.read().await["state"]["phase"], "checking");
    lab.drain("node02", "NHC: /scratch is 98% full");
    lab.release("head", "scontrol");

    service.notice("worse", "Back, 2 times so far: node02 drained: NHC: /scratch is 98% full.").await;
    assert_eq!(
        (service.incidents().await.len(), &case.read().await["state"]["headline"]),
        (1, &json!("node02 is drained again"))
    );
    let page = service.signed_in(Role::Operator).await.get(&case.page()).await.text();
    assert!(!page.contains("Resolve the incident"), "{page}");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn one_node_that_flaps_is_one_incident_and_hides_no_other() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, QUIET).await;
    for load in 20..32 {
        lab.drain("node01", &format!("NHC: load {load}.5 is too high"));
        service.sweep().await;
        lab.resume("node01");
        service.sweep().await;
    }
    lab.drain("node01", "NHC: load 40 is too high");
    lab.drain("node02", "ECC errors on DIMM A1");
    service.sweep().await;
    let incidents = service.incidents().await;
    assert_eq!(Vec::from_iter(incidents.iter().map(|one| &one["nodes"])), [&json!(["node02"]), &json!(["node01"])]);
    assert_has(&incidents[1]["state"]["wrong"][0]["text"], "13 times so far");
    assert_has(&service.notices("incident").await[1], "node02 drained: ECC errors");
    assert_eq!(service.notices("worse").await.len(), 1);

    service.sql("UPDATE notices SET at = at - interval '16 minutes'").await;
    service.sweep().await;
    assert_has(&service.notices("worse").await[1], "Back, 13 times so far: node01");
    let case = service.case(&incidents[1]["id"]);
    case.start("resume", json!({})).await;
    case.step("resume", "waiting").await;
    assert_has(service.signed_in(Role::Operator).await.get(&case.page()).await.text(), "13 times in 30 days");
}

fn add_absent_nodes(lab: &Lab, count: usize) {
    let nodes = format!("NodeName=gone[001-{count:03}] NodeAddr=127.1.1.[1-{count}] CPUs=4");
    let partition = format!("PartitionName=gone Nodes=gone[001-{count:03}]");
    // Slurm would otherwise set them down by itself.
    let patient = "sed -i 's/^SlurmdTimeout=.*/SlurmdTimeout=0/' /etc/slurm/slurm.conf";
    lab.sh("head", &format!("printf '%s\\n' '{nodes}' '{partition}' >>/etc/slurm/slurm.conf; {patient}"));
    lab.sh("head", "lab-stop slurmctld; lab-start slurmctld");
}

async fn with_absent_nodes(count: usize) -> Lab {
    let lab = Lab::slurm();
    add_absent_nodes(&lab, count);
    lab.wait_for("head", "sinfo -h -t idle -p batch -o %N", "node[01-03]").await;
    lab
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn nodes_that_join_and_a_second_failure_of_the_controller_are_told() {
    let lab = with_absent_nodes(201).await;
    lab.sh("head", "scontrol update NodeName=gone001 State=DOWN Reason='Not responding'");
    // The ladder would try to log in to each of them.
    lab.hold("head", "getent");
    let service = Service::on(&lab, QUIET).await;
    for nodes in ["gone002", "gone003", "gone[004-201]"] {
        lab.sh("head", &format!("scontrol update NodeName={nodes} State=DOWN Reason='Not responding'"));
        service.sweep().await;
    }
    assert_eq!(
        service.notices("worse").await,
        ["gone002", "gone[003-201]"].map(|nodes| format!("New in this incident: {nodes} stopped answering Slurm."))
    );

    for step in ["stage", "mend", "stage"] {
        lab.run(&[step, "controller-down", "node01"]);
        service.sweep().await;
    }
    assert_has(&service.notices("worse").await[2], "Back, 2 times so far");
    let failure = service.found("sweep-failed").await.read().await;
    assert_eq!(failure["state"]["headline"], "The cluster is unreadable again");
    assert_eq!(service.found("not-responding").await.read().await["state"]["is_stale"], true);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn on_the_first_day_each_old_drain_keeps_its_reason() {
    let lab = with_absent_nodes(80).await;
    let reason = |node: usize| {
        let own = node.min(41) as u8;
        format!("fault {}{}", char::from(b'a' + own / 26), char::from(b'a' + own % 26))
    };
    let drain = |node| format!("scontrol update NodeName=gone{node:03} State=DRAIN Reason='{}'\n", reason(node));
    lab.sh("head", &String::from_iter((1..=80).map(drain)));
    lab.intercept("head", "getent", "exit 2");
    let service = Service::on(&lab, QUIET).await;
    let incidents = service.incidents().await;
    let rest = incidents.iter().find(|one| items(&one["nodes"]).len() > 1).unwrap();
    assert_eq!((incidents.len(), &rest["title"]), (11, &json!("gone[011-080] drained, for various reasons")));
    let wrong = rest["state"]["wrong"].to_string();
    (11..=40).for_each(|node| assert_has(&wrong, &format!("gone{node:03} drained: {}.", reason(node))));
    assert_has(&wrong, &format!("gone[041-080] drained: {}.", reason(41)));
    service.case(&rest["id"]).step_where("state", |step| step["status"] != "running").await;
    let suggested = "SELECT count(*) FROM incidents WHERE cardinality(nodes) > 1 AND diagnosis IS NOT NULL AND suggested_cause IS NULL";
    assert_eq!(service.count(suggested).await, 1);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_report_gives_each_node_its_own_times() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, QUIET).await;
    let down = "scontrol update NodeName=node[01-02] State=DOWN Reason='Not responding'";
    lab.sh("node01", "lab-stop slurmd");
    lab.sh("node02", "lab-stop slurmd");
    lab.sh("head", down);
    service.sweep().await;
    for step in ["mend", "stage", "mend"] {
        lab.run(&[step, "not-responding", "node02"]);
        service.sweep().await;
    }
    // Three hours ago, node02 was down for ten minutes.
    service
        .sql(
            "UPDATE episodes SET began_at = now() - interval '3 hours' WHERE id <= 2;
             UPDATE episodes SET ended_at = began_at + interval '10 minutes' WHERE id = 2",
        )
        .await;
    let report = service.found("not-responding").await.report().await;
    for wanted in [
        ": node01 is still down. ",
        "- node01 stopped answering Slurm. This began at",
        "- node02 stopped answering Slurm. It happened 2 times. This lasted 10 min, from",
    ] {
        assert_has(&report, wanted);
    }
    let trends = service.api(Role::Viewer).get("/api/v1/trends").await.json();
    let hours = trends["weekly"][4]["series"][0]["whole"]["value"].as_f64().unwrap();
    assert!((3.1..3.4).contains(&hours), "{hours}");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn neither_an_old_paste_nor_a_silenced_incident_hides_a_new_fault() {
    let lab = Lab::slurm();
    lab.drain("node[01-02]", "cables");
    let service = Service::on(&lab, QUIET).await;
    lab.resume("node01");
    let pasted = service.open(json!({"nodes": "node03"})).await;
    service
        .sql(
            "UPDATE incidents SET known_until = '2999-01-01' WHERE id = 1;
             INSERT INTO episodes (incident_id, source, kind, subject, signature, symptom, began_at)
             VALUES (2, 'paste', 'drained', 'node03', '', 'was drained', now())",
        )
        .await;
    service.sweep().await;
    assert_eq!(pasted.read().await["state"]["headline"], "node03 is drained in the pasted output");
    lab.drain("node01", "cables");
    lab.drain("node03", "ECC errors");
    service.sweep().await;
    let told = ["node03 drained: ECC errors", "node01 drained: cables"].map(|title| format!("New incident: {title}"));
    assert_eq!(service.notices("incident").await[1..], told);
}
