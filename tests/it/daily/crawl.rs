//! Each kind of page passes axe, and fits a laptop and a phone. `NODETRIAGE_SCREENSHOTS` names a folder for pictures.

use std::collections::{HashSet, VecDeque};

use regex::Regex;

use super::*;

/// Returns what is wrong with the page that the browser shows.
pub async fn check(browser: &Browser, name: &str) -> Vec<String> {
    let mut faults = browser.violations().await;
    for (size, width) in [("phone", 390), ("laptop", 1280)] {
        browser.resize(width).await;
        faults.extend(browser.scrolls_sideways().await.then(|| format!("it scrolls sideways on a {size}")));
        if let Some(folder) = std::env::var_os("NODETRIAGE_SCREENSHOTS") {
            let file = format!("{}-{size}.png", name.replace(|c: char| !c.is_alphanumeric(), "-").trim_matches('-'));
            std::fs::write(std::path::Path::new(&folder).join(file), browser.screenshot().await).unwrap();
        }
    }
    faults.into_iter().map(|fault| format!("{name}: {fault}")).collect()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn every_page_that_a_link_leads_to_with_600_nodes() {
    let service = large_cluster().await;
    service.sql("UPDATE users SET role = 'admin' WHERE name = 'operator'").await;
    let browser = Browser::on(&service).await;
    let (mut waiting, mut seen, mut faults) =
        (VecDeque::from(["/", "/search?q=user7"].map(String::from)), HashSet::new(), Vec::new());
    let (particular, file) =
        (Regex::new(r"[0-9]+|[?#].*|(/runbooks|/tasks)/.*").unwrap(), Regex::new(r"\.[a-z]+$|/raw|vendor").unwrap());
    while let Some(path) = waiting.pop_front() {
        let kind = particular
            .replace_all(&path, "${1}0")
            .trim_end_matches('0')
            .replace("s/0", "s/one")
            .replace("incidents/", "incident/")
            + if path.contains("/runbooks/") { "/one" } else { "" };
        if !file.is_match(kind.as_str()) && seen.insert(kind.clone()) {
            browser.go(&path).await;
            waiting.extend(browser.links().await);
            faults.extend(check(&browser, &format!("page{kind}")).await);
        }
    }
    assert!(faults.is_empty() && seen.len() >= 21, "{faults:#?} among {seen:?}");
}

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn a_question_a_confirmation_a_mail_and_a_paste() {
    let lab = Lab::slurm();
    lab.run(&["stage", "drained", "node02"]);
    let service = Service::on(&lab, "[site]\nname = 'Lab'\nmail_to = 'list@example.org'").await;
    let case = service.found("drained").await;
    case.step("decide", "waiting").await;
    let browser = Browser::on(&service).await;
    browser.shows("#open", "Recommended: ").await;
    let mut faults = check(&browser, "overview").await;
    browser.go(&case.page()).await;
    faults.extend(check(&browser, "question").await);
    browser.press("Continue").await;
    browser.shows(".current", "State=RESUME").await;
    faults.extend(check(&browser, "confirmation").await);
    let mail = case.post("/mail", json!({})).await.expect(201).json();
    service.task("drain", json!({"nodes": "node03", "reason": "a new cable"})).await.carry_out("drain").await;
    for (name, path) in [("mail", format!("{}/mail/{}", case.page(), mail["draft"])), ("changes", "/register".into())] {
        browser.go(&path).await;
        faults.extend(check(&browser, name).await);
    }
    browser.go("/paste").await;
    browser.fill("main textarea", "NODELIST NODES PARTITION STATE\nn1 1 main* inval\nn3 1 main* down*\n").await;
    browser.click("main button.primary").await;
    browser.shows("main", "slurmd -C").await;
    faults.extend(check(&browser, "paste").await);
    assert!(faults.is_empty(), "{faults:#?}");
}
