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
    web::{App, error::Result, format, incident::back_to, page::Page},
};

#[derive(Template, WebTemplate)]
#[template(path = "mail/digest.html")]
pub struct DigestPage {
    page: Page,
    site: std::sync::Arc<Site>,
    period: Period,
    digest: Digest,
    delivery: Option<Delivery>,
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
    let digest = digest(&app, &period).await?;
    let delivery = digest.delivery(&mut *app.db().await?).await?;
    Ok(DigestPage { page, site: app.site, period, digest, delivery })
}

pub async fn eml(State(app): State<App>, Query(period): Query<Period>) -> Result<impl IntoResponse> {
    Ok(download(EML, "digest.eml".into(), digest(&app, &period).await?.letter.eml(&app.site)))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shown {
    hash: String,
    incident: Vec<i64>,
}

pub async fn send(
    State(app): State<App>,
    by: Extension<Actor>,
    Query(period): Query<Period>,
    Form(shown): Form<Shown>,
) -> Result<Redirect> {
    let digest = digest(&app, &period).await?;
    let mut db = app.pool.begin().await?;
    digest.send(&mut db, &app.site, &shown.hash, &by).await?;
    db.commit().await?;
    Ok(Redirect::to(&format!("/digest?{}", period.query())))
}

pub async fn presented(State(app): State<App>, by: Extension<Actor>, Form(shown): Form<Shown>) -> Result<Redirect> {
    for id in shown.incident {
        let mut db = app.pool.begin().await?;
        Incident::lock(&mut db, id).await?.mark_presented(&mut db, &by).await?;
        db.commit().await?;
    }
    Ok(Redirect::to("/digest"))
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
    Ok(back_to(id))
}
