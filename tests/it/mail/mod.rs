//! Reports, letters and notices, through a real mail server.

mod digest;
mod drafts;
mod report;

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;
use regex::Regex;

use crate::support::*;

const OFFLINE: &str = "[clusters.lab]\nscheduler = 'slurm'\nhead = 'head'\nssh.config_file = 'no_ssh'\n";

/// An incident on a site with three lists. The server puts off mail for the one named `slow`.
struct Desk {
    server: MailServer,
    service: Service,
    case: Case,
    pages: Client,
}

impl Desk {
    async fn new() -> Self {
        let server = MailServer::start("starttls");
        let lists = "lists.all = 'public@example.org'\nlists.slow = 'busy@example.org'\n";
        let service = Service::with_config(&(server.config().await + lists + OFFLINE)).await;
        let (case, pages) = (service.open(json!({"jobs": "7"})).await, service.signed_in(Role::Operator).await);
        // From here on, only the test adds to the timeline.
        case.step("record", "failed").await;
        Self { server, service, case, pages }
    }

    /// Drafts the report, and returns the draft's page.
    async fn draft(&self) -> String {
        self.pages.form(&format!("{}/report", self.case.page()), &[]).await.expect(303).header("location").into()
    }

    /// From a page that was loaded just now.
    async fn submit(&self, draft: &str, action: &str, list: &str, body: &str) -> Reply {
        let hash = hash_on(&self.pages.get(draft).await.text());
        let fields = [("list", list), ("subject", "Job 7"), ("body", body), ("hash", &hash)];
        self.pages.form(&format!("{draft}/{action}"), &fields).await
    }

    async fn queued(&self) -> i64 {
        self.service.count("SELECT count(*) FROM outbox").await
    }
}

