//! The service's side of single sign-on. Each test stands where the proxy would.

use std::fs;

use nodetriage::for_tests::{Config, Role};
use reqwest::Method;

use crate::support::*;

const SECRET: &str = "0123456789abcdef0123456789abcdef";
const TABLE: &str = "[sso]\nuser_header = 'X-User'\ngroups_header = 'X-Groups'\nsecret_header = 'X-Secret'\n\
                     secret_file = 'FILE'\n[sso.roles]\nviewer = ['staff']\noperator = ['ops']\nAdmin = ['wheel']\n";
const SUBJECT: &str = "/DC=org/DC=example/OU=Organic Units/OU=Users/CN=operator/CN=123456/CN=Opératrice";

fn table(secret: &str) -> (tempfile::NamedTempFile, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("\u{feff}{secret}\r\n")).unwrap();
    let table = TABLE.replace("FILE", file.path().to_str().unwrap());
    (file, table)
}

async fn start() -> Service {
    let (_file, table) = table(SECRET);
    Service::with_config(&table).await
}

async fn send(service: &Service, method: Method, path: &str, headers: &[(&str, &str)]) -> Reply {
    let request = Client::new(&service.url, None).request(method, path);
    Reply::to(headers.iter().fold(request, |request, (name, value)| request.header(*name, value.as_bytes()))).await
}

fn vouched<'a>(user: &'a str, groups: &'a str) -> [(&'a str, &'a str); 3] {
    [("x-user", user), ("x-groups", groups), ("x-secret", SECRET)]
}

async fn visit(service: &Service, path: &str, user: &str, groups: &str) -> Reply {
    send(service, Method::GET, path, &vouched(user, groups)).await
}

#[tokio::test]
async fn it_is_off_by_default() {
    visit(&Service::with_config("").await, "/", "a@example.org", "wheel").await.expect(303);
}

#[tokio::test]
async fn its_accounts_make_their_own_tokens_which_never_outrank_them() {
    let service = start().await;
    let form = Client::new(&service.url, None).request(Method::POST, "/tokens");
    let form = vouched("a@example.org", "ops").iter().fold(form, |form, (name, value)| form.header(*name, *value));
    let page =
        Reply::to(form.form(&[("label", "laptop"), ("days", "7"), ("role", "operator")])).await.expect(200).text();
    let client =
        Client::new(&service.url, regex::Regex::new(r"nt_[\w-]+").unwrap().find(&page).map(|own| own.as_str()));
    client.post("/api/v1/policies/stop", json!({})).await.expect(204);
    eventually("the stop is in the log", async || containing(service.log(), r#""what":"Stopped all policies."#)).await;
    visit(&service, "/", "a@example.org", "staff").await.expect(200);
    client.get("/api/v1/clusters").await.expect(200);
    client.post("/api/v1/policies/stop", json!({})).await.expect(403);
}

#[tokio::test]
async fn the_identity_counts_only_beside_the_secret() {
    let service = start().await;
    let [user, groups, secret] = vouched("a@example.org", "wheel");
    send(&service, Method::GET, "/", &[user, groups]).await.expect(303);
    for wrong in ["", &SECRET[1..], &SECRET.to_uppercase()] {
        send(&service, Method::GET, "/", &[user, groups, ("x-secret", wrong)]).await.expect(303);
    }
    for nobody in ["", "(null)"] {
        visit(&service, "/", nobody, "wheel").await.expect(303);
    }
    assert_eq!(service.count("SELECT count(*) FROM users WHERE identity IS NOT NULL").await, 0);
    send(&service, Method::GET, "/", &[user, groups, secret]).await.expect(200);
}

#[tokio::test]
async fn a_repeated_header_is_refused() {
    let (service, headers) = (start().await, vouched("a@example.org", "ops"));
    for again in headers {
        let reply = send(&service, Method::GET, "/", &[&headers[..], &[again]].concat()).await;
        assert_has(reply.expect(400).text(), "more than once");
    }
}

#[tokio::test]
async fn the_api_takes_only_tokens_and_forms_only_from_this_site() {
    let (service, headers) = (start().await, vouched("a@example.org", "ops"));
    for (site, status) in [("cross-site", 403), ("same-origin", 303)] {
        let headers = [&headers[..], &[("sec-fetch-site", site)]].concat();
        let request = Client::new(&service.url, None).request(Method::POST, "/notices/read").form(&[("up_to", "0")]);
        Reply::to(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)))
            .await
            .expect(status);
    }
    send(&service, Method::GET, "/api/v1/incidents", &headers).await.expect(401);
}

