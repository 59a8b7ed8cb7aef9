//! Opening and resolving incidents by hand: the parts that involve runs.

use serde::Deserialize;
use sqlx::PgConnection;

use super::{
    Engine, Run, TypedParams, control,
    start::{self, read_params},
    start_leading_steps,
};
use crate::{
    auth::{Actor, Role, SERVICE},
    cluster::{Args, Certainty, IncidentId, RunId, Severity, Time, arguments::Text, hostlist, kind, words},
    error::{Error, Result},
    evidence::take_reading,
    gate::ChangeRecord,
    incident::{
        Incident, NewIncident, SentForm,
        episodes::{self, Episode, Mends},
        locks,
    },
    input, inventory, notice,
    runbook::{self, ParamKind},
    scheduler::common::Mended,
};

/// As typed.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Opening {
    pub cluster: String,
    pub title: String,
    pub nodes: String,
    pub jobs: String,
    pub severity: String,
    pub note: String,
}

impl Engine {
    pub async fn open_incident(&self, typed: &Opening, by: &Actor) -> Result<IncidentId> {
        let mut db = self.pool.begin().await?;
        let incident = self.open(&mut db, typed, by).await?;
        db.commit().await?;
        Ok(incident)
    }

    /// Sent twice, as by a double click, it opens one.
    pub async fn open_from_form(&self, typed: &Opening, by: &Actor) -> Result<IncidentId> {
        let Opening { cluster, title, nodes, jobs, severity, note } = typed;
        let form = SentForm::new(&by.name, &["new", cluster, title, nodes, jobs, severity, note]);
        let mut db = self.pool.begin().await?;
        if let Some(incident) = form.has_opened(&mut db).await? {
            return Ok(incident);
        }
        let incident = self.open(&mut db, typed, by).await?;
        form.record(&mut db, incident).await?;
        db.commit().await?;
        Ok(incident)
    }

    async fn open(&self, db: &mut PgConnection, typed: &Opening, by: &Actor) -> Result<IncidentId> {
        let cluster = self.fleet.get(&typed.cluster)?;
        let nodes = inventory::resolve(db, &cluster.name, &typed.nodes).await?;
        let jobs = runbook::job_ids(&typed.jobs)?;
        let (kind, subject) = match (&nodes[..], &jobs[..]) {
            ([], []) => return Err(Error::invalid("Name a node or a job.")),
            (_, []) => (kind::NODE, hostlist::fold(&nodes)),
            _ => (kind::JOB, format!("job {}", jobs.join(", "))),
        };
        let title = input::optional_line("title", &typed.title)?
            .unwrap_or(words::shorten(&format!("Trouble with {subject}"), 200));
        let severity = if typed.severity.trim().is_empty() {
            Severity::Normal
        } else {
            input::choice("severity", &typed.severity)?
        };
        let scheduler = cluster.scheduler.name();
        let new = NewIncident {
            cluster: &cluster.name,
            scheduler,
            kind,
            signature: None,
            title: &title,
            severity,
            nodes: &nodes,
            jobs: &jobs,
        };
        let incident = Incident::open(db, new, &by.name).await?;
        incident.adopt(db, by).await?;
        if !typed.note.trim().is_empty() {
            incident.note(db, by, &typed.note).await?;
        }
        start_leading_steps(db, &self.catalogue, &incident, &nodes, &jobs, &by.name).await?;
        Ok(incident.id)
    }

    /// Starts a runbook in the open incident that already has all of its nodes and jobs, or else
    /// in a new one. Another task that only asks a question is no such incident. Returns the incident and the run.
    pub async fn start_task(
        &self,
        cluster: &str,
        runbook: &str,
        typed: &TypedParams,
        by: &Actor,
    ) -> Result<(IncidentId, RunId)> {
        let cluster = self.fleet.get(cluster)?;
        let book = self.catalogue.book(cluster.scheduler.name(), runbook)?;
        let mut db = self.pool.begin().await?;
        locks::take_turn(&mut db, &cluster.name).await?;
        let params = read_params(&mut db, cluster, book.runbook(), typed).await?;
        let book = self.catalogue.with_hooks(book, cluster.scheduler.name(), &params, &cluster.settings.vouched)?;
        let nodes = book.runbook().values(&params, [ParamKind::Node, ParamKind::Nodes]);
        let jobs = book.runbook().values(&params, [ParamKind::Job, ParamKind::Jobs]);
        let existing = sqlx::query_scalar!(
            "SELECT id FROM incidents WHERE cluster = $1 AND resolved_at IS NULL AND nodes @> $2 AND jobs @> $3
               AND cardinality($2) + cardinality($3) > 0
               AND $5 <> 'downtime' AND NOT EXISTS (SELECT FROM runs WHERE incident_id = incidents.id AND ended_at IS NULL
                   AND book->>'main' <> $5 AND book->>'main' IN ('downtime', 'rolling-update'))
               AND (kind <> $4 OR EXISTS (SELECT FROM changes WHERE incident_id = incidents.id)
                    OR EXISTS (SELECT FROM register WHERE incident_id = incidents.id)
                    OR EXISTS (SELECT FROM runs WHERE incident_id = incidents.id AND ended_at IS NULL AND book->>'main' = $5))
             ORDER BY EXISTS (SELECT FROM locks WHERE incident_id = id AND node = ANY($2)) DESC,
                      EXISTS (SELECT FROM episodes WHERE incident_id = incidents.id AND ended_at IS NULL AND subject = ANY($2 || $3)) DESC,
                      id DESC",
            &cluster.name,
            &nodes,
            &jobs,
            kind::TASK,
            runbook,
        );
        let existing = existing.fetch_optional(&mut *db).await?;
        // A task that names no node or job is known again only by its form.
        let form = SentForm::new(&by.name, &["task", &cluster.name, runbook, &serde_json::json!(typed).to_string()]);
        let incident = match existing.or(form.has_opened(&mut db).await?) {
            Some(id) => Incident::lock(&mut db, id).await?,
            None => {
                let first = book.runbook().params.first().and_then(|param| params.get::<Text>(&param.name).ok());
                let subject = match (&nodes[..], &jobs[..]) {
                    ([], []) => first.map(|text| text.0).unwrap_or_default(),
                    (_, []) => hostlist::fold(&nodes),
                    _ => jobs.join(", "),
                };
                let new = NewIncident {
                    cluster: &cluster.name,
                    scheduler: cluster.scheduler.name(),
                    kind: kind::TASK,
                    signature: None,
                    title: &words::shorten(format!("{}: {subject}", book.runbook().title).trim_end_matches(": "), 200),
                    severity: Severity::Low,
                    nodes: &nodes,
                    jobs: &jobs,
                };
                let incident = Incident::open(&mut db, new, &by.name).await?;
                form.record(&mut db, incident.id).await?;
                incident
            }
        };
        let run = start::start(&mut db, &incident, &book, &params, by).await?;
        db.commit().await?;
        Ok((incident.id, run))
    }

