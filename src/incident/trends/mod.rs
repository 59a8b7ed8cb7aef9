//! Figures about the faults of a period. An incident counts, whole, in the week in which it opened.

mod facts;

use std::{cmp::Reverse, collections::BTreeMap};

use chrono::{Days, NaiveDate, Utc, Weekday};
use chrono_tz::Tz;
use facts::Facts;
use serde::Serialize;
use sqlx::PgConnection;
use strum::VariantArray;

use super::{Fault, Filter, measures::Measure, repeats::NOT_REPEATS};
use crate::{
    cluster::{Time, kind},
    error::{Error, Result},
    outcomes,
};

const USUAL_WEEKS: u64 = 12;
const MAX_DAYS: i64 = 371;
/// More colours than this cannot be told apart.
const MAX_KINDS: usize = 7;
const MAX_REPEATS: usize = 10;

#[derive(Serialize, schemars::JsonSchema)]
pub struct Trends {
    pub from: NaiveDate,
    pub to: NaiveDate,
    #[schemars(with = "String")]
    pub zone: Tz,
    pub incidents: Figure,
    /// How many of them are sample data.
    pub samples: usize,
    /// The first day of each, within the period.
    pub weeks: Vec<NaiveDate>,
    pub weekly: Vec<Weekly>,
    pub rankings: Vec<Ranking>,
    /// The nodes that have failed more jobs than the others of their cluster. These days are UTC.
    pub failing_nodes: Vec<outcomes::FailingNode>,
    /// Each cluster whose ended jobs could not be read at the last sweep, and why.
    pub unread_accounting: Vec<(String, String)>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Figure {
    pub value: f64,
    /// How many incidents it rests on.
    pub incidents: usize,
    /// The search that lists them.
    pub link: String,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Weekly {
    pub id: &'static str,
    pub title: &'static str,
    pub unit: &'static str,
    pub series: Vec<Series>,
}

/// A figure is missing where no incident counts towards it.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Series {
    pub name: String,
    pub weeks: Vec<Option<Figure>>,
    pub whole: Option<Figure>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Ranking {
    pub id: &'static str,
    pub title: &'static str,
    pub rows: Vec<Repeat>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Repeat {
    pub name: String,
    pub cluster: Option<String>,
    pub figure: Figure,
}

/// Heeds only the cluster, the dates and the zone of `asked`.
pub async fn of(db: &mut PgConnection, asked: &Filter) -> Result<Trends> {
    let (zone, (from, to)) = (asked.zone()?, asked.days()?);
    let to = to.unwrap_or_else(|| Utc::now().with_timezone(&zone).date_naive().max(from.unwrap_or_default()));
    let from = from.unwrap_or(monday(to) - Days::new(7 * (USUAL_WEEKS - 1)));
    if (to - from).num_days() >= MAX_DAYS {
        return Err(Error::invalid("Trends cover at most 53 weeks. Choose a shorter period."));
    }
    let filter = Filter {
        status: "all".into(),
        cluster: asked.cluster.clone(),
        not_kind: kind::TASK.into(),
        from: from.to_string(),
        to: to.to_string(),
        zone: zone.name().into(),
        ..Filter::default()
    };
    let mondays = monday(from).iter_weeks().take_while(|monday| *monday <= to);
    let weeks = mondays.map(|monday| (monday.max(from), to.min(monday + Days::new(6)))).collect();
    // A task is no fault, but a job that it ended is lost all the same.
    let with_tasks = Filter { not_kind: String::new(), with: Measure::LostWork.to_string(), ..filter.clone() };
    let kills =
        Period { facts: facts::load(db, &with_tasks).await?, filter: with_tasks, zone, weeks: Vec::clone(&weeks) };
    let period = Period { facts: facts::load(db, &filter).await?, filter, zone, weeks };
    Ok(Trends {
        from,
        to,
        zone,
        incidents: Figure::counting(period.facts.len(), &period.filter),
        samples: period.facts.iter().filter(|facts| facts.sample).count(),
        weeks: period.weeks.iter().map(|(first, _)| *first).collect(),
        weekly: period.weekly(&kills),
        rankings: period.rankings(),
        failing_nodes: outcomes::ranking(db, asked.cluster.trim(), (from, to)).await?,
        unread_accounting: outcomes::unread(db).await?,
    })
}

struct Period {
    filter: Filter,
    zone: Tz,
    /// The first and the last day of each.
    weeks: Vec<(NaiveDate, NaiveDate)>,
    facts: Vec<Facts>,
}

impl Period {
    fn weekly(&self, kills: &Self) -> Vec<Weekly> {
        let with = |measure: Measure| Filter { with: measure.to_string(), ..self.filter.clone() };
        let resolved = Filter { status: "resolved".into(), ..self.filter.clone() };
        let minutes = |facts: &Facts, until: Option<Time>| Some((until? - facts.opened_at).as_seconds_f64() / 60.0);
        let faults = Fault::VARIANTS.iter().map(|fault| {
            let filter = Filter { fault: fault.to_string(), ..self.filter.clone() };
            self.series(&fault.to_string(), filter, sum, |facts| (facts.fault == *fault).then_some(1.0))
        });
        let acted = self.series("median", with(Measure::FirstAction), median, |facts| minutes(facts, facts.acted_at));
        let ended = self.series("median", resolved, median, |facts| Some(minutes(facts, facts.resolved_at)? / 60.0));
        let out = self.series("total", with(Measure::Outage), sum, |facts| facts.node_hours);
        let lost = kills.series("total", kills.filter.clone(), sum, |facts| facts.core_hours);
        let chart = |id, title, unit, series| Weekly { id, title, unit, series };
        vec![
            chart("kinds", "By kind", "incidents", self.kinds()),
            chart("faults", "Ours against not ours", "incidents", faults.collect()),
            chart("first-action", "Time to first action", "minutes", vec![acted]),
            chart("resolve", "Time to resolve", "hours", vec![ended]),
            chart("node-hours", "Out of service", "node-hours", vec![out]),
            chart("core-hours", "Lost to kills", "core-hours", vec![lost]),
        ]
    }

    fn kinds(&self) -> Vec<Series> {
        let kinds: Vec<_> = tally(self.facts.iter().map(|facts| facts.kind.as_str())).map(|(kind, _)| kind).collect();
        let (common, rare) = kinds.split_at(if kinds.len() > MAX_KINDS { MAX_KINDS - 1 } else { kinds.len() });
        let groups = common.chunks(1).chain((!rare.is_empty()).then_some(rare));
        let series = groups.map(|kinds| {
            let name = if let [kind] = kinds { kind } else { "other kinds" };
            let filter = Filter { kind: kinds.join(","), ..self.filter.clone() };
            self.series(name, filter, sum, |facts| kinds.contains(&facts.kind.as_str()).then_some(1.0))
        });
        series.collect()
    }

    /// `filter` must find exactly the incidents for which `value` gives something.
    fn series(
        &self,
        name: &str,
        filter: Filter,
        combine: fn(&mut [f64]) -> f64,
        value: impl Fn(&Facts) -> Option<f64>,
    ) -> Series {
        let day = |facts: &Facts| facts.opened_at.with_timezone(&self.zone).date_naive();
        let values: Vec<_> = self.facts.iter().filter_map(|facts| Some((day(facts), value(facts)?))).collect();
        let figure = |mut values: Vec<f64>, filter: &Filter| {
            (!values.is_empty())
                .then(|| Figure { value: combine(&mut values), ..Figure::counting(values.len(), filter) })
        };
        let weeks = self.weeks.iter().map(|&(first, last)| {
            let values = values.iter().filter(|(day, _)| (first..=last).contains(day)).map(|(_, value)| *value);
            figure(values.collect(), &Filter { from: first.to_string(), to: last.to_string(), ..filter.clone() })
        });
        let whole = figure(values.iter().map(|(_, value)| *value).collect(), &filter);
        Series { name: name.into(), weeks: weeks.collect(), whole }
    }

    fn rankings(&self) -> Vec<Ranking> {
        let filter = Filter { not_kind: NOT_REPEATS.join(","), ..self.filter.clone() };
        let facts = || self.facts.iter().filter(|facts| !NOT_REPEATS.contains(&facts.kind.as_str()));
        let nodes = facts().flat_map(|facts| facts.nodes.iter().map(move |node| (node, &facts.cluster)));
        let nodes = repeated(nodes).map(|((node, cluster), times)| {
            let filter = Filter { node: node.clone(), cluster: cluster.clone(), ..filter.clone() };
            Repeat { name: node.clone(), cluster: Some(cluster.clone()), figure: Figure::counting(times, &filter) }
        });
        let owners = repeated(facts().flat_map(|facts| &facts.job_owners)).map(|(owner, times)| {
            let filter = Filter { job_owner: owner.clone(), ..filter.clone() };
            Repeat { name: owner.clone(), cluster: None, figure: Figure::counting(times, &filter) }
        });
        vec![
            Ranking { id: "nodes", title: "Repeat nodes", rows: nodes.collect() },
            Ranking { id: "submitters", title: "Repeat submitters", rows: owners.collect() },
        ]
    }
}

impl Figure {
    fn counting(incidents: usize, filter: &Filter) -> Self {
        Self { value: incidents as f64, incidents, link: filter.url("/incidents") }
    }
}

fn monday(day: NaiveDate) -> NaiveDate {
    day.week(Weekday::Mon).first_day()
}

/// Most frequent first.
fn tally<T: Ord>(items: impl Iterator<Item = T>) -> impl Iterator<Item = (T, usize)> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_insert(0) += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts.into_iter()
}

fn repeated<T: Ord>(items: impl Iterator<Item = T>) -> impl Iterator<Item = (T, usize)> {
    tally(items).filter(|(_, times)| *times > 1).take(MAX_REPEATS)
}

fn sum(values: &mut [f64]) -> f64 {
    values.iter().sum()
}

fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
