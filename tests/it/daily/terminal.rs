use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use nodetriage::for_tests::Role;

use crate::support::*;

fn with_access(mut command: Command, service: &Service) -> Command {
    command.env("NODETRIAGE_URL", &service.url).env("NODETRIAGE_TOKEN", service.token(Role::Operator));
    command
}

/// Without a terminal. Returns what it has printed.
fn run(service: &Service, line: &str, status: i32) -> String {
    let output = with_access(service.command(), service).args(line.split(' ')).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_script_needs_yes_and_yes_never_covers_a_lost_job() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node01", "cms001"]);
    let service = Service::on(&lab, "").await;
    assert_has(run(&service, "drain node02 loud fan", 3), "scontrol update NodeName=node02");
    assert_eq!(lab.node_state("node02"), "IDLE");
    run(&service, "drain node02 loud fan --yes", 0);
    service.sweep().await;
    assert_has(run(&service, "nodes --out", 0), "loud fan");
    assert_has(run(&service, "ask all uptime", 0), "3 of 3 nodes answered");
    assert_has(run(&service, &format!("why {job}"), 0), "has not ended");
    run(&service, "note 1 It rattles", 3);
    run(&service, "note 1 It rattles --yes", 0);
    let resumed: Value = run(&service, "resume node02 --yes --json", 0).parse().unwrap();
    assert_has(&resumed["timeline"], "It rattles");
    assert_eq!(lab.node_state("node02"), "IDLE");
    run(&service, "show 999", 1);

    let case = service.open(json!({"jobs": job})).await;
    case.post("/cause", json!({"cause": "it loops"})).await.expect(204);
    let refused = run(&service, &format!("run end-jobs jobs={job} how=cancel --yes"), 3);
    assert_has(refused, &format!("LOST: job {job} of cms001"));
    assert_eq!(lab.job_state(&job), "RUNNING");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn work_goes_through_an_incident_at_a_real_terminal() {
    let lab = Lab::slurm();
    lab.drain("node02", "fan \u{1b}[2J");
    let service = Service::on(&lab, "").await;
    service.found("drained").await.step("decide", "waiting").await;
    assert_has(run(&service, "incidents", 0), "node02");

    let screen = service.file("screen");
    let line = format!("{} work 1", env!("CARGO_BIN_EXE_nodetriage"));
    let mut script = with_access(Command::new("script"), &service);
    script.args(["--quiet", "--return", "--flush", "--command", &line, "/dev/null"]);
    let mut terminal = script.stdin(Stdio::piped()).stdout(fs::File::create(&screen).unwrap()).spawn().unwrap();
    let mut keys = terminal.stdin.take().unwrap();
    for (prompt, typed) in [("Type a number", "resume"), ("What is the cause?", "a dusty fan"), ("Go on? [y/N]", "y")] {
        eventually(prompt, async || containing(fs::read_to_string(&screen).unwrap(), prompt)).await;
        assert_has(lab.node_state("node02"), "DRAIN");
        writeln!(keys, "{typed}").unwrap();
    }
    let status =
        eventually("it ends", async || terminal.try_wait().unwrap().ok_or(fs::read_to_string(&screen).unwrap())).await;
    assert!(status.success() && terminal.wait().is_ok());
    let shown = fs::read_to_string(&screen).unwrap();
    assert!(shown.contains("scontrol update NodeName=node02 State=RESUME") && !shown.contains('\u{1b}'), "{shown}");
    assert_eq!(lab.node_state("node02"), "IDLE");
}
