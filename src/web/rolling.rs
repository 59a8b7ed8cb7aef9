//! A rolling update's progress.

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension, Form,
    extract::{Path, State},
    response::Redirect,
};
use strum::VariantArray;

use super::{App, bodies::Steering, error::Result, page::Page};
use crate::{
    auth::Actor,
    cluster::{IncidentId, RunId, Settings},
    engine::{Progress, Rollout, Stage},
    incident::Incident,
};

#[derive(Template, WebTemplate)]
#[template(path = "rolling.html")]
pub struct RollingPage {
    page: Page,
    incident: Incident,
    run: RunId,
    progress: Progress,
    settings: Settings,
}

type Within = Path<(IncidentId, RunId)>;

pub async fn show(State(app): State<App>, page: Page, Path((id, run)): Within) -> Result<RollingPage> {
    let (incident, progress) = app.progress(id, run).await?;
    Ok(RollingPage { page, settings: app.settings(&incident.cluster), incident, run, progress })
}

pub async fn steer(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Path((id, run)): Within,
    Form(typed): Form<Steering>,
) -> Result<Redirect> {
    app.steer(id, run, typed.state, &by).await?;
    Ok(app.root.redirect(&format!("/incidents/{id}/runs/{run}/progress")))
}

impl RollingPage {
    fn counts(&self) -> Vec<(Stage, usize)> {
        Stage::VARIANTS
            .iter()
            .map(|stage| (*stage, self.progress.at(*stage).count()))
            .filter(|(_, count)| *count > 0)
            .collect()
    }

    fn is_held_up(&self) -> bool {
        self.progress.at(Stage::Draining).any(|node| !node.jobs.is_empty())
    }
}