fn field_on(page: &str, name: &str) -> String {
    Regex::new(&format!(r#"name="{name}" value="(\w+)""#)).unwrap().captures(page).unwrap()[1].into()
}

fn hash_on(page: &str) -> String {
    field_on(page, "hash")
}

async fn shows(pages: &Client, path: &str, wanted: &str) {
    eventually(wanted, async || containing(pages.get(path).await.text(), wanted)).await;
}

#[tokio::test]
#[ignore = "needs the lab, Chromium and aiosmtpd"]
async fn a_fault_that_is_not_ours_reaches_the_list_without_its_secrets() {
    let (lab, server) = (Lab::with("htcondor"), MailServer::start("starttls"));
    let script = "#!/bin/bash\necho \"connecting with $SITE_LOGIN\"; env; cat .job.ad | tail -n 3 >&2; grep -h Plant .job.ad >&2\n\
                  echo ClusterId = 1 >&2; echo 'não foi possível abrir entrada.root' >&2; exec /usr/local/bin/analysis-job blocked";
    lab.write("head", "/usr/local/bin/leaky-job", script);
    lab.run(&["stage", "hung-mount", "node02"]);
    let environment = "environment = \"SITE_LOGIN=PLANTED-in-the-environment X509_KEY=PLANTED-key\"";
    lab.run(&[
        "submit",
        "node02",
        "cms001",
        "executable = /usr/local/bin/leaky-job",
        environment,
        "+Plant = \"PLANTED-attribute\"",
    ]);
    lab.run(&["stage", "high-load", "node02"]);
    let cluster = lab.config("checks.settle_for = '1s'\nchecks.sample_gap = '3s'");
    let service = Service::with_config(&(server.config().await + &cluster)).await;
    let case = service.found("high-load").await;
    case.step("decide", "waiting").await;
    assert_has(case.raw_evidence().await, "connecting with PLANTED-in-the-environment");
    let hostile = [("title", "Sobrecarga em São Paulo\r\nBcc: evil@example.org\r\n\r\n=?utf-8?q?x?=")];
    service.signed_in(Role::Operator).await.form(&format!("{}/details", case.page()), &hostile).await.expect(303);

    let browser = Browser::on(&service).await;
    browser.go(&case.page()).await;
    browser.fill(".current [name=cause]", "O servidor de armazenamento não responde; token=PLANTED-typed").await;
    browser.click(".current option[value=not-ours]").await;
    browser.click(".current [name=choice][value=leave]").await;
    browser.press("Continue").await;
    browser.shows(".draft", "Jobs overload").await;
    browser.go(&format!("{}/report", case.page())).await;
    assert!(!browser.shows("main", "Excerpts to quote").await.contains("PLANTED"));
    for place in [1, 2] {
        browser.click(&format!(".excerpts label:nth-of-type({place}) input")).await;
    }
    browser.fill("[name=request]", "Por favor, corrijam o acesso à entrada.").await;
    browser.press("Edit and send…").await;
    browser.click("[name=list][value=uscms]").await;
    browser.press("Save and preview").await;
    let shown = browser.shows(".preview", "uscms-list@example.org").await;
    browser.press("Send").await;
    browser.shows("#delivery", "250 kept").await;

    let first = server.mail(1).await;
    let (headers, body) = (&first["headers"], first["body"].as_str().unwrap());
    assert_has(&shown, body.trim_end());
    assert_eq!(
        [&headers["X-Envelope-To"], &headers["From"]],
        ["uscms-list@example.org", "Operações <ops@example.org>"]
    );
    assert_eq!(headers["Subject"], "[T2_BR_São_Paulo] Sobrecarga em São Paulo Bcc: evil@example.org = ?utf-8?q?x?=");
    assert!(headers.get("Bcc").is_none() && !first.to_string().contains("PLANTED"), "{first:#}");
    for told in
        ["não foi possível abrir entrada.root", "não responde", "acesso à entrada", "of cms001", "blocked on I/O"]
    {
        assert_has(body.split_whitespace().collect::<Vec<_>>().join(" "), told);
    }
    assert!(body.lines().all(|line| line.chars().count() <= 72 || line.starts_with("      ")), "{body}");
    let viewer = service.api(Role::Viewer);
    assert!(!viewer.get(&format!("/api/v1{}", case.page())).await.text().contains("entrada.root"));
    viewer.get(&format!("/api/v1{}/drafts/2", case.page())).await.expect(403);
    viewer.get(&format!("/api/v1{}/report.txt?excerpt=1", case.page())).await.expect(403);

    let (operator, admin) = (service.signed_in(Role::Operator).await, service.signed_in(Role::Admin).await);
    let edit = [("subject", "s"), ("body", "PLANTED-in-the-environment"), ("list", "uscms")];
    operator.form(&format!("{}/mail/1/save", case.page()), &edit).await.expect(303);
    assert!(!viewer.get(&format!("/api/v1{}", case.page())).await.text().contains("PLANTED-in-the"));

    case.post("/resolve", json!({"resolution": "A fila está limpa."})).await.expect(204);
    browser.go(&case.page()).await;
    browser.press("Write the closing mail…").await;
    browser.press("Edit and send…").await;
    browser.shows(".preview", "Re: [T2").await;
    browser.press("Send").await;
    let closing = server.mail(2).await;
    assert_eq!([&closing["headers"]["In-Reply-To"], &closing["headers"]["References"]], [&headers["Message-ID"]; 2]);
    assert_has(&closing["body"], "A fila está limpa.");

    browser.go("/digest").await;
    browser.press("Send to the list").await;
    assert_has(&server.mail(3).await["body"], "não responde");
    browser.shows("#delivery", "Sent").await;
    browser.press("Mark as presented").await;
    browser.shows("main", "Nothing is flagged").await;
    browser.go("/digest?from=2000-01-01").await;
    browser.shows("article", "presented").await;

    // Without the job's records, the redactor no longer knows the value.
    let records = sqlx::query_scalar(
        "SELECT id FROM entry_bytes JOIN entries ON id = entry_id WHERE position('Environment' IN stdout) > 0 AND incident_id = $1",
    );
    let records: Vec<i64> = records.bind(case.id).fetch_all(service.db()).await.unwrap();
    for entry in records {
        admin.form(&format!("{}/evidence/{entry}/purge", case.page()), &[("reason", "a secret")]).await.expect(303);
    }
    assert_has(operator.get(&format!("{}/report", case.page())).await.text(), "None is offered");
    assert_eq!(service.count("SELECT count(*) FROM drafts WHERE body ~ 'PLANTED-in-the|entrada.root'").await, 0);
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn the_outbox_shows_a_refusal_retries_across_a_crash_and_sends_once() {
    let server = MailServer::start("tls");
    let lists = "lists.closed = 'refuse@example.org'\nlists.slow = 'busy@example.org'\n";
    let mut service = Service::with_config(&(server.config().await + lists + OFFLINE)).await;
    let case = service.open(json!({"jobs": "7"})).await;
    let pages = service.signed_in(Role::Operator).await;
    let draft = pages.form(&format!("{}/report", case.page()), &[]).await.expect(303).header("location").to_owned();
    let submit = async |action: &str, list: &str, body: &str| {
        let hash = hash_on(&pages.get(&draft).await.text());
        let fields = [("list", list), ("subject", "Job 7"), ("body", body), ("hash", &hash)];
        pages.form(&format!("{draft}/{action}"), &fields).await
    };

    assert_has(submit("send", "closed", "not previewed").await.expect(409).text(), "not previewed");
    submit("save", "elsewhere@example.org", "x").await.expect(422);
    let long = "é ".repeat(15_000);
    submit("save", "closed", &long).await.expect(303);
    assert_has(submit("send", "closed", &long).await.expect(422).text(), "40 KB");
    assert_eq!(service.count("SELECT count(*) FROM outbox").await, 0);

    submit("save", "closed", "Hello").await.expect(303);
    submit("send", "closed", "Hello").await.expect(303);
    shows(&pages, &case.page(), "only members may post to this list").await;

    submit("save", "slow", "Hello").await.expect(303);
    let (hash, send) = (hash_on(&pages.get(&draft).await.text()), format!("{draft}/send"));
    let fields = [("list", "slow"), ("subject", "Job 7"), ("body", "Hello"), ("hash", &hash)];
    let clicks = tokio::join!(pages.form(&send, &fields), pages.form(&send, &fields));
    assert_eq!([clicks.0.status, clicks.1.status], [303, 303]);
    shows(&pages, &draft, "greylisted").await;
    service.stop(Signal::SIGKILL);
    std::fs::write(server.folder.path().join("free"), "").unwrap();
    service.sql("UPDATE outbox SET due_at = now()").await;
    service.start().await;
    shows(&pages, &draft, "250 kept").await;
    pages.form(&send, &fields).await.expect(303);
    assert_eq!((server.count(), service.count("SELECT count(*) FROM outbox WHERE state <> 'refused'").await), (1, 1));
    let kept: Vec<u8> = sqlx::query_scalar(
        "SELECT stdout FROM entry_bytes JOIN entries ON id = entry_id WHERE kind = 'mail' ORDER BY id DESC",
    )
    .fetch_one(service.db())
    .await
    .unwrap();
    assert_has(String::from_utf8(kept).unwrap(), server.mail(1).await["headers"]["Message-ID"].as_str().unwrap());
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn the_morning_mail_goes_once_and_says_what_waits() {
    let server = MailServer::start("starttls");
    let mut service = Service::with_config(&(server.config().await + OFFLINE)).await;
    service.found("sweep-failed").await;
    let morning = (chrono::Utc::now() - chrono::TimeDelta::minutes(1)).format("%H:%M");
    let notices = format!("[notices]\nmail = ['oncall@example.org']\nkinds = ['approval']\nmorning_at = '{morning}'\n");
    std::fs::write(service.file("nodetriage.toml"), server.config().await + &notices + OFFLINE).unwrap();
    service.stop(Signal::SIGTERM);
    service.start().await;
    let mail = server.mail(1).await;
    assert_eq!(mail["headers"]["Subject"], "[T2_BR_São_Paulo] The night, and what waits for you");
    assert_has(&mail["body"], "1 incident opened and policies repaired 0 nodes");
    assert_has(&mail["body"], r"Waits for a person\n\n- lab: The cluster lab cannot be read");

    // The round that sends this notice has also looked at the morning.
    service
        .sql(
            "UPDATE notices SET dispatched_at = '2001-01-01';
              INSERT INTO notices (incident_id, kind, text) VALUES (1, 'approval', 'Look')",
        )
        .await;
    assert_has(&server.mail(2).await["body"], "Look");
    assert_eq!(service.count("SELECT count(*) FROM outbox WHERE key LIKE 'morning %'").await, 1);
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn a_program_sends_the_mail_that_it_was_shown_and_only_once() {
    let server = MailServer::start("starttls");
    let config = server.config().await.replace("[site]\n", "[site]\nmail_to = 'usual@example.org'\n");
    let service = Service::with_config(&(config + OFFLINE)).await;
    let case = service.open(json!({"jobs": "7"})).await;
    case.step("record", "failed").await;
    let shown = case.post("/mail", json!({})).await.expect(201).json();
    let send = async |hash: &Value| case.post(&format!("/mail/{}/send", shown["draft"]), json!({"hash": hash})).await;
    send(&json!("of another text")).await.expect(409);
    send(&shown["hash"]).await.expect(204);
    assert_eq!(server.mail(1).await["headers"]["To"], "usual@example.org");
    send(&shown["hash"]).await;
    assert_eq!(service.count("SELECT count(*) FROM outbox").await, 1);
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn notices_go_by_mail_and_webhook_and_a_storm_is_one_summary() {
    let calls = Arc::new(Mutex::new(Vec::<Value>::new()));
    let seen = calls.clone();
    let hook = async move |axum::Json(body): axum::Json<Value>| {
        let mut calls = seen.lock().unwrap();
        calls.push(body);
        if calls.len() == 1 { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/hooks/right", axum::routing::post(hook))).into_future(),
    );
    let server = MailServer::start("starttls");
    let notices = format!(
        "[notices]\nmail = ['oncall@example.org']\nat_most_every = '1h'\nkinds = ['Incident', 'ready']\n\
         webhooks = ['http://{address}/hooks/right', 'http://{address}/hooks/SECRET']\n"
    );
    let service = Service::with_config(&(server.config().await + &notices + OFFLINE)).await;
    let first = server.mail(1).await;
    assert_has(&first["headers"]["Subject"], "New incident: The cluster lab cannot be read");
    assert_eq!(first["headers"]["Auto-Submitted"], "auto-generated");
    let pages = service.signed_in(Role::Viewer).await;
    shows(&pages, "/notices", "404 Not Found").await;
    assert!(!pages.get("/notices").await.text().contains("SECRET"));

    for _ in 0..20 {
        service.sql("INSERT INTO notices (incident_id, kind, text) SELECT 1, kind, '<!channel> @all [a](b) password=PLANTED'
                     FROM generate_series(1, 5), unnest('{incident,stopped}'::text[]) kind").await;
    }
    service.sql("UPDATE notices SET dispatched_at = dispatched_at - interval '1 hour'").await;
    let summary = server.mail(2).await;
    assert_eq!(summary["headers"]["Subject"], "[T2_BR_São_Paulo] 100 new incidents");
    assert_has(&summary["body"], "and 85 more");
    let all = async || Some(calls.lock().unwrap().clone()).filter(|calls| calls.len() == 3).ok_or(String::new());
    let texts = json!(eventually("the webhook has had its retry and the summary", all).await).to_string();
    assert_eq!([texts.matches("cannot be read").count(), texts.matches("100 new incidents").count()], [2, 1]);
    assert!(["<!channel>", "@all", "](", "PLANTED"].iter().all(|markup| !texts.contains(markup)), "{texts}");
}

#[tokio::test]
async fn without_a_mail_server_a_sites_template_still_exports() {
    let template = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&template, "\u{feff}Prezados,\r\n\r\n{{ title }} ({{ incident.fault }})\r\n{{ cause }}\r\n")
        .unwrap();
    let service = Service::with_config(&format!("[mail]\nreport_template = {:?}\n{OFFLINE}", template.path())).await;
    let case = service.open(json!({"jobs": "7", "title": "{{ 6 * 7 }}"})).await;
    let expected =
        format!("Prezados,\n\nIncident {}: {{{{ 6 * 7 }}}} (unknown)\n  The cause is not recorded yet.\n", case.id);
    assert_eq!(case.get("/report.txt").await.text(), expected);
    assert_has(case.get("/report.md").await.text(), "## What we ask");

    let pages = service.signed_in(Role::Operator).await;
    let draft = pages.form(&format!("{}/report", case.page()), &[]).await.expect(303).header("location").to_owned();
    assert_has(pages.get(&draft).await.text(), "No mail server is configured");
    std::fs::write(service.file("mail"), case.get("/drafts/1").await.bytes).unwrap();
    let mail = parse_mail(&service.file("mail"));
    assert_eq!([&mail["headers"]["X-Unsent"], &mail["body"]], ["1", &expected]);
    assert_has(pages.get(&format!("{}/report/print", case.page())).await.text(), "<h2>Cause</h2>");
}
