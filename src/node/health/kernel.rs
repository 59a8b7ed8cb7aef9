//! A live node's logs in the order of their times, dated by our clock and not by the node's.

use chrono::{DateTime, TimeDelta};

use super::Sections;
use crate::cluster::{
    Time,
    health::{Sight, When},
    pasted::pattern,
};

pub struct Clock {
    pub booted: Time,
    /// How far the node's clock is ahead.
    pub ahead: TimeDelta,
}

fn since_boot(line: &str) -> Option<TimeDelta> {
    let seconds: f64 = pattern!(r"^\[ *([0-9]{1,10}\.[0-9]+)\]").captures(line)?[1].parse().ok()?;
    TimeDelta::try_milliseconds((seconds * 1000.0) as i64)
}

/// A line without a time goes on from the one before.
fn dated<'a>(text: &'a str, first: When, when: impl Fn(&str) -> Option<When>) -> impl Iterator<Item = Sight<'a>> {
    text.lines().scan(first, move |last, line| {
        *last = when(line).unwrap_or(*last);
        Some(Sight::new(line, *last))
    })
}

/// Whether the start of this boot's messages is lost.
pub fn has_wrapped(sections: &Sections) -> bool {
    let first = |name| sections.text(name).lines().find_map(since_boot);
    first("kernel").into_iter().chain(first("journal")).min().is_some_and(|first| first.num_seconds() > 30)
}

pub fn sights<'a>(sections: &'a Sections, clock: &Clock) -> Vec<Sight<'a>> {
    let earlier = |line: &str| {
        let seconds = pattern!(r"^([0-9]{9,10})[. ]").captures(line)?[1].parse().ok()?;
        Some(When::EarlierBoot(Time::from_timestamp(seconds, 0)? - clock.ahead))
    };
    let this_boot = |line: &str| Some(When::At(clock.booted + since_boot(line)?));
    let of_gpfs = |line: &str| {
        let at = DateTime::parse_and_remainder(line, "%F_%T%.3f%z").ok()?.0.to_utc() - clock.ahead;
        Some(if at < clock.booted { When::EarlierBoot(at) } else { When::At(at) })
    };
    let ring_begins = sections.text("kernel").lines().find_map(since_boot);
    let is_lost = |sight: &Sight<'_>| since_boot(&sight.text).zip(ring_begins).is_none_or(|(own, ring)| own < ring);
    let mut all = Vec::from_iter(dated(sections.text("last_boot"), When::Undated, earlier));
    all.extend(dated(sections.text("crashes"), When::Undated, earlier));
    all.extend(dated(sections.text("journal"), When::Undated, this_boot).take_while(is_lost));
    all.extend(dated(sections.text("kernel"), When::After(clock.booted), this_boot));
    all.extend(dated(sections.text("gpfs"), When::Undated, of_gpfs));
    all
}
