//! Queue instances: their state with its explanation, their clean-up settings, and clearing an error.

use std::collections::HashMap;

use async_trait::async_trait;

use super::{
    ask,
    qstat::{Queue, Status},
    spool::Configuration,
};
use crate::{
    cluster::{
        Args, Block, Change, Commands, Context, Diagnosis, Effect, Outcome, Place, Plan, Probe, Problem, Read,
        ReadBack, Row, Service, Table, Target, hostlist, shell, words,
    },
    node::{self, files},
};

fn on<'a>(status: &'a Status, nodes: &[String]) -> Result<Vec<&'a Queue>, Problem> {
    let queues: Vec<_> = status.queues().iter().filter(|queue| nodes.iter().any(|node| node == queue.host())).collect();
    match nodes.iter().find(|node| !queues.iter().any(|queue| queue.host() == *node)) {
        Some(node) => Err(Problem::unreadable("qstat", format!("it has no queue on {node}"))),
        None => Ok(queues),
    }
}

fn explanation(queue: &Queue) -> String {
    words::shorten(&[&queue.alarms[..], &queue.message].concat().join("; "), 400)
}

/// The number of the job whose failure put the queue in error.
fn failed_job(queue: &Queue) -> Option<u64> {
    explanation(queue).split_once("job ")?.1.split('\'').next()?.parse().ok()
}

pub struct Explain;

#[async_trait]
impl Probe for Explain {
    fn name(&self) -> &'static str {
        "gridengine.queues"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let status = Status::read(cx, false).await?;
        let queues = on(&status, &args.nodes()?)?;
        let load = |queue: &Queue| queue.load_avg.map_or("unknown".into(), |load| format!("{load:.2}"));
        let slots = |queue: &Queue| format!("{} of {}", queue.slots_used, queue.slots_total);
        let mut outcome = match queues.iter().find(|queue| queue.state.contains(['a', 'A', 'E', 'u'])) {
            None => Outcome::none("No queue here is in alarm or in error."),
            Some(queue) => {
                let (name, cause) = (&queue.name, explanation(queue));
                let sentence = format!(
                    "{name} is in state {}, with load {} and {} slots used: {cause}.",
                    queue.state,
                    load(queue),
                    slots(queue)
                );
                Outcome { diagnosis: Some(Diagnosis { sentence: sentence.clone(), cause }), ..Outcome::found(sentence) }
            }
        };
        let rows = queues.iter().map(|queue| {
            Row::new([queue.name.clone(), queue.state.clone(), slots(queue), load(queue), explanation(queue)])
        });
        outcome.blocks.push(Block::Table(Table::new(
            "",
            &["Queue", "State", "Slots used", "Load", "Explanation"],
            rows,
        )));
        let failed: Vec<_> = queues.iter().copied().filter(|queue| queue.state.contains('E')).collect();
        for queue in failed.iter().take(5) {
            outcome
                .blocks
                .extend(cause_of_error(cx, queue).await.unwrap_or_else(|problem| vec![Block::Problem(problem)]));
        }
        Ok(outcome.with("in_error", !failed.is_empty()))
    }
}

/// The explanation names only a job, and execd's log only an exit status. The cause is in that job's stderr.
async fn cause_of_error(cx: Context<'_>, queue: &Queue) -> Result<Vec<Block>, Problem> {
    let log = format!("{}/messages", Configuration::of(cx, queue.host()).await?.spool(queue.host()));
    let log = cx.read(Read::on_node(queue.host(), shell::line("tail -n 100 --", [log]))).await;
    log.text()?;
    let mut blocks = vec![Block::Excerpt { title: format!("execd's log on {}", queue.host()), evidence: log.evidence }];
    if let Some(number) = failed_job(queue) {
        blocks.push(failed_jobs_stderr(cx, queue.host(), number).await.unwrap_or_else(Block::Problem));
    }
    Ok(blocks)
}

async fn failed_jobs_stderr(cx: Context<'_>, node: &str, number: u64) -> Result<Block, Problem> {
    let record = super::record(&ask(cx, Read::on_head(format!("qstat -j {number}"))).await?);
    let get = |name: &str| record.get(name).map_or("", String::as_str);
    let folder = if get("cwd").is_empty() { get("sge_o_home") } else { get("cwd") };
    let (setting, letter) = if get("merge") == "y" { ("stdout_path_list", 'o') } else { ("stderr_path_list", 'e') };
    let named = get(setting)
        .rsplit(':')
        .next()
        .unwrap_or_default()
        .replace("$JOB_ID", &number.to_string())
        .replace("$JOB_NAME", get("job_name"));
    let mut path = if named.starts_with('/') { named } else { format!("{folder}/{named}") };
    if path.ends_with('/') {
        path += &format!("{}.{letter}{number}", get("job_name"));
    }
    Ok(files::tail(cx, &Place::Node(node.into()), get("owner"), &path)
        .await?
        .block(&format!("stderr of job {number}"), &path))
}

