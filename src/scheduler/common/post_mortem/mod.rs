//! Why a job has ended: every attempt, its stderr, and what was wrong with its nodes at the time.

mod stderr;
mod words;

use async_trait::async_trait;
use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{
        Context, Ending, History, IncidentId, Job, JobAttempt, JobFilter, JobId, Log, Notes, Problem, Shown, Time,
        TypedProbe, View,
        arguments::{Flag, Jobs},
        health::{Action, Verdict},
        in_parallel,
    },
    node::health::{Scope, examine},
};

const MAX_JOBS: usize = 10;
const MAX_NODES: usize = 3;
/// A sweep may see a node's trouble this long after it has cost a job, and a fault may come this long before a start.
const SLACK: TimeDelta = TimeDelta::minutes(15);

pub struct WhyEnded;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// The first ten are looked at.
    jobs: Jobs,
    /// They only illustrate another trouble, so they give no diagnosis and no answer to their owners.
    as_examples: Flag,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    jobs: Vec<PostMortem>,
    left_out: usize,
    as_examples: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct PostMortem {
    id: JobId,
    /// The job or its tasks, as far as they are in the queue.
    queued: Vec<Job>,
    attempts: Vec<JobAttempt>,
    /// The place of the attempt that the rest is about.
    examined: Option<usize>,
    stderr: stderr::Stderr,
    /// Each with its node.
    faults: Vec<(String, Verdict)>,
    incidents: Vec<(IncidentId, String)>,
    logs: Vec<Log>,
    unread: Vec<Problem>,
    is_whole: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// Those of the jobs of which an end is on record.
    ended: Vec<Answer>,
}

#[derive(Serialize, JsonSchema)]
struct Answer {
    id: JobId,
    owner: String,
    /// What to tell the owner. It quotes none of the job's output.
    answer: String,
}

#[async_trait]
impl TypedProbe for WhyEnded {
    type Input = Input;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "job.why_ended"
    }

    async fn read(&self, cx: Context<'_>, input: Input, notes: &mut Notes) -> Result<Facts, Problem> {
        let (ids, rest) = input.jobs.split_at(input.jobs.len().min(MAX_JOBS));
        let mut jobs = Vec::new();
        for read in in_parallel(ids.iter().map(|id| post_mortem(cx, id))).await {
            let (one, unread) = read?;
            unread.into_iter().for_each(|problem| notes.doubt(problem));
            jobs.push(one);
        }
        Ok(Facts { jobs, left_out: rest.len(), as_examples: *input.as_examples })
    }

    fn found(&self, facts: &Facts) -> bool {
        facts.jobs.iter().any(|one| !one.attempts.is_empty())
    }

    fn results(&self, facts: &Facts, view: View<'_>) -> Results {
        let answer = |one: &PostMortem| {
            Some(Answer { id: one.id.clone(), owner: one.attempt()?.owner.clone(), answer: one.answer(view) })
        };
        Results { ended: facts.jobs.iter().filter_map(answer).collect() }
    }

    fn render(&self, facts: &Facts, view: View<'_>) -> Shown {
        facts.render(view)
    }
}

impl PostMortem {
    fn attempt(&self) -> Option<&JobAttempt> {
        self.attempts.get(self.examined?)
    }

    /// The last attempt of each task that has left the queue.
    fn last_attempts(&self) -> Vec<(usize, &JobAttempt)> {
        let queued = std::collections::HashSet::<_>::from_iter(self.queued.iter().map(|job| &job.id));
        let left = self.attempts.iter().enumerate().filter(|(_, one)| !queued.contains(&one.job));
        indexmap::IndexMap::<_, _>::from_iter(left.map(|(place, one)| (&one.job, (place, one)))).into_values().collect()
    }
}

