//! What people record about incidents.

use nodetriage::for_tests::Role;
use reqwest::{Method, multipart};

use crate::support::*;

#[tokio::test]
async fn details_cause_and_status_are_recorded_as_people_type_them() {
    let service = Service::offline().await;
    let (case, browser) =
        (service.open(json!({"jobs": " 7,\r\n8 7", "cluster": "LAB "})).await, service.signed_in(Role::Operator).await);
    let post =
        async |form: &str, fields: &[(&str, &str)]| browser.form(&format!("{}/{form}", case.page()), fields).await;
    post("details", &[("severity", " HIGH"), ("owner", "Lead"), ("ticket", "javascript:alert(1)")]).await.expect(303);
    post("cause", &[("cause", "a loop\r\nin the job"), ("category", "User job"), ("fault", "not ours")])
        .await
        .expect(303);

    let incident = case.read().await;
    let recorded = ["jobs", "severity", "owner", "cause", "category", "fault"].map(|field| &incident[field]);
    assert_eq!(json!(recorded), json!([["7", "8"], "high", "lead", "a loop\nin the job", "user-job", "not-ours"]));
    assert!(!browser.get(&case.page()).await.text().contains("href=\"javascript"));

    let other = service.open(json!({"jobs": "9"})).await;
    let ids = [case.id, other.id].map(|id| id.to_string());
    browser
        .form("/incidents/resolve", &[("id", &ids[0]), ("id", &ids[1]), ("resolution", "both gone")])
        .await
        .expect(303);
    assert_has(other.timeline().await, "operator Resolved: both gone");
    assert_eq!(
        (case.read().await["status"].clone(), case.ended().await),
        (json!("resolved"), vec![json!("abandoned")])
    );
    post("reopen", &[]).await.expect(303);
    assert_eq!(case.read().await["status"], "open");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn editing_the_details_keeps_what_a_colleague_has_set_meanwhile() {
    let service = Service::offline().await;
    let (case, browser) = (service.open(json!({"jobs": "7"})).await, Browser::without_scripts(&service).await);
    let stored = async || {
        let incident = case.read().await;
        json!(["title", "owner", "ticket"].map(|field| &incident[field]))
    };
    let edit = async |title: &str, colleagues: Value| {
        browser.go(&case.page()).await;
        browser.click("#edit summary").await;
        browser.fill("#edit [name=title]", title).await;
        case.post("/details", colleagues).await.expect(204);
        browser.click("#edit button").await;
    };

    edit("Mine", json!({"owner": "lead", "ticket": "T-1"})).await;
    browser.shows("h1", "Mine").await;
    assert_eq!(stored().await, json!(["Mine", "lead", "T-1"]));

    service.sql("UPDATE users SET disabled = true WHERE name = 'lead'").await;
    edit("Mine again", json!({"title": "Theirs", "ticket": "T-2"})).await;
    browser.shows("[role=alert]", "Title: Theirs").await;
    assert_eq!(stored().await, json!(["Theirs", "lead", "T-2"]));
    browser.click("#edit button").await;
    browser.shows("h1", "Mine again").await;
    assert_eq!(stored().await, json!(["Mine again", "lead", "T-2"]));
}

#[tokio::test]
async fn a_refused_form_comes_back_with_what_was_typed() {
    let service = Service::offline().await;
    let browser = service.signed_in(Role::Operator).await;
    for (nodes, jobs, cause) in [
        ("n[1-", "", "without its ]"),
        ("n[1-999999999]", "", "more than 100000"),
        ("n7", "", "no node named n7"),
        ("", "--all", "not the id of one job"),
    ] {
        let fields = [("cluster", "lab"), ("nodes", nodes), ("jobs", jobs), ("note", "my long note")];
        let page = browser.form("/incidents/new", &fields).await.expect(422).text();
        assert_has(&page, cause);
        assert_has(&page, "name=\"note\" rows=\"4\">my long note</textarea>");
    }
    let page = browser
        .form("/incidents/1/details", &[("title", "my title"), ("known_until", "1/2/2999")])
        .await
        .expect(422)
        .text();
    assert_has(&page, "2999-01-02 or 2999-02-01");
    assert_has(&page, "value=\"my title\"");

    assert_has(
        browser.form("/incidents/1/notes", &[("note", &"x".repeat(1_100_000))]).await.expect(413).text(),
        "1 MiB",
    );
    let file = multipart::Form::new().part("file", multipart::Part::bytes(vec![b'x'; 10 << 20]).file_name("big"));
    assert_has(
        Reply::to(browser.request(Method::POST, "/incidents/1/upload").multipart(file)).await.expect(413).text(),
        "10 MiB",
    );
    service.sql("UPDATE sessions SET expires_at = now()").await;
    assert_has(
        browser.form("/incidents/1/notes", &[("note", "my long note")]).await.expect(401).text(),
        "my long note",
    );
}

#[tokio::test]
async fn the_list_is_paged_and_filtered() {
    let service = Service::offline().await;
    service
        .sql(
            "INSERT INTO incidents (cluster, scheduler, kind, title, severity, nodes, jobs, opened_by, resolved_at)
             SELECT 'gone', 'slurm', 'drained', 't', 'low', '{n1}', '{}', 'x', CASE WHEN n <= 9 THEN now() END FROM generate_series(1, 69) n",
        )
        .await;
    let api = service.api(Role::Viewer);
    let first = api.get("/api/v1/incidents?status=open").await.json();
    let second = api.get(first["next"].as_str().unwrap()).await.json();
    assert_eq!(
        (items(&first["incidents"]).len(), items(&second["incidents"]).len(), &second["next"]),
        (50, 11, &Value::Null)
    );
    assert_eq!(items(&api.get("/api/v1/incidents?status=resolved&node=N1").await.json()["incidents"]).len(), 9);
    assert_has(&api.get("/api/v1/incidents?status=shut").await.expect(422).json()["error"], "must be open");
    api.get("/api/v1/incidents/999/evidence").await.expect(404);
    service.signed_in(Role::Viewer).await.get("/incidents/5").await.expect(200);
}

#[tokio::test]
async fn an_older_page_does_not_replace_a_colleagues_cause_unsaid() {
    let service = Service::offline().await;
    let case = service.found("sweep-failed").await;
    let (pages, url) = (service.signed_in(Role::Operator).await, format!("{}/cause", case.page()));
    assert_has(pages.get(&case.page()).await.text(), "name=\"was_cause\" value=\"\"");
    case.post("/cause", json!({"cause": "a switch\nin rack 4"})).await.expect(204);
    let refused = pages.form(&url, &[("cause", "the firewall"), ("was_cause", "")]).await.expect(409).text();
    ["Someone has recorded a cause", "the firewall"].iter().for_each(|part| assert_has(&refused, part));
    pages.form(&url, &[("cause", "the firewall"), ("was_cause", "a switch\r\nin rack 4")]).await.expect(303);
    assert_eq!(case.read().await["cause"], "the firewall");
}
