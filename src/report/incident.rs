//! An incident's report, for a reader who has never seen the site.

use indexmap::{IndexMap, IndexSet};
use serde_json::json;
use sqlx::{PgConnection, types::Json};

use super::{
    Document, Letter, Part, Redactor,
    events::events,
    excerpts::{self, Excerpt},
    link,
};
use crate::{
    cluster::{Block, Loss, Outcome, Settings, Time, hostlist, words},
    config::Site,
    engine::{Run, StepStatus},
    error::{Error, Result},
    gate::{ChangeRecord, State},
    incident::{
        Fault, Incident, Status,
        timeline::{self, Entry, Kind},
    },
    input, register,
};

const MAX_EXCERPTS: usize = 6;

/// What an operator adds to a report.
#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Choices {
    pub excerpt: Vec<String>,
    pub request: String,
}

pub struct Report {
    pub document: Document,
    pub letter: Letter,
    pub offered: Vec<Excerpt>,
    /// Excerpts cannot be redacted reliably, so none is offered.
    pub withheld: bool,
}

impl Report {
    /// Without `choices` it quotes no evidence, and offers none.
    pub async fn of(
        db: &mut PgConnection,
        incident: &Incident,
        settings: &Settings,
        site: &Site,
        choices: Option<&Choices>,
    ) -> Result<Self> {
        let mut entries = timeline::entries(db, incident.id).await?;
        // The head that the report quotes must be that of the last entry in it.
        entries.truncate(incident.chain_length as usize);
        let query =
            sqlx::query_scalar("SELECT outcome FROM readings WHERE incident_id = $1 ORDER BY id DESC LIMIT 500");
        let outcomes: Vec<_> = query
            .bind(incident.id)
            .fetch_all(&mut *db)
            .await?
            .into_iter()
            .map(|Json::<Outcome>(outcome)| outcome)
            .collect();
        let redactor = Redactor::for_incidents(db, &[incident.id]).await?;
        let offered =
            if choices.is_some() { excerpts::offered(db, &outcomes, &entries, &redactor).await? } else { Vec::new() };
        let chosen = chosen(&offered, choices.map_or(&[], |choices| &choices.excerpt))?;
        let request = input::optional_text("request", choices.map_or("", |choices| &choices.request))?;
        let changes = ChangeRecord::of_incident(db, incident.id).await?;
        let losses = losses(&changes);

        let mut document =
            Document::new(format!("Incident {}: {}", incident.id, incident.title), facts(incident, settings, site));
        document.add(
            "happened",
            "What happened",
            [Part::Paragraph(incident.diagnosis.clone().unwrap_or(incident.title.clone()))],
        );
        document.add(
            "jobs",
            if incident.jobs.is_empty() { "Jobs on the nodes" } else { "Jobs involved" },
            jobs(incident, &outcomes),
        );
        document.add("effect", "Effect", effect(db, incident, settings, &losses).await?);
        document.add("checks", "What the checks showed", observations(db, incident).await?);
        let quote = |excerpt: &&Excerpt| {
            [Part::Paragraph(format!("{}:", excerpt.title.trim_end_matches('.'))), Part::Verbatim(excerpt.text.clone())]
        };
        document.add("evidence", "Evidence", chosen.iter().flat_map(quote));
        document.add("cause", "Cause", cause(incident));
        document.add("ended", "What was ended", losses.iter().map(Lost::item));
        document.add("waivers", "Evidence that was waived", events(&entries, &[Kind::Waiver], settings));
        document.add(
            "done",
            "What was done",
            events(&entries, &[Kind::Confirmation, Kind::Takeover, Kind::Change, Kind::Purge], settings),
        );
        let left = register::left_by(db, incident.id).await?.into_iter().map(|entry| {
            Part::Item(format!(
                "{} of {}, to be reviewed by {}",
                entry.kind,
                entry.subject,
                settings.time(Some(entry.review_at))
            ))
        });
        document.add("in_force", "Still in force", left);
        document.add("outcome", "Outcome", incident.resolution.clone().map(Part::Paragraph));
        document.add("request", "What we ask", [Part::Paragraph(request.unwrap_or(usual_request(incident).into()))]);
        document.add("contact", "Contact", contact(incident, site));
        document.add("record", "The record", record(incident, &entries, chosen.len()));
        let document = document.redacted(&redactor);

        let text = match &site.report_template {
            None => document.text(),
            Some(template) => {
                let Incident { id, cluster, kind, fault, .. } = incident;
                let own =
                    json!({"id": id, "cluster": cluster, "kind": kind, "fault": fault, "status": incident.status()});
                let scope = [("incident".into(), own), ("site".into(), json!(site.name))].into_iter().collect();
                document
                    .through(template, scope)
                    .map_err(|why| Error::conflict(format!("`mail.report_template` fails. {}", why.what)))?
            }
        };
        let subject = format!("[{}] {}", site.name.as_deref().unwrap_or(&incident.cluster), incident.title);
        Ok(Self {
            letter: Letter::new(Vec::from_iter(site.mail_to.clone()), &subject, &text, &redactor),
            document,
            offered,
            withheld: redactor.incomplete,
        })
    }
}

