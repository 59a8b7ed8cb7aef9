//! A cluster's look-ups and everyday changes: the runbooks that have a `task` number.

use askama::Template;
use askama_web::WebTemplate;
use axum::extract::{Path, Query, State};

use super::{App, error::Result, format, page::Page};
use crate::{
    cluster::{Block, Effect, EntryId, Outcome, words},
    engine::TypedParams,
    error::Error,
    incident::timeline::NewEntry,
    runbook::{Param, ParamKind, Runbook},
};

const MAX_RAW_BYTES: usize = 64 << 10;

#[derive(Template, WebTemplate)]
#[template(path = "tasks.html")]
pub struct TasksPage {
    page: Page,
    cluster: String,
    zone: &'static str,
    tasks: Vec<(Runbook, Effect)>,
    /// Set on the page of a single task.
    given: Option<TypedParams>,
    refusal: Option<String>,
    outcome: Option<Outcome>,
    /// Empty for viewers.
    raw: Vec<Raw>,
}

struct Raw {
    evidence: EntryId,
    command: String,
    text: String,
}

pub async fn list(State(app): State<App>, page: Page, Path(cluster): Path<String>) -> Result<TasksPage> {
    let cluster = app.fleet.get(&cluster)?;
    let mut tasks = Vec::new();
    for runbook in app.catalogue.runbooks(cluster.scheduler.name()).filter(|runbook| runbook.task.is_some()) {
        tasks.push((
            runbook.clone(),
            app.catalogue
                .book(cluster.scheduler.name(), &runbook.id)?
                .effect(cluster.scheduler, &cluster.settings.vouched),
        ));
    }
    tasks.retain(|(runbook, _)| runbook.look_up().is_some() || page.can_operate());
    tasks.sort_by_key(|(runbook, _)| runbook.task);
    let (zone, cluster) = (cluster.settings.timezone.name(), cluster.name.clone());
    Ok(TasksPage { page, cluster, zone, tasks, given: None, refusal: None, outcome: None, raw: Vec::new() })
}

/// One task's form, and a look-up's answer.
pub async fn show(
    State(app): State<App>,
    page: Page,
    Path((cluster, id)): Path<(String, String)>,
    Query(given): Query<TypedParams>,
) -> Result<TasksPage> {
    let mut shown = list(State(app.clone()), page, Path(cluster)).await?;
    shown.tasks.retain(|(runbook, _)| runbook.id == id);
    if shown.tasks.first().ok_or(Error::NotFound("task"))?.0.look_up().is_some() {
        match app.look_up(&shown.cluster, &id, &given).await {
            Ok((outcome, entries)) => {
                shown.outcome = Some(outcome);
                shown.raw = entries.into_iter().filter(|_| shown.page.can_operate()).filter_map(raw).collect();
            }
            Err(Error::Invalid(why) | Error::TooFast(why)) => shown.refusal = Some(why),
            Err(other) => return Err(other.into()),
        }
    }
    Ok(TasksPage { given: Some(given), ..shown })
}

fn raw(entry: NewEntry) -> Option<Raw> {
    let bytes = entry.bytes?;
    let all = [bytes.stdout, bytes.stderr].concat();
    let text = match words::text(&all[..all.len().min(MAX_RAW_BYTES)]).trim_matches('\n') {
        "" => "(empty)".into(),
        text if all.len() > MAX_RAW_BYTES => format!("{text}\n(cut off here)"),
        text => text.into(),
    };
    Some(Raw { evidence: entry.reserved?.0, command: format!("{}: {}", entry.host?, entry.command?), text })
}

impl TasksPage {
    fn has(&self, look_ups: &bool) -> bool {
        self.tasks.iter().any(|(runbook, _)| runbook.look_up().is_some() == *look_ups)
    }

    fn value(&self, runbook: &Runbook, param: &Param) -> String {
        let given = self.given.as_ref().and_then(|given| given.get(&param.name));
        self.page.value(&runbook.id, &param.name, given.map_or("", String::as_str))
    }

    fn excerpt(&self, evidence: &EntryId) -> Option<&String> {
        self.raw.iter().find(|raw| raw.evidence == *evidence).map(|raw| &raw.text)
    }
}
