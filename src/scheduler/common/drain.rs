//! Closing a node to new jobs, and opening it again. Neither touches a running job.

use std::collections::HashMap;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::nodes::Listed;
use crate::{
    cluster::{
        Args, Author, Context, DrainedBy, Effect, Node, NodeState, Plan, Problem, ReadBack, Service, Setback, Target,
        Temporary, TypedChange,
        arguments::{Nodes, OnNodes, Text},
        byline, hostlist, in_parallel, words,
    },
    node::health,
    register::DRAIN,
};

pub struct Drain;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    nodes: Nodes,
    /// What the scheduler shows as the reason.
    reason: Text,
}

#[async_trait]
impl TypedChange for Drain {
    type Input = Input;

    fn name(&self) -> &'static str {
        "scheduler.drain"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Input) -> Result<Plan, Problem> {
        let reason = words::shorten(&input.reason, 300);
        let why = format!("{}: {reason}", cx.byline());
        let listed = Listed::of(cx, &input.nodes).await?;
        let mut plan = Plan { reason: Some(reason), left_out: listed.left_out(cx), ..Plan::default() };
        if let away @ [_, ..] = listed.away(cx) {
            let what =
                format!("{} does not list {} now, so no drain got there.", cx.scheduler.title(), hostlist::fold(away));
            plan.refusal = Some(Problem::new(what, "Try again once its daemon runs."));
        }
        for node in listed.nodes {
            if !node.closed && node.state.in_service() {
                plan.undone.push((DRAIN.into(), node.name.clone()));
            }
            let is_out = cx.scheduler.stays_out(&node);
            if is_out && node.closed {
                // Our reason would overwrite theirs, and our undo would lift their fence too.
                plan.left_out.push(format!("{} is already out of service{}.", node.name, whose(&node)));
                let resumes = format!("NHC will resume {} by itself once its checks pass.", node.name);
                plan.left_out.extend(super::reason::is_nhcs(node.reason_text()).then_some(resumes));
                plan.already_out.push((node.name.clone(), register_entry(&node, &why)));
                continue;
            }
            // A node that is only set down can return by itself. It is drained too, under the reason that it has.
            let shown = if is_out && !node.reason_text().is_empty() { node.reason_text() } else { &why };
            let commands = match cx.scheduler.drain(&node, shown) {
                Ok(commands) => commands,
                Err(problem) => {
                    plan.left_out.push(plan.refusal.insert(problem).what.clone());
                    continue;
                }
            };
            let replaced = node.reason.is_some() && !node.state.in_service() && !is_out;
            let replaced = replaced.then(|| format!("This replaces the reason on {}{}.", node.name, whose(&node)));
            plan.routine.extend(replaced.clone().filter(|_| !node.is_held_by_a_person()));
            plan.targets.push(Target {
                nodes: vec![node.name.clone()],
                service: Service::TakesOut,
                temporary: Some(register_entry(&node, &why)),
                warnings: Vec::from_iter(replaced),
                ..Target::new(&node.name, &node.name, commands)
            });
        }
        plan.title = format!("Drain {}", hostlist::fold(plan.nodes()));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, _: Input, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        Ok(Listed::of(cx, &plan.nodes()).await?.nodes.iter().map(|node| seen(node, node.closed)).collect())
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}

pub fn register_entry(node: &Node, why: &str) -> Temporary {
    Temporary {
        planned_until: None,
        kind: DRAIN.into(),
        why: why.into(),
        // Not idle or busy: the plan must not change whenever a job starts.
        earlier: if node.state.in_service() { "in service".into() } else { node.state.label() },
        undo: Resume.name().into(),
        undo_args: Args::default().with("nodes", [&node.name]),
    }
}

pub struct Resume;

#[async_trait]
impl TypedChange for Resume {
    type Input = OnNodes;

    fn name(&self) -> &'static str {
        "scheduler.resume"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: OnNodes) -> Result<Plan, Problem> {
        plan_resume(cx, &input.nodes, false).await
    }

    async fn read_back(&self, cx: Context<'_>, _: OnNodes, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let nodes = Listed::of(cx, &plan.nodes()).await?.nodes;
        let guards: HashMap<_, _> = plan.targets.iter().map(|target| (&target.key, &target.commands.guard)).collect();
        // A reason's time is part of the guard, so only a new drain gives a closed node another guard.
        let is_out_again = |node: &Node| {
            node.closed
                && node.reason.as_ref().is_some_and(|reason| reason.at.is_some())
                && cx.scheduler.resume(node).is_ok_and(|now| guards.get(&node.name) != Some(&&now.guard))
        };
        let judge =
            |node| ReadBack { setback: is_out_again(node).then_some(Setback::OutAgain), ..seen(node, is_open(node)) };
        Ok(nodes.iter().map(judge).collect())
    }

    fn must_hold(&self) -> bool {
        true
    }
}

