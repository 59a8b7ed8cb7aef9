//! The operator's work in a real browser. Slurm itself is asked for the outcome.

use nodetriage::for_tests::Role;

use crate::support::*;

const HOSTILE: &str = "<img src=x onerror=alert(1)> \"q\" 'é' $(touch /run/pwned) `touch /run/pwned`";

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn a_drained_node_goes_from_sweep_to_report_and_keeps_its_job() {
    let lab = Lab::slurm();
    let job = lab.run(&["stage", "drained", "node02"]);
    let start = format!("squeue -h -j {job} -o '%T %S %N'");
    let before = lab.sh("head", &start);
    lab.count_changes();
    let service = Service::on(&lab, "[site]\nname = 'T2_Test'\nmail_to = 'list@example.org'").await;
    let browser = Browser::on(&service).await;

    browser.shows(".tiles .is-draining", "node02").await;
    browser.press("node02 drained: fan 3 alarm").await;
    let diagnosis = browser.shows(".diagnosis", "agrees with /etc/slurm/slurm.conf").await;
    for fact in ["Set by root", "1 job on node02", "slurmd answers on node02"] {
        assert_has(&diagnosis, fact);
    }
    browser.shows(".current", "Record the cause").await;
    assert_has(browser.value(".current [name=cause]").await, "fan 3 alarm");
    browser.fill(".current [name=cause]", "Ventilateur 3 remplacé").await;
    browser.click(".current option[value=hardware]").await;
    browser.click(".current option[value=ours]").await;
    browser.press("Continue").await;

    let plan = browser.shows(".current", "scontrol update NodeName=node02 State=RESUME").await;
    assert_has(&plan, "root wrote “fan 3 alarm");
    assert_eq!(lab.changes(), "");
    browser.press("Confirm: Resume node02").await;
    browser.press("Resolve the incident").await;
    browser.shows(".settled", "Reopen").await;

    assert_eq!(lab.changes(), "scontrol update NodeName=node02 State=RESUME");
    assert_eq!((lab.node_state("node02"), lab.sh("head", &start)), ("MIXED".into(), before));
    service.sweep().await;
    assert_eq!(service.incidents().await, [] as [Value; 0]);

    browser.press("Report as text").await;
    let text = std::fs::read_to_string(browser.downloaded("incident-1.txt").await).unwrap();
    for fact in ["Ventilateur 3 remplacé", "The fault lies with this site", "State=RESUME"] {
        assert_has(&text, fact);
    }
    assert_has(&text, service.case(&json!(1)).read().await["chain_head"].as_str().unwrap());
    assert!(text.lines().all(|line| line.chars().count() <= 72), "{text}");
    browser.press("Report as a mail draft").await;
    let mail = parse_mail(&browser.downloaded("incident-1.eml").await);
    assert_eq!(mail["body"].as_str().unwrap().replace("\r\n", "\n").trim_end(), text.trim_end());
    assert_eq!(mail["headers"]["To"], "list@example.org");
    assert_has(&mail["headers"]["Subject"], "[T2_Test] node02 drained");
}

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn hostile_text_stays_text_while_a_job_is_cancelled() {
    let lab = Lab::slurm();
    let name = format!("--job-name={HOSTILE}\n999|root|RUNNING|node02\nJobId=999 JobName=x");
    let job = lab.run(&["submit", "node02", "cms001", &name]);
    let neighbour = lab.run(&["submit", "node02", "bio003"]);
    lab.drain("node02", &format!("{HOSTILE}\nBcc: evil@example.org\n\nNodeName=node09 x\n   State=IDLE"));
    lab.sh("head", r#"scontrol update NodeName=node03 State=DRAIN Reason="$(printf 'caf\351')""#);
    let service = Service::on(&lab, "").await;
    let browser = Browser::on(&service).await;

    assert_eq!(browser.count(".tiles a").await, 3);
    browser.press("node02 drained").await;
    browser.shows("h1", HOSTILE).await;
    browser.shows(".diagnosis", "2 jobs on node02").await;
    browser.click(".current [value=cancel]").await;
    browser.click(&format!(".current [name=selected][value='{job}']")).await;
    browser.press("Continue").await;
    assert_has(browser.shows(".current", "Lost: 1 job").await, "cms001");
    browser.press(&format!("Confirm: Kill job {job}")).await;
    browser.press("Confirm: Resume node02").await;
    browser.shows("[data-step=closing], .settled", "Back in service: node02").await;

    assert_eq!((lab.job_state(&job), lab.job_state(&neighbour)), ("CANCELLED".into(), "RUNNING".into()));
    assert_eq!(lab.node_state("node02"), "MIXED");
    let results = browser.shows("#results", "processed 1000 of 48210 events").await;
    assert_has(&results, &format!("event-loop-{job}"));
    assert!(!results.contains(&format!("event-loop-{neighbour}")));
    assert_eq!(browser.count("main img").await, 0);

    let incidents = service.incidents().await;
    let about =
        |node: &str| service.case(&incidents.iter().find(|incident| incident["nodes"][0] == node).unwrap()["id"]);
    std::fs::write(service.file("mail"), about("node02").get("/report.eml").await.bytes).unwrap();
    assert!(parse_mail(&service.file("mail"))["headers"].get("Bcc").is_none());
    assert!(!about("node02").get("/report.txt").await.text().contains("processed 1000"));
    let viewer = service.signed_in(Role::Viewer).await.get(&about("node02").page()).await.expect(200).text();
    assert!(!viewer.contains("processed 1000") && !viewer.contains("event-loop"));

    let latin1 = about("node03");
    assert_has(&latin1.read().await["title"], "caf\u{fffd}");
    latin1.answer("decide", json!({"choice": "resume", "cause": "none"})).await;
    latin1.carry_out("resume").await;
    let task = service.task("drain", json!({"nodes": "node01", "reason": HOSTILE})).await;
    task.carry_out("drain").await;
    assert_has(lab.sh("head", "sinfo -h -n node01 -o %E"), HOSTILE);
    assert_eq!(lab.sh("head", "ls /run | grep -c pwned || true"), "0");
}

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn drain_and_resume_work_from_the_node_page_without_scripts() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "").await;
    let browser = Browser::without_scripts(&service).await;
    let case = service.case(&json!(1));

    browser.press("node03").await;
    browser.fill("[name=reason]", "swap a disk").await;
    browser.press("Drain…").await;
    browser.shows("h1", "Drain nodes: node03").await;
    case.step("drain", "waiting").await;
    browser.go(&case.page()).await;
    browser.press("Confirm: Drain node03").await;
    case.step("drain", "done").await;
    assert_eq!(lab.node_state("node03"), "IDLE+DRAIN");

    service.sweep().await;
    browser.go("/clusters/lab/nodes/node03").await;
    browser.shows("#node", "Temporary changes in force").await;
    browser.press("Resume…").await;
    case.step("resume", "waiting").await;
    browser.go(&case.page()).await;
    browser.press("Confirm: Resume node03").await;
    case.step("resume", "done").await;
    assert_eq!(lab.node_state("node03"), "IDLE");
    case.phase("resolved").await;
    assert_eq!(service.count("SELECT count(*) FROM incidents WHERE kind <> 'sweep-failed'").await, 1);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_live_update_does_not_wipe_what_is_being_typed() {
    let service = Service::offline().await;
    let case = service.open(json!({"jobs": "7"})).await;
    case.step("record", "failed").await;
    let browser = Browser::on(&service).await;
    browser.go(&case.page()).await;
    browser.click(".current summary").await;
    browser.fill(".current [name=reason]", "half a thought").await;
    browser.click("h1").await;

    case.abandon().await.expect(204);
    browser.shows("#entries", "Abandoned").await;
    assert_eq!(browser.value(".current [name=reason]").await, "half a thought");
    browser.click(".current details button").await;
    browser.shows("[role=alert]", "The run has moved on").await;
    assert_eq!(browser.value("[role=alert] textarea").await, "half a thought");
}

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn check_again_keeps_what_was_typed_into_a_confirmation() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    let service = Service::on(&lab, "").await;
    let case = service.task("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
    case.step("end_jobs", "waiting").await;
    let browser = Browser::on(&service).await;
    browser.go(&case.page()).await;
    browser.fill(".current [name=cause]", "typed before").await;
    browser.press("Check again").await;
    browser.press(&format!("Confirm: Kill job {job}")).await;
    case.step("end_jobs", "done").await;
    assert_eq!(case.read().await["cause"], "typed before");
}
