//! The state of queue instances, with the qmaster's explanation and the cause of an error.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ask,
    qstat::{Queue, Status},
    spool::Configuration,
};
use crate::{
    cluster::{
        Block, Context, Diagnosis, EntryId, Notes, Problem, Read, Row, Shown, Table, TypedProbe, UserPath, View,
        arguments::OnNodes, shell, words,
    },
    node::files::{self, Tail},
};

/// One cause looks the same on each queue.
const MAX_CAUSES: usize = 5;

pub fn on<'a>(status: &'a Status, nodes: &[String]) -> Result<Vec<&'a Queue>, Problem> {
    let queues: Vec<_> = status.queues().iter().filter(|queue| nodes.iter().any(|node| node == queue.host())).collect();
    match nodes.iter().find(|node| !queues.iter().any(|queue| queue.host() == *node)) {
        Some(node) => Err(Problem::unreadable("qstat", format!("it has no queue on {node}"))),
        None => Ok(queues),
    }
}

pub fn explanation(queue: &Queue) -> String {
    words::shorten(&[&queue.alarms[..], &queue.suspend_alarms, &queue.message].concat().join("; "), 400)
}

/// The number of the job whose failure put the queue in error.
pub fn failed_job(queue: &Queue) -> Option<u64> {
    queue.message.iter().find_map(|message| message.split_once("job ")?.1.split('\'').next()?.parse().ok())
}

pub struct Explain;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    queues: Vec<Instance>,
    causes: Vec<Result<Cause, Problem>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Instance {
    name: String,
    host: String,
    /// Grid Engine's letters.
    state: String,
    slots_used: u32,
    slots_total: u32,
    load: Option<f64>,
    /// In the qmaster's words.
    explanation: String,
}

/// The explanation names only a job, and execd's log only an exit status. The cause is in that job's stderr.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Cause {
    host: String,
    log: EntryId,
    stderr: Option<Result<Stderr, Problem>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Stderr {
    job: u64,
    path: String,
    tail: Tail,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// A queue is in state `E`.
    in_error: bool,
    /// A queue is in a load or suspend alarm, and its execd answers.
    in_alarm: bool,
    /// The nodes whose execd does not answer.
    silent: Vec<String>,
}

impl Facts {
    fn first_in_trouble(&self) -> Option<&Instance> {
        self.queues.iter().find(|queue| queue.state.contains(['a', 'A', 'E', 'u']))
    }
}

#[async_trait]
impl TypedProbe for Explain {
    type Input = OnNodes;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "gridengine.queues"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, _: &mut Notes) -> Result<Facts, Problem> {
        let status = Status::read(cx, false).await?;
        let (queues, mut causes) = (on(&status, &input.nodes)?, Vec::new());
        for queue in queues.iter().filter(|queue| queue.state.contains('E')).take(MAX_CAUSES) {
            causes.push(cause_of_error(cx, queue).await);
        }
        let queues = queues.into_iter().map(|queue| Instance {
            name: queue.name.clone(),
            host: queue.host().into(),
            state: queue.state.clone(),
            slots_used: queue.slots_used,
            slots_total: queue.slots_total,
            load: queue.load_avg,
            explanation: explanation(queue),
        });
        Ok(Facts { queues: queues.collect(), causes })
    }

    fn found(&self, facts: &Facts) -> bool {
        facts.first_in_trouble().is_some()
    }

    fn results(&self, Facts { queues, .. }: &Facts, _: View<'_>) -> Results {
        let (silent, answering): (Vec<_>, Vec<_>) = queues.iter().partition(|queue| queue.state.contains('u'));
        Results {
            in_error: queues.iter().any(|queue| queue.state.contains('E')),
            in_alarm: answering.iter().any(|queue| queue.state.contains(['a', 'A'])),
            silent: Vec::from_iter(std::collections::BTreeSet::from_iter(silent.iter().map(|own| own.host.clone()))),
        }
    }

    fn render(&self, facts: &Facts, _: View<'_>) -> Shown {
        let load = |queue: &Instance| queue.load.map_or("unknown".into(), |load| format!("{load:.2}"));
        let slots = |queue: &Instance| format!("{} of {}", queue.slots_used, queue.slots_total);
        let diagnosis = facts.first_in_trouble().map(|queue| {
            let Instance { name, state, explanation, .. } = queue;
            let (load, slots) = (load(queue), slots(queue));
            let sentence =
                format!("{name} is in state {state}, with load {load} and {slots} slots used: {explanation}.");
            Diagnosis { sentence, cause: explanation.clone() }
        });
        let rows = facts.queues.iter().map(|queue| {
            Row::new([queue.name.clone(), queue.state.clone(), slots(queue), load(queue), queue.explanation.clone()])
        });
        Shown::new(diagnosis.as_ref().map_or("No queue here is in alarm or in error.", |own| &own.sentence))
            .diagnose(diagnosis)
            .show(Block::Table(Table::new("", &["Queue", "State", "Slots used", "Load", "Explanation"], rows)))
            .show_all(facts.causes.iter().flat_map(blocks))
    }
}

fn blocks(cause: &Result<Cause, Problem>) -> Vec<Block> {
    let Cause { host, log, stderr } = match cause {
        Ok(cause) => cause,
        Err(problem) => return vec![Block::Problem(problem.clone())],
    };
    let stderr = stderr.as_ref().map(|stderr| match stderr {
        Ok(Stderr { job, path, tail }) => tail.block(&format!("stderr of job {job}"), path),
        Err(problem) => Block::Problem(problem.clone()),
    });
    [Block::Excerpt { title: format!("execd's log on {host}"), evidence: *log }].into_iter().chain(stderr).collect()
}

async fn cause_of_error(cx: Context<'_>, queue: &Queue) -> Result<Cause, Problem> {
    let log = format!("{}/messages", Configuration::of(cx, queue.host()).await?.spool(queue.host()));
    let log = cx.read(Read::on_node(queue.host(), shell::line("tail -n 100 --", [log]))).await;
    log.text()?;
    let stderr = match failed_job(queue) {
        Some(number) => Some(failed_jobs_stderr(cx, queue.host(), number).await),
        None => None,
    };
    Ok(Cause { host: queue.host().into(), log: log.evidence, stderr })
}

async fn failed_jobs_stderr(cx: Context<'_>, node: &str, number: u64) -> Result<Stderr, Problem> {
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
    let mut tail = files::tail(cx, &UserPath::on_node(node, get("owner"), &path)).await?;
    if matches!(&tail, Tail::NotAFile(kind) if kind == "directory") {
        path = format!("{}/{}.{letter}{number}", path.trim_end_matches('/'), get("job_name"));
        tail = files::tail(cx, &UserPath::on_node(node, get("owner"), &path)).await?;
    }
    Ok(Stderr { job: number, path, tail })
}
