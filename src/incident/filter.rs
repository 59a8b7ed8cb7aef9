//! The filters of a search, and the SQL that they stand for.

use chrono::{Days, NaiveDate, NaiveTime, TimeDelta};
use chrono_tz::{TZ_VARIANTS, Tz};
use sqlx::{Postgres, QueryBuilder};

use super::{Fault, measures::Measure};
use crate::{
    cluster::{IncidentId, Time, hostlist},
    error::{Error, Result},
    input,
};

const MAX_NODES: usize = 10_000;

/// As typed in a URL. A blank field does not filter. `docs/history.md` explains each.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Filter {
    pub q: String,
    pub status: String,
    pub cluster: String,
    pub kind: String,
    pub not_kind: String,
    pub node: String,
    pub job: String,
    pub job_owner: String,
    pub fault: String,
    pub assignee: String,
    pub with: String,
    pub from: String,
    pub to: String,
    pub zone: String,
    /// Paging by id is stable while new incidents open.
    pub before: Option<IncidentId>,
}

impl Filter {
    /// `before` is what the search returned, if it has more.
    pub fn next_page(&self, path: &str, before: Option<IncidentId>) -> Option<String> {
        Some(Self { before: Some(before?), ..self.clone() }.url(path))
    }

    /// The path with the fields that are filled in.
    pub fn url(&self, path: &str) -> String {
        let all = serde_html_form::to_string(self).expect("its fields are flat");
        let filled: Vec<_> = all.split('&').filter(|pair| !pair.ends_with('=')).collect();
        format!("{path}?{}", filled.join("&"))
    }

    pub(super) fn zone(&self) -> Result<Tz> {
        let Some(name) = input::optional_line("time zone", &self.zone)? else { return Ok(Tz::UTC) };
        let zone = TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(&name.replace(' ', "_")));
        zone.ok_or_else(|| Error::invalid("The time zone must be a name such as America/Chicago or UTC."))
    }

    /// The first and the last day.
    pub(super) fn days(&self) -> Result<(Option<NaiveDate>, Option<NaiveDate>)> {
        let day = |typed| input::optional_line("date", typed)?.as_deref().map(input::date).transpose();
        match (day(&self.from)?, day(&self.to)?) {
            (Some(from), Some(to)) if from > to => {
                Err(Error::invalid(format!("The first day, {from}, is after the last, {to}.")))
            }
            days => Ok(days),
        }
    }

    /// Selects from `incidents` by every field except `q` and `before`. More conditions can follow.
    pub(super) fn select(&self, columns: &str) -> Result<QueryBuilder<Postgres>> {
        let mut query = QueryBuilder::new(format!("SELECT {columns} FROM incidents WHERE "));
        query.push(match self.status.trim().to_lowercase().as_str() {
            "" | "all" => "true",
            "open" => "resolved_at IS NULL",
            "known" => "resolved_at IS NULL AND known_until >= (now() AT TIME ZONE 'UTC')::date",
            "flagged" => "flagged",
            "resolved" => "resolved_at IS NOT NULL",
            _ => return Err(Error::invalid("The status must be open, known, flagged, resolved or all.")),
        });
        for (column, typed) in [("cluster", &self.cluster), ("owner", &self.assignee)] {
            if let Some(name) = input::optional_line("filter", typed)? {
                query.push(format!(" AND lower(incidents.{column}) = lower(")).push_bind(name).push(")");
            }
        }
        if let kinds @ [_, ..] = &kinds(&self.kind)?[..] {
            one_of(query.push(" AND kind"), kinds);
        }
        if let kinds @ [_, ..] = &kinds(&self.not_kind)?[..] {
            one_of(query.push(" AND NOT kind"), kinds);
        }
        if let Some(fault) = input::optional_line("fault", &self.fault)? {
            query.push(" AND fault = ").push_bind(input::choice::<Fault>("fault", &fault)?);
        }
        if let Some(measure) = input::optional_line("measure", &self.with)? {
            let rows = input::choice::<Measure>("value of `with`", &measure)?.rows();
            query.push(format!(" AND EXISTS ({rows})"));
        }
        let subjects = [("node", nodes(&self.node)?), ("job", names(&self.job)?), ("owner", names(&self.job_owner)?)];
        for (what, names) in subjects.iter().filter(|(_, names)| !names.is_empty()) {
            query.push(format!(" AND id IN (SELECT incident_id FROM subjects WHERE what = '{what}' AND name"));
            one_of(&mut query, names);
            query.push(")");
        }
        let (zone, (from, to)) = (self.zone()?, self.days()?);
        if let Some(from) = from {
            query.push(" AND opened_at >= ").push_bind(start_of(from, zone));
        }
        if let Some(to) = to {
            query.push(" AND opened_at < ").push_bind(start_of(to + Days::new(1), zone));
        }
        Ok(query)
    }
}

/// With a plain `=`, PostgreSQL knows that the index gives the ids in order.
fn one_of(query: &mut QueryBuilder<Postgres>, values: &[String]) {
    match values {
        [value] => query.push(" = ").push_bind(value),
        _ => query.push(" = ANY(").push_bind(values).push(")"),
    };
}

fn lower_case(typed: &str) -> Result<String> {
    Ok(input::optional_text("filter", typed)?.unwrap_or_default().to_ascii_lowercase())
}

/// Pages show "not-responding" as "not responding", so only commas part kinds.
fn kinds(typed: &str) -> Result<Vec<String>> {
    let typed = lower_case(typed)?.replace('_', " ");
    let kinds = typed.split(',').map(|kind| kind.split_whitespace().collect::<Vec<_>>().join("-"));
    Ok(kinds.filter(|kind| !kind.is_empty()).collect())
}

fn names(typed: &str) -> Result<Vec<String>> {
    Ok(lower_case(typed)?.replace(',', " ").split_whitespace().map(str::to_owned).collect())
}

fn nodes(typed: &str) -> Result<Vec<String>> {
    let nodes = hostlist::expand(&lower_case(typed)?);
    let nodes = nodes.map_err(|why| Error::invalid(format!("The nodes cannot be read: {why}.")))?;
    if nodes.len() > MAX_NODES {
        return Err(Error::invalid(format!("Search for at most {MAX_NODES} nodes at a time.")));
    }
    Ok(nodes)
}

/// Some zones skip midnight when their clocks go forward.
fn start_of(day: NaiveDate, zone: Tz) -> Time {
    let times = (0..).map(|quarters| day.and_time(NaiveTime::MIN) + TimeDelta::minutes(15 * quarters));
    let mut existing = times.filter_map(|time| time.and_local_timezone(zone).earliest());
    existing.next().expect("every gap ends").to_utc()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_starts_when_its_clocks_first_show_it() {
        for (zone, day, start) in [
            (Tz::America__Chicago, "2025-11-02", "2025-11-02 05:00:00 UTC"),
            (Tz::America__Chicago, "2025-11-03", "2025-11-03 06:00:00 UTC"),
            (Tz::America__Santiago, "2025-09-07", "2025-09-07 04:00:00 UTC"),
            (Tz::America__Havana, "2025-11-02", "2025-11-02 04:00:00 UTC"),
        ] {
            assert_eq!(start_of(day.parse().unwrap(), zone).to_string(), start);
        }
    }
}
