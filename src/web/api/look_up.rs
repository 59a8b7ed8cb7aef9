//! A question to the cluster, and the tables of an answer.

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    auth::{Actor, Role},
    cluster::{Block, Certainty},
    engine::TypedParams,
    web::{App, error::Result},
};

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "LookUp")]
pub struct Answer {
    certainty: Certainty,
    summary: String,
    tables: Vec<Table>,
}

/// One without columns holds labelled facts, or sentences.
#[derive(Serialize, JsonSchema)]
pub struct Table {
    title: String,
    columns: Vec<String>,
    rows: Vec<Vec<String>>,
}

/// Text from inside jobs is for operators.
pub fn tables(blocks: Vec<Block>, role: Role) -> Vec<Table> {
    let plain = |title, rows| Some(Table { title, columns: Vec::new(), rows });
    let table = |block| match block {
        Block::Table(own) if own.private && role < Role::Operator => None,
        Block::Table(own) => Some(Table {
            title: own.title,
            columns: own.columns,
            rows: own.rows.into_iter().map(|row| row.cells).collect(),
        }),
        Block::Facts { title, facts } => {
            plain(title, facts.into_iter().map(|(label, fact)| vec![label, fact]).collect())
        }
        Block::Warning(text) => plain(String::new(), vec![vec![text]]),
        Block::Problem(problem) => plain(String::new(), vec![vec![problem.what], vec![problem.next]]),
        Block::Excerpt { .. } => None,
    };
    blocks.into_iter().filter_map(table).filter(|table| !table.rows.is_empty()).collect()
}

pub async fn answer(
    State(app): State<App>,
    by: Extension<Actor>,
    Path((cluster, runbook)): Path<(String, String)>,
    Query(given): Query<TypedParams>,
) -> Result<Json<Answer>> {
    let (outcome, _) = app.look_up(&cluster, &runbook, &given).await?;
    Ok(Json(Answer { certainty: outcome.certainty, summary: outcome.summary, tables: tables(outcome.blocks, by.role) }))
}