fn chosen<'a>(offered: &'a [Excerpt], keys: &[String]) -> Result<Vec<&'a Excerpt>> {
    if keys.len() > MAX_EXCERPTS {
        return Err(Error::invalid(format!("Choose at most {MAX_EXCERPTS} excerpts.")));
    }
    if !keys.iter().all(|key| offered.iter().any(|excerpt| excerpt.key == *key)) {
        return Err(Error::conflict("An excerpt was purged or read again since you chose it. Choose again."));
    }
    Ok(offered.iter().filter(|excerpt| keys.contains(&excerpt.key)).collect())
}

pub(super) fn status(incident: &Incident, settings: &Settings) -> String {
    match incident.status() {
        Status::Resolved => format!("resolved {}", settings.time(incident.resolved_at)),
        Status::Known => format!("known, until {}", incident.known_until.unwrap_or_default()),
        Status::Open => "open".into(),
    }
}

fn facts(incident: &Incident, settings: &Settings, site: &Site) -> Vec<(&'static str, String)> {
    let scheduler = crate::scheduler::ALL.iter().find(|scheduler| scheduler.name() == incident.scheduler);
    vec![
        ("Site", site.name.clone().unwrap_or_default()),
        (
            "Cluster",
            format!(
                "{} ({})",
                incident.cluster,
                scheduler.map_or(incident.scheduler.as_str(), |scheduler| scheduler.title())
            ),
        ),
        ("Nodes", words::shorten(&hostlist::fold(&incident.nodes), 1000)),
        ("Jobs", words::shorten(&incident.jobs.join(", "), 1000)),
        ("Opened", settings.time(Some(incident.opened_at))),
        ("Status", status(incident, settings)),
        ("Ticket", incident.ticket.clone().unwrap_or_default()),
        ("Link", link(site, incident.id).unwrap_or_default()),
    ]
}

/// From the tables that probes made of the queue, in which the newest row of a job wins.
fn jobs(incident: &Incident, outcomes: &[Outcome]) -> Vec<Part> {
    let mut known = IndexMap::<&str, IndexMap<&str, &str>>::new();
    for block in outcomes.iter().rev().flat_map(|outcome| &outcome.blocks) {
        let Block::Table(table) = block else { continue };
        for row in
            table.rows.iter().filter(|_| !table.private && table.columns.starts_with(&["Job".into(), "Owner".into()]))
        {
            let cells = table.columns.iter().zip(&row.cells).map(|(column, cell)| (column.as_str(), cell.as_str()));
            known.entry(row.cells.first().map_or("", String::as_str)).or_default().extend(cells);
        }
    }
    known.retain(|id, _| incident.jobs.is_empty() || incident.jobs.iter().any(|own| own == id));
    let item = |(id, cells): (&str, IndexMap<&str, &str>)| {
        let said = [
            ("Name", " (", ")"),
            ("Owner", " of ", ""),
            ("Nodes", ", on ", ""),
            ("Running for", ", for ", ""),
            ("Verdict", ": ", ""),
        ];
        let said = said.iter().filter_map(|(column, before, after)| {
            Some(format!("{before}{}{after}", cells.get(column).filter(|cell| !["", "–"].contains(cell))?))
        });
        Part::Item(format!("Job {id}{}", said.collect::<String>()))
    };
    known.into_iter().map(item).collect()
}