/// With the reason for which attempts may be missing.
async fn post_mortem(cx: Context<'_>, id: &JobId) -> Result<(PostMortem, Option<Problem>), Problem> {
    let (accounting, filter) = (cx.scheduler.accounting(), JobFilter::Ids(std::slice::from_ref(id)));
    let (queued, history) = tokio::join!(cx.scheduler.jobs(cx, filter), accounting.history(cx, id));
    let History { attempts, logs, unread } = history?;
    let mut facts = PostMortem {
        id: id.clone(),
        queued: queued?,
        attempts,
        examined: None,
        stderr: Default::default(),
        faults: Vec::new(),
        incidents: Vec::new(),
        logs,
        unread: Vec::new(),
        is_whole: unread.is_none(),
    };
    // A failure says more than the cancellations that follow it.
    let telling = |one: &JobAttempt| (one.ending == Ending::Completed, matches!(one.ending, Ending::Cancelled(_)));
    let worst = facts.last_attempts().into_iter().min_by_key(|(_, one)| telling(one)).map(|(place, _)| place);
    facts.examined = worst.or(facts.attempts.len().checked_sub(1));
    if let Some(place) = facts.examined.filter(|place| facts.attempts[*place].ending != Ending::Completed) {
        let attempt = facts.attempts[place].clone();
        let traces = accounting.traces(cx, &attempt).await;
        facts.logs.extend(traces.logs);
        facts.stderr = stderr::read(cx, &traces.stderr).await;
        if let Some(end) = attempt.ended {
            facts.look_at_its_nodes(cx, &attempt, (attempt.started.unwrap_or(end), end + SLACK)).await;
        }
        facts.find_memory_kill(place);
    }
    Ok((facts, unread))
}

impl PostMortem {
    async fn look_at_its_nodes(&mut self, cx: Context<'_>, attempt: &JobAttempt, (from, to): (Time, Time)) {
        self.incidents = cx.reader.incidents(&attempt.nodes, (from, to)).await;
        // With no past, a fault that has since been dealt with still shows.
        let (nodes, past) = (&attempt.nodes[..attempt.nodes.len().min(MAX_NODES)], Default::default());
        let its_own = format!(" of job {},", attempt.job);
        for (node, read) in
            nodes.iter().zip(in_parallel(nodes.iter().map(|node| examine(cx, node, &past, Scope::All))).await)
        {
            let Ok((examined, _)) = read.map_err(|problem| self.unread.push(problem)) else { continue };
            for mut verdict in examined.verdicts {
                // Other users' jobs are none of this one's business.
                verdict.faults.retain(|fault| match fault.action {
                    Action::Job => fault.says.contains(&its_own),
                    action => {
                        action > Action::None && fault.last_at.is_some_and(|at| (from - SLACK..=to).contains(&at))
                    }
                });
                self.faults.extend((!verdict.faults.is_empty()).then(|| (node.clone(), verdict)));
            }
        }
    }

    /// Most schedulers record a kill for memory as a plain failure.
    fn find_memory_kill(&mut self, place: usize) {
        let attempt = &mut self.attempts[place];
        let is_killed = matches!(attempt.ending, Ending::Signal(9) | Ending::Exited(137));
        let is_full = attempt.memory_used_mb.zip(attempt.memory_asked_mb).is_some_and(|(used, asked)| used >= asked);
        let is_logged =
            self.faults.iter().flat_map(|(_, own)| &own.faults).any(|fault| fault.rule.starts_with("oom-of-a-"));
        let may_be = matches!(
            attempt.ending,
            Ending::Signal(_) | Ending::Exited(_) | Ending::Cancelled(_) | Ending::OutOfMemory
        );
        if may_be && ((is_killed && is_full) || is_logged || self.stderr.sign == Some(stderr::Sign::MemoryKill)) {
            attempt.ending = Ending::OutOfMemory;
            if let Some((used, limit)) = self.stderr.bytes_and_limit {
                attempt.memory_used_mb = attempt.memory_used_mb.max(Some(used >> 20));
                attempt.memory_asked_mb = Some(limit >> 20);
            }
        }
    }
}
