//! Everyone's own API tokens.

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension, Form,
    extract::{Path, State},
    response::Redirect,
};
use serde::Deserialize;
use strum::VariantArray;

use super::{App, error::Result, format, page::Page};
use crate::{
    auth::{Actor, Role, tokens::Token},
    cluster::TokenId,
    input,
};

type By = Extension<Actor>;

#[derive(Template, WebTemplate)]
#[template(path = "tokens.html")]
pub struct TokensPage {
    page: Page,
    tokens: Vec<Token>,
    /// The reader's own comes first.
    roles: Vec<String>,
    /// Only in the answer to the request that made it.
    new_token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Typed {
    label: String,
    days: String,
    role: String,
}

pub async fn show(State(app): State<App>, by: By, page: Page) -> Result<TokensPage> {
    let roles = Role::VARIANTS.iter().rev().filter(|role| **role <= by.role).map(Role::to_string).collect();
    Ok(TokensPage { page, tokens: app.own_tokens(&by).await?, roles, new_token: None })
}

pub async fn issue(State(app): State<App>, by: By, page: Page, Form(typed): Form<Typed>) -> Result<TokensPage> {
    let secret = app.issue_own_token(&typed.label, &typed.days, input::choice("role", &typed.role)?, &by).await?;
    Ok(TokensPage { new_token: Some(secret), ..show(State(app), by, page).await? })
}

pub async fn revoke(State(app): State<App>, by: By, Path(id): Path<TokenId>) -> Result<Redirect> {
    app.revoke_own_token(id, &by).await?;
    Ok(app.root.redirect("/tokens"))
}
