//! Who is asking. The API takes only tokens and pages take a session, or else the proxy's word.

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::Response,
};
use axum_extra::extract::CookieJar;

use super::{App, error::Failure, sso};
use crate::{
    auth::{Actor, Role, sessions, tokens},
    blocking,
};

pub const COOKIE: &str = "nodetriage_session";

pub fn is_api(path: &str) -> bool {
    path.starts_with("/api/") || path == "/metrics"
}

pub async fn admit(
    State((app, needed)): State<(App, Option<Role>)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Failure> {
    if let Some(needed) = needed {
        let api = is_api(request.uri().path());
        let mut actor = identify(&app, request.headers(), api).await?;
        if actor.is_none() && !api {
            actor = sso::identify(&app, request.headers()).await?;
            request.extensions_mut().insert(sso::ByProxy);
        }
        let Some(actor) = actor else {
            let message = if api { "Send a valid token: Authorization: Bearer TOKEN." } else { "You are signed out." };
            return Err(Failure::new(StatusCode::UNAUTHORIZED, message));
        };
        if actor.role < needed {
            return Err(Failure::new(
                StatusCode::FORBIDDEN,
                format!("This needs the {needed} role, and yours is {}.", actor.role),
            ));
        }
        request.extensions_mut().insert(actor);
        // A look-up parses, and a report or a mail redacts, whatever the cluster has said.
        return Ok(blocking::apart(next.run(request)).await);
    }
    Ok(next.run(request).await)
}

async fn identify(app: &App, headers: &header::HeaderMap, api: bool) -> sqlx::Result<Option<Actor>> {
    let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match (api, authorization, CookieJar::from_headers(headers).get(COOKIE)) {
        (true, Some((scheme, token)), _) if scheme.eq_ignore_ascii_case("bearer") => {
            tokens::actor(&mut *app.db().await?, token.trim()).await
        }
        (false, _, Some(cookie)) => sessions::actor(&mut *app.db().await?, cookie.value()).await,
        _ => Ok(None),
    }
}
