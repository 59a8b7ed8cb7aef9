use axum::{
    Json,
    extract::{Query, State},
};

use crate::{
    incident::{
        Filter,
        trends::{self, Trends},
    },
    web::{App, error::Result},
};

pub async fn show(State(app): State<App>, Query(filter): Query<Filter>) -> Result<Json<Trends>> {
    Ok(Json(trends::of(&mut *app.db().await?, &app.with_zone(&filter)).await?))
}
