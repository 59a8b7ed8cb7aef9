//! The scheduler's view of nodes.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::jobs::{self, JobsOn};
use crate::cluster::{
    Block, Context, Diagnosis, Finding, JobId, Node, NodeState, Notes, Problem, Row, Shown, Table, TypedProbe, View,
    arguments::{self, OnNodes},
    hostlist, kind, words,
};

const MAX_REASONS: usize = 3;

/// Those of some nodes that the scheduler still has, so that one that was removed does not hold up the rest.
pub struct Listed {
    pub nodes: Vec<Node>,
    missing: Vec<String>,
}

impl Listed {
    pub async fn of(cx: Context<'_>, names: &[String]) -> Result<Self, Problem> {
        let problem = match cx.scheduler.nodes(cx, names).await {
            Ok(nodes) => return Ok(Self { nodes, missing: Vec::new() }),
            Err(problem) if names.len() == 1 => return Err(problem),
            Err(problem) => problem,
        };
        // Only a whole list that lacks a node shows that it is gone.
        let all = cx.scheduler.survey(cx).await.map_err(|_| problem.clone())?.nodes;
        let (listed, missing): (Vec<_>, Vec<_>) =
            names.iter().cloned().partition(|name| all.iter().any(|node| node.name == *name));
        if listed.is_empty() || missing.is_empty() {
            return Err(problem);
        }
        Ok(Self { nodes: cx.scheduler.nodes(cx, &listed).await?, missing })
    }

    /// A sentence, if any is missing.
    pub fn left_out(&self, cx: Context<'_>) -> Vec<String> {
        Vec::from_iter(unlisted(cx.view(), &self.missing))
    }

    /// The missing nodes that may only be down, and so can come back.
    pub fn away(&self, cx: Context<'_>) -> &[String] {
        if cx.scheduler.lists_dead_nodes() { &[] } else { &self.missing }
    }
}

fn unlisted(view: View<'_>, missing: &[String]) -> Option<String> {
    (!missing.is_empty()).then(|| format!("{} no longer lists {}.", view.scheduler.title(), hostlist::fold(missing)))
}

fn those(nodes: &[Node], wanted: impl Fn(&Node) -> bool) -> Vec<String> {
    nodes.iter().filter(|node| wanted(node)).map(|node| node.name.clone()).collect()
}

/// Empty is not enough for work to begin: a node that is back in service can get a job at any moment.
pub struct Emptied;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Draining {
    listed: Vec<String>,
    missing: Vec<String>,
    open: Vec<String>,
    silent: Vec<String>,
    /// Not read while a node is open.
    jobs: Option<jobs::Facts>,
}

#[derive(Serialize, JsonSchema)]
pub struct Emptiness {
    /// No job runs there, and all are still out of service.
    empty: bool,
    /// Some node takes jobs.
    open: bool,
    /// The jobs that run there. Missing if `open`.
    #[serde(skip_serializing_if = "Option::is_none")]
    ids: Option<Vec<JobId>>,
    /// Those that the scheduler lists, as a host list.
    nodes: String,
    /// Those that do not respond, as a host list.
    silent: String,
}

#[async_trait]
impl TypedProbe for Emptied {
    type Input = OnNodes;
    type Output = Draining;
    type Results = Emptiness;

    fn name(&self) -> &'static str {
        "scheduler.emptied"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Draining, Problem> {
        let Listed { nodes, missing } = Listed::of(cx, &input.nodes).await?;
        let (listed, open) = (those(&nodes, |_| true), those(&nodes, |node| !cx.scheduler.stays_out(node)));
        let jobs = match open.is_empty() {
            true => Some(JobsOn.read(cx, OnNodes { nodes: arguments::Nodes(listed.clone()) }, notes).await?),
            false => None,
        };
        let silent = those(&nodes, |node| node.state == NodeState::NotResponding);
        Ok(Draining { listed, missing, open, silent, jobs })
    }