#[tokio::test]
async fn groups_decide_the_role_at_every_request() {
    let service = start().await;
    for groups in ["", "Wheel", "wheel\u{a0}", "wheels,x;wheel"] {
        assert_has(visit(&service, "/", SUBJECT, groups).await.expect(403).text(), "none of your groups");
    }
    let at_once = (0..6).map(|_| visit(&service, "/accounts", SUBJECT, "staff, wheel ,ops"));
    for reply in futures_util::future::join_all(at_once).await {
        assert_has(reply.expect(200).text(), &SUBJECT.to_lowercase());
    }
    visit(&service, "/accounts", SUBJECT, "staff").await.expect(403);
    visit(&service, "/", SUBJECT, "").await.expect(403);
    let audit = service.signed_in(Role::Lead).await.get("/review/audit?topic=account").await.text();
    for event in ["opératrice: first signed in, as admin", "opératrice: made viewer"] {
        assert_eq!(audit.matches(event).count(), 1, "{audit}");
    }

    visit(&service, "/accounts", "leaver", "wheel").await.expect(200);
    let last_local =
        service.signed_in(Role::Admin).await.form("/accounts/role", &[("name", "admin"), ("role", "lead")]).await;
    assert_has(last_local.expect(409).text(), "last enabled admin");
    visit(&service, "/", "leaver", "").await.expect(403);
    assert_eq!(service.count("SELECT count(*) FROM users WHERE name = 'leaver' AND role = 'viewer'").await, 1);
}

#[tokio::test]
async fn an_identity_opens_only_its_own_account() {
    let service = start().await;
    assert_has(visit(&service, "/", "Viewer", "wheel").await.expect(403).text(), "belongs to another account");
    assert_eq!(service.count("SELECT count(*) FROM users WHERE name = 'viewer' AND role = 'viewer'").await, 1);
    visit(&service, "/", "k@example.org", "ops").await.expect(200);
    visit(&service, "/", "K@Example.org", "ops").await.expect(200);
    // The Kelvin sign, whose lower case is k.
    for other in ["\u{212a}@example.org", "nodetriage", &"a".repeat(256)] {
        visit(&service, "/", other, "ops").await.expect(403);
    }
}

#[tokio::test]
async fn such_an_account_gets_no_password_role_or_token_here() {
    let (service, name) = (start().await, "a@example.org");
    visit(&service, "/", name, "ops").await.expect(200);
    let admin = service.signed_in(Role::Admin).await;
    let fields =
        [("name", name), ("password", PASSWORD), ("password_again", PASSWORD), ("role", "lead"), ("label", "x")];
    for form in ["tokens", "password", "role", "add"] {
        admin.form(&format!("/accounts/{form}"), &fields).await.expect(409);
    }
    for password in ["", PASSWORD] {
        Client::new(&service.url, None).form("/login", &[("name", name), ("password", password)]).await.expect(422);
    }
}

#[tokio::test]
async fn a_disabled_account_stays_out() {
    let (service, name) = (start().await, "a@example.org");
    visit(&service, "/", name, "ops").await.expect(200);
    let admin = service.signed_in(Role::Admin).await;
    admin.form("/accounts/status", &[("name", name), ("disabled", "true")]).await.expect(303);
    assert_has(visit(&service, "/", name, "wheel").await.expect(403).text(), "is disabled");
}

#[test]
fn a_table_that_cannot_be_safe_is_refused() {
    let refusal = |text: &str| Config::from_text(text, &[]).unwrap_err().to_string();
    assert_has(refusal(&table(&SECRET[1..]).1), "32 characters");
    let (_file, sound) = table(SECRET);
    for (old, new, hint) in [
        ("secret_file", "# secret_file", "missing field `secret_file`"),
        ("X-Secret", "x-user", "of its own"),
        ("X-User", "X User", "header's name"),
        ("Admin", "root", "unknown role"),
        ("'wheel'", "' '", "cannot be empty"),
        ("'wheel'", "'cn=a,dc=b'", "groups_separator"),
    ] {
        assert_has(refusal(&sound.replace(old, new)), hint);
    }
}
