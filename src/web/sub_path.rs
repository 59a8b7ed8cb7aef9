//! Serves under the path of `site.url`. Handlers and templates write their paths from the root, and
//! the prefix is taken off and put on here.

use std::sync::{Arc, LazyLock};

use anyhow::ensure;
use axum::{
    body::to_bytes,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, Uri, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use regex::{Captures, Regex};

use super::routes;
use crate::config::Site;

/// Such as `/triage`, if the service has a sub-path.
pub fn prefix(site: &Site) -> Option<&str> {
    site.url.as_ref().map(|url| url.path().trim_end_matches('/')).filter(|path| !path.is_empty())
}

pub fn check(prefix: &str) -> anyhow::Result<()> {
    ensure!(
        !prefix.contains("//") && prefix.chars().all(|c| c.is_ascii_alphanumeric() || "/._-~".contains(c)),
        "the path of site.url may hold letters, digits and . _ - ~ between single slashes"
    );
    // A proxy may or may not strip the prefix, so it must not look like the start of a route.
    let first = prefix.split('/').nth(1);
    ensure!(
        routes().iter().all(|route| route.path.split('/').nth(1) != first),
        "the path of site.url starts like one of the service's own; choose another, such as /triage"
    );
    Ok(())
}

pub async fn translate(State(prefix): State<Arc<str>>, mut request: Request, next: Next) -> Response {
    if let Some(uri) = stripped(&prefix, request.uri()) {
        *request.uri_mut() = uri;
    }
    let (mut parts, body) = next.run(request).await.into_parts();
    let location = parts.headers.get(header::LOCATION).and_then(|location| prefixed(&prefix, location.to_str().ok()?));
    if let Some(Ok(location)) = location.map(HeaderValue::try_from) {
        parts.headers.insert(header::LOCATION, location);
    }
    if !parts.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        return Response::from_parts(parts, body);
    }
    parts.headers.remove(header::CONTENT_LENGTH);
    match to_bytes(body, usize::MAX).await {
        Ok(page) => Response::from_parts(parts, rewritten(&prefix, &String::from_utf8_lossy(&page)).into()),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn stripped(prefix: &str, uri: &Uri) -> Option<Uri> {
    match uri.path_and_query()?.as_str().strip_prefix(prefix)? {
        rest if rest.starts_with('/') => rest.parse().ok(),
        rest if rest.is_empty() || rest.starts_with('?') => format!("/{rest}").parse().ok(),
        _ => None,
    }
}

fn prefixed(prefix: &str, link: &str) -> Option<String> {
    (link.starts_with('/') && !link.starts_with("//")).then(|| format!("{prefix}{link}"))
}

/// Only for our own pages, where attributes are in double quotes and `<` in text is escaped.
fn rewritten(prefix: &str, page: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"<[a-z](?:[^>"]|"[^"]*")*>"#).unwrap());
    static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"([a-zA-Z-]+)="([^"]*)""#).unwrap());
    let attribute = |found: &Captures| {
        let name = &found[1];
        let is_link = matches!(name, "href" | "src" | "action" | "formaction") || name.starts_with("data-");
        match prefixed(prefix, &found[2]) {
            Some(link) if is_link => format!("{name}=\"{link}\""),
            _ => found[0].to_owned(),
        }
    };
    TAG.replace_all(page, |tag: &Captures| ATTRIBUTE.replace_all(&tag[0], &attribute).into_owned()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_from_the_root_move() {
        let page = r##"<a href="@/a?b=1&amp;c=2" title="/a">href="/a"</a><a href="//x.org/"></a><a href="#a"></a>
            <form action="@/"><input value="/a"><button formaction="@/b" data-url="@/c"></button></form>
            <pre>&lt;a href="/a"></pre><svg viewBox="0 0 1 1"><a href="@/d"></a></svg>"##;
        assert_eq!(rewritten("/t", &page.replace('@', "")), page.replace('@', "/t"));
    }

    #[test]
    fn the_prefix_comes_off_only_as_a_whole() {
        for (path, inner) in [("/t", Some("/")), ("/t?a", Some("/?a")), ("/t/a?b", Some("/a?b")), ("/trends", None)] {
            assert_eq!(stripped("/t", &path.parse().unwrap()).map(|uri| uri.to_string()).as_deref(), inner);
        }
    }

    #[test]
    fn a_prefix_that_is_ambiguous_or_not_plain_is_refused() {
        assert!(check("/ops/triage").is_ok());
        assert!(["/incidents", "/api/triage", "//x.org", "/a;b"].iter().all(|prefix| check(prefix).is_err()));
    }
}
