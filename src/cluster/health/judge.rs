//! From lines of output to verdicts, in one pass.

use std::{borrow::Cow, cmp::Reverse, collections::HashMap, time::Duration};

use indexmap::IndexMap;

use super::{Action, EarlierFault, Fault, Part, Past, Rules, Topic, Verdict, rules::Rule};
use crate::cluster::{Time, pasted::pattern, words};

/// How far a rule's `followed_by` looks. A task's trace is shorter.
const CONTEXT: usize = 60;
const MAX_LINE_BYTES: usize = 2000;
const LINES_SHOWN: usize = 3;
/// Further ones of the same rule and part are counted with the last.
const WORDINGS: usize = 5;
const COUNTS_FOR: Duration = Duration::from_hours(7 * 24);
const FORGOTTEN_AFTER: Duration = Duration::from_hours(30 * 24);
const RESETS_BEFORE_REPAIR: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    /// The present state, or pasted output, whose dates tell nothing.
    Now,
    /// An event of this boot.
    At(Time),
    /// A state that began at some time after this.
    After(Time),
    EarlierBoot(Time),
    /// An event that may be of any age.
    Undated,
}

pub struct Sight<'a> {
    pub text: Cow<'a, str>,
    pub when: When,
    /// Its number, in a paste.
    pub line: usize,
}

impl<'a> Sight<'a> {
    pub fn new(text: impl Into<Cow<'a, str>>, when: When) -> Self {
        Self { text: text.into(), when, line: 0 }
    }

    pub fn on_line(text: impl Into<Cow<'a, str>>, line: usize) -> Self {
        Self { text: text.into(), when: When::Now, line }
    }

    fn start(&self) -> &str {
        &self.text[..self.text.floor_char_boundary(MAX_LINE_BYTES)]
    }
}

pub struct Judge<'a> {
    rules: &'a Rules,
    earlier: &'a [EarlierFault],
    now: Time,
    /// A person has just worked on the node, so nothing from before its boot counts.
    pub this_boot_only: bool,
    /// Events that were left out, because they were dealt with.
    pub dealt_with: usize,
    verdicts: IndexMap<String, Verdict>,
}

type Captured = HashMap<String, String>;