/// The settings that decide whether a job's processes outlive it.
pub struct CleanUp;

#[async_trait]
impl Probe for CleanUp {
    fn name(&self) -> &'static str {
        "gridengine.clean_up"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (all, status, mut outcome) = (args.nodes()?, Status::read(cx, false).await?, Outcome::none(""));
        let nodes = node::sample(&all, &mut outcome);
        let (mut rows, mut lax) = (Vec::new(), Vec::new());
        let row =
            |place: &str, of: &Configuration, name: &str| Row::new([place.into(), name.into(), of.get(name).into()]);
        for node in nodes {
            let host = Configuration::of(cx, node).await?;
            let off = host
                .get("execd_params")
                .to_lowercase()
                .split([',', ' '])
                .any(|param| ["enable_addgrp_kill=false", "enable_addgrp_kill=0"].contains(&param));
            lax.extend(off.then_some(node));
            rows.push(row(node, &host, "execd_params").marked(off));
            rows.extend(["prolog", "epilog", "gid_range"].map(|name| row(node, &host, name)));
        }
        for queue in on(&status, nodes)? {
            let text = ask(cx, Read::on_head(shell::line("SGE_SINGLE_LINE=1 qconf -sq", [&queue.name]))).await?;
            rows.extend(
                ["prolog", "epilog", "terminate_method"]
                    .map(|name| row(&queue.name, &Configuration::parse(&text), name)),
            );
        }
        let found = (!lax.is_empty()).then(|| {
            format!("ENABLE_ADDGRP_KILL is off on {}, so processes that detach outlive their job.", hostlist::fold(lax))
        });
        node::summarise(
            &all,
            &mut outcome,
            found,
            "No setting switches off the killing of a job's detached processes.",
            "The settings were not read for every node.",
        );
        Ok(outcome.show(Block::Table(Table::new("", &["Where", "Setting", "Value"], rows))))
    }
}

pub struct ClearError;

#[async_trait]
impl Change for ClearError {
    fn name(&self) -> &'static str {
        "gridengine.clear_error"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let (status, mut plan) = (Status::read(cx, false).await?, Plan::default());
        for queue in on(&status, &args.nodes()?)?.into_iter().filter(|queue| queue.state.contains('E')) {
            let commands =
                Commands::on_head(shell::line("has_state", [&queue.name, "E"]), shell::line("qmod -cq", [&queue.name]));
            plan.targets.push(Target {
                nodes: vec![queue.host().into()],
                service: Service::PutsBack,
                before: failed_job(queue).map(|number| number.to_string()),
                ..Target::new(&queue.name, &queue.name, commands)
            });
        }
        plan.title = format!("Clear the error on {}", hostlist::fold(plan.nodes()));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, _: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let status = Status::read(cx, false).await?;
        let failed: HashMap<_, _> = plan.targets.iter().map(|target| (&target.key, target.before.as_deref())).collect();
        Ok(status.queues().iter().filter_map(|queue| Some(judge(queue, *failed.get(&queue.name)?))).collect())
    }

    /// The error comes back with the next job if its cause is still there.
    fn must_hold(&self) -> bool {
        true
    }
}

/// Only the job that failed there shows that the queue is mended. Any other, or another task of
/// the same array, may be older than the error.
fn judge(queue: &Queue, failed: Option<&str>) -> ReadBack {
    let (reached, name) = (!queue.state.contains('E'), &queue.name);
    let runs =
        |number: &&str| queue.job_list.iter().any(|job| job.tasks.is_none() && job.number.to_string() == *number);
    let seen = match (reached, failed.filter(runs)) {
        (false, _) => format!("{name} is in error: {}", explanation(queue)),
        (true, Some(number)) => format!("{name} is clear, and now runs job {number}, which had failed there"),
        (true, None) => format!("{name} is clear, but nothing shows yet that a job can start there"),
    };
    ReadBack { key: name.clone(), reached, seen, setback: None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage::fixture;

    #[test]
    fn only_the_job_that_failed_vouches_for_a_cleared_queue() {
        let in_error = Status::parse(&fixture("gridengine/queue-error.xml")).unwrap();
        assert!(in_error.queues().iter().any(|queue| failed_job(queue).is_some()));
        // It runs job 6, and two tasks of job 7.
        let busy = Status::parse(&fixture("gridengine/load-alarm.xml")).unwrap();
        let vouched = |failed| judge(&busy.queues()[0], failed).seen.contains("now runs job");
        assert_eq!([Some("6"), Some("7"), Some("8"), None].map(vouched), [true, false, false, false]);
    }
}
