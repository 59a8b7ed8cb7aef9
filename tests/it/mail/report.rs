//! What a report quotes, and what it keeps at the site.

use nodetriage::for_tests::Role;

use super::Desk;
use crate::support::*;

const OUTPUT: &str = "Using password PLANTED1 for user cms\n<password>PLANTED2</password>\ndb pass: PLANTED3\n\
    Server=db1;Pwd=PLANTED4;\ncurl -u name:PLANTED5 https://example.org/in\nsshpass -p PLANTED6 ssh node02\n\
    mysql -pPLANTED7 runs\nPLANTED8 is the password\ncannot open in.root\n";

#[tokio::test]
#[ignore = "needs Chromium and aiosmtpd"]
async fn the_preview_says_what_was_removed_and_a_download_has_what_is_ticked() {
    let desk = Desk::new().await;
    let processes = "  PID STAT COMMAND\n 4711 D    fetch cms PLANTED9\n";
    let node = include_str!("../../fixtures/slurm/low-memory.txt");
    for (title, text) in [("Output", OUTPUT), ("ps", processes), ("scontrol", node)] {
        desk.pages.form(&format!("{}/paste", desk.case.page()), &[("title", title), ("text", text)]).await.expect(303);
    }
    desk.case
        .post("/cause", json!({"cause": "It ran mysql -pPLANTED0 with a password that had expired."}))
        .await
        .expect(204);
    let browser = Browser::without_scripts(&desk.service).await;
    browser.go(&format!("{}/report", desk.case.page())).await;
    for place in 1..=3 {
        browser.click(&format!(".excerpts label:nth-of-type({place}) input")).await;
    }
    browser.fill("[name=request]", "Please change it.").await;
    browser.press("Download as text").await;
    let text = std::fs::read_to_string(browser.downloaded(&format!("incident-{}.txt", desk.case.id)).await).unwrap();
    assert!(!text.contains("PLANTED"), "{text}");
    for kept in [
        "Using password [removed] for user cms",
        "Server=db1;Pwd=[removed];",
        "NodeName=node03 Arch=x86_64",
        "curl -u name:[removed] https://example.org/in",
        "[held back]\n      cannot open in.root",
        "fetch [arguments removed]",
        "State=MIXED+DRAIN+INVALID_REG ThreadsPerCore=1",
        "with a password that had expired",
        "Please change it.",
    ] {
        assert_has(&text, kept);
    }

    for (button, heading) in [("Update the preview", "Report"), ("Edit and send…", "Mail")] {
        browser.press(button).await;
        browser.shows("h1", heading).await;
        let said = browser.shows(".removed", "8 values that could be a password").await;
        for more in ["the arguments of 1 command", "whole lines in 1 place", "can miss"] {
            assert_has(&said, more);
        }
        assert_eq!(browser.count(".preview mark").await, 10);
    }
    browser.click("[name=list][value=uscms]").await;
    browser.press("Save and preview").await;
    browser.shows(".preview", "uscms-list@example.org").await;
    browser.press("Send").await;
    assert_eq!(desk.server.mail(1).await["body"].as_str().unwrap().trim_end(), text.trim_end());
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn reasons_that_were_typed_for_colleagues_stay_out_of_the_report() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    let service = Service::on(&lab, "destroy_needs_approval = true").await;
    let first = service.task("drain", json!({"nodes": "node02", "reason": "a fan"})).await;
    first.carry_out("drain").await;
    let second = service.task("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
    let lead = Case { api: service.api(Role::Lead), ..second.clone() };
    for judge in [&lead, &second] {
        let step = second.step("end_jobs", "waiting").await;
        second.try_confirm(&step, json!({"cause": "a loop", "takeover": "PRIVATE: one\nPRIVATE"})).await.expect(204);
        judge.act(&step, "refuse", json!({"reason": "PRIVATE (plan 0): two\nPRIVATE"})).await.expect(204);
    }
    let entry = second.evidence().await[0]["id"].clone();
    let purge = format!("{}/evidence/{entry}/purge", second.page());
    service.signed_in(Role::Admin).await.form(&purge, &[("reason", "PRIVATE: three")]).await.expect(303);

    for (case, told) in
        [(&first, &["over from incident 1."][..]), (&second, &["Refused: Cancel", "Withdrawn: Cancel", "Purged the"])]
    {
        assert_has(case.timeline().await, "PRIVATE");
        for file in ["/report.txt", "/report.md"] {
            let report = case.get(file).await.text().split_whitespace().collect::<Vec<_>>().join(" ");
            assert!(!report.contains("PRIVATE"), "{report}");
            told.iter().for_each(|fact| assert_has(&report, fact));
        }
    }
}
