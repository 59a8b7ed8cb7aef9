use askama::Template;
use askama_web::WebTemplate;
use axum::{Extension, Form, extract::State, response::Redirect};
use serde::Deserialize;

use super::{App, error::Result, format, page::Page};
use crate::{
    auth::{Actor, accounts},
    cluster::NoticeId,
    notice::{self, Notice},
    outbox::{self, Delivery},
};

#[derive(Template, WebTemplate)]
#[template(path = "notices.html")]
pub struct NoticesPage {
    page: Page,
    notices: Vec<Notice>,
    undelivered: Vec<Delivery>,
    /// Those that are in no incident.
    alerts: Vec<crate::sweep::Heard>,
}

pub async fn show(State(app): State<App>, page: Page) -> Result<NoticesPage> {
    let db = &mut *app.db().await?;
    let alerts = crate::sweep::heard(db).await?.into_iter().filter(|alert| alert.unplaced.is_some()).collect();
    Ok(NoticesPage { page, alerts, notices: notice::latest(db).await?, undelivered: outbox::in_trouble(db).await? })
}

/// The newest that the page showed, so that one which came since stays unread.
#[derive(Deserialize)]
pub struct Seen {
    up_to: NoticeId,
}

pub async fn mark_read(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Form(seen): Form<Seen>,
) -> Result<Redirect> {
    accounts::mark_notices_read(&mut *app.db().await?, &by.name, seen.up_to).await?;
    Ok(app.root.redirect("/"))
}
