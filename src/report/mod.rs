//! An incident's report, for a reader who has never seen the site. It holds no raw output: that
//! may contain secrets, and lists are public.

mod mail;
mod text;

use sqlx::PgConnection;
use text::Text;

use crate::{
    cluster::{Settings, hostlist, words},
    config::Site,
    engine::{Run, StepStatus},
    error::Result,
    gate::{ChangeRecord, State},
    incident::{
        Fault, Incident, Status,
        timeline::{self, Entry, Kind},
    },
    register,
};

const MAX_LISTED: usize = 40;

pub struct Report {
    pub to: Vec<lettre::message::Mailbox>,
    pub subject: String,
    pub text: String,
}

impl Report {
    pub async fn of(db: &mut PgConnection, incident: &Incident, settings: &Settings, site: &Site) -> Result<Self> {
        let mut entries = timeline::entries(db, incident.id).await?;
        // The head that the report quotes must be that of the last entry in it.
        entries.truncate(incident.chain_length as usize);
        let subject = format!("[{}] {}", site.name.as_deref().unwrap_or(&incident.cluster), incident.title);
        let mut text = Text::new(&format!("Incident {}: {}", incident.id, incident.title));
        text.facts(&facts(incident, settings, site));
        text.section("What happened", [incident.diagnosis.as_ref().unwrap_or(&incident.title)]);
        text.list("What the checks showed", &observations(db, incident).await?, MAX_LISTED);
        text.section("Cause", [cause(incident)]);
        text.list("What was ended", &losses(&ChangeRecord::of_incident(db, incident.id).await?), MAX_LISTED);
        text.list("Evidence that was waived", &events(&entries, &[Kind::Waiver], settings), usize::MAX);
        let done = [Kind::Confirmation, Kind::Takeover, Kind::Change, Kind::Purge];
        text.list("What was done", &events(&entries, &done, settings), MAX_LISTED);
        let left = register::left_by(db, incident.id).await?;
        let left = left.iter().map(|entry| {
            format!("{} of {}, to be reviewed by {}", entry.kind, entry.subject, settings.time(Some(entry.review_at)))
        });
        text.list("Still in force", &left.collect::<Vec<_>>(), MAX_LISTED);
        text.section("Outcome", &incident.resolution);
        let commands = entries.iter().filter(|entry| entry.kind == Kind::Evidence).count();
        let record = format!(
            "The site keeps the output of {}, which this report leaves out. The record has {} entries, chained by \
             SHA-256. The head of the chain is",
            words::count(commands, "command"),
            incident.chain_length
        );
        text.section("The record", [&record, &incident.chain_head]);
        Ok(Self {
            to: Vec::from_iter(site.mail_to.clone()),
            subject: words::shorten(&subject, 200),
            text: text.finish(),
        })
    }
}

fn facts(incident: &Incident, settings: &Settings, site: &Site) -> Vec<(&'static str, String)> {
    let status = match incident.status() {
        Status::Resolved => format!("resolved {}", settings.time(incident.resolved_at)),
        Status::Known => format!("known, until {}", incident.known_until.unwrap_or_default()),
        Status::Open => "open".into(),
    };
    let link = site.url.as_ref().map(|url| format!("{}/incidents/{}", url.as_str().trim_end_matches('/'), incident.id));
    vec![
        ("Site", site.name.clone().unwrap_or_default()),
        ("Cluster", format!("{} ({})", incident.cluster, incident.scheduler)),
        ("Nodes", words::shorten(&hostlist::fold(&incident.nodes), 1000)),
        ("Jobs", words::shorten(&incident.jobs.join(", "), 1000)),
        ("Opened", settings.time(Some(incident.opened_at))),
        ("Status", status),
        ("Contact", incident.owner.clone().unwrap_or_default()),
        ("Ticket", incident.ticket.clone().unwrap_or_default()),
        ("Link", link.unwrap_or_default()),
    ]
}

fn cause(incident: &Incident) -> String {
    let (Some(cause), Some(category)) = (&incident.cause, incident.cause_category) else {
        return "Not recorded yet.".into();
    };
    let fault = match incident.fault {
        Fault::Ours => "The fault lies with this site.",
        Fault::NotOurs => "The fault does not lie with this site.",
        Fault::Unknown => "Whose fault it is, is not known.",
    };
    format!("{cause}\n\nCategory: {}. {fault}", category.to_string().replace('-', " "))
}

async fn observations(db: &mut PgConnection, incident: &Incident) -> Result<Vec<String>> {
    let mut lines = indexmap::IndexSet::new();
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
    Ok(lines.into_iter().collect())
}

fn losses(changes: &[ChangeRecord]) -> Vec<String> {
    let mut lines = Vec::new();
    for change in changes.iter().filter(|change| change.state != State::Proposed) {
        let Some(at) = change.sent_at else { continue };
        let reached = |key: &String| change.read_back.iter().any(|seen| seen.key == *key && seen.reached);
        let sent = change.plan.targets.iter().filter(|target| !change.skipped.contains(&target.key));
        for (target, loss) in sent.flat_map(|target| target.loss.iter().map(move |loss| (target, loss))) {
            let fate = match reached(&target.key) {
                true if loss.is_process => "killed".into(),
                true => format!("{:.1} core-hours lost", loss.core_hours(at)),
                false => "its end was not seen".into(),
            };
            lines.push(format!(
                "{} {} ({}) of {}: {fate}",
                loss.noun(),
                loss.job,
                words::shorten(&loss.name, 60),
                loss.owner
            ));
        }
    }
    lines
}

fn events(entries: &[Entry], kinds: &[Kind], settings: &Settings) -> Vec<String> {
    let line = |entry: &Entry| {
        let command = entry
            .command
            .as_ref()
            .map(|command| format!(" Command: {}", words::shorten(&command.replace('\n', "; "), 300)));
        format!("{}, {}: {}{}", settings.time(Some(entry.at)), entry.actor, entry.summary, command.unwrap_or_default())
    };
    entries.iter().filter(|entry| kinds.contains(&entry.kind)).map(line).collect()
}
