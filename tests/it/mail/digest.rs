//! The meeting digest, where a site has several lists.

use super::{Desk, shows};
use crate::support::*;

#[tokio::test]
#[ignore = "needs Chromium and aiosmtpd"]
async fn the_digest_goes_to_the_chosen_list_also_after_it_has_changed() {
    let desk = Desk::new().await;
    desk.case.post("/flag", json!({"flagged": true})).await.expect(204);
    let browser = Browser::on(&desk.service).await;
    browser.go("/digest?from=2000-01-01").await;
    browser.click("option[value=uscms]").await;
    browser.press("Download as a mail draft").await;
    assert_eq!(parse_mail(&browser.downloaded("digest.eml").await)["headers"]["To"], "uscms-list@example.org");
    browser.press("Send to the list").await;
    assert_eq!(desk.server.mail(1).await["headers"]["X-Envelope-To"], "uscms-list@example.org");
    browser.shows("#delivery", "Sent").await;

    browser.go("/digest?from=2000-01-01").await;
    browser.click("option[value=uscms]").await;
    desk.case.post("/cause", json!({"cause": "A loose cable."})).await.expect(204);
    browser.press("Send to the list").await;
    browser.shows("[role=alert]", "The digest has changed").await;
    browser.press("Send to the list").await;
    let mail = desk.server.mail(2).await;
    assert_eq!(mail["headers"]["X-Envelope-To"], "uscms-list@example.org");
    assert_has(&mail["body"], "A loose cable.");
    assert_has(&mail["body"], "opened from 2000-01-01");
}

#[tokio::test]
#[ignore = "needs Chromium and aiosmtpd"]
async fn a_waiting_digest_can_be_stopped_after_the_meeting() {
    let desk = Desk::new().await;
    desk.case.post("/flag", json!({"flagged": true})).await.expect(204);
    let browser = Browser::on(&desk.service).await;
    browser.go("/digest?list=slow").await;
    browser.press("Send to the list").await;
    browser.shows("#delivery", "greylisted").await;
    browser.press("Mark as presented").await;
    browser.shows("main", "Nothing is flagged").await;
    browser.press("Stop this mail").await;

    shows(&desk.pages, &desk.case.page(), "Stopped the mail").await;
    let stopped = async || match desk.service.count("SELECT count(*) FROM outbox WHERE state = 'stopped'").await {
        1 => Ok(()),
        other => Err(other.to_string()),
    };
    eventually("it has left the queue", stopped).await;
    assert!(!desk.pages.get("/notices").await.text().contains("greylisted"));
}