async fn effect(
    db: &mut PgConnection,
    incident: &Incident,
    settings: &Settings,
    losses: &[Lost<'_>],
) -> Result<Vec<Part>> {
    let query = sqlx::query_as(
        "SELECT symptom, array_agg(subject), CASE WHEN bool_and(ended_at IS NOT NULL) THEN max(ended_at) END
         FROM episodes WHERE incident_id = $1 GROUP BY symptom ORDER BY symptom",
    );
    let found: Vec<(String, Vec<String>, Option<Time>)> = query.bind(incident.id).fetch_all(&mut *db).await?;
    let query = sqlx::query_as(
        "SELECT array_agg(node), min(made_at), CASE WHEN bool_and(closed_at IS NOT NULL) THEN max(closed_at) END FROM register
         WHERE incident_id = $1 AND kind = $2 AND change_id IS NOT NULL AND closed_how IS DISTINCT FROM 'never made'
         HAVING count(*) > 0",
    );
    let out: Option<(Vec<String>, Time, Option<Time>)> =
        query.bind(incident.id).bind(register::DRAIN).fetch_optional(db).await?;
    let lasted = |since: Time, until: Option<Time>| match until {
        Some(until) => format!("This lasted {}, until {}.", words::span(until - since), settings.time(Some(until))),
        None => format!("This began at {}, and has not been seen to end.", settings.time(Some(since))),
    };
    let names = |subjects: &[String]| words::shorten(&hostlist::fold(subjects), 300);
    let found = found.iter().map(|(symptom, subjects, until)| {
        format!("{}: {}. {}", names(subjects), symptom.trim_end_matches('.'), lasted(incident.opened_at, *until))
    });
    let out =
        out.map(|(nodes, since, until)| format!("We took {} out of service. {}", names(&nodes), lasted(since, until)));
    let ended: Vec<_> = losses.iter().filter(|lost| lost.seen && !lost.loss.is_process).collect();
    let hours: f64 = ended.iter().map(|lost| lost.loss.core_hours(lost.at)).sum();
    let work = match (ended.len(), losses.len()) {
        (_, 0) => Some("We ended no job.".into()),
        (0, _) => None,
        (count, _) => Some(format!("We ended {}, which lost {hours:.1} core-hours.", words::count(count, "job"))),
    };
    Ok(found.chain(out).chain(work).map(Part::Item).collect())
}

pub(super) fn cause(incident: &Incident) -> Vec<Part> {
    let (Some(cause), Some(category)) = (&incident.cause, incident.cause_category) else {
        return vec![Part::Paragraph("The cause is not recorded yet.".into())];
    };
    let fault = match incident.fault {
        Fault::Ours => "The fault lies with this site.",
        Fault::NotOurs => "The fault does not lie with this site.",
        Fault::Unknown => "Whose fault it is, is not known.",
    };
    vec![
        Part::Paragraph(cause.clone()),
        Part::Paragraph(format!("Category: {}. {fault}", category.to_string().replace('-', " "))),
    ]
}

pub fn usual_request(incident: &Incident) -> &'static str {
    match incident.fault {
        Fault::NotOurs if !incident.is_resolved() => {
            "Please look into the cause before sending more such jobs, and tell us what you find."
        }
        _ => "Nothing. This is for your information.",
    }
}

fn contact(incident: &Incident, site: &Site) -> Vec<Part> {
    let address = site.contact.clone().or(site.mail_from.as_ref().map(ToString::to_string));
    let write = address.map(|address| format!("Write to {address}, and name incident {}.", incident.id));
    let sentences: Vec<_> =
        incident.owner.iter().map(|owner| format!("It is in the hands of {owner}.")).chain(write).collect();
    Vec::from_iter((!sentences.is_empty()).then(|| Part::Paragraph(sentences.join(" "))))
}

fn record(incident: &Incident, entries: &[Entry], quoted: usize) -> [Part; 2] {
    let commands = words::count(entries.iter().filter(|entry| entry.kind == Kind::Evidence).count(), "command");
    let apart = if quoted == 0 { String::new() } else { format!(" apart from {}", words::count(quoted, "excerpt")) };
    let text = format!(
        "The site keeps the output of {commands}, which this report leaves out{apart}. It also leaves out notes, command lines \
         of jobs, and whatever looks like a secret. The record has {} entries, chained by SHA-256. The head of the chain is",
        incident.chain_length
    );
    [Part::Paragraph(text), Part::Verbatim(incident.chain_head.clone())]
}

async fn observations(db: &mut PgConnection, incident: &Incident) -> Result<Vec<Part>> {
    let mut lines = IndexSet::new();
    for run in Run::of_incident(db, incident.id).await? {
        for record in run.steps(db).await? {
            let step = &run.runbook().steps[record.position as usize];
            let summary = record.outcome().summary;
            match record.status {
                _ if step.probe.is_none() || incident.diagnosis.as_ref() == Some(&summary) => false,
                StepStatus::Done => lines.insert(summary),
                StepStatus::Failed => lines.insert(format!("Could not tell ({}): {summary}", step.title)),
                _ => false,
            };
        }
    }
    Ok(lines.into_iter().map(Part::Item).collect())
}

struct Lost<'a> {
    loss: &'a Loss,
    at: Time,
    /// The read-back showed its end.
    seen: bool,
}

impl Lost<'_> {
    fn item(&self) -> Part {
        let fate = match self.seen {
            true if self.loss.is_process => "killed".into(),
            true => format!("{:.1} core-hours lost", self.loss.core_hours(self.at)),
            false => "its end was not seen".into(),
        };
        let Loss { job, name, owner, .. } = self.loss;
        Part::Item(format!("{} {job} ({}) of {owner}: {fate}", self.loss.noun(), words::shorten(name, 300)))
    }
}

fn losses(changes: &[ChangeRecord]) -> Vec<Lost<'_>> {
    let mut all = Vec::new();
    for change in changes.iter().filter(|change| change.state != State::Proposed) {
        let Some(at) = change.sent_at else { continue };
        let reached = std::collections::HashSet::<_>::from_iter(
            change.read_back.iter().filter(|seen| seen.reached).map(|seen| &seen.key),
        );
        for target in change.plan.targets.iter().filter(|target| !change.skipped.contains(&target.key)) {
            all.extend(target.loss.iter().map(|loss| Lost { loss, at, seen: reached.contains(&target.key) }));
        }
    }
    all
}
