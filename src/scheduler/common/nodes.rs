//! The scheduler's view of nodes.

use async_trait::async_trait;

use super::jobs::JobsOn;
use crate::cluster::{
    Args, Block, Context, Diagnosis, Finding, JobState, Node, NodeState, Outcome, Probe, Problem, Row, Table, hostlist,
    kind, words,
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
        let sentence = || format!("{} no longer lists {}.", cx.scheduler.title(), hostlist::fold(&self.missing));
        Vec::from_iter((!self.missing.is_empty()).then(sentence))
    }

    /// The missing nodes that may only be down, and so can come back.
    pub fn away(&self, cx: Context<'_>) -> &[String] {
        if cx.scheduler.lists_dead_nodes() { &[] } else { &self.missing }
    }
}

/// Empty is not enough for work to begin: a node that is back in service can get a job at any moment.
pub struct Emptied;

#[async_trait]
impl Probe for Emptied {
    fn name(&self) -> &'static str {
        "scheduler.emptied"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let listed = Listed::of(cx, &args.nodes()?).await?;
        let nodes = &listed.nodes;
        let names: Vec<_> = nodes.iter().map(|node| &node.name).collect();
        let open = hostlist::fold(nodes.iter().filter(|node| !cx.scheduler.stays_out(node)).map(|node| &node.name));
        let mut outcome = match open.is_empty() {
            true => JobsOn.run(cx, &Args::default().with("nodes", &names)).await?,
            false => {
                Outcome::found(format!("The drain of {open} is gone, so jobs can start there.")).with("empty", false)
            }
        };
        // A node that has crashed is empty too, but nobody should take it for one that has drained.
        let silent = nodes.iter().filter(|node| node.state == NodeState::NotResponding);
        let silent = hostlist::fold(silent.map(|node| &node.name));
        if !silent.is_empty() {
            outcome.summary += &format!(" {} gets no answer from {silent}.", cx.scheduler.title());
        }
        outcome = outcome.with("silent", silent);
        outcome.blocks.extend(listed.left_out(cx).into_iter().map(Block::Warning));
        Ok(outcome.with("open", !open.is_empty()).with("nodes", hostlist::fold(names)))
    }
}

pub struct Nodes;

#[async_trait]
impl Probe for Nodes {
    fn name(&self) -> &'static str {
        "scheduler.nodes"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let nodes = cx.scheduler.nodes(cx, &args.nodes()?).await?;
        let with_findings = nodes.iter().map(|node| (node, cx.scheduler.findings(node, &cx.settings.checks)));
        let sick: Vec<_> = with_findings.filter(|(_, findings)| !findings.is_empty()).collect();
        let mut outcome = match diagnose(cx, &sick) {
            None => Outcome::none(format!("{} reports nothing wrong: {}.", cx.scheduler.title(), states(&nodes))),
            Some(diagnosis) => Outcome { diagnosis: Some(diagnosis.clone()), ..Outcome::found(diagnosis.sentence) },
        };
        if nodes.iter().any(|node| node.state == NodeState::Unknown) {
            outcome.summary = format!("{}.", states(&nodes));
            outcome.doubt(Problem::new(
                "The scheduler does not know the state of every node.",
                "Try again once all have registered.",
            ));
        }
        outcome = outcome.with("rebooted", sick.iter().flat_map(|(_, all)| all).any(|one| one.signature == "rebooted"));
        let those = |wanted: &dyn Fn(&Node) -> bool| {
            Vec::from_iter(nodes.iter().filter(|node| wanted(node)).map(|node| node.name.clone()))
        };
        let is_silent = |node: &Node| matches!(node.state, NodeState::NotResponding | NodeState::Unknown);
        let is_out = |node: &Node| node.closed || node.state == NodeState::Down;
        outcome = outcome.with("silent", those(&is_silent));
        outcome = outcome.with("unresumable", those(&|node| is_out(node) && cx.scheduler.resume(node).is_err()));
        outcome = outcome.with("kind", sick.first().map_or("", |(_, findings)| findings[0].kind));
        Ok(outcome.with("in_service", nodes.iter().all(|node| node.state.in_service())).show(table(cx, &nodes)))
    }
}

