//! "Edit the details" on the incident page.

use std::collections::HashMap;

use axum::{
    Extension, Form,
    extract::{Path, State},
    response::Redirect,
};

use super::IncidentPage;
use crate::{
    auth::Actor,
    cluster::IncidentId,
    web::{App, error::Result},
};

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

pub async fn save(
    State(app): State<App>,
    by: Extension<Actor>,
    Path(id): Path<IncidentId>,
    Form(form): Form<HashMap<String, String>>,
) -> Result<Redirect> {
    app.edit_as_shown(id, form, &by).await?;
    Ok(app.root.back_to(id))
}
