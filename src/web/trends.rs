use askama::Template;
use askama_web::WebTemplate;
use axum::extract::{Query, State};

use super::{
    App, chart,
    error::Result,
    format,
    incident_list::{cluster_choices, refusal_apart},
    page::Page,
};
use crate::incident::{
    Filter,
    trends::{self, Trends},
};

#[derive(Template, WebTemplate)]
#[template(path = "trends.html")]
pub struct TrendsPage {
    page: Page,
    filter: Filter,
    clusters: Vec<String>,
    trends: Option<Trends>,
    refusal: Option<String>,
}

pub async fn show(State(app): State<App>, page: Page, Query(mut filter): Query<Filter>) -> Result<TrendsPage> {
    let db = &mut *app.db().await?;
    let (trends, refusal) = refusal_apart(trends::of(db, &app.with_zone(&filter)).await.map(Some))?;
    if let Some(trends) = &trends {
        (filter.from, filter.to) = (trends.from.to_string(), trends.to.to_string());
    }
    Ok(TrendsPage { page, clusters: cluster_choices(db, &app, &mut filter).await?, filter, trends, refusal })
}
