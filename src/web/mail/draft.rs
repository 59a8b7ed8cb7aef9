use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension,
    extract::{Path, State},
    response::{IntoResponse, Redirect},
};
use axum_extra::extract::Form;

use super::{EML, download};
use crate::{
    auth::{Actor, Role},
    config::Site,
    error::Error,
    incident::Incident,
    outbox,
    report::{Edit, Mail},
    web::{App, error::Result, format, incident::back_to, page::Page},
};

/// An incident's id, and that of one of its drafts.
type Within = Path<(i64, i64)>;

#[derive(Template, WebTemplate)]
#[template(path = "mail/draft.html")]
pub struct DraftPage {
    page: Page,
    site: std::sync::Arc<Site>,
    mail: Mail,
}

pub async fn show(State(app): State<App>, page: Page, Path((id, draft)): Within) -> Result<DraftPage> {
    Ok(DraftPage { page, mail: Mail::get(&mut *app.db().await?, id, draft, &app.site).await?, site: app.site })
}

pub async fn eml(State(app): State<App>, by: Extension<Actor>, Path((id, draft)): Within) -> Result<impl IntoResponse> {
    let mail = Mail::get(&mut *app.db().await?, id, draft, &app.site).await?;
    if mail.draft.private && by.role < Role::Operator {
        return Err(Error::Forbidden("This mail quotes raw evidence, which needs the operator role.".into()).into());
    }
    Ok(download(EML, format!("draft-{draft}.eml"), mail.letter.eml(&app.site)))
}

pub async fn save(State(app): State<App>, Path((id, draft)): Within, Form(typed): Form<Edit>) -> Result<Redirect> {
    let mut db = app.pool.begin().await?;
    Incident::lock(&mut db, id).await?;
    Mail::get(&mut db, id, draft, &app.site).await?.save(&mut db, &app.site, &typed).await?;
    db.commit().await?;
    Ok(Redirect::to(&format!("/incidents/{id}/mail/{draft}")))
}

/// Edits that were not previewed are saved first, and then stop the sending.
pub async fn send(
    State(app): State<App>,
    by: Extension<Actor>,
    Path((id, draft)): Within,
    Form(typed): Form<Edit>,
) -> Result<Redirect> {
    let mut db = app.pool.begin().await?;
    Incident::lock(&mut db, id).await?;
    let stored = Mail::get(&mut db, id, draft, &app.site).await?;
    if !stored.has_gone() {
        stored.save(&mut db, &app.site, &typed).await?;
    }
    let sent = Mail::get(&mut db, id, draft, &app.site).await?.send(&mut db, &app.site, &typed.hash, &by).await;
    db.commit().await?;
    sent?;
    Ok(Redirect::to(&format!("/incidents/{id}/mail/{draft}")))
}

pub async fn discard(State(app): State<App>, Path((id, draft)): Within) -> Result<Redirect> {
    let mut db = app.pool.begin().await?;
    Incident::lock(&mut db, id).await?;
    Mail::get(&mut db, id, draft, &app.site).await?.discard(&mut db).await?;
    db.commit().await?;
    Ok(back_to(id))
}
