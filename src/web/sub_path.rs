//! Serves under the path of `site.url`. Routes are written from the root, so the prefix comes off each request here,
//! and `Root` puts it on each link and redirect.

use std::{fmt, sync::Arc};

use anyhow::ensure;
use axum::{
    extract::{Request, State},
    http::Uri,
    response::Redirect,
};

use super::routes;
use crate::config::Site;

/// Such as `/triage`, or empty without a sub-path. A template writes `href="{{ page.root }}/incidents"`.
#[derive(Clone)]
pub struct Root(Arc<str>);

impl Root {
    pub fn of(site: &Site) -> anyhow::Result<Self> {
        Self::new(site.url.as_ref().map_or("", |url| url.path().trim_end_matches('/')))
    }

    fn new(prefix: &str) -> anyhow::Result<Self> {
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
        Ok(Self(prefix.into()))
    }

    #[expect(clippy::disallowed_methods)]
    pub fn redirect(&self, path: &str) -> Redirect {
        Redirect::to(&format!("{self}{path}"))
    }

    pub fn back_to(&self, incident: impl fmt::Display) -> Redirect {
        self.redirect(&format!("/incidents/{incident}"))
    }

    pub fn cookie_path(&self) -> String {
        if self.0.is_empty() { "/".into() } else { self.to_string() }
    }

    /// For a link that a runbook's author wrote, which may also lead elsewhere.
    pub fn resolve(&self, link: &str) -> String {
        if link.starts_with('/') && !link.starts_with("//") { format!("{self}{link}") } else { link.into() }
    }
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub async fn strip(State(root): State<Root>, mut request: Request) -> Request {
    if let Some(uri) = stripped(&root.0, request.uri()) {
        *request.uri_mut() = uri;
    }
    request
}

fn stripped(prefix: &str, uri: &Uri) -> Option<Uri> {
    match uri.path_and_query()?.as_str().strip_prefix(prefix)? {
        rest if rest.starts_with('/') => rest.parse().ok(),
        rest if rest.is_empty() || rest.starts_with('?') => format!("/{rest}").parse().ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guide_s_links_from_the_root_move_and_no_others() {
        let guide = "[a](/runbooks) [b](//x.org/) [c](#c) [d](https://x.org/d) `href=\"/e\"`";
        let html = crate::web::format::markdown(&Root::new("/t").unwrap(), guide).0;
        let links: Vec<_> = html.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert_eq!(links, ["/t/runbooks", "//x.org/", "#c", "https://x.org/d", "/e"]);
    }

    #[test]
    fn the_prefix_comes_off_only_as_a_whole() {
        for (path, inner) in [("/t", Some("/")), ("/t?a", Some("/?a")), ("/t/a?b", Some("/a?b")), ("/trends", None)] {
            assert_eq!(stripped("/t", &path.parse().unwrap()).map(|uri| uri.to_string()).as_deref(), inner);
        }
    }

    #[test]
    fn a_prefix_that_is_ambiguous_or_not_plain_is_refused() {
        assert!(Root::new("/ops/triage").is_ok() && Root::new("").is_ok());
        assert!(["/incidents", "/api/triage", "//x.org", "/a;b"].iter().all(|prefix| Root::new(prefix).is_err()));
    }
}
