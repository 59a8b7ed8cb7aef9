use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension,
    extract::{Path, State},
    response::{IntoResponse, Redirect},
};
use axum_extra::extract::{Form, Query};
use serde::Deserialize;

use crate::{
    auth::Actor,
    cluster::{DeliveryId, IncidentId},
    config::Site,
    outbox::{self, Delivery},
    report::{Digest, Part, Period},
    web::{
        App,
        bodies::Flag,
        download::{EML, download},
        error::Result,
        format,
        page::Page,
        rejected::Rejected,
    },
};

#[derive(Template, WebTemplate)]
#[template(path = "mail/digest.html")]
pub struct DigestPage {
    page: Page,
    site: std::sync::Arc<Site>,
    period: Period,
    digest: Digest,
    deliveries: Vec<Delivery>,
}

impl Period {
    fn query(&self) -> String {
        serde_html_form::to_string(self).unwrap_or_default()
    }
}

pub async fn show(State(app): State<App>, mut page: Page, Query(period): Query<Period>) -> Result<DigestPage> {
    // A refused form comes back without its query, and must not fall back to the usual list.
    let typed = |field, usual| page.value(page.rejected_form(), field, usual);
    let period =
        Period { from: typed("from", period.from), to: typed("to", period.to), list: typed("list", period.list) };
    let digest = match app.digest(&period).await {
        Err(crate::error::Error::Invalid(why)) => {
            let message = format!("{why} These are the incidents that have not been presented.");
            page.rejected = Some(Rejected { message, form: String::new(), fields: Vec::new() }.into());
            app.digest(&Period::default()).await?
        }
        other => other?,
    };
    let deliveries = digest.deliveries(&mut *app.db().await?).await?;
    Ok(DigestPage { page, site: app.site.clone(), period, digest, deliveries })
}

pub async fn eml(State(app): State<App>, Query(period): Query<Period>) -> Result<impl IntoResponse> {
    Ok(download(EML, "digest.eml".into(), app.digest(&period).await?.letter.eml(&app.site)))
}

/// The form's fields as they stand. The query has the period and the list that were shown.
/// Each field is a list, because an `Option` would take a date that was cleared for one that was left out.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Sending {
    hash: String,
    from: Vec<String>,
    to: Vec<String>,
    list: Vec<String>,
}

pub async fn send(
    State(app): State<App>,
    by: Extension<Actor>,
    Query(shown): Query<Period>,
    Form(mut typed): Form<Sending>,
) -> Result<Redirect> {
    let (from, to) = (typed.from.pop().unwrap_or(shown.from), typed.to.pop().unwrap_or(shown.to));
    let list = typed.list.pop().unwrap_or(shown.list.clone());
    let period = Period { from, to, list: shown.list };
    app.send_digest(&period, &typed.hash, &list, &by).await?;
    let period = Period { list, ..period };
    Ok(app.root.redirect(&format!("/digest?{}", period.query())))
}

#[derive(Deserialize)]
pub struct Waiting {
    delivery: DeliveryId,
}

pub async fn stop(
    State(app): State<App>,
    by: Extension<Actor>,
    Query(period): Query<Period>,
    Form(waiting): Form<Waiting>,
) -> Result<Redirect> {
    app.stop_digest(waiting.delivery, &by).await?;
    Ok(app.root.redirect(&format!("/digest?{}", period.query())))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shown {
    incident: Vec<IncidentId>,
}

pub async fn presented(State(app): State<App>, by: Extension<Actor>, Form(shown): Form<Shown>) -> Result<Redirect> {
    for id in shown.incident {
        app.mark_presented(id, &by).await?;
    }
    Ok(app.root.redirect("/digest"))
}

pub async fn flag(
    State(app): State<App>,
    by: Extension<Actor>,
    Path(id): Path<IncidentId>,
    Form(typed): Form<Flag>,
) -> Result<Redirect> {
    app.flag(id, typed.flagged, &by).await?;
    Ok(app.root.back_to(id))
}
