//! Error counters, which matter by their growth.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use crate::cluster::{
    Time,
    health::{Had, Judge, Part, PartKind, Past, Sight, Topic, When},
};

pub struct Counters<'a> {
    pub past: &'a Past,
    pub booted: Time,
    pub now: Time,
    /// Where the next reading measures from.
    pub next: BTreeMap<String, Had>,
}

impl Counters<'_> {
    pub fn show_to(&mut self, judge: &mut Judge<'_>, topic: Topic, part: &Part, counter: &str, value: u64) {
        if let growth @ 1.. = self.daily_growth(part, counter, value) {
            judge.see(topic, Some(part), &[Sight::new(format!("{counter} grew by {growth}, to {value}"), When::Now)]);
        }
    }

    fn daily_growth(&mut self, part: &Part, counter: &str, value: u64) -> u64 {
        let (key, present) = (format!("{} {counter}", part.key()), Had { amount: value, at: self.now });
        // A port's counters outlast a reboot, and count the bringing up of its link.
        let first = if part.kind == PartKind::Dimm { Had { amount: 0, at: self.booted } } else { present };
        let stored = self.past.usual.counters.get(&key).copied();
        let from =
            stored.filter(|had| had.amount <= value && had.at + TimeDelta::minutes(1) > self.booted).unwrap_or(first);
        let is_dealt_with =
            self.past.faults.iter().any(|fault| fault.part == part.key() && fault.dealt_with_at > Some(from.at));
        let from = if is_dealt_with { present } else { from };
        let (growth, span) = (value - from.amount, self.now - from.at);
        let never_fades = counter == "ue_count";
        // Moving halfway lets old growth fade, and keeps what is new from vanishing at one reading.
        let next = match span > TimeDelta::days(2) && !never_fades {
            true => Had { amount: from.amount + growth.div_ceil(2), at: from.at + span / 2 },
            false => from,
        };
        self.next.insert(key, next);
        if never_fades { growth } else { growth / span.num_days().max(1).unsigned_abs() }
    }

    /// The paths are below /sys/devices/system/edac/mc. A controller counts for its modules where they do not.
    pub fn show_edac(&mut self, judge: &mut Judge<'_>, files: &BTreeMap<&str, &str>) {
        let by_module = files.keys().any(|path| path.ends_with("dimm_ce_count"));
        for (path, value) in files {
            let (Some((folder, file)), Ok(value)) = (path.rsplit_once('/'), value.parse()) else { continue };
            let label = files.get(format!("{folder}/dimm_label").as_str()).filter(|label| !label.is_empty());
            if file.ends_with("e_count") && file.starts_with("dimm_") == by_module {
                let part = Part::new(PartKind::Dimm, label.unwrap_or(&folder));
                self.show_to(judge, Topic::Dimm, &part, file.trim_start_matches("dimm_"), value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reading is the hours since the boot, and the counter's value.
    fn growths(kind: PartKind, counter: &str, readings: &[(i64, u64)]) -> Vec<u64> {
        let (booted, mut past) = (chrono::Utc::now(), Past::default());
        let read = |&(hours, value): &(i64, u64)| {
            let mut counters =
                Counters { past: &past, booted, now: booted + TimeDelta::hours(hours), next: BTreeMap::new() };
            let growth = counters.daily_growth(&Part::new(kind, "a"), counter, value);
            past.usual.counters = counters.next;
            growth
        };
        readings.iter().map(read).collect()
    }

    #[test]
    fn a_counter_matters_by_its_growth_in_a_day() {
        assert_eq!(growths(PartKind::Port, "link_downed", &[(1, 200), (2, 200), (3, 209), (4, 0)]), [0, 0, 9, 0]);
        assert_eq!(growths(PartKind::Dimm, "ce_count", &[(2400, 300)]), [3]);
        assert_eq!(
            growths(PartKind::Dimm, "ce_count", &[(1, 300), (49, 300), (73, 300), (97, 300)]),
            [300, 150, 75, 37]
        );
        assert_eq!(growths(PartKind::Dimm, "ue_count", &[(2400, 1), (4800, 1)]), [1, 1]);
    }
}
