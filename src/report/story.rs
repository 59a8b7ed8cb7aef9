//! The parts of a report that say what was wrong with each node and job, and for how long.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexMap;
use sqlx::PgConnection;

use super::Part;
use crate::{
    cluster::{Settings, Source, Time, hostlist, words},
    error::Result,
    incident::{
        Incident,
        episodes::{self, Episode, Subject},
        jobs::{self, Fate, KnownJob},
    },
    register,
    standing::{How, Lost, Standing, Told, facts::DeedResult},
};

const MAX_LINES: usize = 40;
const MAX_STRETCHES: usize = 6;

type Stretch = (Time, Option<Time>);

pub struct Story<'a> {
    incident: &'a Incident,
    standing: &'a Standing,
    settings: &'a Settings,
    told: Told,
    episodes: Vec<Episode>,
    jobs: Vec<KnownJob>,
    our_drains: Vec<(String, Time, Option<Time>)>,
}

impl<'a> Story<'a> {
    pub async fn of(
        db: &mut PgConnection,
        incident: &'a Incident,
        standing: &'a Standing,
        settings: &'a Settings,
    ) -> Result<Self> {
        let query = sqlx::query!(
            "SELECT node, made_at, closed_at FROM register
             WHERE incident_id = $1 AND kind = $2 AND change_id IS NOT NULL AND closed_how IS DISTINCT FROM 'never made' ORDER BY id",
            incident.id.0,
            register::DRAIN,
        );
        Ok(Self {
            incident,
            standing,
            settings,
            told: standing.tell(settings),
            our_drains: query.map(|row| (row.node, row.made_at, row.closed_at)).fetch_all(&mut *db).await?,
            episodes: episodes::of(db, &[incident.id]).await?,
            jobs: jobs::of(db, &[incident.id]).await?,
        })
    }

    /// A task is named after its runbook, which means nothing to a reader outside.
    pub fn title(&self) -> String {
        let loss = self.standing.loss_in_brief().filter(|_| self.standing.is_task && !self.incident.retitled);
        loss.unwrap_or(self.incident.title.clone())
    }

    pub fn happened(&self) -> Vec<Part> {
        let (incident, time) = (self.incident, |at| self.settings.time(at));
        let title = incident.title.trim_end_matches('.');
        let opened = time(Some(incident.opened_at));
        let mut paragraphs = vec![match self.standing.is_task {
            true => {
                format!("At {opened}, {} began this work: {title}. {}", incident.opened_by, self.told.lost.join(" "))
            }
            false => format!("{title}. The incident was opened at {opened}."),
        }];
        paragraphs.extend(
            incident.diagnosis.iter().map(|said| format!("The diagnosis at {}: {said}", time(incident.diagnosed_at))),
        );
        paragraphs.push(state(&self.told, self.settings));
        let wrong = self.told.wrong.iter().map(|line| Part::Item(line.to_string()));
        paragraphs.into_iter().map(|text| Part::Paragraph(text.trim_end().into())).chain(capped(wrong)).collect()
    }

    pub fn jobs(&self) -> Vec<Part> {
        let own = HashSet::<_>::from_iter(&self.incident.jobs);
        let lost = self.standing.lost.iter().filter(|lost| !lost.is_process && lost.how != How::RemainsKilled);
        let lost: HashMap<_, _> = lost.map(|lost| (&lost.id, &lost.how)).collect();
        let meant =
            self.jobs.iter().filter(|job| own.is_empty() || own.contains(&job.job) || lost.contains_key(&job.job));
        let item = |job: &KnownJob| {
            let mut text = format!("Job {}", job.job);
            text.extend((!job.name.is_empty()).then(|| format!(" ({})", job.name)));
            text += &format!(" of {}", job.owner);
            text.extend(
                (!job.nodes.is_empty()).then(|| format!(", on {}", words::shorten(&hostlist::fold(&job.nodes), 200))),
            );
            text.extend(job.started.map(|at| format!(", started {}", self.settings.time(Some(at)))));
            text.extend(job.verdict.iter().map(|verdict| format!(": {verdict}")));
            let fate = match (lost.get(&job.job), job.fate) {
                (Some(how), _) => how.tell("the job", 0.0),
                (None, Some(Fate::Requeued)) => "It went back to the queue.".into(),
                (None, Some(_)) => "It has left the queue, not by our hand.".into(),
                (None, None) => String::new(),
            };
            Part::Item(format!("{text}. {fate}").trim_end().into())
        };
        meant.map(item).collect()
    }

