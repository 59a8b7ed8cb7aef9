use std::{io::Write, process::Stdio};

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
