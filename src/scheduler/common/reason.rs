//! What the reason for which a node is out of service means, and the evidence that goes with that reason.

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::nodes::Listed;
use crate::cluster::{
    Background, Block, Context, Diagnosis, Node, Notes, Problem, Read, Row, Shown, Table, TypedProbe, View,
    arguments::OnNodes,
    byline,
    health::{Action, Judge, Verdict},
    hostlist, in_parallel, words,
};

/// NHC's own file, or else what it has sent to syslog.
const CHECK_LOG: &str = "tail -n 60 /var/log/nhc.log 2>/dev/null || journalctl -q --no-pager -t nhc -n 60 2>/dev/null";
/// Nodes with one reason look alike.
const NODES_OF_A_REASON: usize = 3;

pub struct Reason;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Explained {
    nodes: Vec<String>,
    /// Of the first of them.
    reason: String,
    verdict: Verdict,
    backgrounds: Vec<(String, Background)>,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// A rule knows the reason of at least one node.
    known: bool,
    /// The worst action of those rules.
    action: Action,
    /// What that rule advises.
    advice: String,
    /// The nodes that a health check has taken out.
    failed_check: Vec<String>,
    /// The cluster has a `checks.health_check`.
    can_check_again: bool,
    /// Some node has less than the scheduler expects.
    is_short: bool,
}

pub fn is_nhcs(reason: &str) -> bool {
    reason.starts_with("NHC:")
}

impl Explained {
    fn is_a_health_checks(&self) -> bool {
        is_nhcs(&self.reason) || self.verdict.faults[0].rule == "health-script"
    }

    fn cause(&self) -> String {
        let mut text = format!("{} {}", words::shorten(&hostlist::fold(&self.nodes), 200), self.verdict.faults[0].says);
        let message = self.reason.splitn(3, ": ").last().filter(|_| self.is_a_health_checks());
        let background = self.backgrounds.first().map(|(_, background)| background);
        if let Some((name, configured, has)) = background.and_then(|own| own.short_of.first()) {
            text += &format!(": {name} is {has}, and should be {configured}");
        }
        text.extend(background.and_then(|own| own.job.as_ref()).map(|job| format!(" (job {job})")));
        let said = background.and_then(|own| own.said.as_deref()).or(message);
        text.extend(said.map(|said| format!(": “{}”", words::shorten(said, 200).trim_end_matches('.'))));
        text + "."
    }
}

async fn background(cx: Context<'_>, node: &Node, is_a_checks: bool) -> Result<Background, Problem> {
    if !is_a_checks {
        return cx.scheduler.behind_the_reason(cx, node).await;
    }
    let log = cx.read(Read::on_node(&node.name, CHECK_LOG)).await;
    let outputs = (!log.whole()?.trim().is_empty()).then(|| ("The health check's log".into(), log.evidence));
    Ok(Background { outputs: Vec::from_iter(outputs), ..Background::default() })
}

#[async_trait]
impl TypedProbe for Reason {
    type Input = OnNodes;
    type Output = Vec<Explained>;
    type Results = Results;

    fn name(&self) -> &'static str {
        "scheduler.reason"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Vec<Explained>, Problem> {
        let (nodes, mut groups, mut asked) = (Listed::of(cx, &input.nodes).await?.nodes, IndexMap::new(), Vec::new());
        for node in &nodes {
            let findings = cx.scheduler.findings(node, &cx.settings.checks);
            let reasons = findings
                .into_iter()
                .filter_map(|finding| finding.reason)
                .filter(|own| byline::incident_of(own).is_none());
            let mut known = reasons.filter_map(|reason| Some((Judge::reason(&cx.settings.rules, &reason)?, reason)));
            let Some((verdict, reason)) = known.find(|(verdict, _)| !verdict.advice().is_empty()) else { continue };
            let entry = groups.entry(verdict.sentence());
            let place = entry.index();
            let group = entry.or_insert(Explained { nodes: Vec::new(), reason, verdict, backgrounds: Vec::new() });
            group.nodes.push(node.name.clone());
            asked.extend((group.nodes.len() <= NODES_OF_A_REASON).then(|| (place, node, group.is_a_health_checks())));
        }
        asked.truncate(20);
        let reads = in_parallel(asked.iter().map(|(_, node, is_a_checks)| background(cx, node, *is_a_checks))).await;
        for ((place, node, _), read) in asked.into_iter().zip(reads) {
            groups[place]
                .backgrounds
                .extend(read.map(|own| (node.name.clone(), own)).map_err(|problem| notes.doubt(problem)));
        }
        let mut all = Vec::from_iter(groups.into_values());
        all.sort_by_key(|group| std::cmp::Reverse(group.verdict.action()));
        Ok(all)
    }

    fn found(&self, all: &Vec<Explained>) -> bool {
        !all.is_empty()
    }

    fn results(&self, all: &Vec<Explained>, view: View<'_>) -> Results {
        Results {
            known: !all.is_empty(),
            action: all.first().map(|worst| worst.verdict.action()).unwrap_or_default(),
            advice: all.first().map(|worst| worst.verdict.advice().into()).unwrap_or_default(),
            failed_check: all
                .iter()
                .filter(|group| group.is_a_health_checks())
                .flat_map(|group| group.nodes.clone())
                .collect(),
            can_check_again: view.settings.checks.health_check.is_some(),
            is_short: all.iter().flat_map(|group| &group.backgrounds).any(|(_, own)| !own.short_of.is_empty()),
        }
    }

    fn render(&self, all: &Vec<Explained>, _: View<'_>) -> Shown {
        let Some(worst) = all.first() else { return Shown::new("No rule knows this reason.") };
        let cause = words::shorten(&Vec::from_iter(all.iter().map(Explained::cause)).join(" "), 600);
        let rows = all.iter().map(|group| {
            let Explained { nodes, reason, verdict, .. } = group;
            Row::new([
                hostlist::fold(nodes),
                words::shorten(reason, 300),
                verdict.action().to_string(),
                verdict.advice().into(),
            ])
        });
        let backgrounds = || all.iter().flat_map(|group| &group.backgrounds);
        let short = backgrounds().flat_map(|(node, own)| {
            own.short_of.iter().map(move |(name, configured, has)| {
                Row::new([node, name, configured, has].map(String::clone)).marked(true)
            })
        });
        let outputs = backgrounds().flat_map(|(node, own)| {
            own.outputs
                .iter()
                .map(move |(title, evidence)| Block::Excerpt { title: format!("{node}: {title}"), evidence: *evidence })
        });
        let nhcs = hostlist::fold(all.iter().filter(|group| is_nhcs(&group.reason)).flat_map(|group| &group.nodes));
        let resumes = format!("NHC resumes {} by itself once its checks pass.", words::shorten(&nhcs, 200));
        Shown::new(cause.clone())
            .show(Block::Table(Table::new("", &["Nodes", "Reason", "Action", "Advice"], rows)))
            .show(Block::Table(Table::new("", &["Node", "Setting", "Configured", "The node has"], short)))
            .show_all((!nhcs.is_empty()).then_some(Block::Warning(resumes)))
            .show_all(outputs)
            .diagnose(Some(Diagnosis { sentence: format!("{cause} {}", worst.verdict.advice()), cause }))
    }
}
