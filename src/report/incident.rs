//! An incident's report, for a reader who has never seen the site.

use indexmap::IndexMap;
use serde_json::json;
use sqlx::PgConnection;

use super::{
    Document, Letter, Part, Redactor,
    events::events,
    excerpts::{self, Excerpt},
    link,
    story::Story,
};
use crate::{
    cluster::{Settings, hostlist, words},
    config::Site,
    engine::{Run, StepStatus},
    error::{Error, Result},
    incident::{
        Fault, Incident, Status,
        timeline::{self, Entry, Kind},
    },
    input, register,
    standing::Standing,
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
        (incident, standing): (&Incident, &Standing),
        settings: &Settings,
        site: &Site,
        choices: Option<&Choices>,
    ) -> Result<Self> {
        let mut entries = timeline::entries(db, incident.id).await?;
        // The head that the report quotes must be that of the last entry in it.
        entries.truncate(incident.chain_length as usize);
        let query = sqlx::query_scalar!(
            "SELECT outcome FROM readings WHERE incident_id = $1 ORDER BY id DESC LIMIT 500",
            incident.id.0,
        );
        let outcomes = Vec::from_iter(query.fetch_all(&mut *db).await?.into_iter().map(|outcome| outcome.0));
        let redactor = Redactor::for_incidents(db, &[incident.id]).await?;
        let offered =
            if choices.is_some() { excerpts::offered(db, &outcomes, &entries, &redactor).await? } else { Vec::new() };
        let chosen = chosen(&offered, choices.map_or(&[], |choices| &choices.excerpt))?;
        let request = input::optional_text("request", choices.map_or("", |choices| &choices.request))?;
        let story = Story::of(db, incident, standing, settings).await?;
        let title = story.title();

        let mut document = Document::new(format!("Incident {}: {title}", incident.id), facts(incident, settings, site));
        document.add("happened", "What happened", story.happened());
        document.add(
            "jobs",
            if incident.jobs.is_empty() { "Jobs on the nodes" } else { "Jobs involved" },
            story.jobs(),
        );
        document.add("effect", "Effect", story.effect());
        document.add("checks", "What the checks showed", observations(db, incident, settings).await?);
        let quote = |excerpt: &&Excerpt| {
            [Part::Paragraph(format!("{}:", excerpt.title.trim_end_matches('.'))), Part::Verbatim(excerpt.text.clone())]
        };
        document.add("evidence", "Evidence", chosen.iter().flat_map(quote));
        // Planned work has a reason, which its title and its commands give.
        let is_planned = standing.is_task && incident.cause.is_none();
        document.add("cause", "Cause", cause(incident).into_iter().filter(|_| !is_planned));
        document.add("ended", "What was ended", story.ended());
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
        let subject = format!("[{}] {}", site.name.as_deref().unwrap_or(&incident.cluster), title);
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

pub(super) fn cause(incident: &Incident) -> Vec<Part> {
    let (Some(cause), Some(category)) = (&incident.cause, incident.cause_category) else {
        return vec![Part::Paragraph("The cause is not recorded yet.".into())];
    };
    let fault = match incident.fault {
        Fault::Ours => "The fault lies with this site.",
        Fault::NotOurs => "The fault does not lie with this site.",
        Fault::Unknown => "It is not known where the fault lies.",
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
         of jobs, and whatever looks like a secret. The record has {} entries. Its SHA-256 checksum, with which the site can show that it is unchanged, is",
        incident.chain_length
    );
    [Part::Paragraph(text), Part::Verbatim(incident.chain_head.clone())]
}

/// A finding that was repeated has the time at which it was last made.
async fn observations(db: &mut PgConnection, incident: &Incident, settings: &Settings) -> Result<Vec<Part>> {
    let mut lines = IndexMap::new();
    for run in Run::of_incident(db, incident.id).await? {
        for record in run.steps(db).await? {
            let step = &run.runbook().steps[record.position as usize];
            let summary = record.outcome().summary;
            let line = match record.status {
                _ if step.probe.is_none() || incident.diagnosis.as_ref() == Some(&summary) => continue,
                StepStatus::Done => summary,
                StepStatus::Failed => format!("Could not tell ({}): {summary}", step.title),
                _ => continue,
            };
            lines.insert(line, record.ended_at);
        }
    }
    lines.sort_by(|_, one, _, other| one.cmp(other));
    Ok(lines.into_iter().map(|(line, at)| Part::Item(format!("{}: {line}", settings.time(at)))).collect())
}
