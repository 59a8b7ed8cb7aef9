//! An `ask` step: its question, and the checks on a person's answer.

use serde::Deserialize;
use sqlx::{PgConnection, types::Json};

use super::{Run, StepRecord, tick::Tick};
use crate::{
    auth::Actor,
    cluster::{Block, Outcome, Problem, Table, hostlist},
    error::{Error, Result},
    fleet::Cluster,
    gate::Advance,
    incident::{Cause, Incident},
    input,
    runbook::{Ask, Choice, expression},
};

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Decision {
    pub choice: String,
    pub selected: Vec<String>,
    pub note: String,
    #[serde(flatten)]
    pub cause: Cause,
}

/// Fixes the choices and rows on offer, so that an answer is checked against what was shown.
pub(super) fn question(tick: &Tick<'_>, ask: &Ask) -> Result<Outcome, Problem> {
    let steps = &tick.run.runbook().steps;
    let source = tick.earlier.iter().find(|record| Some(&steps[record.position as usize].id) == ask.select.as_ref());
    let rows = source.into_iter().flat_map(|record| record.outcome().blocks).find_map(|block| match block {
        Block::Table(table) if table.rows.iter().any(|row| row.key.is_some()) => Some(table),
        _ => None,
    });
    let mut choices = Vec::new();
    for choice in &ask.choose {
        if (rows.is_some() || !choice.rows) && expression::holds(choice.when.as_deref(), &tick.scope)? {
            choices.push(&choice.id);
        }
    }
    Ok(Outcome { blocks: Vec::from_iter(rows.map(Block::Table)), ..Outcome::found("").with("choices", choices) })
}

/// The choices and rows of a step that waits for its answer.
pub fn offered<'a>(ask: &'a Ask, record: &StepRecord) -> (Vec<&'a Choice>, Option<Table>) {
    let mut question = record.outcome();
    let ids = question.data.get("choices").and_then(|ids| ids.as_array());
    let choices =
        ask.choose.iter().filter(|choice| ids.is_some_and(|ids| ids.iter().any(|id| *id == *choice.id))).collect();
    (choices, question.blocks.pop().and_then(|block| if let Block::Table(table) = block { Some(table) } else { None }))
}

pub(super) async fn accept(
    db: &mut PgConnection,
    cluster: &Cluster,
    incident: &mut Incident,
    (run, record): (&Run, &StepRecord),
    by: &Actor,
    answer: &Decision,
) -> Result<Outcome> {
    let ask =
        run.current_step().and_then(|step| step.ask.as_ref()).ok_or(Error::conflict("This step asks nothing."))?;
    let (choices, rows) = offered(ask, record);
    let choice = choices.iter().find(|choice| choice.id.eq_ignore_ascii_case(answer.choice.trim()));
    if choice.is_none() && !choices.is_empty() {
        let ids: Vec<_> = choices.iter().map(|choice| choice.id.as_str()).collect();
        return Err(Error::invalid(format!("Choose what to do: {}.", ids.join(", "))));
    }
    let keys: std::collections::HashSet<_> =
        rows.iter().flat_map(|table| &table.rows).flat_map(|row| &row.key).collect();
    if !answer.selected.iter().all(|key| keys.contains(key)) {
        return Err(Error::invalid("Only rows of the table can be selected."));
    }
    match (choice.map(|choice| choice.rows), answer.selected.is_empty()) {
        (Some(true), true) => {
            return Err(Error::invalid("That choice acts on the selected rows. Select at least one."));
        }
        (Some(false), false) if !ask.preselect => {
            return Err(Error::invalid("That choice acts on no rows. Clear the selection, or choose another."));
        }
        _ => {}
    }
    let note = input::optional_text("note", &answer.note)?;
    if ask.cause {
        let cause = answer.cause.cause.clone().or(incident.cause.clone());
        let typed = Cause { cause, ..answer.cause.clone() };
        incident.record_cause(db, by, &typed).await?;
    }
    let mut advance = None;
    if choice.is_some_and(|choice| choice.advance) {
        let query = sqlx::query("UPDATE runs SET advance = $2 WHERE id = $1").bind(run.id);
        query.bind(Json(Advance::new(&by.name, cluster, run.nodes()))).execute(&mut *db).await?;
        advance = Some(format!("Confirmed in advance for {}, as far as no job is lost.", hostlist::fold(run.nodes())));
    }
    let chosen = rows
        .iter()
        .flat_map(|table| &table.rows)
        .filter(|row| row.key.as_ref().is_some_and(|key| answer.selected.contains(key)));
    let chosen: Vec<_> = chosen
        .filter(|_| choice.is_none_or(|choice| choice.rows))
        .map(|row| row.cells[..2.min(row.cells.len())].join(" "))
        .collect();
    let selected =
        (!chosen.is_empty()).then(|| format!("Selected: {}.", crate::cluster::words::shorten(&chosen.join(", "), 500)));
    let parts: Vec<_> =
        [advance.or(choice.map(|choice| choice.label.clone())), selected, note.clone()].into_iter().flatten().collect();
    let outcome = Outcome::found(if parts.is_empty() { "Done.".into() } else { parts.join(" ") });
    Ok(outcome
        .with("choice", choice.map(|choice| &choice.id))
        .with("selected", &answer.selected)
        .with("note", note)
        .with("fault", incident.fault))
}
