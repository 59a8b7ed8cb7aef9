use std::net::SocketAddr;

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    extract::{ConnectInfo, Query, State},
    response::Redirect,
};
use axum_extra::extract::{
    CookieJar, Form,
    cookie::{Cookie, SameSite},
};
use serde::Deserialize;

use super::{App, access::COOKIE, error::Result, page::Page};
use crate::auth::{accounts, sessions};

#[derive(Template, WebTemplate)]
#[template(path = "login.html")]
pub struct LoginPage {
    page: Page,
    next: String,
    no_accounts: bool,
    no_clusters: bool,
    sso_url: Option<url::Url>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Login {
    name: String,
    password: String,
    next: String,
}

pub async fn form(State(app): State<App>, page: Page, Query(login): Query<Login>) -> Result<LoginPage> {
    let no_accounts = accounts::list(&mut *app.db().await?).await?.is_empty();
    let sso_url = app.site.sso.as_ref().and_then(|sso| sso.sign_in_url.clone());
    Ok(LoginPage { page, sso_url, next: login.next, no_accounts, no_clusters: app.fleet.clusters.is_empty() })
}

pub async fn sign_in(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    jar: CookieJar,
    Form(login): Form<Login>,
) -> Result<(CookieJar, Redirect)> {
    let secret = sessions::sign_in(&app.pool, &login.name, &login.password, &peer.ip().to_string()).await?;
    // Anything else could lead to another site.
    let local = login.next.starts_with('/')
        && !login.next.starts_with("//")
        && login.next.chars().all(|c| c.is_ascii_graphic() && c != '\\');
    Ok((jar.add(session_cookie(&app, secret)), app.root.redirect(if local { &login.next } else { "/" })))
}

pub fn session_cookie(app: &App, secret: String) -> Cookie<'static> {
    let secure = app.site.url.as_ref().is_some_and(|url| url.scheme() == "https");
    let path = app.root.cookie_path();
    Cookie::build((COOKIE, secret)).path(path).http_only(true).same_site(SameSite::Lax).secure(secure).build()
}

pub async fn sign_out(State(app): State<App>, jar: CookieJar) -> Result<(CookieJar, Redirect)> {
    if let Some(cookie) = jar.get(COOKIE) {
        sessions::sign_out(&mut *app.db().await?, cookie.value()).await?;
    }
    Ok((jar.remove(session_cookie(&app, String::new())), app.root.redirect("/login")))
}
