//! The incident page.

mod card;
pub mod details;
pub mod forms;
mod history;
mod question;
mod results;
mod steps;
mod timeline;

use askama::Template;
use askama_web::WebTemplate;
use axum::extract::{Path, Query, State};
use card::{Card, CardKind};
use results::Results;
use serde::Deserialize;
use steps::StepView;

use super::{App, error::Result, format, page::Page};
use crate::{
    auth::accounts,
    cluster::{Block, Certainty, Effect, IncidentId, RunId, Settings, Severity},
    engine::Run,
    incident::{
        Category, Fault, Incident, Status,
        locks::{self, Holder},
        review::Review,
    },
    outbox, register,
    report::Mail,
    runbook::Runbook,
    standing::{self, Phase, Standing, Told},
};

#[derive(Template, WebTemplate)]
#[template(path = "incident/page.html")]
pub struct IncidentPage {
    page: Page,
    incident: Incident,
    settings: Settings,
    /// Those that no other run started.
    runs: Vec<Run>,
    shown_run: Option<Run>,
    steps: Vec<StepView>,
    cards: Vec<Card>,
    results: Results,
    timeline: timeline::Timeline,
    history: history::History,
    standing: Standing,
    told: Told,
    /// Its cluster is in the configuration.
    configured: bool,
    mails: Vec<Mail>,
    followers: Vec<IncidentId>,
    /// Those for which there is a case for the vendor.
    faulty_nodes: Vec<String>,
    holders: Vec<Holder>,
    register: Vec<register::Entry>,
    colleagues: Vec<String>,
    review: Review,
    /// Each runbook's id and title.
    runbooks: Vec<(String, String)>,
    /// Those that the latest step suggests.
    offers: Vec<Runbook>,
    /// The one that starts by itself on each kind of trouble that it has.
    leading: Vec<Runbook>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct View {
    run: Option<RunId>,
    timeline: Option<String>,
}

pub async fn show(
    State(app): State<App>,
    page: Page,
    Path(id): Path<IncidentId>,
    Query(view): Query<View>,
) -> Result<IncidentPage> {
    // One snapshot, so that the parts of the page agree with each other and with its version.
    let db = &mut *app.pool.begin_with(crate::incident::chain::SNAPSHOT).await?;
    let incident = Incident::get(db, id).await?;
    let settings = app.settings(&incident.cluster);
    let all_runs = Run::of_incident(db, id).await?;
    let runs: Vec<_> = all_runs.iter().filter(|run| run.parent_step_id.is_none()).cloned().collect();
    // The one asked for, else one that a person is working on, else the newest.
    let rank = |run: &&Run| (Some(run.id) == view.run, run.ended_at.is_none() && !run.background, run.id);
    let shown_run = all_runs
        .iter()
        .filter(|run| run.parent_step_id.is_none() || Some(run.id) == view.run)
        .max_by_key(rank)
        .cloned();
    let steps = match &shown_run {
        Some(run) => steps::of(db, &all_runs, run).await?,
        None => Vec::new(),
    };
    let mut cards = Vec::new();
    for step in steps.iter().filter(|step| step.current) {
        cards.extend(Card::of(&app, &page, db, &incident, &all_runs, step).await?);
    }
    let offers: Vec<_> =
        steps.iter().rfind(|step| step.record.is_some()).map(|step| step.step.offer.clone()).unwrap_or_default();
    let runbooks: Vec<_> = app.catalogue.runbooks(&incident.scheduler).collect();
    let standing = standing::of_one(db, &app.fleet, &incident).await?;
    let kinds = std::collections::BTreeSet::from_iter(standing.own_troubles().map(|trouble| trouble.kind.as_str()));
    let leading = kinds.into_iter().filter_map(|kind| app.catalogue.for_finding(&incident.scheduler, kind, ""));
    let mut leading = Vec::from_iter(leading.cloned());
    leading.dedup_by(|a, b| a.id == b.id);
    Ok(IncidentPage {
        leading,
        results: Results::of(db, id, &steps, page.can_operate()).await?,
        timeline: timeline::Timeline::of(db, &incident, view.timeline.is_some()).await?,
        mails: Mail::all(db, id, &app.site).await?,
        history: history::History::of(db, &incident, &cards).await?,
        faulty_nodes: crate::health::nodes_with_faults(db, id).await?,
        followers: incident.followers(db).await?,
        configured: app.fleet.get(&incident.cluster).is_ok(),
        told: standing.tell(&settings),
        standing,
        holders: locks::holders(db, &incident.cluster, &incident.nodes).await?,
        register: register::left_by(db, id).await?,
        colleagues: accounts::colleagues(db).await?,
        review: Review::of(db, id).await?,
        runbooks: runbooks.iter().map(|runbook| (runbook.id.clone(), runbook.title.clone())).collect(),
        offers: runbooks.into_iter().filter(|runbook| offers.contains(&runbook.id)).cloned().collect(),
        page,
        incident,
        settings,
        runs,
        shown_run,
        steps,
        cards,
    })
}

impl IncidentPage {
    fn cause(&self) -> &str {
        self.incident.cause.as_deref().or(self.incident.suggested_cause.as_deref()).unwrap_or_default()
    }

    fn category(&self) -> Category {
        let asked = self.cards.iter().find_map(|card| match &card.kind {
            CardKind::Ask(form) => Some(form.category(&self.incident)),
            _ => None,
        });
        asked.or(self.incident.cause_category).unwrap_or(Category::Other)
    }

    fn has_mailed_the_list(&self) -> bool {
        self.mails.iter().any(|mail| mail.has_gone() && mail.draft.recipients.is_empty())
    }

    /// Without a run under way, the state's card is where a person acts.
    fn is_closing(&self) -> bool {
        self.told.phase == Phase::Cleared || (self.standing.run.is_none() && !self.incident.is_resolved())
    }

    /// Those that start by themselves on what is still wrong.
    fn for_what_is_wrong(&self) -> Vec<(&Runbook, String)> {
        self.leading
            .iter()
            .filter_map(|runbook| {
                let Runbook { kinds, params, .. } = runbook;
                let troubles = self.standing.own_troubles().filter(|trouble| kinds.contains(&trouble.kind));
                let names =
                    Vec::from_iter(troubles.flat_map(|trouble| &trouble.subjects).map(|subject| subject.name()));
                let param = params.first().filter(|_| !names.is_empty())?;
                let value = if param.kind.names_nodes() { format::fold(names) } else { names.join(",") };
                Some((
                    runbook,
                    serde_html_form::to_string([(&param.name, value)]).ok().filter(|query| query.len() < 4000)?,
                ))
            })
            .collect()
    }

    fn holder_lines(&self) -> Vec<(IncidentId, String, String)> {
        let mut lines = std::collections::BTreeMap::<_, Vec<_>>::new();
        self.holders
            .iter()
            .for_each(|holder| lines.entry((holder.incident_id, &holder.owner)).or_default().push(&holder.node));
        lines.into_iter().map(|((id, owner), nodes)| (id, format::or_blank(owner), format::fold(nodes))).collect()
    }
}

pub async fn version(State(app): State<App>, Path(id): Path<IncidentId>) -> Result<String> {
    Ok(Incident::get(&mut *app.db().await?, id).await?.version.to_string())
}
