//! Planned downtime: its reservation, its window, and the nodes that have not come back whole.

use async_trait::async_trait;
use chrono::Utc;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{
        Args, Block, Context, Effect, JobFilter, Notes, Plan, Problem, ReadBack, Reservation, Row, Shown, Table,
        Target, Temporary, Time, TypedChange, TypedProbe, View,
        arguments::{Nodes, OnNodes, OptionalTime, Text},
        hostlist, words,
    },
    node::health,
    register::RESERVATION,
};

pub struct Reserve;

#[derive(Deserialize, JsonSchema)]
pub struct Planned {
    nodes: Nodes,
    /// Without it, at once.
    start: OptionalTime,
    end: OptionalTime,
    reason: Text,
}

#[async_trait]
impl TypedChange for Reserve {
    type Input = Planned;

    fn name(&self) -> &'static str {
        "scheduler.reserve_downtime"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Planned) -> Result<Plan, Problem> {
        let start = input.start.filter(|start| *start > Utc::now());
        let end = input.end.filter(|end| *end > start.unwrap_or(Utc::now()));
        let end =
            end.ok_or(Problem::new("This downtime would end before it starts.", "Start again, with a later end."))?;
        let Some(tasks) = cx.scheduler.tasks() else {
            let why = format!(
                "{} has no reservation for a downtime, so jobs go on starting until you drain the nodes.",
                cx.scheduler.title()
            );
            return Ok(Plan { left_out: vec![why], is_needless: true, ..Plan::default() });
        };
        let wanted = Reservation {
            name: format!("downtime{}", cx.incident.map_or(0, |id| id.0)),
            nodes: input.nodes.to_vec(),
            users: ["root".into()].into_iter().chain(cx.settings.reboot.account.clone()).collect(),
            flags: vec!["MAINT".into()],
            start,
            end: Some(end),
            ..Reservation::default()
        };
        let jobs = cx.scheduler.jobs(cx, JobFilter::OnNodes(&wanted.nodes)).await?;
        let runs_into_it = jobs.iter().any(|job| job.ends_by.is_none_or(|ends| start.is_none_or(|start| ends > start)));
        let (from, names) = (
            start.map_or("now".into(), |start| cx.settings.time(Some(start))),
            words::shorten(&hostlist::fold(&wanted.nodes), 300),
        );
        let span = format!("{names} from {from} to {}", cx.settings.time(Some(end)));
        let mut warnings = vec![format!("No job starts that could run into the downtime of {span}.")];
        warnings.extend(runs_into_it.then(|| "Some running jobs may last into it. They are not touched.".into()));
        let ((name, commands), reason) = (tasks.reserve(&wanted)?, words::shorten(&input.reason, 300));
        let temporary = Temporary {
            planned_until: Some(end),
            kind: RESERVATION.into(),
            why: format!("{reason} (downtime of {span})"),
            earlier: "not reserved".into(),
            undo: "scheduler.release_reservation".into(),
            undo_args: Args::default().with("name", &name).with("held", wanted.nodes.join(",")),
        };
        // It names no node, so it neither counts against the limits nor holds the nodes for the weeks until it starts.
        let target = Target { temporary: Some(temporary), warnings, ..Target::new(&name, &name, commands) };
        let title = format!("Reserve {} for the downtime", words::count(wanted.nodes.len(), "node"));
        Ok(Plan { title, targets: vec![target], reason: Some(reason), ..Plan::default() })
    }

    async fn read_back(&self, cx: Context<'_>, input: Planned, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let all = match cx.scheduler.tasks() {
            Some(tasks) => tasks.reservations(cx).await?,
            None => Vec::new(),
        };
        let judge = |target: &Target| {
            let stands = all.iter().any(|one| one.name == target.key && one.is_the_one(&input.nodes));
            let seen =
                format!("the reservation {} {} the nodes", target.key, if stands { "holds" } else { "does not hold" });
            ReadBack::new(target.key.clone(), stands, seen)
        };
        Ok(plan.targets.iter().map(judge).collect())
    }
}

