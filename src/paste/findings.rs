//! A paste's findings, grouped by cause as a sweep groups them into incidents.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;

use crate::cluster::{
    Finding, Severity,
    health::{Action, Judge, Part, PartKind, Rules, Verdict},
    hostlist, kind, words,
};

#[derive(Serialize)]
pub struct FindingGroup {
    pub kind: &'static str,
    pub severity: Severity,
    pub summary: String,
    pub next: String,
    pub nodes: Vec<String>,
    pub jobs: Vec<String>,
    pub scheduler: Option<&'static str>,
    /// These four come from a rule, if one knows the trouble.
    pub action: Option<Action>,
    pub part: Option<Part>,
    pub lines: Vec<String>,
    pub source: Option<String>,
}

pub fn of_scheduler(
    findings: &[(Finding, String)],
    scheduler: Option<&'static str>,
    rules: &Rules,
) -> Vec<FindingGroup> {
    let (mut groups, mut seen) = (IndexMap::<_, (Vec<&Finding>, &String)>::new(), BTreeSet::new());
    for (finding, next) in findings {
        if seen.insert((finding.key(), &finding.signature, &finding.symptom)) {
            groups.entry((finding.kind, &finding.signature)).or_insert((Vec::new(), next)).0.push(finding);
        }
    }
    let trouble = |((kind, _), (group, next)): ((&'static str, _), (Vec<&Finding>, &String))| {
        let verdict = group[0].reason.as_ref().and_then(|reason| Judge::reason(rules, reason));
        // Each other kind has advice of its own.
        let advice = verdict.as_ref().map(Verdict::advice).filter(|_| [kind::DRAINED, kind::OFFLINE].contains(&kind));
        FindingGroup {
            kind,
            severity: group.iter().map(|finding| finding.severity).max().unwrap_or_default(),
            summary: words::shorten(&Finding::describe(&group), 250),
            next: advice.filter(|advice| !advice.is_empty()).unwrap_or(next).into(),
            nodes: group.iter().filter_map(|finding| finding.node.clone()).collect(),
            jobs: group.iter().filter_map(|finding| finding.job.clone()).collect(),
            scheduler,
            action: verdict.as_ref().map(Verdict::action),
            part: None,
            lines: Vec::new(),
            source: verdict.map(|verdict| verdict.faults[0].source.clone()),
        }
    };
    groups.into_iter().map(trouble).collect()
}

/// All hosts that name one server are one finding.
pub fn of_verdicts(verdicts: &[(Option<String>, Verdict)]) -> Vec<FindingGroup> {
    let mut groups = IndexMap::<_, (&Verdict, BTreeSet<_>)>::new();
    for (host, verdict) in verdicts.iter().filter(|(_, verdict)| verdict.action() > Action::None) {
        let key = if verdict.part.kind == PartKind::Server { verdict.part.key() } else { verdict.sentence() };
        groups.entry((verdict.action(), key)).or_insert((verdict, BTreeSet::new())).1.extend(host.clone());
    }
    let trouble = |(verdict, hosts): (&Verdict, BTreeSet<String>)| {
        let Finding { kind, severity, .. } = verdict.finding();
        let on = if hosts.is_empty() { String::new() } else { words::shorten(&hostlist::fold(&hosts), 100) + ": " };
        FindingGroup {
            kind,
            severity,
            summary: words::shorten(&(on + &verdict.sentence()), 250),
            next: verdict.advice().into(),
            nodes: hosts.into_iter().collect(),
            jobs: Vec::new(),
            scheduler: None,
            action: Some(verdict.action()),
            part: Some(verdict.part.clone()),
            lines: verdict.lines(),
            source: Some(verdict.faults[0].source.clone()),
        }
    };
    groups.into_values().map(trouble).collect()
}
