use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension,
    extract::{Path, State},
    response::{IntoResponse, Redirect},
};
use axum_extra::extract::{Form, Query};

use super::{EML, download};
use crate::{
    auth::{Actor, Role},
    error::Error,
    incident::Incident,
    report::{Choices, Document, Mail, Part, Report, usual_request},
    web::{App, error::Result, page::Page},
};

#[derive(Template, WebTemplate)]
#[template(path = "mail/report.html")]
pub struct ReportPage {
    page: Page,
    incident: Incident,
    report: Report,
    choices: Choices,
}

#[derive(Template, WebTemplate)]
#[template(path = "mail/print.html")]
pub struct PrintPage {
    page: Page,
    document: Document,
}

async fn report(app: &App, id: i64, by: &Actor, choices: &Choices) -> Result<(Incident, Report)> {
    let may_choose = by.role >= Role::Operator;
    if !may_choose && !choices.excerpt.is_empty() {
        return Err(Error::Forbidden("Excerpts are raw evidence, which needs the operator role.".into()).into());
    }
    let db = &mut *app.db().await?;
    let incident = Incident::get(db, id).await?;
    let mut report =
        Report::of(db, &incident, &app.settings(&incident.cluster), &app.site, may_choose.then_some(choices)).await?;
    report.letter.join_thread(db, id).await?;
    Ok((incident, report))
}

type By = Extension<Actor>;

pub async fn preview(
    State(app): State<App>,
    (page, by): (Page, By),
    Path(id): Path<i64>,
    Query(choices): Query<Choices>,
) -> Result<ReportPage> {
    let (incident, report) = report(&app, id, &by, &choices).await?;
    Ok(ReportPage { page, incident, report, choices })
}

pub async fn print(
    State(app): State<App>,
    (page, by): (Page, By),
    Path(id): Path<i64>,
    Query(choices): Query<Choices>,
) -> Result<PrintPage> {
    Ok(PrintPage { page, document: report(&app, id, &by, &choices).await?.1.document })
}

pub async fn text(
    State(app): State<App>,
    by: By,
    Path(id): Path<i64>,
    Query(choices): Query<Choices>,
) -> Result<impl IntoResponse> {
    let text = report(&app, id, &by, &choices).await?.1.letter.text;
    Ok(download("text/plain; charset=utf-8", format!("incident-{id}.txt"), text))
}

pub async fn markdown(
    State(app): State<App>,
    by: By,
    Path(id): Path<i64>,
    Query(choices): Query<Choices>,
) -> Result<impl IntoResponse> {
    let text = report(&app, id, &by, &choices).await?.1.document.markdown();
    Ok(download("text/markdown; charset=utf-8", format!("incident-{id}.md"), text))
}

pub async fn eml(
    State(app): State<App>,
    by: By,
    Path(id): Path<i64>,
    Query(choices): Query<Choices>,
) -> Result<impl IntoResponse> {
    Ok(download(EML, format!("incident-{id}.eml"), report(&app, id, &by, &choices).await?.1.letter.eml(&app.site)))
}

pub async fn write_mail(
    State(app): State<App>,
    by: By,
    Path(id): Path<i64>,
    Form(choices): Form<Choices>,
) -> Result<Redirect> {
    let (incident, report) = report(&app, id, &by, &choices).await?;
    let mut db = app.pool.begin().await?;
    Incident::lock(&mut db, id).await?;
    let draft = Mail::begin(&mut db, &incident, &app.site, report, !choices.excerpt.is_empty()).await?;
    db.commit().await?;
    Ok(app.root.redirect(&format!("/incidents/{id}/mail/{draft}")))
}
