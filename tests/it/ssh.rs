//! The SSH layer against real sshd.

use std::time::Duration;

use nodetriage::for_tests::{AttemptId, Config, Host, Mishap, Place, Progress, Reply, Ssh};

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

async fn ask(ssh: &Ssh, name: &str, script: &str) -> Reply {
    ssh.read_in_kept_shell(&host(name), script, 1000).await
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_route_reaches_a_node_as_root_or_through_sudo_and_tcsh() {
    let lab = Lab::without_scheduler();
    let head_only = format!("ssh.config_file = '{}/ssh_config.head-only'", lab.run(&["dir"]));
    assert_eq!(read(&connect(&lab, &head_only), "node01", "true").await.trouble, Some(Mishap::Unreachable));
    for route in
        [String::new(), format!("ssh.route = 'jump'\n{head_only}"), format!("ssh.route = 'via-head'\n{head_only}")]
    {
        for account in ["", "ssh.user = 'triage'\nssh.sudo = true"] {
            let ssh = connect(&lab, &format!("{route}\n{account}\nsetup = 'echo noise; SITE=t2'"));
            let script = "printf '%s \\377' \"$(hostname) $(id -un) $SITE $LC_ALL\"; echo oops >&2; exit 127";
            let fresh = read(&ssh, "node01", script).await;
            for reply in [fresh, ask(&ssh, "node01", script).await, ask(&ssh, "node01", script).await] {
                assert_eq!(
                    (reply.stdout, reply.stderr, reply.exit_status, reply.trouble),
                    (b"node01 root t2 C \xff".to_vec(), b"oops\n".to_vec(), Some(127), None),
                    "{route} {account}"
                );
            }
            for reply in [read(&ssh, "node09", "true").await, ask(&ssh, "node09", "true").await] {
                assert_eq!(reply.trouble, Some(Mishap::Unreachable), "{route} {account}");
            }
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
        (wrong_keys.as_str(), "node01", Mishap::HostKey),
        (&wrong_keys, "node02", Mishap::HostKey),
        ("ssh.route = 'via-head'", "node02", Mishap::HostKey),
        ("ssh.user = 'cms001'", "node01", Mishap::LoginRefused),
        ("ssh.user = 'nosudo'\nssh.sudo = true", "node01", Mishap::SudoRefused),
        ("setup = '. /no/such/setup.sh'", "node01", Mishap::ShellFailed),
    ] {
        assert_eq!(read(&connect(&lab, settings), node, "true").await.trouble, Some(trouble), "{settings}");
        assert_eq!(ask(&connect(&lab, settings), node, "true").await.trouble, Some(trouble), "{settings}");
    }
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn hung_and_endless_reads_end_and_leave_the_connection_usable() {
    let lab = Lab::without_scheduler();
    lab.run(&["stage", "hung-mount", "node01"]);
    let ssh = connect(&lab, "read_timeout = '8s'");
    let script = "echo $SSH_CONNECTION";
    let connection = read(&ssh, "node01", script).await.stdout;
    for reply in
        futures_util::future::join_all((0..12).map(|_| read(&ssh, "node01", "echo so far; ls /mnt/hung"))).await
    {
        assert_eq!((reply.trouble, reply.stdout), (Some(Mishap::TimedOut), b"so far\n".to_vec()));
    }
    assert_eq!(read(&ssh, "node01", "sleep 777").await.trouble, Some(Mishap::TimedOut));
    lab.wait_for("node01", "pgrep -f '^sleep 777' || echo none", "none").await;
    let long = read(&ssh, "node01", "seq 1000000").await;
    assert!(long.trouble == Some(Mishap::TooLong) && long.stdout.len() < 1100 && long.stdout.ends_with(b"\n1000000\n"));
    assert_eq!(read(&ssh, "node01", "echo half; kill -KILL 0").await.trouble, Some(Mishap::CutOff));
    for reply in futures_util::future::join_all((0..40).map(|_| read(&ssh, "node01", script))).await {
        assert_eq!(reply.stdout, connection);
    }
    lab.run(&["reboot", "node01"]);
    assert_eq!(read(&ssh, "node01", "echo back").await.stdout, b"back\n");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_kept_shell_serves_one_whole_answer_after_another_and_then_goes() {
    let lab = Lab::without_scheduler();
    lab.run(&["stage", "hung-mount", "node01"]);
    let ssh = connect(&lab, "read_timeout = '8s'");
    // The parent of `timeout`.
    let shell = async || {
        let reply = ask(&ssh, "node01", "ps -o ppid= $PPID").await;
        assert_eq!((reply.trouble, reply.stderr), (None, vec![]));
        String::from_utf8(reply.stdout).unwrap().trim().parse::<u32>().unwrap()
    };
    let gone = async |pid: u32| lab.wait_for("node01", &format!("[ -e /proc/{pid} ] || echo gone"), "gone").await;

    let first = shell().await;
    assert_eq!(ask(&ssh, "node01", "LEFT=over; cd /tmp; cat; exit 3").await.exit_status, Some(3));
    assert_eq!(ask(&ssh, "node01", "echo \"$LEFT$PWD\"").await.stdout, b"/root\n");
    assert_eq!(ask(&ssh, "node01", "seq 1000000").await.trouble, Some(Mishap::TooLong));
    assert_eq!(shell().await, first);

    for (script, trouble) in [
        ("echo so far; ls /mnt/hung", Mishap::TimedOut),
        ("echo so far; sleep 777", Mishap::TimedOut),
        ("echo so far; kill -KILL 0", Mishap::CutOff),
    ] {
        let (before, connection) = (shell().await, ask(&ssh, "node01", "echo $SSH_CONNECTION").await.stdout);
        let reply = ask(&ssh, "node01", script).await;
        assert_eq!((reply.trouble, reply.stdout), (Some(trouble), b"so far\n".to_vec()), "{script}");
        assert_ne!(shell().await, before, "{script}");
        assert_eq!(ask(&ssh, "node01", "echo $SSH_CONNECTION").await.stdout, connection, "{script}");
    }
    assert_eq!(lab.sh("node01", "pgrep -cf '^sleep 777' || true"), "0");

    let numbers = Vec::from_iter((0..40).map(|number| format!("echo {number}")));
    let replies = futures_util::future::join_all(numbers.iter().map(|script| ask(&ssh, "node01", script))).await;
    for (number, reply) in replies.into_iter().enumerate() {
        assert_eq!(reply.stdout, format!("{number}\n").into_bytes());
    }

    let killed = shell().await;
    lab.sh("node01", &format!("kill -KILL {killed}"));
    let idle = shell().await;
    read(&ssh, "node01", "true").await;
    gone(idle).await;
    let last = shell().await;
    ssh.close().await;
    gone(last).await;

    // Without an end to the wait for stderr, this would outlast the test.
    let quiet = connect(&lab, "setup = 'exec 2>/dev/null'\nread_timeout = '10m'");
    let reply = tokio::time::timeout(Duration::from_mins(2), ask(&quiet, "node01", "echo heard")).await.unwrap();
    assert_eq!((reply.trouble, reply.stdout), (None, b"heard\n".to_vec()));

    shell().await;
    lab.run(&["reboot", "node01"]);
    assert_eq!(ask(&ssh, "node01", "echo back").await.stdout, b"back\n");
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
