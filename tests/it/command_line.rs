use std::{fs, process::Stdio};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::support::*;

fn check(config: &str) -> (bool, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("nodetriage.toml"), config).unwrap();
    let output = nodetriage(folder.path()).arg("check").output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[tokio::test]
async fn with_nothing_set_up_it_runs_its_own_database_and_says_what_to_do() {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    let file = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap_or_default();
    fs::write(folder.path().join("nodetriage.toml"), "").unwrap();
    let service =
        nodetriage(folder.path()).args(["serve", "--address-file", "url"]).stderr(Stdio::piped()).spawn().unwrap();
    let client = Client::new(eventually("it answers", async || containing(file("url"), "\n")).await.trim(), None);
    let page = client.get(client.get("/").await.header("location")).await.text();
    assert!(page.contains("Add a cluster") && page.contains("nodetriage user add"), "{page}");

    // A second command shares the server, and leaves it running.
    assert!(nodetriage(folder.path()).args(["user", "list"]).status().unwrap().success());
    let postmaster = file("postgres/postmaster.pid").lines().next().unwrap().to_owned();
    kill(Pid::from_raw(postmaster.parse().unwrap()), Signal::SIGINT).unwrap();
    eventually("the database is started again", async || {
        let restarted = file("postgres/postmaster.pid").lines().next().is_some_and(|pid| pid != postmaster);
        if restarted && client.get("/healthz").await.status == 200 { Ok(()) } else { Err(String::new()) }
    })
    .await;

    kill(Pid::from_raw(service.id() as i32), Signal::SIGTERM).unwrap();
    let ended = service.wait_with_output().unwrap();
    assert!(ended.status.success() && file("postgres/postmaster.pid").is_empty());
    let log = String::from_utf8(ended.stderr).unwrap();
    assert!(
        log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).any(|line| line["message"] == "serving")
    );
    assert_eq!(unexpected_errors(&log, DATABASE_AWAY), [""; 0]);
}

#[test]
fn check_names_the_line_of_a_mistake() {
    let (sound, said) = check("[clusters.a]\nscheduler = 'slurm'\nhaed = 'head'\n");
    assert!(!sound && said.contains("nodetriage.toml:3: ") && said.contains("Did you mean `head`?"), "{said}");
}

#[test]
#[ignore = "needs the lab"]
fn check_tries_ssh_sudo_and_the_scheduler() {
    let lab = Lab::slurm();
    let (sound, said) = check(&lab.config("ssh.user = 'triage'\nssh.sudo = true"));
    assert!(sound && said.contains("3 nodes and 0 jobs") && said.contains("SSH reaches node01"), "{said}");
    let (sound, said) = check(&lab.config("ssh.user = 'nosudo'"));
    assert!(!sound && said.contains("ssh.sudo = true"), "{said}");
}

#[test]
fn a_reader_that_has_gone_is_no_failure() {
    let folder = tempfile::tempdir().unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ended = nodetriage(folder.path()).args(["runbook", "schema"]).stdout(writer).output().unwrap();
    assert_eq!((ended.status.code(), String::from_utf8(ended.stderr).unwrap()), (Some(0), String::new()));
}

#[test]
fn completions_and_man_pages_know_every_command() {
    let folder = tempfile::tempdir().unwrap();
    let script = nodetriage(folder.path()).args(["completions", "bash"]).output().unwrap().stdout;
    fs::write(folder.path().join("script"), script).unwrap();
    let complete = ". ./script; COMP_WORDS=(nodetriage host); COMP_CWORD=1; _nodetriage nodetriage host nodetriage";
    let mut bash = std::process::Command::new("bash");
    let offered = bash.args(["-c", &format!("{complete}; echo $COMPREPLY")]).current_dir(&folder).output().unwrap();
    assert_eq!(String::from_utf8(offered.stdout).unwrap(), "host-keys\n");

    assert!(nodetriage(folder.path()).args(["man", "man1"]).status().unwrap().success());
    assert_has(fs::read_to_string(folder.path().join("man1/nodetriage.1")).unwrap(), "nodetriage\\-serve(1)");
    assert_has(fs::read_to_string(folder.path().join("man1/nodetriage-user-add.1")).unwrap(), "\\-\\-role");
}
