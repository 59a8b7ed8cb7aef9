//! Starting runs.

use std::collections::BTreeMap;

use sqlx::{PgConnection, types::Json};

use super::{Engine, Run, line, run::UNDOES};
use crate::{
    auth::{Actor, SERVICE},
    cluster::{Args, IncidentId, RegisterId, RunId, StepId, words},
    error::{Error, Result},
    fleet::Cluster,
    incident::{
        Incident,
        timeline::{self, Kind, NewEntry},
    },
    register,
    runbook::{Book, Catalogue, ParamKind, Runbook},
};

/// Each parameter's text, as in a form.
pub type TypedParams = BTreeMap<String, String>;

impl Engine {
    /// A node or job parameter that is left out means those of the incident.
    pub async fn start_run(
        &self,
        incident: IncidentId,
        runbook: &str,
        typed: &TypedParams,
        by: &Actor,
    ) -> Result<RunId> {
        let mut db = self.pool.begin().await?;
        let incident = Incident::lock(&mut db, incident).await?;
        let cluster = self.fleet.get(&incident.cluster)?;
        let book = self.catalogue.book(cluster.scheduler.name(), runbook)?;
        let mut all = incident.default_params(book.runbook());
        all.extend(typed.clone());
        let params = read_params(&mut db, cluster, book.runbook(), &all).await?;
        let book = self.catalogue.with_hooks(book, cluster.scheduler.name(), &params, &cluster.settings.vouched)?;
        let run = start(&mut db, &incident, &book, &params, by).await?;
        db.commit().await?;
        Ok(run)
    }

    /// Plans the undo of a register entry in the incident that made it. Returns that incident.
    pub async fn undo(&self, entry: RegisterId, by: &Actor) -> Result<IncidentId> {
        let mut db = self.pool.begin().await?;
        let entry = register::get(&mut db, entry).await?.in_force()?;
        let incident = Incident::lock(&mut db, entry.incident_id).await?;
        self.fleet.get(&incident.cluster)?;
        let single_step = |_| Book::undoing(&entry.undo, format!("Undo the {} of {}", entry.kind, entry.subject));
        let book = self.catalogue.book(&incident.scheduler, &entry.undo).unwrap_or_else(single_step);
        let book = self.catalogue.after_undoing(&incident.scheduler, &entry.kind).into_iter().fold(book, Book::then);
        start(&mut db, &incident, &book, &entry.undo_args.0.clone().with(UNDOES, entry.id), by).await?;
        db.commit().await?;
        Ok(incident.id)
    }
}

impl Incident {
    pub fn default_params(&self, runbook: &Runbook) -> TypedParams {
        let text = |kind| match kind {
            ParamKind::Node | ParamKind::Nodes => Some(crate::cluster::hostlist::fold(&self.nodes)),
            ParamKind::Job | ParamKind::Jobs => Some(self.jobs.join(", ")),
            _ => None,
        };
        runbook.params.iter().filter_map(|param| Some((param.name.clone(), text(param.kind)?))).collect()
    }
}

pub async fn read_params(
    db: &mut PgConnection,
    cluster: &Cluster,
    runbook: &Runbook,
    typed: &TypedParams,
) -> Result<Args> {
    let names = || runbook.params.iter().map(|param| param.name.as_str());
    if let Some(stray) = typed.keys().find(|name| !names().any(|known| known == *name)) {
        let hint = words::suggest(stray, names()).unwrap_or_default();
        return Err(Error::invalid(format!("This runbook has no parameter `{}`. {hint}", words::shorten(stray, 60))));
    }
    let mut params = Args::default();
    for param in &runbook.params {
        let text = typed.get(&param.name).map_or("", String::as_str);
        params.0.insert(param.name.clone(), param.read(db, cluster, text).await?);
    }
    Ok(params)
}

/// Asked twice, as by a double click, it returns the run that is already under way.
pub(super) async fn start(
    db: &mut PgConnection,
    incident: &Incident,
    book: &Book,
    params: &Args,
    by: &Actor,
) -> Result<RunId> {
    let query = sqlx::query_scalar!(
        "SELECT id FROM runs WHERE incident_id = $1 AND ended_at IS NULL AND book->>'main' = $2 AND params = $3",
        incident.id.0,
        &book.runbook().id,
        Json(params) as _,
    );
    if let Some(run) = query.fetch_optional(&mut *db).await? {
        Run::bring_forward(db, run).await?;
        return Ok(run);
    }
    incident.reopen(db, by).await?;
    incident.adopt(db, by).await?;
    Ok(insert(db, incident.id, None, book, params, &by.name).await?)
}

/// For an incident that a person opens: starts the runbook of its kind and each node's drain reason.
pub(super) async fn start_leading_steps(
    db: &mut PgConnection,
    catalogue: &Catalogue,
    incident: &Incident,
    nodes: &[String],
    jobs: &[String],
    by: &str,
) -> sqlx::Result<()> {
    let reasons = line::reasons(db, incident, &Vec::from_iter(nodes.iter().map(String::as_str))).await?;
    let (mut by_reason, mut by_runbook) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for node in nodes {
        by_reason.entry(reasons.get(node).map_or("", String::as_str)).or_default().push(node.clone());
    }
    if nodes.is_empty() {
        by_reason.insert("", Vec::new());
    }
    for (reason, nodes) in by_reason {
        if let Some(runbook) = catalogue.for_finding(&incident.scheduler, &incident.kind, reason) {
            by_runbook.entry(&runbook.id).or_default().extend(nodes);
        }
    }
    for (id, mut nodes) in by_runbook {
        let Ok(book) = catalogue.book(&incident.scheduler, id) else { continue };
        nodes.sort();
        insert(db, incident.id, None, &book, &line::params_for(book.runbook(), &nodes, jobs), by).await?;
    }
    Ok(())
}

/// A child inherits a confirmation in advance, unless it is a second try.
pub(super) async fn insert(
    db: &mut PgConnection,
    incident: IncidentId,
    parent_step: Option<StepId>,
    book: &Book,
    params: &Args,
    by: &str,
) -> sqlx::Result<RunId> {
    let whose = if book.runbook().site_file.is_some() { "the site's runbook " } else { "" };
    let summary = format!("Started {whose}“{}”", book.runbook().title);
    timeline::add(db, incident, NewEntry::new(by, Kind::Run, summary)).await?;
    sqlx::query_scalar!(
        "INSERT INTO runs (incident_id, parent_step_id, book, params, started_by, background, advance)
         VALUES ($1, $2, $3, $4, $5,
                 coalesce((SELECT background FROM runs JOIN steps ON run_id = runs.id WHERE steps.id = $2), $6),
                 (SELECT advance FROM runs JOIN steps ON run_id = runs.id WHERE steps.id = $2 AND NOT EXISTS (
                     SELECT FROM steps earlier JOIN runs child ON child.parent_step_id = earlier.id
                     WHERE (earlier.run_id, earlier.position) = (steps.run_id, steps.position) AND child.params = $4)))
         RETURNING id",
        incident.0,
        parent_step as _,
        Json(book) as _,
        Json(params) as _,
        by,
        by == SERVICE,
    )
    .fetch_one(db)
    .await
}