    pub fn effect(&self) -> Vec<Part> {
        let mut troubles = IndexMap::<_, BTreeMap<_, Vec<Stretch>>>::new();
        for episode in self.episodes.iter().filter(|episode| episode.source != Source::Paste) {
            let name = match &episode.subject {
                Subject::Job(id) => ("Job ", id.as_str()),
                Subject::Cluster(_) => ("", "The cluster:"),
                other => ("", other.name()),
            };
            let stretches = troubles.entry(episode.symptom.trim_end_matches('.')).or_default().entry(name).or_default();
            stretches.push((episode.began_at, episode.ended_at));
        }
        let mut drains = BTreeMap::<_, Vec<Stretch>>::new();
        self.our_drains
            .iter()
            .for_each(|(node, from, to)| drains.entry(("", node.as_str())).or_default().push((*from, *to)));
        let found = troubles.into_iter().flat_map(|(symptom, subjects)| {
            self.alike(subjects).into_iter().map(move |(names, times)| format!("{names} {symptom}. {times}"))
        });
        let ours =
            self.alike(drains).into_iter().map(|(names, times)| format!("We took {names} out of service. {times}"));
        let is_ours = |lost: &Lost| !lost.is_process && matches!(lost.how, How::Ended(_) | How::NotSeenToEnd);
        let none = (!self.standing.lost.iter().any(is_ours)).then(|| "We ended no job.".into());
        let mut parts = capped(found.chain(ours).map(Part::Item));
        let deeds = self.standing.deeds.iter().zip(&self.told.done);
        let in_doubt = deeds.filter(|(deed, _)| deed.result != DeedResult::Worked).map(|(_, told)| format!("{told}."));
        parts.extend(in_doubt.chain(self.told.lost.iter().cloned()).chain(none).map(Part::Item));
        parts
    }

    /// What we ended, one by one.
    pub fn ended(&self) -> Vec<Part> {
        let item = |lost: &Lost| {
            let fate = match lost.how {
                How::Ended(_) => format!("{:.1} core-hours lost", lost.core_hours),
                How::NotSeenToEnd => "its end was not seen".into(),
                How::ProcessKilled => "killed".into(),
                How::RemainsKilled => "the restart was to kill them".into(),
                _ => return None,
            };
            let noun = if lost.is_process { "process" } else { "job" };
            Some(Part::Item(format!(
                "{noun} {} ({}) of {}: {fate}",
                lost.id,
                words::shorten(&lost.name, 300),
                lost.owner
            )))
        };
        self.standing.lost.iter().filter_map(item).collect()
    }

    /// Those whose times read the same share a line.
    fn alike(&self, subjects: BTreeMap<(&str, &str), Vec<Stretch>>) -> Vec<(String, String)> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for ((noun, name), stretches) in subjects {
            groups.entry((noun, self.times(&stretches))).or_default().push(name);
        }
        let named = |((noun, times), names): (_, Vec<&str>)| {
            (format!("{noun}{}", words::shorten(&hostlist::fold(names), 300)), times)
        };
        groups.into_iter().map(named).collect()
    }

    fn times(&self, stretches: &[Stretch]) -> String {
        let time = |at| self.settings.time(Some(at));
        let one = |&(from, to): &Stretch| match to {
            Some(to) => format!("This lasted {}, from {} until {}.", words::span(to - from), time(from), time(to)),
            None => format!("This began at {}, and has not been seen to end.", time(from)),
        };
        let shown = &stretches[stretches.len().saturating_sub(MAX_STRETCHES)..];
        let count = match stretches.len() {
            1 => None,
            all if all == shown.len() => Some(format!("It happened {all} times.")),
            all => Some(format!("It happened {all} times, and these are the last.")),
        };
        Vec::from_iter(count.into_iter().chain(shown.iter().map(one))).join(" ")
    }
}

/// The headline, and as of when it holds.
pub fn state(told: &Told, settings: &Settings) -> String {
    match told.as_of {
        Some(at) => format!("The state at {}: {}.", settings.time(Some(at)), told.headline),
        None => format!("{}.", told.headline),
    }
}

fn capped(parts: impl Iterator<Item = Part>) -> Vec<Part> {
    let mut parts = Vec::from_iter(parts);
    let more = parts.len().saturating_sub(MAX_LINES);
    parts.truncate(MAX_LINES);
    parts.extend((more > 0).then(|| Part::Item(format!("And {}.", words::count(more, "more line")))));
    parts
}
