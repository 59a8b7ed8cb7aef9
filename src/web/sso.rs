//! The headers by which the reverse proxy says who is asking.

use axum::http::{HeaderMap, HeaderName, StatusCode};

use super::{
    App,
    error::{Failure, Result},
};
use crate::auth::{self, Actor, Role};

/// Marks a request whose sender has no session here, and so no password and no way to sign out.
#[derive(Clone)]
pub struct ByProxy;

pub async fn identify(app: &App, headers: &HeaderMap) -> Result<Option<Actor>> {
    let Some(sso) = &app.site.sso else { return Ok(None) };
    let Some(identity) = only(headers, &sso.user_header)? else { return Ok(None) };
    if !only(headers, &sso.secret_header)?.is_some_and(|secret| sso.is_secret(secret.as_bytes())) {
        tracing::warn!("{} is ignored, because {} is missing or wrong", sso.user_header, sso.secret_header);
        return Ok(None);
    }
    let groups = only(headers, &sso.groups_header)?.unwrap_or_default();
    let role = sso.roles(groups).filter_map(|role| role.parse::<Role>().ok()).max();
    Ok(Some(auth::sso::admit(&app.pool, identity, role).await?))
}

/// A second header means that the proxy has added its own to the client's.
fn only<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>> {
    let refuse = |why| Failure::new(StatusCode::BAD_REQUEST, format!("The header {name} {why}."));
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else { return Ok(None) };
    if values.next().is_some() {
        return Err(refuse("came more than once. The proxy must replace it, not add to it"));
    }
    let text = str::from_utf8(value.as_bytes()).map_err(|_| refuse("is not UTF-8"))?.trim_ascii();
    // Apache sends this for a variable that is not set.
    Ok(Some(text).filter(|text| !text.is_empty() && *text != "(null)"))
}
