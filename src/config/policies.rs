//! The `policies` table of a cluster. A policy that names an unknown kind or owner loads, and does nothing.

use std::{collections::BTreeMap, num::NonZeroUsize};

use chrono::NaiveTime;
use serde::Deserialize;
use toml::Spanned;

use super::{
    Mistake,
    file::{is_plain, mistake},
    values,
};
use crate::cluster::{
    hostlist,
    policy::{Mode, Policy},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    #[serde(default)]
    kinds: Vec<String>,
    #[serde(default)]
    owner: String,
    #[serde(default, deserialize_with = "values::choice")]
    mode: Mode,
    reasons: Option<Spanned<Vec<String>>>,
    nodes: Option<Spanned<String>>,
    hours: Option<Spanned<String>>,
    max_per_day: Option<NonZeroUsize>,
    max_per_node: Option<NonZeroUsize>,
    max_out_percent: Option<Spanned<usize>>,
    trip_at_nodes: Option<NonZeroUsize>,
    trip_at_failures: Option<NonZeroUsize>,
}

/// `7`, `07:30` or `7:30`.
pub fn time_of_day(text: &str) -> Option<NaiveTime> {
    let (hour, minute) = text.trim().split_once(':').unwrap_or((text.trim(), "0"));
    NaiveTime::from_hms_opt(
        hour.parse().ok().map(|hour: u32| if hour == 24 { 0 } else { hour })?,
        minute.parse().ok()?,
        0,
    )
}

pub fn check(all: BTreeMap<Spanned<String>, Written>) -> Result<Vec<Policy>, Mistake> {
    let mut policies = all.into_iter().map(|(name, written)| written.check(&name)).collect::<Result<Vec<_>, _>>()?;
    policies.sort_by_key(|policy| policy.mode);
    Ok(policies)
}

impl Written {
    fn check(self, name: &Spanned<String>) -> Result<Policy, Mistake> {
        if !is_plain(name.get_ref()) {
            return Err(mistake(name, "a policy's name may hold letters, digits, dots, dashes and underscores"));
        }
        let reasons = |written: &Spanned<Vec<String>>| {
            let any = Vec::from_iter(written.get_ref().iter().map(|one| format!("(?:{one})"))).join("|");
            if written.get_ref().iter().all(|one| one.trim().is_empty()) {
                return Err(mistake(written, "give at least one pattern, or leave `reasons` out"));
            }
            regex::RegexBuilder::new(&any)
                .case_insensitive(true)
                .build()
                .map_err(|why| mistake(written, why.to_string()))
        };
        let nodes =
            |written: &Spanned<String>| hostlist::expand(written.get_ref()).map_err(|why| mistake(written, why));
        let hours = |written: &Spanned<String>| {
            let span =
                written.get_ref().split_once(['-', '–']).and_then(|(from, to)| time_of_day(from).zip(time_of_day(to)));
            span.ok_or_else(|| mistake(written, "expected hours such as \"22:00-07:00\""))
        };
        if let Some(share) = self.max_out_percent.as_ref().filter(|share| !(1..=100).contains(share.get_ref())) {
            return Err(mistake(share, "the share must be from 1 to 100"));
        }
        let kinds = self.kinds.iter().map(|kind| kind.trim().to_lowercase().replace('_', "-")).collect();
        let usual = Policy::new(name.get_ref(), kinds, &self.owner.trim().to_lowercase());
        Ok(Policy {
            mode: self.mode,
            reasons: self.reasons.as_ref().map(reasons).transpose()?,
            nodes: self.nodes.as_ref().map(nodes).transpose()?.map(FromIterator::from_iter),
            hours: self.hours.as_ref().map(hours).transpose()?,
            max_per_day: self.max_per_day.map_or(usual.max_per_day, usize::from),
            max_per_node: self.max_per_node.map_or(usual.max_per_node, usize::from),
            max_out_percent: self.max_out_percent.map_or(usual.max_out_percent, Spanned::into_inner),
            trip_at_nodes: self.trip_at_nodes.map_or(usual.trip_at_nodes, usize::from),
            trip_at_failures: self.trip_at_failures.map_or(usual.trip_at_failures, usize::from),
            ..usual
        })
    }
}
