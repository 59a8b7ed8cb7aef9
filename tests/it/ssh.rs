//! The SSH layer against real sshd.

use std::time::Duration;

use nodetriage::for_tests::{AttemptId, Config, Host, Place, Progress, Reply, Ssh, Trouble};

use crate::support::{Lab, assert_has};

fn connect(lab: &Lab, settings: &str) -> Ssh {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lab.config(settings)).unwrap();
    Ssh::new(&Config::load(file.path(), &["slurm"]).unwrap().clusters[0]).unwrap()
}

fn host(name: &str) -> Host {
    name.parse().unwrap()
}

async fn read(ssh: &Ssh, name: &str, script: &str) -> Reply {
    ssh.read(&host(name), script, 1000).await
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_route_reaches_a_node_as_root_or_through_sudo_and_tcsh() {
    let lab = Lab::without_scheduler();
    let head_only = format!("ssh.config_file = '{}/ssh_config.head-only'", lab.run(&["dir"]));
    assert_eq!(read(&connect(&lab, &head_only), "node01", "true").await.trouble, Some(Trouble::Unreachable));
    for route in
        [String::new(), format!("ssh.route = 'jump'\n{head_only}"), format!("ssh.route = 'via-head'\n{head_only}")]
    {
        for account in ["", "ssh.user = 'triage'\nssh.sudo = true"] {
            let ssh = connect(&lab, &format!("{route}\n{account}\nsetup = 'echo noise; SITE=t2'"));
            let reply = read(
                &ssh,
                "node01",
                "printf '%s \\377' \"$(hostname) $(id -un) $SITE $LC_ALL\"; echo oops >&2; exit 127",
            )
            .await;
            let seen = (reply.stdout, reply.stderr, reply.exit_status, reply.trouble);
            assert_eq!(
                seen,
                (b"node01 root t2 C \xff".to_vec(), b"oops\n".to_vec(), Some(127), None),
                "{route} {account}"
            );
            assert_eq!(read(&ssh, "node09", "true").await.trouble, Some(Trouble::Unreachable), "{route} {account}");
            ssh.close().await;
        }
    }
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_refusal_is_named() {
    let lab = Lab::without_scheduler();
    let folder = tempfile::tempdir().unwrap();
    let (keys, careless) = (folder.path().join("known_hosts"), folder.path().join("config"));
    let known = std::fs::read_to_string(format!("{}/known_hosts", lab.run(&["dir"]))).unwrap();
    std::fs::write(&keys, known.lines().next().unwrap().replace("head", "node01")).unwrap();
    std::fs::write(&careless, format!("StrictHostKeyChecking no\nInclude {}/ssh_config", lab.run(&["dir"]))).unwrap();
    let wrong_keys = format!("ssh.known_hosts_file = {keys:?}\nssh.config_file = {careless:?}");
    lab.sh("head", "sed -i /node02/d /etc/ssh/ssh_known_hosts");
    for (settings, node, trouble) in [
        (wrong_keys.as_str(), "node01", Trouble::HostKey),
        (&wrong_keys, "node02", Trouble::HostKey),
        ("ssh.route = 'via-head'", "node02", Trouble::HostKey),
        ("ssh.user = 'cms001'", "node01", Trouble::LoginRefused),
        ("ssh.user = 'nosudo'\nssh.sudo = true", "node01", Trouble::SudoRefused),
        ("setup = '. /no/such/setup.sh'", "node01", Trouble::ShellFailed),
    ] {
        assert_eq!(read(&connect(&lab, settings), node, "true").await.trouble, Some(trouble), "{settings}");
    }
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn hung_and_endless_reads_end_and_leave_the_connection_usable() {
    let lab = Lab::without_scheduler();
    lab.run(&["stage", "hung-mount", "node01"]);
    let ssh = connect(&lab, "read_timeout = '4s'");
    let script = "echo $SSH_CONNECTION";
    let connection = read(&ssh, "node01", script).await.stdout;
    for reply in
        futures_util::future::join_all((0..12).map(|_| read(&ssh, "node01", "echo so far; ls /mnt/hung"))).await
    {
        assert_eq!((reply.trouble, reply.stdout), (Some(Trouble::TimedOut), b"so far\n".to_vec()));
    }
    assert_eq!(read(&ssh, "node01", "sleep 777").await.trouble, Some(Trouble::TimedOut));
    assert_eq!(lab.sh("node01", "pgrep -cf '^sleep 777' || true"), "0");
    let long = read(&ssh, "node01", "seq 1000000").await;
    assert!(
        long.trouble == Some(Trouble::TooLong) && long.stdout.len() < 1100 && long.stdout.ends_with(b"\n1000000\n")
    );
    assert_eq!(read(&ssh, "node01", "echo half; kill -KILL 0").await.trouble, Some(Trouble::CutOff));
    for reply in futures_util::future::join_all((0..40).map(|_| read(&ssh, "node01", script))).await {
        assert_eq!(reply.stdout, connection);
    }
    lab.run(&["reboot", "node01"]);
    assert_eq!(read(&ssh, "node01", "echo back").await.stdout, b"back\n");
}

#[tokio::test]
#[ignore = "needs the lab"]
#[expect(clippy::disallowed_methods, reason = "the tickets themselves are under test")]
async fn a_ticket_runs_once_in_its_life_and_never_on_a_read_only_cluster() {
    let lab = Lab::without_scheduler();
    let (ssh, node) = (connect(&lab, "ssh.route = 'via-head'"), host("node01"));
    let arm = async |word: &str, life| {
        let id = AttemptId::random();
        ssh.arm(&node, &id, &format!("echo {word} >>/run/ran"), Duration::from_secs(life)).await.unwrap();
        id
    };
    let (raced, judged, expired, refused) =
        (arm("raced", 600).await, arm("judged", 600).await, arm("expired", 0).await, arm("refused", 600).await);
    let judge =
        async |id: &AttemptId| Progress::of(&read(&ssh, "node01", &id.progress(Place::Head, true).script()).await);

    futures_util::future::join_all((0..6).map(|_| ssh.fire(&node, &raced))).await;
    assert_eq!(judge(&judged).await, Some(Progress::NeverRan));
    ssh.fire(&node, &judged).await;
    lab.wait_for(
        "node01",
        &format!("[ $(cut -d. -f1 /proc/uptime) -gt $(cat /run/nodetriage/*{expired}/ticket) ] && echo late"),
        "late",
    )
    .await;
    ssh.fire(&node, &expired).await;
    lab.wait_for("node01", &format!("ls /run/nodetriage/*{expired}"), "void").await;
    assert_has(connect(&lab, "allow_changes = false").fire(&node, &refused).await.problem("").unwrap(), "read-only");

    assert_eq!(judge(&raced).await, Some(Progress::Done));
    assert_eq!(judge(&AttemptId::random()).await, Some(Progress::Unknown));
    assert_eq!(lab.sh("node01", "cat /run/ran"), "raced");
}
