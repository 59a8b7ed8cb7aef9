//! Nothing here is timed: one thing must finish while another is still held.

use std::{collections::BTreeSet, fs};

use nodetriage::for_tests::Role;

use super::*;

/// slurmctld knows these nodes, and they do not exist. Their addresses are the head's own loopback.
pub const ADD_ABSENT_NODES: &str = "
    echo 'NodeName=gone[0001-2000] NodeAddr=127.1.[1-8].[0-249] CPUs=4' >>/etc/slurm/slurm.conf
    echo 'NodeName=gone[2010-2039] NodeAddr=127.1.9.[10-39] CPUs=4' >>/etc/slurm/slurm.conf
    sed -i 's/^SlurmdTimeout=.*/SlurmdTimeout=0/' /etc/slurm/slurm.conf
    echo 'PartitionName=gone Nodes=gone[0001-2000,2010-2039]' >>/etc/slurm/slurm.conf
    lab-stop slurmctld; lab-start slurmctld";

/// A login to an absent node fails after a moment, and notes its start and its end.
fn ssh_config_that_counts(lab: &Lab, folder: &std::path::Path) -> String {
    let (config, log) = (folder.join("ssh_config"), folder.join("logins"));
    let proxy = format!("sh -c 'echo 1 %h >>{0}; sleep 0.1; echo -1 %h >>{0}'", log.display());
    let text = format!("Host gone*\nProxyCommand {proxy}\nHost *\nInclude {}/ssh_config\n", lab.run(&["dir"]));
    fs::write(&config, text).unwrap();
    format!("ssh.config_file = '{}'", config.display())
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn two_thousand_dead_nodes_are_few_incidents_and_few_logins_and_hold_up_nobody() {
    let (lab, folder) = (Lab::slurm(), tempfile::tempdir().unwrap());
    lab.sh("head", ADD_ABSENT_NODES);
    lab.wait_for("head", "sinfo -h -t idle -p batch -o %N", "node[01-03]").await;
    lab.sh("head", "scontrol update NodeName=gone[0001-2000] State=DOWN Reason='Not responding'");
    // The probe for silent nodes begins by looking each one up on the head.
    lab.hold("head", "getent");
    let settings = format!("sweep_every = '1h'\nread_timeout = '10m'\n{}", ssh_config_that_counts(&lab, folder.path()));
    let service = Service::on(&lab, &settings).await;
    let storm = service.found("not-responding").await;
    assert_eq!((service.incidents().await.len(), items(&storm.read().await["nodes"]).len()), (1, 2000));
    lab.wait_until_held("head", "getent").await;

    // Thirty more, each drained with a reason of its own, over two sweeps.
    for wave in ["10 24", "25 39"] {
        let drain = "scontrol update NodeName=gone20$n State=DRAIN Reason=\"fault $(echo $n | tr 0-9 a-j)\"";
        lab.sh("head", &format!("for n in $(seq {wave}); do {drain}; done"));
        service.sweep().await;
    }
    assert_eq!(service.incidents().await.len(), 1 + 10 + 1);
    let at_work = "SELECT count(*) FROM runs WHERE background AND lease_until > now()";
    until_counted(&service, at_work, 4).await;

    let browser = service.signed_in(Role::Operator).await;
    for page in ["/", "/incidents", &storm.page(), "/clusters/lab/nodes/gone2000"] {
        browser.get(page).await.expect(200);
    }
    drain(&service, "node02").await.carry_out("drain").await;
    assert_eq!(service.open(json!({"nodes": "node01"})).await.step("vitals", "done").await["certainty"], "found");
    until_counted(&service, at_work, 4).await;

    lab.release("head", "getent");
    storm.step("ladder", "done").await;
    until_counted(&service, "SELECT count(*) FROM runs WHERE status = 'active'", 0).await;
    let log = fs::read_to_string(folder.path().join("logins")).unwrap();
    let (mut logins, mut open, mut most_open) = (Vec::new(), 0, 0);
    for (change, node) in log.lines().filter_map(|line| line.split_once(' ')) {
        open += change.parse::<i32>().unwrap();
        most_open = most_open.max(open);
        logins.extend((change == "1").then_some(node));
    }
    assert!(most_open <= 6, "{most_open} logins at once");
    let asked = BTreeSet::from_iter(&logins).len();
    assert!((200..=230).contains(&asked), "{asked} nodes were asked");
    // Slurm marks the nodes as silent in its own time, and then the question is read again. One such reading may
    // be under way.
    let readings = 2 + service.count("SELECT max((notes->>'readings')::bigint) FROM watches").await;
    assert!(logins.len() < 400 * readings as usize, "{} logins in {readings} readings", logins.len());
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_hung_cluster_holds_up_no_other() {
    let lab = Lab::slurm();
    lab.sh("head", "touch /run/hang");
    let hang = "read_timeout = '10m'\nsetup = 'while [ -e /run/hang ]; do sleep 1; done; exit'";
    let config = lab.config("") + &lab.config(hang).replace("clusters.lab", "clusters.hung");
    let service = Service::with_config(&config).await;
    for job in 1..=20 {
        service.open(json!({"cluster": "hung", "jobs": job.to_string()})).await;
    }
    let stuck = "SELECT count(*) FROM runs JOIN incidents ON incidents.id = incident_id
                 WHERE cluster = 'hung' AND lease_until > now()";
    until_counted(&service, stuck, 16).await;
    let browser = service.signed_in(Role::Viewer).await;
    let mut look_ups = tokio::task::JoinSet::new();
    for browser in vec![browser.clone(); 9] {
        look_ups.spawn(async move { browser.get("/clusters/hung/tasks/occupancy").await.text() });
    }
    assert_has(look_ups.join_next().await.unwrap().unwrap(), "Too many look-ups");

    service.sweep().await;
    assert_has(browser.look_up("occupancy").await, "0 of 12 cores");
    drain(&service, "node02").await.carry_out("drain").await;
    browser.get("/").await.expect(200);
    assert_eq!(service.count(stuck).await, 16);
    assert_eq!(service.count("SELECT count(*) FROM sweeps WHERE cluster = 'hung' AND lease_until > now()").await, 1);
    lab.sh("head", "rm /run/hang");
    look_ups.join_all().await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_run_that_a_person_ends_or_touches_leaves_the_background() {
    let lab = Lab::slurm();
    lab.sh("head", "scontrol update NodeName=node03 State=DOWN Reason='Node unexpectedly rebooted'");
    lab.intercept("head", "getent", "echo held >/run/held-getent; sleep 600");
    let service = Service::on(&lab, "sweep_every = '1h'\nread_timeout = '10m'").await;
    let case = service.found("not-responding").await;
    lab.wait_until_held("head", "getent").await;
    case.abandon().await.expect(204);
    eventually("the probe is dropped", async || containing(service.log(), "dropped a probe")).await;

    lab.release("head", "getent");
    case.start("undrain", json!({})).await;
    case.step("decide", "waiting").await;
    service.sql("UPDATE runs SET background = true").await;
    case.answer("decide", json!({"choice": "resume", "cause": "a cable"})).await;
    assert_eq!(service.count("SELECT count(*) FROM runs WHERE NOT background").await, 2);
}
