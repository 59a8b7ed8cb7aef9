//! "Edit the details" on the incident page. The form also sends each field as it was shown, under `was_` and its name,
//! so that only what its sender changed is saved.

use std::collections::HashMap;

use axum::{
    Extension, Form,
    extract::{Path, State},
    response::Redirect,
};

use super::IncidentPage;
use crate::{
    auth::Actor,
    error::Error,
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

impl IncidentPage {
    /// What its sender changed, if the form was refused, and otherwise what is stored.
    pub(super) fn detail(&self, field: &str) -> String {
        let stored = self.incident.details().into_iter().find(|detail| detail.field == field);
        let stored = stored.map(|detail| detail.value).unwrap_or_default();
        let typed = self.page.value("details", field, &stored);
        if self.page.was_ticked("details", &format!("was_{field}"), &typed) { stored } else { typed }
    }

    /// With an owner whose account has been disabled, or saving the form would drop them.
    pub(super) fn owners(&self) -> Vec<String> {
        let former = self.incident.owner.iter().filter(|owner| !self.colleagues.contains(owner));
        self.colleagues.iter().chain(former).cloned().collect()
    }
}

/// Refuses where the sender and someone else have changed one field in different ways.
fn changes(incident: &Incident, mut form: HashMap<String, String>) -> crate::error::Result<Details> {
    let mut clashes = Vec::new();
    for stored in incident.details() {
        let (Some(was), Some(typed)) = (form.get(&format!("was_{}", stored.field)), form.get(stored.field)) else {
            continue;
        };
        if typed == was {
            form.remove(stored.field);
        } else if ![was, typed].contains(&&stored.value) {
            clashes.push(stored.to_string());
        }
    }
    if !clashes.is_empty() {
        return Err(Error::conflict(format!(
            "Someone has changed the same details since your page showed them ({}). Nothing was saved. \
             Save again to replace their values with yours.",
            clashes.join("; ")
        )));
    }
    let [title, owner, severity, ticket, known_until] = incident.details().map(|detail| form.remove(detail.field));
    Ok(Details { title, owner, severity, ticket, known_until })
}

pub async fn save(
    State(app): State<App>,
    by: Extension<Actor>,
    Path(id): Path<i64>,
    Form(form): Form<HashMap<String, String>>,
) -> Result<Redirect> {
    let mut db = app.pool.begin().await?;
    let incident = Incident::lock(&mut db, id).await?;
    incident.edit(&mut db, &by, &changes(&incident, form)?).await?;
    db.commit().await?;
    Ok(app.root.back_to(id))
}
