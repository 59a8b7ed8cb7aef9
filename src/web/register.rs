use askama::Template;
use askama_web::WebTemplate;
use axum::extract::State;

use super::{App, error::Result, format, page::Page};
use crate::register::{self, Entry};

#[derive(Template, WebTemplate)]
#[template(path = "register.html")]
pub struct RegisterPage {
    page: Page,
    entries: Vec<Entry>,
}

pub async fn show(State(app): State<App>, page: Page) -> Result<RegisterPage> {
    Ok(RegisterPage { page, entries: register::everywhere(&mut *app.db().await?).await? })
}