/// It suggests a cause only if that is true of every sick node.
fn diagnose(cx: Context<'_>, sick: &[(&Node, Vec<Finding>)]) -> Option<Diagnosis> {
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
    let stamp = |node: &Node| node.reason.as_ref().map(|own| (own.by.clone(), cx.settings.time(own.at)));
    let at = reason.at.filter(|_| sick.iter().all(|(node, _)| stamp(node) == stamp(first)));
    let by = reason.by.map(|by| format!(" by {by}")).unwrap_or_default();
    let when = at.map(|at| format!(" Set{by} at {}.", cx.settings.time(Some(at)))).unwrap_or_default();
    let is_shared = !reason.text.is_empty() && sick.iter().all(|(node, _)| node.reason_text() == reason.text);
    let cause = if is_shared { reason.text } else { sentence.clone() };
    Some(Diagnosis { sentence: format!("{sentence}.{when}"), cause })
}

fn states(nodes: &[Node]) -> String {
    let mut by_state = std::collections::BTreeMap::<_, Vec<_>>::new();
    nodes.iter().for_each(|node| by_state.entry(node.state.label()).or_default().push(&node.name));
    by_state.iter().map(|(state, names)| format!("{} {state}", hostlist::fold(names))).collect::<Vec<_>>().join("; ")
}

fn table(cx: Context<'_>, nodes: &[Node]) -> Block {
    let rows = nodes.iter().map(|node| {
        let reason = node.reason.clone().filter(|_| node.closed || !node.state.in_service()).unwrap_or_default();
        let cells = [
            node.name.clone(),
            node.flags.clone(),
            format!("{} of {}", node.cores_used, node.cores),
            node.load.map_or("–".into(), |load| format!("{load:.2}")),
            words::shorten(&reason.text, 500),
            reason.by.unwrap_or("–".into()),
            cx.settings.time(reason.at),
        ];
        Row::new(cells).keyed(&node.name)
    });
    Block::Table(Table::new("", &["Node", "State", "Cores in use", "Load", "Reason", "Set by", "Set at"], rows))
}

/// Tells whether an incident's nodes and jobs are well again. Both lists are optional.
pub struct Mended;

#[async_trait]
impl Probe for Mended {
    fn name(&self) -> &'static str {
        "scheduler.mended"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "jobs"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let survey = cx.scheduler.survey(cx).await?;
        let (names, ids) = (args.list("nodes").unwrap_or_default(), args.list("jobs").unwrap_or_default());
        let whole_cluster = names.is_empty() && ids.is_empty();
        if survey.partial && !whole_cluster {
            return Err(Problem::new(
                "Part of the cluster could not be read.",
                "Mend that first; the overview names it.",
            ));
        }
        let concerns = |finding: &&Finding| match (&finding.job, &finding.node) {
            (Some(job), _) => ids.contains(job),
            (None, Some(node)) => names.contains(node),
            (None, None) => whole_cluster,
        };
        let mut wrong: Vec<_> =
            survey.findings.iter().filter(concerns).map(|finding| Finding::describe(&[finding])).collect();
        let nodes: Vec<_> = survey.nodes.into_iter().filter(|node| names.contains(&node.name)).collect();
        for name in names.iter().filter(|name| *name != cx.head) {
            match nodes.iter().find(|node| node.name == *name) {
                None => wrong.push(format!("{name} is not listed")),
                Some(node) if !node.state.in_service() => wrong.push(format!("{name} is {}", node.flags)),
                Some(_) => {}
            }
        }
        let stuck = survey.jobs.iter().filter(|job| matches!(job.state, JobState::Held | JobState::Ending));
        wrong.extend(
            stuck.filter(|job| ids.contains(&job.id.to_string())).map(|job| format!("job {} is {}", job.id, job.flags)),
        );
        let mut seen = vec![format!("{} answers", cx.scheduler.title())];
        seen.extend((!nodes.is_empty()).then(|| states(&nodes)));
        seen.extend((!ids.is_empty()).then(|| "no job is held or stuck".into()));
        let outcome = match wrong.is_empty() {
            true => Outcome::none(format!("{}.", seen.join("; "))),
            false => Outcome::found(format!("{}.", words::shorten(&wrong.join("; "), 500))),
        };
        Ok(outcome.with("ok", wrong.is_empty()))
    }
}
