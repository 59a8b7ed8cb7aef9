//! `nodetriage read`, and the page that does the same.

use std::{io::Write, process::Stdio};

use nodetriage::for_tests::Role;
use reqwest::{Method, multipart};

use crate::support::*;

const LOW_MEMORY: &str = include_str!("../fixtures/slurm/low-memory.txt");

#[test]
fn read_needs_no_configuration_or_database() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("nodetriage.toml"), "not TOML").unwrap();
    std::fs::write(folder.path().join("saved"), LOW_MEMORY).unwrap();
    let run = |arguments: &[&str], input: &str| {
        let mut command = nodetriage(folder.path());
        command.arg("read").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let read: Value = serde_json::from_str(&run(&["--json", "saved"], "").1).unwrap();
    let seen = json!([read["kind"], read["records"][0]["memory_mb"], read["findings"][0]["kind"]]);
    assert_eq!(seen, json!(["scontrol-show-node", 3850, "low-memory"]));

    let (understood, said) = run(&[], &format!("{LOW_MEMORY}Thanks\x1b]0;x\n"));
    assert!(understood && said.contains("node03 registered less memory") && !said.contains('\x1b'), "{said}");
    assert_has(said, "Line 19 is not read");
    let (understood, said) = run(&["--json", "-"], "Thanks\n");
    assert!(!understood && said.contains("sinfo -R") && said.contains("dmidecode"), "{said}");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
}

async fn send(browser: &Client, path: &str, fields: &[(&'static str, &str)]) -> Reply {
    let form = fields.iter().fold(multipart::Form::new(), |form, (name, value)| form.text(*name, (*value).to_owned()));
    Reply::to(browser.request(Method::POST, path).multipart(form)).await
}

fn kept(page: &str) -> &str {
    page.split_once("name=\"kept\" value=\"").unwrap().1.split('"').next().unwrap()
}

#[tokio::test]
async fn with_no_cluster_a_paste_becomes_an_incident_and_a_refusal_loses_nothing() {
    let service = Service::with_config("").await;
    let browser = service.signed_in(Role::Operator).await;
    assert_has(browser.get("/").await.text(), "/paste\">Paste and diagnose");
    let refused = send(&browser, "/paste", &[("output", "my own words")]).await.expect(422).text();
    assert!(refused.contains("not recognised") && refused.contains("my own words</textarea>"), "{refused}");

    let file = format!("{}<script>x</script>\r\n", LOW_MEMORY.replace('\n', "\r\n"));
    let page = send(&browser, "/paste", &[("output", "stale"), ("file", &file)]).await.expect(200).text();
    for wanted in ["node03 registered less memory", "<code>slurmd -C</code>", "<td>3850</td>", "1 line not read"] {
        assert_has(&page, wanted);
    }
    assert!(!page.contains("<script>x") && service.incidents().await.is_empty());

    let open = async |cluster| {
        let fields = [("kept", kept(&page)), ("cluster", cluster), ("finding", "0"), ("note", "from a mail")];
        send(&browser, "/paste/incident", &fields).await
    };
    let refused = open("far/away").await.expect(422).text();
    assert!(kept(&refused) == kept(&page) && refused.contains("value=\"far/away\"") && refused.contains("from a mail"));
    let opened = open("far").await.expect(303);
    let shown = browser.get(opened.header("location")).await.expect(200).text();
    assert!(shown.contains("not in the configuration") && !shown.contains("/clusters/far"), "{shown}");

    let incident = service.incidents().await.remove(0);
    let seen = ["cluster", "scheduler", "kind", "nodes"].map(|field| &incident[field]);
    assert_eq!(json!(seen), json!(["far", "slurm", "low-memory", ["node03"]]));
    let entry = shown.split_once("/evidence/").unwrap().1.split('"').next().unwrap();
    let raw = browser.get(&format!("/incidents/{}/evidence/{entry}/raw", incident["id"])).await;
    assert_eq!(raw.expect(200).text(), file);
    assert_has(browser.get(&format!("/incidents/{}/report.txt", incident["id"])).await.expect(200).text(), "node03");
}

#[tokio::test]
async fn a_configured_cluster_is_not_contacted_and_takes_only_its_schedulers_output() {
    let service = Service::offline().await;
    let (browser, runs) = (service.signed_in(Role::Operator).await, "SELECT count(*) FROM runs");
    let before = service.count(runs).await;
    let open = async |text: &str| {
        let kept = hex::encode(text);
        send(&browser, "/paste/incident", &[("kept", &kept), ("cluster", " LAB"), ("finding", "0")]).await
    };
    assert_has(open("n1    offline    fan\n").await.expect(422).text(), "lab runs slurm, but this is output of torque");
    assert_has(browser.get(open(LOW_MEMORY).await.expect(303).header("location")).await.text(), "Start a runbook");
    assert_eq!(service.count(runs).await, before);
}

#[tokio::test]
async fn a_double_click_opens_one_incident() {
    let service = Service::with_config("").await;
    let (operator, lead) = (service.signed_in(Role::Operator).await, service.signed_in(Role::Lead).await);
    let kept = hex::encode(LOW_MEMORY);
    let open = async |browser, note| {
        let fields = [("kept", &*kept), ("cluster", "far"), ("finding", "0"), ("note", note)];
        send(browser, "/paste/incident", &fields).await.expect(303).header("location").to_owned()
    };
    let clicks = futures_util::future::join_all((0..4).map(|_| open(&operator, "from a mail"))).await;
    assert_eq!(clicks, [(); 4].map(|()| clicks[0].clone()));
    assert_eq!(service.incidents().await.len(), 1);

    // Neither other words nor a colleague's are lost, and a resolved incident is not the answer.
    open(&operator, "from another mail").await;
    open(&lead, "from a mail").await;
    assert_has(service.case(&json!(1)).timeline().await, "operator from another mail\nlead Pasted");
    service.case(&json!(1)).post("/resolve", json!({})).await.expect(204);
    open(&operator, "from a mail").await;
    assert_eq!(service.count("SELECT count(*) FROM incidents").await, 2);
}
