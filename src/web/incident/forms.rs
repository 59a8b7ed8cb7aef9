//! The incident page's forms.

use axum::{
    Extension, Form,
    extract::{Path, State},
    response::Redirect,
};
use serde::Deserialize;

use crate::{
    auth::Actor,
    cluster::{IncidentId, RunId, StepId},
    engine::{Decision, Run, StepAction},
    gate::{
        approval::Approval,
        people::{Confirmation, Judgement},
    },
    incident::Cause,
    web::{
        App,
        bodies::{Colleague, Note, Reason, Resolution},
        error::Result,
    },
};

type By = Extension<Actor>;
/// An incident's id, and that of one of its runs or steps.
type Within<T = StepId> = Path<(IncidentId, T)>;

pub async fn cause(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Form(typed): Form<Cause>,
) -> Result<Redirect> {
    app.record_cause(id, &typed, &by).await?;
    Ok(app.root.back_to(id))
}

pub async fn reopen(State(app): State<App>, by: By, Path(id): Path<IncidentId>) -> Result<Redirect> {
    app.reopen(id, &by).await?;
    Ok(app.root.back_to(id))
}

pub async fn note(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Form(typed): Form<Note>,
) -> Result<Redirect> {
    app.note(id, &typed.note, &by).await?;
    Ok(app.root.redirect(&format!("/incidents/{id}#timeline")))
}

pub async fn resolve(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Form(typed): Form<Resolution>,
) -> Result<Redirect> {
    app.close(id, &typed.resolution, typed.fixed_outside, &by).await?;
    Ok(app.root.back_to(id))
}

pub async fn hand_over(
    State(app): State<App>,
    by: By,
    Path((id, run)): Within<RunId>,
    Form(typed): Form<Colleague>,
) -> Result<Redirect> {
    app.hand_over(id, run, &typed.to, &by).await?;
    Ok(app.root.back_to(id))
}

pub async fn abandon(
    State(app): State<App>,
    by: By,
    Path((id, run)): Within<RunId>,
    Form(typed): Form<Reason>,
) -> Result<Redirect> {
    app.abandon(id, run, &typed.reason, &by).await?;
    Ok(app.root.back_to(id))
}

/// Read by hand, because serde cannot read a repeated field beside flattened ones from a form.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    fn all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| value.clone()).collect()
    }

    fn given(&self, name: &str) -> Option<String> {
        self.all(name).into_iter().next()
    }

    fn text(&self, name: &str) -> String {
        self.given(name).unwrap_or_default()
    }

    fn cause(&self) -> Cause {
        let [cause, category, fault, was_cause] =
            ["cause", "category", "fault", "was_cause"].map(|name| self.given(name));
        Cause { cause, category, fault, was_cause }
    }
}

pub async fn answer(State(app): State<App>, by: By, step: Within, Form(fields): Form<Fields>) -> Result<Redirect> {
    let (choice, note) = (fields.text("choice"), fields.text("note"));
    // A form with no tick left sends no `subjects` at all.
    let (subjects, until) = (fields.given("shown").map(|_| fields.all("subjects")), fields.given("until"));
    let answer = Decision { choice, subjects, selected: fields.all("selected"), note, until, cause: fields.cause() };
    act(&app, step, StepAction::Answer(&answer), &by).await
}

pub async fn look_again(State(app): State<App>, by: By, step: Within, Form(fields): Form<Fields>) -> Result<Redirect> {
    act(&app, step, StepAction::LookAgain(Some(super::question::entered(&fields.0))), &by).await
}

pub async fn back(State(app): State<App>, by: By, step: Within) -> Result<Redirect> {
    act(&app, step, StepAction::GoBack, &by).await
}

pub async fn confirm(State(app): State<App>, by: By, step: Within, Form(fields): Form<Fields>) -> Result<Redirect> {
    let [plan_hash, waiver, takeover] = ["plan_hash", "waiver", "takeover"].map(|name| fields.text(name));
    let typed = Confirmation { plan_hash, waiver, takeover, put_back: fields.all("put_back"), cause: fields.cause() };
    act(&app, step, StepAction::Confirm(&typed), &by).await
}

pub async fn approve(State(app): State<App>, by: By, step: Within, Form(typed): Form<Approval>) -> Result<Redirect> {
    act(&app, step, StepAction::Approve(&typed), &by).await
}

pub async fn refuse(State(app): State<App>, by: By, step: Within, Form(typed): Form<Reason>) -> Result<Redirect> {
    act(&app, step, StepAction::Refuse(&typed.reason), &by).await
}

pub async fn read_back(State(app): State<App>, by: By, step: Within) -> Result<Redirect> {
    act(&app, step, StepAction::ReadBack, &by).await
}

pub async fn judge(State(app): State<App>, by: By, step: Within, Form(typed): Form<Judgement>) -> Result<Redirect> {
    act(&app, step, StepAction::Judge(&typed), &by).await
}

pub async fn retry(State(app): State<App>, by: By, step: Within) -> Result<Redirect> {
    act(&app, step, StepAction::Retry, &by).await
}

pub async fn skip(State(app): State<App>, by: By, step: Within, Form(typed): Form<Reason>) -> Result<Redirect> {
    act(&app, step, StepAction::Skip(&typed.reason), &by).await
}

/// Returns to the run that the step is part of, whichever others the incident has.
async fn act(app: &App, Path((id, step)): Within, action: StepAction<'_>, by: &Actor) -> Result<Redirect> {
    let run = app.act_on_step(id, step, action, by).await?;
    let db = &mut *app.db().await?;
    let top = Run::get(db, run).await?.top(db).await?;
    // The newest is shown anyway if no other is under way. Left unnamed, it gives way to the next question.
    let has_rival = Run::of_incident(db, id)
        .await?
        .iter()
        .any(|run| run.parent_step_id.is_none() && run.id != top.id && (run.id > top.id || run.ended_at.is_none()));
    Ok(if has_rival { app.root.redirect(&format!("/incidents/{id}?run={}", top.id)) } else { app.root.back_to(id) })
}
