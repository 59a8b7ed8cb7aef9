use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use serde_json::{Value, json};
use sqlx::PgConnection;

use crate::{
    auth::Actor,
    engine::{self, Run, StepRecord, StepStatus},
    gate::ChangeRecord,
    incident::{
        self, Filter, Incident,
        timeline::{self, Entry, Kind},
    },
    register,
    web::{
        App,
        error::Result,
        incident_list::{next_page, with_zone},
    },
};

pub async fn runbooks(State(app): State<App>) -> Json<Value> {
    let runbooks = app.catalogue.books().map(|(scheduler, book)| {
        let runbook = book.runbook();
        let steps = runbook
            .steps
            .iter()
            .map(|step| json!({"id": step.id, "title": step.title, "effect": book.effect_of(step, scheduler, &app.site.runbooks.vouched)}));
        json!({
            "id": runbook.id,
            "scheduler": scheduler.name(),
            "title": runbook.title,
            "site": runbook.site_file.is_some(),
            "params": runbook.params,
            "steps": steps.collect::<Vec<_>>(),
        })
    });
    Json(json!({"runbooks": runbooks.collect::<Vec<_>>(), "left_out": app.catalogue.left_out()}))
}

pub async fn incidents(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Query(filter): Query<Filter>,
) -> Result<Json<Value>> {
    let (incidents, before) = incident::search(&mut *app.db().await?, &with_zone(&app, &filter), by.role).await?;
    let incidents: Vec<_> = incidents.iter().map(summary).collect();
    Ok(Json(json!({"incidents": incidents, "next": next_page("/api/v1/incidents", &filter, before)})))
}

pub async fn incident(State(app): State<App>, Path(id): Path<i64>) -> Result<Json<Value>> {
    let db = &mut *app.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    let mut incident = summary(&Incident::get(db, id).await?);
    let mut runs = Vec::new();
    for one in Run::of_incident(db, id).await? {
        runs.push(run(db, &one).await?);
    }
    incident["runs"] = runs.into();
    let left = register::left_by(db, id).await?;
    incident["temporary_changes"] = left
        .iter()
        .map(|entry| json!({"id": entry.id, "kind": entry.kind, "node": entry.node, "subject": entry.subject, "owner": entry.owner, "review_at": entry.review_at}))
        .collect();
    incident["drafts"] = json!(crate::report::Mail::for_viewers(db, id).await?);
    incident["timeline"] = timeline::entries(db, id).await?.iter().map(|entry| json!(entry)).collect();
    Ok(Json(incident))
}

pub async fn evidence(State(app): State<App>, Path(id): Path<i64>) -> Result<Json<Value>> {
    let db = &mut *app.db().await?;
    Incident::get(db, id).await?;
    let entries = timeline::entries(db, id).await?;
    let evidence: Vec<&Entry> =
        entries.iter().filter(|entry| matches!(entry.kind, Kind::Evidence | Kind::Attachment)).collect();
    Ok(Json(json!({"evidence": evidence})))
}

pub fn summary(incident: &Incident) -> Value {
    json!({
        "id": incident.id,
        "cluster": incident.cluster,
        "scheduler": incident.scheduler,
        "kind": incident.kind,
        "status": incident.status(),
        "title": incident.title,
        "nodes": incident.nodes,
        "jobs": incident.jobs,
        "severity": incident.severity,
        "owner": incident.owner,
        "ticket": incident.ticket,
        "diagnosis": incident.diagnosis,
        "cause": incident.cause,
        "category": incident.cause_category,
        "fault": incident.fault,
        "known_until": incident.known_until,
        "follows": incident.follows,
        "flagged": incident.flagged,
        "opened_at": incident.opened_at,
        "resolved_at": incident.resolved_at,
        "chain_head": incident.chain_head,
    })
}

async fn run(db: &mut PgConnection, run: &Run) -> sqlx::Result<Value> {
    let mut steps = Vec::new();
    for record in run.steps(db).await? {
        steps.push(step(run, &record, ChangeRecord::of_step(db, record.id).await?));
    }
    Ok(json!({
        "id": run.id,
        "runbook": run.runbook().id,
        "params": run.params,
        "status": run.status,
        "parent_step": run.parent_step_id,
        "assignee": run.assignee,
        "steps": steps,
    }))
}

fn step(run: &Run, record: &StepRecord, change: Option<ChangeRecord>) -> Value {
    let (step, outcome) = (&run.runbook().steps[record.position as usize], record.outcome());
    let question = step.ask.as_ref().filter(|_| record.status == StepStatus::Waiting).map(|ask| {
        let (choices, rows) = engine::offered(ask, record);
        json!({
            "choices": choices.iter().map(|choice| json!({"id": choice.id, "label": choice.label, "rows": choice.rows})).collect::<Vec<_>>(),
            "rows": rows.iter().flat_map(|table| &table.rows).flat_map(|row| &row.key).collect::<Vec<_>>(),
            "cause": ask.cause,
        })
    });
    json!({
        "id": record.id,
        "step": step.id,
        "title": step.title,
        "status": record.status,
        "certainty": record.result.is_some().then_some(outcome.certainty),
        "summary": outcome.summary,
        "question": question,
        "change": change.as_ref().map(self::change),
    })
}

fn change(change: &ChangeRecord) -> Value {
    let targets = change.plan.targets.iter().map(|target| {
        json!({
            "key": target.key,
            "on": target.commands.place,
            "guard": target.commands.guard,
            "command": target.commands.command,
            "loss": target.loss,
            "warnings": target.warnings,
        })
    });
    json!({
        "title": change.plan.title,
        "effect": change.effect,
        "state": change.state,
        "notice": change.notice,
        "plan_hash": change.plan_hash,
        "confirmed_by": change.confirmed_by,
        "approved_by": change.approved_by,
        "waiver": change.waiver_reason,
        "reason": change.plan.reason,
        "targets": targets.collect::<Vec<_>>(),
        "script": change.plan.script,
        "check": change.plan.check,
        "diff": change.plan.diff,
        "left_out": change.plan.left_out,
        "missing_evidence": change.unmet.iter().map(|need| json!({"label": need.label, "about": need.item})).collect::<Vec<_>>(),
    })
}
