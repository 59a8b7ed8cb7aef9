use std::{io::Write, process::Stdio};

use nix::sys::signal::Signal;
use nodetriage::for_tests::Role;

use crate::support::*;

fn user(service: &Service, args: &[&str], input: &str) -> Result<String, String> {
    let mut command = service.command();
    let mut process = command
        .arg("user")
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    process.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = process.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap().trim().to_owned();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[tokio::test]
async fn accounts_and_tokens_are_managed_from_the_command_line_and_stored_as_hashes() {
    let service = Service::offline().await;
    let add = ["add", "Night-Shift", "--role", "Operator", "--password-stdin"];
    assert_has(user(&service, &add, "short\n").unwrap_err(), "12 to 256");
    user(&service, &add, "\u{feff}a long enough one\r\n").unwrap();
    assert_has(user(&service, &add, "a long enough one\n").unwrap_err(), "already");
    let browser = Client::new(&service.url, None);
    let login = browser
        .form("/login", &[("name", " NIGHT-shift"), ("password", "a long enough one"), ("next", "//evil.example")])
        .await;
    assert_eq!(login.header("location"), "/");
    assert_has(login.header("set-cookie"), "HttpOnly; SameSite=Lax");
    let token = user(&service, &["token", "night-shift"], "").unwrap();
    let api = Client::new(&service.url, Some(&token));

    let dump = "SELECT concat((SELECT json_agg(u) FROM users u), (SELECT json_agg(t) FROM tokens t), (SELECT json_agg(s) FROM sessions s))";
    let stored: String = sqlx::query_scalar(dump).fetch_one(service.db()).await.unwrap();
    let cookie = login.header("set-cookie").split(['=', ';']).nth(1).unwrap();
    assert!(
        stored.contains("$argon2id$") && ![&token, cookie, "long enough"].iter().any(|secret| stored.contains(secret))
    );

    browser.get("/").await.expect(200);
    user(&service, &["disable", "night-shift"], "").unwrap();
    browser.get("/").await.expect(303);
    api.get("/api/v1/incidents").await.expect(401);
    user(&service, &["enable", "night-shift"], "").unwrap();
    let api = Client::new(&service.url, Some(&user(&service, &["token", "night-shift"], "").unwrap()));
    user(&service, &["role", "night-shift", "viewer"], "").unwrap();
    api.post("/api/v1/incidents/1/notes", json!({"note": "x"})).await.expect(403);
    let tokens = user(&service, &["tokens"], "").unwrap();
    user(&service, &["revoke", tokens.lines().last().unwrap().split('\t').next().unwrap()], "").unwrap();
    api.get("/api/v1/incidents").await.expect(401);
}

#[tokio::test]
async fn guessing_is_limited_even_when_done_at_once() {
    let service = Service::offline().await;
    let browser = Client::new(&service.url, None);
    let guesses = (0..12).map(|_| browser.form("/login", &[("name", "admin"), ("password", "a wrong guess")]));
    let replies = futures_util::future::join_all(guesses).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 422).count(), 5);
    assert!(replies.iter().all(|reply| !reply.text().contains("a wrong guess")));
    browser.form("/login", &[("name", "admin"), ("password", PASSWORD)]).await.expect(429);

    service.signed_in(Role::Operator).await.form("/logout", &[]).await.expect(303);
    assert_eq!(service.count("SELECT count(*) FROM sessions").await, 0);
    service.sql("UPDATE account_events SET at = at - interval '11 min'").await;
    service.signed_in(Role::Admin).await;
}

#[tokio::test]
async fn enabling_an_account_brings_back_no_token_or_session() {
    let service = Service::with_config("").await;
    let admin = service.signed_in(Role::Admin).await;
    for (role, on_the_page) in [(Role::Operator, true), (Role::Lead, false)] {
        let (name, api, browser) = (role.to_string(), service.api(role), service.signed_in(role).await);
        let set_disabled = async |disabled: bool| {
            if on_the_page {
                admin
                    .form("/accounts/status", &[("name", &name), ("disabled", &disabled.to_string())])
                    .await
                    .expect(303);
            } else {
                user(&service, &[if disabled { "disable" } else { "enable" }, &name], "").unwrap();
            }
        };
        api.get("/api/v1/incidents").await.expect(200);
        set_disabled(true).await;
        assert_has(user(&service, &["token", &name], "").unwrap_err(), "is disabled");
        admin.form("/accounts/tokens", &[("name", &name), ("label", "for later")]).await.expect(409);
        set_disabled(false).await;
        api.get("/api/v1/incidents").await.expect(401);
        browser.get("/").await.expect(303);
    }
    assert_has(admin.get("/review/audit?topic=account").await.text(), "operator: token 2 revoked");

    user(&service, &["enable", "viewer"], "").unwrap();
    service.api(Role::Viewer).get("/api/v1/incidents").await.expect(200);
}

#[tokio::test]
async fn an_upgrade_revokes_the_tokens_of_accounts_that_were_disabled_before_it() {
    let mut service = Service::with_config("").await;
    service.stop(Signal::SIGTERM);
    let as_before = "DELETE FROM _sqlx_migrations WHERE version = 16; ALTER TABLE incidents DROP form_hash;
                     UPDATE users SET disabled = true WHERE name = 'operator'";
    service.sql(as_before).await;
    service.start().await;
    user(&service, &["enable", "operator"], "").unwrap();
    service.api(Role::Operator).get("/api/v1/incidents").await.expect(401);
    service.api(Role::Viewer).get("/api/v1/incidents").await.expect(200);
}

#[tokio::test]
async fn a_reload_or_a_double_click_issues_no_second_token() {
    let service = Service::with_config("").await;
    let admin = service.signed_in(Role::Admin).await;
    let issue = async |label| admin.form("/accounts/tokens", &[("name", "viewer"), ("label", label)]).await;
    let clicks = futures_util::future::join_all((0..4).map(|_| issue("cron"))).await;
    assert_eq!(clicks.iter().filter(|reply| reply.status == 200).count(), 1);
    let reloaded = issue("cron").await.expect(409).text();
    assert!(reloaded.contains("already has token 5") && !reloaded.contains("id=\"new-token\""), "{reloaded}");
    assert_has(reloaded, "value=\"cron\"");
    assert_eq!(service.count("SELECT count(*) FROM tokens WHERE label = 'cron'").await, 1);

    issue("cron on the new host").await.expect(200);
    admin.form("/accounts/tokens/5/revoke", &[]).await.expect(303);
    issue("cron").await.expect(200);
}
