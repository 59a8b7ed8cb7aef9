use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension,
    extract::{Path, State},
    response::{IntoResponse, Redirect},
};
use axum_extra::extract::{Form, Query};
use serde::Deserialize;

use super::{EML, download};
use crate::{
    auth::Actor,
    config::Site,
    incident::Incident,
    outbox::{self, Delivery},
    report::{Digest, Part, Period},
    web::{App, error::Result, format, page::Page},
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

async fn digest(app: &App, period: &Period) -> Result<Digest> {
    Ok(Digest::of(&mut *app.db().await?, period, &app.site, |cluster| app.settings(cluster)).await?)
}

pub async fn show(State(app): State<App>, page: Page, Query(period): Query<Period>) -> Result<DigestPage> {
    // A refused form comes back without its query, and must not fall back to the usual list.
    let typed = |field, usual| page.value(page.rejected_form(), field, usual);
    let period =
        Period { from: typed("from", period.from), to: typed("to", period.to), list: typed("list", period.list) };
    let digest = digest(&app, &period).await?;
    let deliveries = digest.deliveries(&mut *app.db().await?).await?;
    Ok(DigestPage { page, site: app.site, period, digest, deliveries })
}

pub async fn eml(State(app): State<App>, Query(period): Query<Period>) -> Result<impl IntoResponse> {
    Ok(download(EML, "digest.eml".into(), digest(&app, &period).await?.letter.eml(&app.site)))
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
    let mut period = Period { from, to, list: shown.list };
    let digest = digest(&app, &period).await?;
    period.list = typed.list.pop().unwrap_or(period.list);
    let mut db = app.pool.begin().await?;
    digest.send(&mut db, &app.site, &typed.hash, &period.list, &by).await?;
    db.commit().await?;
    Ok(app.root.redirect(&format!("/digest?{}", period.query())))
}

#[derive(Deserialize)]
pub struct Waiting {
    delivery: i64,
}

pub async fn stop(
    State(app): State<App>,
    by: Extension<Actor>,
    Query(period): Query<Period>,
    Form(waiting): Form<Waiting>,
) -> Result<Redirect> {
    let mut db = app.pool.begin().await?;
    Digest::stop(&mut db, waiting.delivery, &by).await?;
    db.commit().await?;
    Ok(app.root.redirect(&format!("/digest?{}", period.query())))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shown {
    incident: Vec<i64>,
}

pub async fn presented(State(app): State<App>, by: Extension<Actor>, Form(shown): Form<Shown>) -> Result<Redirect> {
    for id in shown.incident {
        let mut db = app.pool.begin().await?;
        Incident::lock(&mut db, id).await?.mark_presented(&mut db, &by).await?;
        db.commit().await?;
    }
    Ok(app.root.redirect("/digest"))
}

#[derive(Deserialize, schemars::JsonSchema)]
pub struct Flag {
    flagged: bool,
}

impl Flag {
    pub async fn apply(&self, app: &App, id: i64, by: &Actor) -> crate::error::Result<()> {
        let mut db = app.pool.begin().await?;
        Incident::lock(&mut db, id).await?.flag(&mut db, by, self.flagged).await?;
        Ok(db.commit().await?)
    }
}

pub async fn flag(
    State(app): State<App>,
    by: Extension<Actor>,
    Path(id): Path<i64>,
    Form(typed): Form<Flag>,
) -> Result<Redirect> {
    typed.apply(&app, id, &by).await?;
    Ok(app.root.back_to(id))
}
