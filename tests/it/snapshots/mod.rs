//! What pages, reports and mail say about fixed stored data: the dumps of earlier releases, with rows added.

mod text;

use std::{fs, process::Command};

use chrono::{Days, NaiveDate, Utc};
use insta::assert_snapshot;
use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;
use regex::{Captures, Regex};

use crate::support::*;

/// Incident 1 asks about a drained node, 2 waits for a confirmation, and 3 has a drain in force.
const DRAINS: (&str, &str) = ("schema-4.sql", "2026-12-25");
/// Incident 1 is a maintenance and 2 a safe reboot, each at a question. The drain of 3 has failed.
const PLANNED_WORK: (&str, &str) = ("schema-13.sql", "2026-12-29");
/// Incident 1 is resolved, and we ended a job in it. Two nodes of incident 2 were drained a sweep apart.
const FOUND: (&str, &str) = ("schema-13-found.sql", "2026-12-29");

/// Somebody has resumed the node of incident 1 by hand.
const RESUMED: &str = r#"
    UPDATE findings SET cleared_at = '2026-12-25 22:10:00+00';
    UPDATE nodes SET node = node || '{"state": "idle", "flags": "IDLE", "closed": false, "reason": null}' WHERE name = 'node02';"#;

/// With leases that last, no sweep or worker touches what is stored.
const AT_REST: &str = "
    UPDATE sweeps SET lease_until = now() + '1 day', succeeded_at = now();
    UPDATE runs SET lease_until = now() + '1 day';";

struct Stored {
    service: Service,
    operator: Client,
}

impl Stored {
    /// `rows` is SQL for the dump's own schema. All of it is moved to the day before yesterday, so that nothing
    /// becomes overdue as the calendar goes on.
    async fn of((dump, written_on): (&str, &str), rows: &str, config: &str) -> Self {
        let cluster = "[clusters.lab]\nscheduler = 'slurm'\nhead = 'head'\nallow_changes = true\nsweep_every = '1h'\n";
        // With the cluster, this first start could already mail that its sweep has failed.
        let mut service = Service::with_config("").await;
        service.stop(Signal::SIGTERM);
        fs::write(service.file("nodetriage.toml"), format!("{config}\n{cluster}ssh.config_file = 'no_ssh'\n")).unwrap();
        let password: String = sqlx::query_scalar("SELECT password_hash FROM users WHERE name = 'operator'")
            .fetch_one(service.db())
            .await
            .unwrap();
        service.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await;
        let dump = fs::read_to_string(format!("{}/tests/fixtures/upgrade/{dump}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let all = format!(
            "{dump}\nSET search_path = public; UPDATE users SET password_hash = '{password}';\n{rows}\n{AT_REST}"
        );
        let shift = Utc::now().date_naive() - Days::new(2) - written_on.parse::<NaiveDate>().unwrap();
        let moved = |date: &Captures| (date[0].parse::<NaiveDate>().unwrap() + shift).to_string();
        let file = service.file("dump.sql");
        fs::write(&file, &*Regex::new(r"20\d\d-\d\d-\d\d").unwrap().replace_all(&all, moved)).unwrap();
        let mut load = Command::new("psql");
        let loaded =
            load.args(["-Xq", "-v", "ON_ERROR_STOP=1", &service.process().database_url(), "-f"]).arg(file).output();
        assert!(loaded.as_ref().unwrap().status.success(), "{loaded:?}");
        service.start().await;
        Self { operator: service.signed_in(Role::Operator).await, service }
    }

    async fn page(&self, path: &str) -> String {
        text::of_page(&self.operator.get(path).await.expect(200).text())
    }

    /// A paragraph is one line, because where it wraps depends on the length of what is masked.
    async fn report(&self, incident: u32) -> String {
        let report = self.operator.get(&format!("/incidents/{incident}/report.txt")).await.expect(200).text();
        text::masked(&text::unwrapped(&report))
    }
}

#[tokio::test]
async fn incidents_that_wait_for_a_person() {
    let stored = Stored::of(DRAINS, "", "").await;
    assert_snapshot!("overview", stored.page("/").await);
    assert_snapshot!("question", stored.page("/incidents/1").await);
    assert_snapshot!("question_report", stored.report(1).await);
    assert_snapshot!("confirmation", stored.page("/incidents/2").await);
    assert_snapshot!("in_force", stored.page("/incidents/3").await);
    assert_snapshot!("in_force_report", stored.report(3).await);
}

#[tokio::test]
async fn an_incident_that_clears_and_is_resolved() {
    let stored = Stored::of(DRAINS, RESUMED, "").await;
    stored.service.sql("UPDATE incidents SET cleared_at = now() WHERE id = 1").await;
    assert_snapshot!("cleared_overview", stored.page("/").await);
    assert_snapshot!("cleared", stored.page("/incidents/1").await);
    stored
        .operator
        .form("/incidents/1/cause", &[("cause", "A disk failed."), ("category", "hardware")])
        .await
        .expect(303);
    stored.operator.form("/incidents/1/resolve", &[("resolution", "The disk was replaced.")]).await.expect(303);
    assert_snapshot!("resolved", stored.page("/incidents/1").await);
    assert_snapshot!("resolved_report", stored.report(1).await);
}

#[tokio::test]
async fn planned_work_and_a_failed_step() {
    let stored = Stored::of(PLANNED_WORK, "", "").await;
    assert_snapshot!("planned_work_overview", stored.page("/").await);
    assert_snapshot!("reboot", stored.page("/incidents/2").await);
    assert_snapshot!("reboot_report", stored.report(2).await);
    assert_snapshot!("failed", stored.page("/incidents/3").await);
    assert_snapshot!("failed_report", stored.report(3).await);
}

#[tokio::test]
async fn an_ended_job_and_two_nodes_of_which_one_is_back() {
    let one_is_back = r#"
        UPDATE findings SET cleared_at = '2026-12-29 11:40:00+00' WHERE subject = 'node03';
        UPDATE nodes SET node = node || '{"state": "idle", "flags": "IDLE", "closed": false, "reason": null}' WHERE name = 'node03';"#;
    let stored = Stored::of(FOUND, one_is_back, "").await;
    assert_snapshot!("ended_job_report", stored.report(1).await);
    assert_snapshot!("one_is_back", stored.page("/incidents/2").await);
    assert_snapshot!("one_is_back_report", stored.report(2).await);
}

#[tokio::test]
async fn notices_by_mail() {
    let server = MailServer::start("starttls");
    let config = server.config().await + "[notices]\nmail = ['oncall@example.org']\n";
    let _stored = Stored::of(PLANNED_WORK, "", &config).await;
    let mail = server.mail(1).await;
    let (subject, body) = (mail["headers"]["Subject"].as_str().unwrap(), mail["body"].as_str().unwrap());
    assert_snapshot!("notice_mail", text::masked(&format!("Subject: {subject}\n\n{body}")));
}
