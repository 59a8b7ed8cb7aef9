use super::*;

on_each_scheduler!(
    a_failed_read_is_not_an_empty_queue_nor_a_finished_kill,
    a_failed_sweep_clears_no_finding_and_proves_no_fix
);

async fn a_failed_read_is_not_an_empty_queue_nor_a_finished_kill(cluster: &Cluster) {
    let (lab, (service, case, job)) = (&cluster.lab, cluster.about_to_cancel("").await);
    lab.intercept("head", cluster.scheduler.kill_tool, "touch /run/broken; exit 0");
    lab.intercept("head", cluster.scheduler.queue_tool, "[ ! -e /run/broken ] || exit 1");
    case.confirm("end_jobs").await;
    let unknown = outlast_the_read_back(&service, &case, "end_jobs", "waiting").await;
    assert_eq!(unknown["change"]["state"], "unknown");
    assert_has(case.get("/report.txt").await.text(), "its end was not seen");

    case.abandon().await.expect(204);
    case.start("end-jobs", json!({"how": "cancel"})).await;
    case.step("end_jobs", "failed").await;
    let node = service.open(json!({"nodes": "node02"})).await;
    assert_eq!(node.step("jobs", "failed").await["certainty"], "unknown");
    assert!(cluster.runs(&job));
}

async fn a_failed_sweep_clears_no_finding_and_proves_no_fix(cluster: &Cluster) {
    let (lab, tool) = (&cluster.lab, cluster.scheduler.node_tool);
    cluster.drain("fan").await;
    let service = cluster.service("").await;
    let case = service.found(cluster.scheduler.drained_kind).await;
    assert_has(case.post("/resolve", json!({"fixed_outside": true})).await.expect(409).text(), "It is not fixed");

    for fault in ["exit 0", "exit 1", r#"$real "$@" | head -c 300; exit"#] {
        lab.intercept("head", tool, fault);
        service.sweep().await;
        let refused = case.post("/resolve", json!({"fixed_outside": true})).await.expect(409).text();
        assert!(refused.contains("could not be read"), "{fault}: {refused}");
        assert!(!case.timeline().await.contains("No longer"), "{fault}");
    }

    lab.release("head", tool);
    cluster.resume().await;
    service.sweep().await;
    assert_has(&case.phase("cleared").await["headline"], "Back in service: node02");
    assert_eq!(case.read().await["status"], "open");
    case.post("/resolve", json!({"fixed_outside": true})).await.expect(204);
    let fixed = regex::Regex::new("Already fixed. Checked: .* answers; node02[.a-z]* idle").unwrap();
    assert!(fixed.is_match(&case.timeline().await), "{}", case.timeline().await);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_queue_that_is_hidden_from_the_account_is_not_empty() {
    let lab = Lab::slurm();
    lab.sh("head", "echo PrivateData=jobs >>/etc/slurm/slurm.conf; lab-stop slurmctld");
    lab.run(&["mend", "controller-down"]);
    let service = Service::on(&lab, "ssh.user = 'nosudo'").await;
    assert_has(service.found("sweep-failed").await.timeline().await, "PrivateData hides");
}