    fn found(&self, facts: &Draining) -> bool {
        facts.jobs.as_ref().is_none_or(|jobs| JobsOn.found(jobs))
    }

    fn results(&self, facts: &Draining, view: View<'_>) -> Emptiness {
        Emptiness {
            empty: !self.found(facts),
            open: !facts.open.is_empty(),
            ids: facts.jobs.as_ref().map(|jobs| JobsOn.results(jobs, view).ids),
            nodes: hostlist::fold(&facts.listed),
            silent: hostlist::fold(&facts.silent),
        }
    }

    fn render(&self, facts: &Draining, view: View<'_>) -> Shown {
        let mut shown = match &facts.jobs {
            Some(jobs) => JobsOn.render(jobs, view),
            None => {
                Shown::new(format!("The drain of {} is gone, so jobs can start there.", hostlist::fold(&facts.open)))
            }
        };
        // A node that has crashed is empty too, but nobody should take it for one that has drained.
        if !facts.silent.is_empty() {
            shown.summary +=
                &format!(" {} gets no answer from {}.", view.scheduler.title(), hostlist::fold(&facts.silent));
        }
        shown.show_all(unlisted(view, &facts.missing).map(Block::Warning))
    }
}

pub struct Nodes;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct States {
    nodes: Vec<Node>,
    sick: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The kind of incident that the first sick node makes, or an empty text.
    kind: &'static str,
    /// That trouble counts only once it has lasted, as does the silence of a node that was just resumed.
    may_pass: bool,
    /// All of them take jobs.
    in_service: bool,
    /// One is out of service because it has rebooted unexpectedly.
    rebooted: bool,
    /// Those that do not respond, or whose state is unknown.
    silent: Vec<String>,
    /// Those that are out of service, and that the scheduler would not take back as they are.
    unresumable: Vec<String>,
}

#[async_trait]
impl TypedProbe for Nodes {
    type Input = OnNodes;
    type Output = States;
    type Results = Results;

    fn name(&self) -> &'static str {
        "scheduler.nodes"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<States, Problem> {
        let nodes = cx.scheduler.nodes(cx, &input.nodes).await?;
        if nodes.iter().any(|node| node.state == NodeState::Unknown) {
            let what = "The scheduler does not know the state of every node.";
            notes.doubt(Problem::new(what, "Try again once all have registered."));
        }
        let sick = those(&nodes, |node| !cx.scheduler.findings(node, &cx.settings.checks).is_empty());
        Ok(States { nodes, sick })
    }

    fn found(&self, facts: &States) -> bool {
        !facts.sick.is_empty()
    }

    fn results(&self, States { nodes, .. }: &States, view: View<'_>) -> Results {
        let findings = Vec::from_iter(with_findings(view, nodes).into_iter().flat_map(|(_, all)| all));
        let is_out = |node: &Node| node.closed || node.state == NodeState::Down;
        // Slurm calls a node silent for a moment after each resume, so a finding that need not settle comes first.
        let first = findings.iter().find(|one| one.settle.is_zero()).or(findings.first());
        Results {
            kind: first.map_or("", |first| first.kind),
            may_pass: first.is_some_and(|first| !first.settle.is_zero()),
            in_service: nodes.iter().all(|node| node.state.in_service()),
            rebooted: findings.iter().any(|one| one.signature == "rebooted"),
            silent: those(nodes, |node| matches!(node.state, NodeState::NotResponding | NodeState::Unknown)),
            unresumable: those(nodes, |node| is_out(node) && view.scheduler.resume(node).is_err()),
        }
    }

    fn render(&self, States { nodes, .. }: &States, view: View<'_>) -> Shown {
        let diagnosis = diagnose(view, &with_findings(view, nodes));
        let summary = match &diagnosis {
            _ if !view.whole => format!("{}.", states(nodes)),
            Some(diagnosis) => diagnosis.sentence.clone(),
            None => format!("{} reports nothing wrong: {}.", view.scheduler.title(), states(nodes)),
        };
        Shown::new(summary).show(table(view, nodes)).diagnose(diagnosis)
    }
}

