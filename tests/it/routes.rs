use nodetriage::for_tests::{Role, routes};
use reqwest::Method;
use strum::VariantArray;

use crate::support::*;

/// The policy, stated apart from the route table, so that a slip in the table shows.
fn least_role(method: &str, path: &str) -> Option<Role> {
    let operators_page = path.contains("/evidence/")
        || path.contains("/mail/")
        || path.contains("/vendor-case/")
        || path.contains("/runbooks/")
        || path == "/incidents/new";
    match path {
        "/healthz" | "/login" | "/static/{file}" => None,
        "/logout" | "/notices/read" => Some(Role::Viewer),
        "/password" | "/tokens" | "/tokens/{token}/revoke" => Some(Role::Viewer),
        "/api/v1/follow-ups" => Some(Role::Operator),
        _ if path.starts_with("/accounts") => Some(Role::Admin),
        _ if path.ends_with("/done") || path.ends_with("/bundle.tar.gz") => Some(Role::Operator),
        _ if path.contains("/review") || path.contains("/follow-ups") => Some(Role::Lead),
        _ if path.ends_with("/purge") => Some(Role::Admin),
        _ if method == "POST" || operators_page => Some(Role::Operator),
        _ => Some(Role::Viewer),
    }
}

#[tokio::test]
async fn every_route_admits_exactly_its_roles() {
    let service = Service::offline().await;
    let nobody = Client::new(&service.url, None);
    let mut routes = routes();
    routes.sort_by_key(|route| (route.path == "/logout", route.path.starts_with("/tokens/")));
    for role in Role::VARIANTS.iter().copied().map(Some).chain([None]) {
        let (token, session) = match role {
            Some(role) => (service.api(role), service.signed_in(role).await),
            None => (nobody.clone(), nobody.clone()),
        };
        for route in &routes {
            let path: String = route.path.split(['{', '}']).step_by(2).collect::<Vec<_>>().join("1");
            let send = async |client: &Client| Reply::to(client.request(route.method.parse().unwrap(), &path)).await;
            let signed_out = |reply: &Reply| reply.status == 401 || reply.header("location").starts_with("/login?");
            let (right, wrong) =
                if path.starts_with("/api/") || path == "/metrics" { (&token, &session) } else { (&session, &token) };
            let (needed, reply) = (least_role(route.method, route.path), send(right).await);
            let context = format!("{role:?}: {} {path} gave {}", route.method, reply.status);
            assert_eq!(signed_out(&reply), needed.is_some() && role.is_none(), "{context}");
            assert_eq!(reply.status == 403, role.is_some() && role < needed, "{context}");
            assert!(
                reply.status < 500 && reply.header("content-security-policy").starts_with("default-src 'none'"),
                "{context}"
            );
            assert_eq!(signed_out(&send(wrong).await), needed.is_some(), "the other kind of credential; {context}");
        }
    }
}

#[tokio::test]
async fn a_form_from_another_site_is_refused() {
    let service = Service::offline().await;
    let browser = service.signed_in(Role::Operator).await;
    for (name, value, status) in [
        ("origin", "https://evil.example", 403),
        ("sec-fetch-site", "cross-site", 403),
        ("sec-fetch-site", "same-site", 403),
        ("origin", &service.url, 303),
    ] {
        Reply::to(browser.request(Method::POST, "/incidents/1/notes").header(name, value).form(&[("note", "x")]))
            .await
            .expect(status);
    }
    assert_eq!(service.count("SELECT count(*) FROM entries WHERE kind = 'note'").await, 1);
}
