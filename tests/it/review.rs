//! What leads and admins do in the browser.

use nodetriage::for_tests::Role;
use regex::Regex;

use crate::support::*;

const NEW: &str = "a brand new secret";

#[tokio::test]
async fn a_lead_reviews_and_tracks_follow_ups() {
    let service = Service::offline().await;
    let case = service.found("sweep-failed").await;
    let (lead, operator) = (service.signed_in(Role::Lead).await, service.signed_in(Role::Operator).await);
    let [review, follow_ups] = ["review", "follow-ups"].map(|form| format!("{}/{form}", case.page()));
    let is_listed = async || lead.get("/review").await.text().contains(&format!("href=\"{}\"", case.page()));
    assert_has(lead.form(&review, &[("reviewed", "true"), ("note", "too soon")]).await.expect(409).text(), "too soon");
    lead.form(&review, &[("note", "Why so <b>late</b>?")]).await.expect(303);
    assert!(!is_listed().await);
    service
        .sql(
            "INSERT INTO entries (incident_id, position, at, actor, kind, summary, hash)
             VALUES (1, 999, now(), 'operator', 'waiver', 'the node was dark', '')",
        )
        .await;
    case.post("/resolve", json!({})).await.expect(204);
    assert_has(lead.get("/review").await.text(), "operator: the node was dark");
    assert_has(lead.get("/review/audit?topic=Waiver").await.text(), "the node was dark");

    lead.form(&review, &[("reviewed", "true")]).await.expect(303);
    lead.form(&review, &[("reviewed", "true")]).await.expect(409);
    assert!(!is_listed().await);
    let page = operator.get(&case.page()).await.text();
    assert!(page.contains("Reviewed by lead") && page.contains("Why so") && !page.contains("<b>"));
    operator.form(&format!("{}/reopen", case.page()), &[]).await.expect(303);
    case.post("/resolve", json!({})).await.expect(204);
    assert!(is_listed().await);

    let add =
        async |owner, due| lead.form(&follow_ups, &[("text", "Order a fan"), ("owner", owner), ("due", due)]).await;
    assert_has(add("viewer", "2020-01-15").await.expect(422).text(), "value=\"Order a fan\"");
    assert_has(add("admin", "1/2/2020").await.expect(422).text(), "could be");
    add(" Admin", "15.01.2020").await.expect(303);
    add("admin", "2020-01-15").await.expect(303);
    assert_eq!(service.count("SELECT count(*) FROM follow_ups").await, 1);
    assert_has(lead.get("/review").await.text(), "2020-01-15 <span class=\"badge is-overdue\">");
    let done = format!("{follow_ups}/1/done");
    operator.form(&done, &[("from_list", "false")]).await.expect(403);
    lead.form(&format!("{follow_ups}/1"), &[("owner", "operator"), ("due", "2999-01-01")]).await.expect(303);
    assert!(!lead.get("/review").await.text().contains("overdue"));
    operator.form(&done, &[("from_list", "false")]).await.expect(303);
    assert!(!lead.get("/review").await.text().contains("Order a fan"));
    assert_has(case.timeline().await, "operator Follow-up done: Order a fan");

    // Events of one instant, over several pages.
    service
        .sql(
            "INSERT INTO account_events (user_name, event, origin)
             SELECT 'viewer', 'token ' || n || ' issued', 'many' FROM generate_series(1, 120) n",
        )
        .await;
    let (token, older) =
        (Regex::new(r"token (\d+) issued").unwrap(), Regex::new(r#"href="(.*?)" rel="next""#).unwrap());
    let (mut next, mut shown) = (Some("/review/audit?who=Many".to_owned()), Vec::new());
    while let Some(path) = next {
        let page = lead.get(&path).await.expect(200).text();
        shown.extend(token.captures_iter(&page).map(|found| found[1].parse::<i32>().unwrap()));
        next = older.captures(&page).map(|found| found[1].replace("&#38;", "&"));
    }
    assert_eq!(shown, Vec::from_iter((1..=120).rev()));
    lead.get("/review/audit?before=x").await.expect(422);
}

#[tokio::test]
async fn admins_manage_accounts_and_everyone_their_own_password() {
    let service = Service::offline().await;
    let admin = service.signed_in(Role::Admin).await;
    let add = async |again| {
        admin
            .form("/accounts/add", &[("name", "Eve"), ("role", "admin"), ("password", NEW), ("password_again", again)])
            .await
    };
    let refused = add("a brand new secreT").await.expect(422).text();
    assert!(refused.contains("differ") && refused.contains("value=\"Eve\"") && !refused.contains("brand new"));
    assert_has(admin.form("/accounts/role", &[("name", "admin"), ("role", "lead")]).await.expect(409).text(), "last");
    admin.form("/accounts/status", &[("name", "admin"), ("disabled", "true")]).await.expect(409);
    add(NEW).await.expect(303);

    let issued = admin.form("/accounts/tokens", &[("name", "eve"), ("label", "cron")]).await.expect(200).text();
    let token = Regex::new("nt_[0-9a-f]{64}").unwrap().find(&issued).unwrap().as_str();
    assert!(!admin.get("/accounts").await.text().contains(token));
    let api = Client::new(&service.url, Some(token));
    api.get("/api/v1/incidents").await.expect(200);
    admin.form("/accounts/tokens/5/revoke", &[]).await.expect(303);
    api.get("/api/v1/incidents").await.expect(401);

    let (here, elsewhere) = (service.signed_in(Role::Viewer).await, service.signed_in(Role::Viewer).await);
    let change =
        async |old| here.form("/password", &[("old_password", old), ("password", NEW), ("password_again", NEW)]).await;
    let refused = change("a wrong guess").await.expect(422).text();
    assert!(!refused.contains("wrong guess") && !refused.contains(NEW));
    change(PASSWORD).await.expect(303);
    here.get("/").await.expect(200);
    elsewhere.get("/").await.expect(303);
    elsewhere.form("/login", &[("name", "viewer"), ("password", PASSWORD)]).await.expect(422);
    elsewhere.form("/login", &[("name", "viewer"), ("password", NEW)]).await.expect(303);
    admin.form("/accounts/password", &[("name", "lead"), ("password", NEW), ("password_again", NEW)]).await.expect(303);
    elsewhere.form("/login", &[("name", "lead"), ("password", NEW)]).await.expect(303);

    elsewhere.form("/login", &[("name", NEW), ("password", "")]).await.expect(422);
    let audit = admin.get("/review/audit?topic=sign-in").await.text();
    assert!(audit.contains("sign-in failed") && audit.contains("127.0.0.1") && !audit.contains(NEW));
    let audit = admin.get("/review/audit?topic=account&who=admin").await.text();
    for event in ["eve: added as admin", "eve: token 5 issued", "eve: token 5 revoked", "lead: password changed"] {
        assert_has(&audit, event);
    }
    assert!(!audit.contains("viewer: password changed"));

    // Each disables the other. Holding the table of events keeps both requests open until they overlap.
    let eve = Client::new(&service.url, None);
    eve.form("/login", &[("name", "eve"), ("password", NEW)]).await.expect(303);
    let mut hold = service.db().begin().await.unwrap();
    // Readers pass, or the one that copies the audit to the log would wait too.
    sqlx::query("LOCK TABLE account_events IN SHARE MODE").execute(&mut *hold).await.unwrap();
    let release = async {
        let waiting = async || service.count("SELECT count(*) FROM pg_locks WHERE NOT granted").await.to_string();
        eventually("both wait", async || containing(waiting().await, "2")).await;
        hold.commit().await.unwrap();
    };
    let disable = async |by: &Client, name| by.form("/accounts/status", &[("name", name), ("disabled", "true")]).await;
    tokio::join!(disable(&admin, "eve"), disable(&eve, "admin"), release);
    assert_eq!(service.count("SELECT count(*) FROM users WHERE role = 'admin' AND NOT disabled").await, 1);
}