pub struct Window;

#[derive(Deserialize, JsonSchema)]
pub struct Times {
    start: OptionalTime,
    end: OptionalTime,
}

#[derive(Serialize, JsonSchema)]
pub struct IsOver {
    /// Its end has come.
    over: bool,
}

#[async_trait]
impl TypedProbe for Window {
    type Input = Times;
    type Output = (Option<Time>, Option<Time>);
    type Results = IsOver;

    fn name(&self) -> &'static str {
        "scheduler.downtime"
    }

    async fn read(&self, _: Context<'_>, input: Times, _: &mut Notes) -> Result<Self::Output, Problem> {
        Ok((*input.start, *input.end))
    }

    fn results(&self, (_, end): &Self::Output, view: View<'_>) -> IsOver {
        IsOver { over: *end <= Some(view.at) }
    }

    fn render(&self, (start, end): &Self::Output, view: View<'_>) -> Shown {
        Shown::new(match Some(view.at) {
            now if *start > now => format!("The downtime starts at {}.", view.settings.time(*start)),
            now if *end > now => format!(
                "Until {}, troubles of its nodes are recorded here and told to nobody.",
                view.settings.time(*end)
            ),
            _ => "The downtime is over.".into(),
        })
    }
}

pub struct Returned;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Returns {
    of: usize,
    /// Each node that is not back whole, and what is wrong with it.
    wrong: Vec<(String, String)>,
}

#[async_trait]
impl TypedProbe for Returned {
    type Input = OnNodes;
    type Output = Returns;
    type Results = ();

    fn name(&self) -> &'static str {
        "scheduler.returned"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, _: &mut Notes) -> Result<Returns, Problem> {
        let listed = cx.scheduler.survey(cx).await?.nodes;
        let listed = std::collections::HashMap::<_, _>::from_iter(listed.iter().map(|node| (&node.name, node)));
        let (mut wrong, mut up) = (Vec::new(), Vec::new());
        for name in input.nodes.iter() {
            match listed.get(name) {
                Some(node) if node.state.in_service() => up.push(name.clone()),
                Some(node) if node.state == crate::cluster::NodeState::Off => {}
                Some(node) => wrong.push((
                    name.clone(),
                    words::shorten(&format!("It is {}. {}", node.state.label(), node.reason_text()), 200),
                )),
                None => wrong.push((name.clone(), "The scheduler does not list it.".into())),
            }
        }
        for (name, lacks) in up.iter().zip(health::lacks(cx, &up).await) {
            let lacks = lacks.map_or_else(|problem| vec![problem.what], |examined| examined.lacks());
            wrong.extend((!lacks.is_empty()).then(|| (name.clone(), words::shorten(&lacks.join("; "), 400))));
        }
        Ok(Returns { of: input.nodes.len(), wrong })
    }

    fn found(&self, facts: &Returns) -> bool {
        !facts.wrong.is_empty()
    }

    fn results(&self, _: &Returns, _: View<'_>) {}

    fn render(&self, Returns { of, wrong }: &Returns, _: View<'_>) -> Shown {
        let mut alike = indexmap::IndexMap::<_, Vec<_>>::new();
        wrong.iter().for_each(|(node, what)| alike.entry(what).or_default().push(node));
        let rows = alike.into_iter().map(|(what, nodes)| Row::new([hostlist::fold(nodes), what.clone()]).marked(true));
        let summary = match words::shorten(&hostlist::fold(wrong.iter().map(|(node, _)| node)), 300) {
            none if none.is_empty() => {
                format!("None of its {} is out of service or lacks a part that it had.", words::count(*of, "node"))
            }
            names => format!("{} of {of} nodes did not come back whole: {names}.", wrong.len()),
        };
        Shown::new(summary.clone())
            .show(Block::Table(Table::new("", &["Nodes", "What is wrong"], rows)))
            .diagnose(Some(crate::cluster::Diagnosis::plain(summary)))
    }
}