    /// Ends the incident's runs and frees its nodes. Its temporary changes stay in the register.
    pub async fn resolve(&self, incident: IncidentId, resolution: &str, by: &Actor) -> Result<()> {
        let resolution = input::optional_text("closing note", resolution)?;
        let mut db = self.pool.begin().await?;
        let incident = Incident::lock(&mut db, incident).await?;
        if incident.is_resolved() {
            // It may have closed itself while the note was being typed.
            if let Some(note) = resolution.filter(|note| incident.resolution.as_ref() != Some(note)) {
                incident.add_closing_note(&mut db, by, &note).await?;
            }
            return Ok(db.commit().await?);
        }
        incident.adopt(&mut db, by).await?;
        end(&mut db, &incident, by, resolution.as_deref()).await?;
        notice::answer(&mut db, incident.id, None).await?;
        Ok(db.commit().await?)
    }

    /// Resolves only if the cluster, read now, shows that the trouble is gone.
    pub async fn resolve_as_fixed_outside(&self, incident: IncidentId, note: &str, by: &Actor) -> Result<()> {
        let note = input::optional_text("closing note", note)?.unwrap_or_default();
        let incident = Incident::get(&mut *self.pool.acquire().await?, incident).await?;
        let args = Args::default().with("nodes", &incident.nodes).with("jobs", &incident.jobs);
        let asked_at = chrono::Utc::now();
        let reading = take_reading(&self.pool, self.fleet.get(&incident.cluster)?, incident.id, &Mended, &args).await?;
        let (certainty, seen) = (reading.outcome.certainty, reading.outcome.summary.clone());
        let mut db = self.pool.begin().await?;
        Incident::lock(&mut db, incident.id).await?;
        reading.store(&mut db, incident.id).await?;
        if certainty == Certainty::None {
            end_episodes(&mut db, incident.id, |episode| (episode.began_at < asked_at).then_some(asked_at)).await?;
        }
        db.commit().await?;
        match certainty {
            Certainty::None => self.resolve(incident.id, &format!("Already fixed. Checked: {seen} {note}"), by).await,
            Certainty::Found => Err(Error::conflict(format!("It is not fixed: {seen}"))),
            Certainty::Unknown => Err(Error::conflict(format!("Whether it is fixed could not be read. {seen}"))),
        }
    }
}

/// For an incident that is over, and locked. The notice that says how it ended stays new.
pub async fn resolve_unattended(db: &mut PgConnection, incident: &Incident, resolution: &str) -> Result<()> {
    end(db, incident, &Actor { name: SERVICE.into(), role: Role::Operator }, Some(resolution)).await
}

async fn end(db: &mut PgConnection, incident: &Incident, by: &Actor, resolution: Option<&str>) -> Result<()> {
    for run in Run::of_incident(db, incident.id).await? {
        if run.ended_at.is_none() && run.parent_step_id.is_none() {
            control::abandon_tree(db, run, by, None).await?;
        }
    }
    // No sweep looks at it again.
    let mends = Vec::from_iter(ChangeRecord::sent_in(db, &[incident.id]).await?.iter().flat_map(ChangeRecord::mends));
    let mends = Mends::new(&mends);
    end_episodes(db, incident.id, |episode| mends.end_of(episode)).await?;
    incident.mark_resolved(db, by, resolution).await
}

async fn end_episodes(
    db: &mut PgConnection,
    incident: IncidentId,
    end: impl Fn(&Episode) -> Option<Time>,
) -> Result<()> {
    let mut lasting = episodes::lasting(db, incident).await?;
    lasting.iter_mut().for_each(|episode| episode.ended_at = end(episode));
    Ok(episodes::update(db, &Vec::from_iter(lasting.iter().filter(|episode| !episode.lasts()))).await?)
}