fn with_findings<'a>(view: View<'_>, nodes: &'a [Node]) -> Vec<(&'a Node, Vec<Finding>)> {
    let all = nodes.iter().map(|node| (node, view.scheduler.findings(node, &view.settings.checks)));
    all.filter(|(_, findings)| !findings.is_empty()).collect()
}

/// It suggests a cause only if that is true of every sick node.
fn diagnose(view: View<'_>, sick: &[(&Node, Vec<Finding>)]) -> Option<Diagnosis> {
    let mut groups = indexmap::IndexMap::<_, Vec<&Node>>::new();
    for (node, findings) in sick {
        let symptoms = Vec::from_iter(findings.iter().map(|finding| finding.symptom.trim_end_matches('.')));
        groups.entry(symptoms.join(", and ")).or_default().push(node);
    }
    let told = |(symptom, nodes): (&String, &Vec<&Node>)| {
        format!("{} {symptom}", hostlist::fold(nodes.iter().map(|node| &node.name)))
    };
    let (first, findings) = sick.first()?;
    if groups.len() > 1 {
        let mut parts = Vec::from_iter(groups.iter().take(MAX_REASONS).map(told));
        let rest: usize = groups.values().skip(MAX_REASONS).map(Vec::len).sum();
        parts.extend((rest > 0).then(|| format!("{} with other reasons", words::count(rest, "more node"))));
        let general = |node: &Node| node.reason_text().replace(&node.name, "<node>");
        let is_shared =
            sick.iter().all(|(node, own)| general(node) == general(first) && own[0].kind == findings[0].kind);
        let cause = if is_shared && first.closed { general(first) } else { String::new() };
        return Some(Diagnosis { sentence: format!("{}.", parts.join("; ")), cause });
    }
    let sentence = told(groups.first()?);
    // An old reason lingers on a node that is only silent or overloaded.
    let is_taken_out = kind::OUT_OF_SERVICE.contains(&findings[0].kind) && !findings[0].is_silence();
    let reason = first.reason.clone().filter(|_| is_taken_out).unwrap_or_default();
    let stamp = |node: &Node| node.reason.as_ref().map(|own| (own.by.clone(), view.settings.time(own.at)));
    let at = reason.at.filter(|_| sick.iter().all(|(node, _)| stamp(node) == stamp(first)));
    let by = reason.by.map(|by| format!(" by {by}")).unwrap_or_default();
    let when = at.map(|at| format!(" Set{by} at {}.", view.settings.time(Some(at)))).unwrap_or_default();
    let is_shared = !reason.text.is_empty() && sick.iter().all(|(node, _)| node.reason_text() == reason.text);
    let cause = if is_shared { reason.text } else { sentence.clone() };
    Some(Diagnosis { sentence: format!("{sentence}.{when}"), cause })
}

pub(super) fn states(nodes: &[Node]) -> String {
    let mut by_state = std::collections::BTreeMap::<_, Vec<_>>::new();
    nodes.iter().for_each(|node| by_state.entry(node.state.label()).or_default().push(&node.name));
    by_state.iter().map(|(state, names)| format!("{} {state}", hostlist::fold(names))).collect::<Vec<_>>().join("; ")
}

fn table(view: View<'_>, nodes: &[Node]) -> Block {
    let rows = nodes.iter().map(|node| {
        let reason = node.reason.clone().filter(|_| node.closed || !node.state.in_service()).unwrap_or_default();
        let cells = [
            node.name.clone(),
            node.flags.clone(),
            format!("{} of {}", node.cores_used, node.cores),
            node.load.map_or("–".into(), |load| format!("{load:.2}")),
            words::shorten(&reason.text, 500),
            reason.by.unwrap_or("–".into()),
            view.settings.time(reason.at),
        ];
        Row::new(cells).keyed(&node.name)
    });
    Block::Table(Table::new("", &["Node", "State", "Cores in use", "Load", "Reason", "Set by", "Set at"], rows))
}