/// `None` if the scheduler says that this incident took the node out.
pub(super) fn drained_by(cx: Context<'_>, node: &Node) -> Option<DrainedBy> {
    let author = match node.reason.as_ref().map(|reason| byline::incident_of(&reason.text)) {
        None => Author::NotRecorded,
        Some(None) => Author::SomeoneElse,
        Some(incident) if incident == cx.incident => return None,
        Some(Some(_)) => Author::AnotherIncident,
    };
    let sentence = match author {
        Author::NotRecorded => {
            format!("{} does not record who took {} out of service.", cx.scheduler.title(), node.name)
        }
        _ => format!("{} was taken out of service earlier{}.", node.name, whose(node)),
    };
    let trouble = cx
        .scheduler
        .findings(node, &cx.settings.checks)
        .into_iter()
        .next()
        .map(|finding| (finding.kind, finding.signature));
    Some(DrainedBy { sentence, author, trouble, is_a_persons: node.is_held_by_a_person() })
}

/// A boot that outlasts the scheduler's patience sets the node down, so `after_boot` does not warn of that.
pub(super) async fn plan_resume(cx: Context<'_>, nodes: &[String], after_boot: bool) -> Result<Plan, Problem> {
    let listed = Listed::of(cx, nodes).await?;
    let (mut plan, mut refusal) = (Plan { left_out: listed.left_out(cx), ..Plan::default() }, None);
    let troubles = in_parallel(listed.nodes.iter().map(|node| cx.scheduler.still_wrong(cx, node))).await;
    // After a reboot, its test has compared them.
    let answering =
        listed.nodes.iter().filter(|node| !after_boot && !is_open(node) && node.state != NodeState::NotResponding);
    let answering = Vec::from_iter(answering.map(|node| node.name.clone()));
    let mut lacks = HashMap::<_, _>::from_iter(answering.iter().zip(health::lacks(cx, &answering).await));
    for (node, trouble) in listed.nodes.into_iter().zip(troubles) {
        if is_open(&node) {
            plan.left_out.push(format!("{} is already in service.", node.name));
            continue;
        }
        let theirs = drained_by(cx, &node);
        let more = node.state == NodeState::NotResponding || (node.state == NodeState::Down && !after_boot);
        let more = more && theirs.as_ref().is_none_or(|theirs| theirs.author != Author::SomeoneElse);
        let warning = more.then(|| format!("{} is {}: this lifts more than our drain.", node.name, node.flags));
        let (mut warnings, mut other_reasons) = (Vec::from_iter(warning), Vec::from_iter(trouble));
        let mut before = None;
        match lacks.remove(&node.name).unwrap_or(Ok(Default::default())) {
            Ok(examined) => {
                before = examined.lacks_to_accept();
                other_reasons.extend(examined.lacks().into_iter().map(|lack| format!("{}: {lack}.", node.name)))
            }
            Err(_) => warnings.push(format!("{} could not be read, so it may lack parts that it had.", node.name)),
        }
        plan.drained_by.extend(theirs.map(|theirs| (node.name.clone(), theirs)));
        match cx.scheduler.resume(&node) {
            Ok(commands) => plan.targets.push(Target {
                nodes: vec![node.name.clone()],
                service: Service::PutsBack,
                before,
                lifts: Some(DRAIN.into()),
                warnings,
                other_reasons,
                ..Target::new(&node.name, &node.name, commands)
            }),
            Err(problem) => plan.left_out.push(refusal.insert(problem).what.clone()),
        }
    }
    plan.title = format!("Resume {}", hostlist::fold(plan.nodes()));
    refusal.filter(|_| plan.targets.is_empty()).map_or(Ok(plan), Err)
}

fn is_open(node: &Node) -> bool {
    !node.closed && (node.state.in_service() || node.state == NodeState::Off)
}

fn whose(node: &Node) -> String {
    let Some(reason) = &node.reason else { return String::new() };
    let by = reason.by.as_ref().map_or("its reason is".into(), |by| format!("{by} wrote"));
    format!(": {by} “{}”", words::shorten(&reason.text, 200))
}

fn seen(node: &Node, reached: bool) -> ReadBack {
    let reason = if is_open(node) { String::new() } else { whose(node) };
    ReadBack::new(node.name.clone(), reached, format!("{} is {}{reason}", node.name, node.state_in_words()))
}