impl<'a> Judge<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        let now = chrono::Utc::now();
        Self { rules, earlier: &[], now, this_boot_only: false, dealt_with: 0, verdicts: IndexMap::new() }
    }

    pub fn with_past(rules: &'a Rules, past: &'a Past, now: Time) -> Self {
        Self { earlier: &past.faults, now, ..Self::new(rules) }
    }

    /// What a drain's reason says, if a rule knows it.
    pub fn reason(rules: &Rules, reason: &str) -> Option<Verdict> {
        let mut judge = Judge::new(rules);
        judge.see(Topic::Reason, None, &[Sight::new(reason, When::Now)]);
        judge.verdicts().pop()
    }

    /// `sights` are in the order of their times. `about` is their part, if the tool has named it.
    pub fn see(&mut self, topic: Topic, about: Option<&Part>, sights: &[Sight<'_>]) {
        if let Some(part) = about {
            self.verdict(part.key(), part);
        }
        // A line that has served as another's `followed_by` tells nothing new.
        let mut used: Option<&Sight<'_>> = None;
        for at in 0..sights.len() {
            if used.is_some_and(|used| std::ptr::eq(used, &sights[at])) {
                continue;
            }
            let mut rules = self.rules.matching(topic, sights[at].start()).into_iter();
            if let Some((rule, (captured, shown))) = rules.find_map(|rule| Some((rule, apply(rule, &sights[at..])?))) {
                used = shown.get(1).copied().filter(|_| !rule.says.is_empty()).or(used);
                self.add(rule, about, &captured, &shown);
            }
        }
    }

    fn verdict(&mut self, key: String, part: &Part) -> &mut Verdict {
        let verdict = self.verdicts.entry(key).or_insert_with(|| Verdict { part: part.clone(), faults: Vec::new() });
        verdict.part.complete_from(part);
        verdict
    }

    fn add(&mut self, rule: &Rule, about: Option<&Part>, captured: &Captured, shown: &[&Sight<'_>]) {
        let get = |name: &str| captured.get(name).cloned();
        let named = || Part {
            serial: get("serial"),
            version: get("version"),
            ..Part::new(rule.part, &get("name").unwrap_or_default())
        };
        let part = about.cloned().unwrap_or_else(named);
        let Some((is_over, at)) = self.weigh(rule, &part, shown[0].when) else { return };
        let key = if part.name.is_empty() { rule.id.clone() } else { part.key() };
        let faults = &mut self.verdict(key, &part).faults;
        faults.retain(|fault| !rule.ends.contains(&fault.rule));
        if rule.says.is_empty() {
            return;
        }
        let fill = |text: &str| {
            let value = |name: &regex::Captures| get(&name[1]).unwrap_or_default();
            words::shorten(&pattern!(r"\$([a-z]+)").replace_all(text, value), 600)
        };
        let says = fill(&rule.says);
        let alike =
            Vec::from_iter((0..faults.len()).filter(|&at| faults[at].rule == rule.id && faults[at].is_over == is_over));
        let known = alike.iter().find(|&&at| faults[at].says == says).or(alike.get(WORDINGS - 1));
        let place = known.copied().unwrap_or_else(|| {
            faults.push(Fault {
                rule: rule.id.clone(),
                says,
                action: if is_over { rule.action.min(Action::Watch) } else { rule.action },
                advice: fill(&rule.advice),
                source: rule.source.clone(),
                count: 0,
                lines: Vec::new(),
                line: shown[0].line,
                last_at: None,
                is_over,
                gpu_reset: rule.gpu_reset,
            });
            faults.len() - 1
        });
        let fault = &mut faults[place];
        fault.count = fault.count.saturating_add(get("count").and_then(|count| count.parse().ok()).unwrap_or(1));
        fault.last_at = fault.last_at.max(at);
        if fault.lines.len() < LINES_SHOWN {
            fault.lines.extend(shown.iter().map(|sight| words::shorten(sight.start(), 400)));
        }
        if let Some(limit) = rule.repair_above.filter(|limit| fault.count > *limit && !is_over) {
            (fault.action, fault.advice) =
                (Action::Repair, format!("More than {limit} is too many. Have it replaced or checked."));
        }
    }

    /// Whether it is over, and its time. `None` if it is to be left out.
    fn weigh(&mut self, rule: &Rule, part: &Part, when: When) -> Option<(bool, Option<Time>)> {
        let (When::At(at) | When::After(at) | When::EarlierBoot(at)) = when else {
            return Some((when == When::Undated, None));
        };
        let key = part.key();
        let has_seen = |earlier: &EarlierFault| earlier.part == key && earlier.rule == rule.id && at <= earlier.seen_at;
        if self.earlier.iter().any(|earlier| earlier.dealt_with_at.is_some() && has_seen(earlier)) {
            self.dealt_with += 1;
            return None;
        }
        if when == When::After(at) {
            return Some((false, None));
        }
        let age = (self.now - at).to_std().unwrap_or_default();
        // A reboot is a reset, and mends nothing that needs a person.
        let is_reset = when == When::EarlierBoot(at) && (rule.action < Action::Repair || self.this_boot_only);
        (age < FORGOTTEN_AFTER).then_some((is_reset || age > rule.counts_for.unwrap_or(COUNTS_FOR), Some(at)))
    }

    /// A fault that has returned after two resets needs a repair.
    pub fn count_resets(&mut self, since_reset: &str) {
        for Verdict { part, faults } in self.verdicts.values_mut() {
            let key = part.key();
            for fault in faults.iter_mut().filter(|fault| fault.action == Action::Reset) {
                let is_same = |earlier: &&EarlierFault| {
                    let is_replaced =
                        earlier.serial.is_some() && part.serial.is_some() && earlier.serial != part.serial;
                    (&earlier.part, &earlier.rule) == (&key, &fault.rule) && !is_replaced
                };
                let before = self.earlier.iter().filter(is_same).filter(|earlier| earlier.action >= Action::Reset);
                let before = before.map(|earlier| &earlier.since_reset).filter(|earlier| *earlier != since_reset);
                let resets = std::collections::HashSet::<_>::from_iter(before).len();
                if resets >= RESETS_BEFORE_REPAIR {
                    fault.action = Action::Repair;
                    fault.advice =
                        format!("It has come back after {resets} resets, so another will not help. Have it repaired.");
                }
            }
        }
    }

    /// The worst come first.
    pub fn verdicts(self) -> Vec<Verdict> {
        let mut all = Vec::from_iter(self.verdicts.into_values().filter(|verdict| !verdict.faults.is_empty()));
        all.iter_mut().for_each(|verdict| verdict.faults.sort_by_key(|fault| (Reverse(fault.action), fault.is_over)));
        all.sort_by_key(|verdict| (Reverse(verdict.action()), verdict.part.name.is_empty()));
        all
    }
}

/// What the rule captures in the first of these and after it, and the lines in which it does.
fn apply<'a, 'b>(rule: &Rule, sights: &'a [Sight<'b>]) -> Option<(Captured, Vec<&'a Sight<'b>>)> {
    let capture = |regex: &regex::bytes::Regex, sight: &Sight<'_>| {
        let found = regex.captures(sight.start().as_bytes())?;
        let named = regex.capture_names().flatten().filter_map(|name| Some((name, found.name(name)?)));
        Some(Captured::from_iter(
            named.map(|(name, text)| (name.into(), words::shorten(&words::text(text.as_bytes()), 200))),
        ))
    };
    let (first, mut shown) = (rule.pattern.regex(), vec![&sights[0]]);
    let mut captured = capture(first, &sights[0])?;
    if let Some(then) = &rule.followed_by {
        let mut after = sights[1..].iter().take(CONTEXT).take_while(|sight| !first.is_match(sight.start().as_bytes()));
        let (more, sight) = after.find_map(|sight| Some((capture(then.regex(), sight)?, sight)))?;
        captured.extend(more);
        shown.push(sight);
    }
    Some((captured, shown))
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    const LOST: &str = "NVRM: Xid (PCI:0000:05:00): 79, pid=1, name=x, GPU has fallen off the bus.";
    const UNCORRECTED: &str = "EDAC MC0: 1 UE memory read error on DIMM_A1 (channel:0)";

    fn ago(hours: i64) -> Time {
        Time::from_timestamp(1_800_000_000, 0).unwrap() - TimeDelta::hours(hours)
    }

    fn seen(since_reset: &str, hours: i64, is_dealt_with: bool) -> EarlierFault {
        EarlierFault {
            part: "gpu 0000:05:00".into(),
            serial: Some("1".into()),
            rule: "xid-off-the-bus".into(),
            action: Action::Reset,
            since_reset: since_reset.into(),
            seen_at: ago(hours),
            dealt_with_at: is_dealt_with.then(|| ago(hours)),
        }
    }

    fn action(line: &str, when: When, faults: Vec<EarlierFault>, serial: &str) -> Option<Action> {
        let (rules, past) = (Rules::default(), Past { faults, ..Past::default() });
        let mut judge = Judge::with_past(&rules, &past, ago(0));
        let gpu = Part { serial: Some(serial.into()), ..Part::new(super::super::PartKind::Gpu, "00000000:05:00.0") };
        judge.see(Topic::Gpu, Some(&gpu), &[]);
        judge.see(Topic::Kernel, None, &[Sight::new(line, when)]);
        judge.count_resets("now");
        judge.verdicts().first().map(Verdict::action)
    }

    #[test]
    fn a_reboot_ends_what_a_reset_mends_and_age_ends_the_rest() {
        let after = |line, when| action(line, when, Vec::new(), "1");
        assert_eq!(after(LOST, When::At(ago(1))), Some(Action::Reset));
        assert_eq!(after(LOST, When::EarlierBoot(ago(1))), Some(Action::Watch));
        assert_eq!(after(UNCORRECTED, When::EarlierBoot(ago(1))), Some(Action::Repair));
        assert_eq!(after(UNCORRECTED, When::At(ago(200))), Some(Action::Watch));
        assert_eq!(after(UNCORRECTED, When::Undated), Some(Action::Watch));
        assert_eq!(after(UNCORRECTED, When::At(ago(800))), None);
    }

    #[test]
    fn only_what_was_seen_and_then_dealt_with_is_left_out() {
        assert_eq!(action(LOST, When::At(ago(3)), vec![seen("now", 2, true)], "1"), None);
        assert_eq!(action(LOST, When::At(ago(1)), vec![seen("now", 2, true)], "1"), Some(Action::Reset));
        assert_eq!(action(LOST, When::At(ago(3)), vec![seen("now", 2, false)], "1"), Some(Action::Reset));
        assert_eq!(action(UNCORRECTED, When::At(ago(3)), vec![seen("now", 2, true)], "1"), Some(Action::Repair));
    }

    #[test]
    fn a_fault_that_returns_after_two_resets_needs_a_repair_unless_the_part_is_new() {
        let after = |resets: &[&str], serial| {
            action(LOST, When::At(ago(1)), resets.iter().map(|reset| seen(reset, 9, true)).collect(), serial)
        };
        assert_eq!(after(&["a", "a", "now"], "1"), Some(Action::Reset));
        assert_eq!(after(&["a", "b"], "1"), Some(Action::Repair));
        assert_eq!(after(&["a", "b"], "2"), Some(Action::Reset));
    }
}
