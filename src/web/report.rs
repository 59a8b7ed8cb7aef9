use askama::Template;
use askama_web::WebTemplate;
use axum::{
    extract::{Path, State},
    http::header,
    response::IntoResponse,
};

use super::{App, error::Result, page::Page};
use crate::{
    error::Error,
    incident::{Incident, drafts},
    report::Report,
};

#[derive(Template, WebTemplate)]
#[template(path = "report.html")]
pub struct ReportPage {
    page: Page,
    id: i64,
    report: Report,
}

async fn report(app: &App, id: i64) -> Result<Report> {
    let db = &mut *app.db().await?;
    let incident = Incident::get(db, id).await?;
    Ok(Report::of(db, &incident, &app.settings(&incident.cluster), &app.site).await?)
}

pub async fn preview(State(app): State<App>, page: Page, Path(id): Path<i64>) -> Result<ReportPage> {
    Ok(ReportPage { page, id, report: report(&app, id).await? })
}

pub async fn text(State(app): State<App>, Path(id): Path<i64>) -> Result<impl IntoResponse> {
    Ok(download("text/plain; charset=utf-8", format!("incident-{id}.txt"), report(&app, id).await?.text.into()))
}

pub async fn eml(State(app): State<App>, Path(id): Path<i64>) -> Result<impl IntoResponse> {
    Ok(download("message/rfc822", format!("incident-{id}.eml"), report(&app, id).await?.eml(&app.site)))
}

pub async fn draft(State(app): State<App>, Path((id, draft)): Path<(i64, i64)>) -> Result<impl IntoResponse> {
    let all = drafts::of(&mut *app.db().await?, id).await?;
    let draft = all.iter().find(|own| own.id == draft).ok_or(Error::NotFound("draft"))?;
    Ok(download(
        "message/rfc822",
        format!("draft-{}.eml", draft.id),
        Report::from_draft(draft, &app.site).eml(&app.site),
    ))
}

pub fn download(kind: &str, name: String, bytes: Vec<u8>) -> impl IntoResponse + use<> {
    (
        [
            (header::CONTENT_TYPE, kind.into()),
            (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
        ],
        bytes,
    )
}
