use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension,
    extract::{Path, State},
    response::Redirect,
};
use axum_extra::extract::{Form, Query};

use crate::{
    auth::Actor,
    cluster::IncidentId,
    incident::Incident,
    report::{Choices, Document, Part, Report, usual_request},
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

type By = Extension<Actor>;

pub async fn preview(
    State(app): State<App>,
    (page, by): (Page, By),
    Path(id): Path<IncidentId>,
    Query(choices): Query<Choices>,
) -> Result<ReportPage> {
    let (incident, report) = app.report(id, &choices, &by).await?;
    Ok(ReportPage { page, incident, report, choices })
}

pub async fn print(
    State(app): State<App>,
    (page, by): (Page, By),
    Path(id): Path<IncidentId>,
    Query(choices): Query<Choices>,
) -> Result<PrintPage> {
    Ok(PrintPage { page, document: app.report(id, &choices, &by).await?.1.document })
}

pub async fn write_mail(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Form(choices): Form<Choices>,
) -> Result<Redirect> {
    let draft = app.write_mail(id, &choices, &by).await?;
    Ok(app.root.redirect(&format!("/incidents/{id}/mail/{draft}")))
}
