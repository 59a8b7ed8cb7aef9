//! A failed prolog: its cause, the jobs that it held, and what proves the node afterwards.

mod log;
mod proof;
mod test_job;

use async_trait::async_trait;
use log::Failures;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use test_job::TestJob;

use super::{ask, queue, setting};
use crate::{
    cluster::{
        Block, Context, Diagnosis, EntryId, Job, JobId, Notes, Problem, Read, Shown, TypedProbe, View,
        arguments::OnNodes, in_parallel, shell, words,
    },
    scheduler::common::job_table,
};

pub struct Prolog;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    nodes: Vec<OnNode>,
    held: Vec<Job>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct OnNode {
    node: String,
    failures: Failures,
    log: EntryId,
    script: EntryId,
    /// What `ls` says of the prolog.
    listing: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The jobs that a failed prolog has held.
    held: Vec<JobId>,
    /// The nodes whose log shows a failed prolog.
    failed_on: Vec<String>,
}

#[async_trait]
impl TypedProbe for Prolog {
    type Input = OnNodes;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "slurm.prolog"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Facts, Problem> {
        let config = ask(cx, Read::on_head("scontrol show config")).await?;
        let paths = ["Prolog", "Prolog[0]", "Prolog[1]", "Prolog[2]"].iter().filter_map(|name| setting(&config, name));
        let show = shell::line("show_prolog", paths);
        let mut nodes = Vec::new();
        for read in in_parallel(notes.sample(&input.nodes).iter().map(|node| on_node(cx, node, &show))).await {
            nodes.extend(read.map_err(|problem| notes.doubt(problem)));
        }
        // The log has a task's own number, which is not its id, so the whole queue is searched.
        let names_jobs = nodes.iter().any(|own| !own.failures.jobs.is_empty());
        let mut held = if names_jobs { queue::jobs(cx, None).await? } else { Vec::new() };
        held.retain(|job| nodes.iter().any(|own| own.failures.have_held(job)));
        notes.saw(&held);
        Ok(Facts { nodes, held })
    }

    fn found(&self, facts: &Facts) -> bool {
        facts.failed().next().is_some()
    }

    fn results(&self, facts: &Facts, _: View<'_>) -> Results {
        Results {
            held: facts.held.iter().map(|job| job.id.clone()).collect(),
            failed_on: facts.failed().map(|(node, _)| node.clone()).collect(),
        }
    }

    fn render(&self, facts: &Facts, view: View<'_>) -> Shown {
        let found = facts.failed().next_back().map(|(node, said)| format!("The prolog failed on {node}: {said}."));
        let excerpts = facts.nodes.iter().flat_map(|own| {
            [
                Block::Excerpt { title: format!("slurmd's log on {}", own.node), evidence: own.log },
                Block::Excerpt { title: format!("The prolog: {}", own.listing), evidence: own.script },
            ]
        });
        let nothing = "The end of slurmd's log shows no failed prolog.";
        view.summarise(found.clone(), nothing, "slurmd's log was not read on every node.")
            .diagnose(found.map(Diagnosis::plain))
            .show_all(excerpts)
            .show(job_table(view, &facts.held))
    }
}

impl Facts {
    fn failed(&self) -> impl DoubleEndedIterator<Item = (&String, &String)> {
        self.nodes.iter().filter_map(|own| Some((&own.node, own.failures.last_words.as_ref()?)))
    }
}

async fn on_node(cx: Context<'_>, node: &str, show: &str) -> Result<OnNode, Problem> {
    let (log, script) = tokio::join!(log::read(cx, node), cx.read(Read::on_node(node, show).using(log::LIBRARY)));
    let shown = script.whole().unwrap_or_default();
    Ok(OnNode {
        node: node.into(),
        failures: Failures::parse(&log.text()?),
        log: log.evidence,
        script: script.evidence,
        listing: shown.lines().next().map_or(script.reply.last_words(), |line| words::shorten(line, 200)),
    })
}
