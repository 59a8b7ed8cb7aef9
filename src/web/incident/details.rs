//! "Edit the details" on the incident page.

use axum::{
    Extension, Form,
    extract::{Path, State},
    response::Redirect,
};

use super::back_to;
use crate::{
    auth::Actor,
    incident::{Details, Incident},
    web::{App, error::Result},
};

impl App {
    pub async fn edit(&self, id: i64, typed: &Details, by: &Actor) -> crate::error::Result<()> {
        let mut db = self.pool.begin().await?;
        Incident::lock(&mut db, id).await?.edit(&mut db, by, typed).await?;
        Ok(db.commit().await?)
    }
}

pub async fn save(
    State(app): State<App>,
    by: Extension<Actor>,
    Path(id): Path<i64>,
    Form(typed): Form<Details>,
) -> Result<Redirect> {
    app.edit(id, &typed, &by).await?;
    Ok(back_to(id))
}
