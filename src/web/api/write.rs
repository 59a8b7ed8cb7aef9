//! Each of these makes the same call as the matching form.

use axum::{
    Extension, Json,
    extract::{Path, State},
    http::StatusCode,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    auth::Actor,
    engine::{Answer, StepAction, TypedParams, incidents::Opening},
    error::Error,
    gate::{
        approval::Approval,
        people::{Confirmation, Judgement},
    },
    web::{
        App,
        error::Result,
        incident::forms::{Note, Reason, Resolution},
    },
};

type By = Extension<Actor>;
type Within = Path<(i64, i64)>;
type Created = Result<(StatusCode, Json<Value>)>;
type Done = Result<StatusCode>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    runbook: String,
    #[serde(default)]
    params: Map<String, Value>,
}

/// Lists and numbers become the text that a form would hold, so that one check serves both.
fn as_typed(fields: Map<String, Value>) -> TypedParams {
    fn text(value: Value) -> String {
        match value {
            Value::Null => String::new(),
            Value::String(text) => text,
            Value::Array(items) => items.into_iter().map(text).collect::<Vec<_>>().join(","),
            other => other.to_string(),
        }
    }
    fields.into_iter().map(|(name, value)| (name, text(value))).collect()
}

pub async fn open(State(app): State<App>, by: By, Json(fields): Json<Map<String, Value>>) -> Created {
    let typed: Opening =
        serde_json::from_value(json!(as_typed(fields))).map_err(|why| Error::invalid(why.to_string()))?;
    Ok((StatusCode::CREATED, Json(json!({"incident": app.open_incident(&typed, &by).await?}))))
}

pub async fn start_in_incident(
    State(app): State<App>,
    by: By,
    Path(id): Path<i64>,
    Json(start): Json<Start>,
) -> Created {
    let run = app.start_run(id, &start.runbook, &as_typed(start.params), &by).await?;
    Ok((StatusCode::CREATED, Json(json!({"incident": id, "run": run}))))
}

pub async fn start_on_cluster(
    State(app): State<App>,
    by: By,
    Path(cluster): Path<String>,
    Json(start): Json<Start>,
) -> Created {
    let (id, run) = app.start_task(&cluster, &start.runbook, &as_typed(start.params), &by).await?;
    Ok((StatusCode::CREATED, Json(json!({"incident": id, "run": run}))))
}

pub async fn note(State(app): State<App>, by: By, Path(id): Path<i64>, Json(typed): Json<Note>) -> Done {
    done(typed.apply(&app, id, &by).await)
}

pub async fn resolve(State(app): State<App>, by: By, Path(id): Path<i64>, Json(typed): Json<Resolution>) -> Done {
    done(typed.apply(&app, id, &by).await)
}

pub async fn abandon(State(app): State<App>, by: By, Path((id, run)): Within, Json(typed): Json<Reason>) -> Done {
    done(app.abandon(id, run, &typed.reason, &by).await)
}

pub async fn answer(State(app): State<App>, by: By, Path((id, step)): Within, Json(typed): Json<Answer>) -> Done {
    done(app.act_on_step(id, step, StepAction::Answer(&typed), &by).await)
}

pub async fn confirm(
    State(app): State<App>,
    by: By,
    Path((id, step)): Within,
    Json(typed): Json<Confirmation>,
) -> Done {
    done(app.act_on_step(id, step, StepAction::Confirm(&typed), &by).await)
}

pub async fn approve(State(app): State<App>, by: By, Path((id, step)): Within, Json(typed): Json<Approval>) -> Done {
    done(app.act_on_step(id, step, StepAction::Approve(&typed), &by).await)
}

pub async fn refuse(State(app): State<App>, by: By, Path((id, step)): Within, Json(typed): Json<Reason>) -> Done {
    done(app.act_on_step(id, step, StepAction::Refuse(&typed.reason), &by).await)
}

pub async fn read_back(State(app): State<App>, by: By, Path((id, step)): Within) -> Done {
    done(app.act_on_step(id, step, StepAction::ReadBack, &by).await)
}

pub async fn judge(State(app): State<App>, by: By, Path((id, step)): Within, Json(typed): Json<Judgement>) -> Done {
    done(app.act_on_step(id, step, StepAction::Judge(&typed), &by).await)
}

pub async fn retry(State(app): State<App>, by: By, Path((id, step)): Within) -> Done {
    done(app.act_on_step(id, step, StepAction::Retry, &by).await)
}

pub async fn skip(State(app): State<App>, by: By, Path((id, step)): Within, Json(typed): Json<Reason>) -> Done {
    done(app.act_on_step(id, step, StepAction::Skip(&typed.reason), &by).await)
}

fn done<T>(result: crate::error::Result<T>) -> Done {
    Ok(result.map(|_| StatusCode::NO_CONTENT)?)
}
