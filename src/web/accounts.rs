//! Accounts and tokens for admins, and everyone's own password.

use std::net::SocketAddr;

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension, Form,
    extract::{ConnectInfo, Path, State},
    response::Redirect,
};
use axum_extra::extract::CookieJar;
use serde::Deserialize;

use super::{App, error::Result, format, login::session_cookie, page::Page};
use crate::{
    auth::{
        Actor, Role,
        accounts::{self, Account, Edit},
        sessions,
        tokens::{self, Token},
    },
    cluster::TokenId,
    error::Error,
    input,
};

type By = Extension<Actor>;

#[derive(Template, WebTemplate)]
#[template(path = "accounts.html")]
pub struct AccountsPage {
    page: Page,
    accounts: Vec<Account>,
    tokens: Vec<Token>,
    /// Only in the answer to the request that made it.
    new_token: Option<String>,
}

impl AccountsPage {
    fn local_names(&self) -> Vec<String> {
        self.accounts.iter().filter(|account| !account.sso).map(|account| account.name.clone()).collect()
    }
}

/// The fields of all these forms. `rejected` forgets those with "password" in their name.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Typed {
    name: String,
    role: String,
    disabled: bool,
    label: String,
    old_password: String,
    password: String,
    password_again: String,
}

impl Typed {
    fn new_password(&self) -> Result<&str> {
        if self.password != self.password_again {
            return Err(Error::invalid("The two passwords differ.").into());
        }
        Ok(&self.password)
    }
}

pub async fn show(State(app): State<App>, page: Page) -> Result<AccountsPage> {
    let db = &mut *app.db().await?;
    Ok(AccountsPage { page, accounts: accounts::list(db).await?, tokens: tokens::list(db).await?, new_token: None })
}

pub async fn add(State(app): State<App>, by: By, Form(typed): Form<Typed>) -> Result<Redirect> {
    app.add_account(&typed.name, input::choice("role", &typed.role)?, typed.new_password()?, &by).await?;
    Ok(app.root.redirect("/accounts"))
}

pub async fn set_role(State(app): State<App>, by: By, Form(typed): Form<Typed>) -> Result<Redirect> {
    edit(&app, &by, &typed.name, Edit::Role(input::choice("role", &typed.role)?)).await
}

pub async fn set_disabled(State(app): State<App>, by: By, Form(typed): Form<Typed>) -> Result<Redirect> {
    edit(&app, &by, &typed.name, Edit::Disabled(typed.disabled)).await
}

pub async fn set_password(State(app): State<App>, by: By, Form(typed): Form<Typed>) -> Result<Redirect> {
    accounts::edit_as(&app.pool, &by, &typed.name, Edit::Password(typed.new_password()?)).await?;
    Ok(app.root.redirect("/accounts?reset"))
}

async fn edit(app: &App, by: &Actor, name: &str, edit: Edit<'_>) -> Result<Redirect> {
    accounts::edit_as(&app.pool, by, name, edit).await?;
    Ok(app.root.redirect("/accounts"))
}

pub async fn issue_token(State(app): State<App>, by: By, page: Page, Form(typed): Form<Typed>) -> Result<AccountsPage> {
    let secret = app.issue_token(&typed.name, &typed.label, &by).await?;
    Ok(AccountsPage { new_token: Some(secret), ..show(State(app), page).await? })
}

pub async fn revoke_token(State(app): State<App>, by: By, Path(id): Path<TokenId>) -> Result<Redirect> {
    app.revoke_token(id, &by).await?;
    Ok(app.root.redirect("/accounts"))
}

#[derive(Template, WebTemplate)]
#[template(path = "password.html")]
pub struct PasswordPage {
    page: Page,
}

pub async fn password_form(page: Page) -> PasswordPage {
    PasswordPage { page }
}

pub async fn change_own_password(
    State(app): State<App>,
    by: By,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    jar: CookieJar,
    Form(typed): Form<Typed>,
) -> Result<(CookieJar, Redirect)> {
    let (new, address) = (typed.new_password()?, peer.ip().to_string());
    let secret = sessions::change_password(&app.pool, &by.name, &typed.old_password, new, &address).await?;
    Ok((jar.add(session_cookie(&app, secret)), app.root.redirect("/password?changed")))
}
