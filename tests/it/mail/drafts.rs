//! Editing, sending, stopping and discarding a draft.

use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;

use super::{Desk, field_on, hash_on, shows};
use crate::support::*;

#[tokio::test]
#[ignore = "needs Chromium and aiosmtpd"]
async fn an_edit_is_previewed_once_and_then_sent() {
    let desk = Desk::new().await;
    let browser = Browser::on(&desk.service).await;
    browser.go(&desk.draft().await).await;
    browser.click("[name=list][value=uscms]").await;
    browser.fill("[name=body]", "An edited text.").await;
    browser.press("Send").await;
    browser.shows("[role=alert]", "Read the new preview, then send").await;
    browser.shows(".preview", "An edited text.").await;
    assert_eq!(desk.queued().await, 0);

    browser.press("Send").await;
    assert_eq!(desk.server.mail(1).await["body"].as_str().unwrap().trim_end(), "An edited text.");
}

#[tokio::test]
#[ignore = "needs Chromium and aiosmtpd"]
async fn an_open_page_never_sends_a_colleagues_line_unseen() {
    let desk = Desk::new().await;
    let (draft, browser) = (desk.draft().await, Browser::on(&desk.service).await);
    desk.submit(&draft, "save", "uscms", "Mine.").await.expect(303);
    browser.go(&draft).await;
    desk.submit(&draft, "save", "uscms", "Mine. And a colleague's.").await.expect(303);

    browser.shows("#delivery", "This mail has changed since you opened it").await;
    assert_eq!(browser.value("[name=body]").await, "Mine.");
    browser.press("Send").await;
    browser.shows("[role=alert]", "nothing was saved or sent").await;
    browser.shows(".preview", "And a colleague's.").await;
    assert_eq!(desk.queued().await, 0);

    desk.case.post("/resolve", json!({"resolution": "A cable."})).await.expect(204);
    browser.shows("#delivery", "Resolved: A cable.").await;
    browser.press("Send").await;
    browser.shows("[role=alert]", "Check that the text is still true").await;
    browser.press("Send").await;
    assert_has(&desk.server.mail(1).await["body"], "And a colleague's.");
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn an_older_page_cannot_undo_a_colleagues_removal() {
    let desk = Desk::new().await;
    let (draft, pages) = (desk.draft().await, &desk.pages);
    desk.submit(&draft, "save", "uscms", "Get in with swordfish.").await.expect(303);
    let older = hash_on(&pages.get(&draft).await.text());
    desk.submit(&draft, "save", "uscms", "Ask us how to get in.").await.expect(303);

    let fields = [("list", "uscms"), ("subject", "My subject"), ("body", "Get in with swordfish."), ("hash", &older)];
    for action in ["send", "save", "download"] {
        let page = pages.form(&format!("{draft}/{action}"), &fields).await.expect(409).text();
        assert_has(&page, "required>\nAsk us how to get in.</textarea>");
        assert_has(&page, "readonly rows=\"3\">\nGet in with swordfish.</textarea>");
        assert_has(&page, "My subject");
    }
    assert_eq!(desk.service.count("SELECT count(*) FROM drafts WHERE body ~ 'swordfish'").await, 0);
    assert_eq!(desk.queued().await, 0);

    // Nor is an edit dropped in silence once the colleague has sent the mail.
    desk.submit(&draft, "send", "uscms", "Ask us how to get in.").await.expect(303);
    let page = pages.form(&format!("{draft}/send"), &fields).await.expect(409).text();
    assert_has(&page, "has been sent");
    assert_has(&page, "Get in with swordfish.</textarea>");
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn a_draft_warns_of_what_has_happened_since_it_was_written() {
    let desk = Desk::new().await;
    let (draft, pages) = (desk.draft().await, &desk.pages);
    desk.submit(&draft, "save", "uscms", "Status: open").await.expect(303);
    desk.case.post("/flag", json!({"flagged": true})).await.expect(204);
    let before = pages.get(&draft).await.text();
    assert!(!before.contains("since this mail was written"));
    desk.case.post("/resolve", json!({"resolution": "A cable."})).await.expect(204);
    assert_has(pages.get(&desk.case.page()).await.text(), "since this mail was written");

    let submit = async |action: &str, page: &str| {
        let (hash, seen) = (hash_on(page), field_on(page, "seen"));
        let fields =
            [("list", "uscms"), ("subject", "Job 7"), ("body", "Status: open"), ("hash", &hash), ("seen", &seen)];
        pages.form(&format!("{draft}/{action}"), &fields).await
    };
    submit("download", &before).await.expect(409);
    let warned = submit("send", &before).await.expect(409).text();
    assert_has(&warned, "Resolved: A cable.");
    assert_eq!(desk.queued().await, 0);
    assert_has(submit("download", &warned).await.expect(200).text(), "X-Unsent: 1");
    submit("send", &warned).await.expect(303);
    assert!(!pages.get(&desk.draft().await).await.text().contains("since this mail was written"));
}

#[tokio::test]
#[ignore = "needs Chromium and aiosmtpd"]
async fn waiting_mail_can_be_stopped_and_discard_asks_without_scripts() {
    let desk = Desk::new().await;
    let (draft, browser) = (desk.draft().await, Browser::without_scripts(&desk.service).await);
    desk.submit(&draft, "save", "slow", "Too hasty.").await.expect(303);
    desk.submit(&draft, "send", "slow", "Too hasty.").await.expect(303);
    shows(&desk.pages, &draft, "greylisted").await;
    browser.go(&draft).await;
    browser.press("Stop this mail").await;
    shows(&desk.pages, &draft, "It was stopped by operator").await;
    assert_has(desk.case.timeline().await, "operator Stopped the mail “Job 7” to busy@example.org.");

    std::fs::write(desk.server.folder.path().join("free"), "").unwrap();
    desk.service.sql("UPDATE outbox SET due_at = now()").await;
    desk.submit(&draft, "save", "slow", "On second thought.").await.expect(303);
    desk.submit(&draft, "send", "slow", "On second thought.").await.expect(303);
    shows(&desk.pages, &draft, "250 kept").await;
    let mail = desk.server.mail(1).await;
    assert_has(&mail["body"], "On second thought.");
    assert_eq!((desk.server.count(), mail["headers"].get("In-Reply-To")), (1, None));
    assert_has(desk.pages.form(&format!("{draft}/stop"), &[]).await.expect(409).text(), "too late");

    browser.go(&desk.draft().await).await;
    browser.click("#discard summary").await;
    browser.shows("#discard", "This cannot be undone").await;
    assert_eq!(desk.service.count("SELECT count(*) FROM drafts").await, 2);
    browser.press("Discard the draft").await;
    browser.shows("#about", "Details").await;
    assert_eq!(desk.service.count("SELECT count(*) FROM drafts").await, 1);
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn a_stop_in_the_middle_of_a_try_claims_nothing_before_the_server_has_answered() {
    let desk = Desk::new().await;
    for (list, end) in [("slow", "It was stopped by operator"), ("uscms", "It was too late when operator stopped it")] {
        let draft = desk.draft().await;
        desk.submit(&draft, "save", list, "Hello").await.expect(303);
        desk.server.signal(Signal::SIGSTOP);
        desk.submit(&draft, "send", list, "Hello").await.expect(303);
        let tried = async || match desk.service.count("SELECT count(*) FROM outbox WHERE tries = 0").await {
            0 => Ok(()),
            _ => Err(String::new()),
        };
        eventually("the courier has taken it", tried).await;
        desk.pages.form(&format!("{draft}/stop"), &[]).await.expect(303);
        assert_has(desk.pages.get(&draft).await.text(), "may still arrive");
        desk.server.signal(Signal::SIGCONT);
        shows(&desk.pages, &draft, end).await;
    }
    assert_eq!(
        (desk.server.count(), desk.server.mail(1).await["headers"]["To"].as_str()),
        (1, Some("uscms-list@example.org"))
    );
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn a_purge_stops_waiting_mail() {
    let desk = Desk::new().await;
    let draft = desk.draft().await;
    desk.submit(&draft, "save", "slow", "Hello").await.expect(303);
    desk.submit(&draft, "send", "slow", "Hello").await.expect(303);
    let purge = format!("{}/evidence/{}/purge", desk.case.page(), desk.case.evidence().await[0]["id"]);
    desk.service.signed_in(Role::Admin).await.form(&purge, &[("reason", "a secret")]).await.expect(303);
    shows(&desk.pages, &draft, "It was stopped by a purge").await;
    assert_eq!(desk.service.count("SELECT count(payload) FROM outbox").await, 0);
}
