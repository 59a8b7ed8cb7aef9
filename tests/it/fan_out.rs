use nodetriage::for_tests::Role;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_fan_out_folds_equal_answers_and_commits_them_as_they_come() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "sweep_every = '1h'\nread_timeout = '100s'").await;
    let (browser, admin) = (service.signed_in(Role::Operator).await, service.signed_in(Role::Admin).await);
    let ask = async |case: &Case, probe: &str| {
        case.start("fan-out", json!({"probe": probe})).await;
        case.ended().await;
        (case.step_where("ask", |_| true).await, browser.get(&case.page()).await.text())
    };

    let stranger = json!({"runbook": "fan-out", "params": {"nodes": "node[01-04]", "probe": "load"}});
    let refusal = service.api(Role::Operator).post("/api/v1/clusters/lab/runs", stranger).await.expect(422);
    assert_has(refusal.text(), "no node named node04");

    // While one node keeps it waiting, the others' answers are already in the record.
    lab.hold("node02", "uname");
    let case = service.task("fan-out", json!({"nodes": " NODE[01-03]\r\n", "probe": "Kernel"})).await;
    case.step_where("ask", |step| step["summary"] == "Asked 2 of 3 nodes").await;
    assert_has(browser.get(&case.page()).await.text(), r#"value="2" max="3""#);
    case.step_where("ask", |step| step["tables"].to_string().contains("node[01,03]")).await;
    let early = case.evidence().await;
    assert_eq!(early.len(), 2);
    let purge = format!("{}/evidence/{}/purge", case.page(), early[0]["id"]);
    admin.form(&purge, &[("reason", "a test")]).await.expect(303);
    lab.release("node02", "uname");
    assert_eq!(case.step("ask", "done").await["summary"], "The evidence for this was purged.");
    case.ended().await;
    assert_eq!(case.evidence().await.len(), 3);
    assert_eq!(service.count("SELECT cardinality(evidence)::bigint FROM readings").await, 3);
    let with_facts = "SELECT count(facts) FROM readings";
    assert_eq!(service.count(with_facts).await, 0);

    ask(&case, "kernel").await;
    assert_eq!(service.count(with_facts).await, 1);
    let purge = format!("{}/evidence/{}/purge", case.page(), case.evidence().await.pop().unwrap()["id"]);
    admin.form(&purge, &[("reason", "a test")]).await.expect(303);
    assert_eq!(service.count(with_facts).await, 0);

    for probe in ["memory", "memory-modules", "file-systems", "mounts", "kernel", "uptime", "processes"] {
        // On a busy machine, a process may be waiting for the disk just then.
        let summary = async || ask(&case, probe).await.0["summary"].to_string();
        eventually(probe, async || containing(summary().await, "3 of 3 nodes answered, all alike.")).await;
    }

    lab.sh("node02", "lab-set-load 21 20 19");
    let (_, page) = ask(&case, "load").await;
    assert_has(page.replace(char::is_whitespace, ""), "<td>node[01,03]</td><td>2</td><td>below1</td>");
    assert_has(page, "16 to 32");

    for node in ["node01", "node02"] {
        lab.write(node, "/usr/local/bin/ps", "#!/bin/sh\necho '1 Ss root init'");
    }
    lab.write("node03", "/usr/local/bin/ps", "#!/bin/sh\necho '1 Ss root init'; kill -KILL 0");
    let (step, page) = ask(&case, "processes").await;
    assert_eq!(step["summary"], "2 of 3 nodes answered, all alike. Nothing is known of node03.");
    assert_eq!(step["certainty"], "unknown");
    assert_has(page, "The answer from the node was cut off.");
    assert!(service.command().arg("verify").output().unwrap().status.success());

    // The sweep finds by itself which rows to write.
    let version = "SELECT sum(xmin::text::bigint)::bigint FROM nodes WHERE name = 'node01'";
    let before = service.count(version).await;
    lab.drain("node03", "a test");
    service.sweep().await;
    assert_eq!(service.count(version).await, before);
    assert_has(browser.get("/").await.text(), "1 drained");
}

#[tokio::test]
async fn through_a_jump_host_dead_nodes_come_last_and_hold_up_no_persons_step() {
    let folder = tempfile::tempdir().unwrap();
    let (config, log) = (folder.path().join("ssh_config"), folder.path().join("logins"));
    let proxy = format!("sh -c 'echo %h >>{}; exec cat 3>&1 >/dev/null'", log.display());
    // ssh is slow to say how the live node is reached, and that must not cost it its place.
    let slow = r#"Match host n99 exec "sleep 1""#;
    std::fs::write(&config, format!("{slow}\nHost n*\nProxyCommand {proxy}\nHost *\nProxyCommand false\n")).unwrap();
    let cluster = format!("[clusters.lab]\nscheduler = 'slurm'\nhead = 'head'\nssh.config_file = {config:?}\n");
    let service = Service::with_config(&cluster).await;
    service.sweep().await;
    service
        .sql(
            "INSERT INTO nodes SELECT 'lab', name, jsonb_build_object('name', name, 'cores', 1, 'cores_used', 0, 'flags', '',
                 'state', CASE n WHEN 99 THEN 'idle' ELSE 'not-responding' END), '[]'
             FROM generate_series(10, 99) n, concat('n', n) name",
        )
        .await;
    let logins_until = async |node: &str| {
        let tried = async || containing(std::fs::read_to_string(&log).unwrap_or_default(), node);
        eventually(node, tried).await.lines().position(|line| line == node).unwrap()
    };
    service.task("fan-out", json!({"nodes": "all", "probe": "load"})).await;
    assert!(logins_until("n99").await < 40);
    service.open(json!({"nodes": "n98"})).await;
    assert!(logins_until("n98").await < 80);
    assert!(std::fs::read_to_string(&log).unwrap().lines().count() < 90);
}
