//! Where jobs run, and how full the cluster is.

use std::collections::BTreeMap;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{
    Block, Context, Job, JobFilter, JobId, Node, Notes, Problem, Row, Shown, Survey, Table, TypedProbe, View,
    arguments::{Jobs, NoInput},
    hostlist, words,
};

/// More than a cell of the table has room for.
const MAX_JOBS_PER_NODE: usize = 32;

pub struct Where;

#[derive(Deserialize, JsonSchema)]
pub struct Which {
    /// Without it, all that run.
    jobs: Option<Jobs>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Placed {
    asked: Option<Vec<JobId>>,
    jobs: Vec<Job>,
}

#[async_trait]
impl TypedProbe for Where {
    type Input = Which;
    type Output = Placed;
    type Results = ();

    fn name(&self) -> &'static str {
        "job.where"
    }

    async fn read(&self, cx: Context<'_>, input: Which, notes: &mut Notes) -> Result<Placed, Problem> {
        let jobs = match &input.jobs {
            Some(ids) => cx.scheduler.jobs(cx, JobFilter::Ids(ids)).await?,
            None => survey(cx, notes).await?.jobs.into_iter().filter(Job::is_on_a_node).collect(),
        };
        Ok(Placed { asked: input.jobs.map(|ids| ids.0), jobs })
    }

    fn found(&self, facts: &Placed) -> bool {
        !facts.jobs.is_empty()
    }

    fn results(&self, _: &Placed, _: View<'_>) {}

    fn render(&self, Placed { asked, jobs }: &Placed, view: View<'_>) -> Shown {
        let table = (!jobs.is_empty()).then(|| super::jobs::table(view, jobs));
        let Some(ids) = asked else {
            let found = (!jobs.is_empty()).then(|| format!("{} running.", words::count(jobs.len(), "job")));
            return view.summarise(found, "No job is running.", "No running job was seen.").show_all(table);
        };
        let sentences = ids.iter().take(20).map(|id| match jobs.iter().find(|job| job.id == *id) {
            Some(job) if job.is_on_a_node() => format!("Job {id} runs on {}.", hostlist::fold(&job.nodes)),
            Some(job) => format!("Job {id} is on no node: it is {}.", job.state_in_words()),
            None => format!("Job {id} is not in the queue."),
        });
        Shown::new(sentences.collect::<Vec<_>>().join(" ")).show_all(table)
    }
}

async fn survey(cx: Context<'_>, notes: &mut Notes) -> Result<Survey, Problem> {
    let survey = cx.scheduler.survey(cx).await?;
    if survey.partial {
        notes.doubt(Problem::new("Part of the cluster could not be read.", "The overview names it."));
    }
    Ok(survey)
}

pub struct Occupancy;

/// Not each job's whole row: a queue can hold a hundred thousand.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct InUse {
    nodes: Vec<Node>,
    /// The first of each node's jobs, with their owners.
    jobs_on: BTreeMap<String, Vec<(JobId, String)>>,
    owners: BTreeMap<String, Share>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
struct Share {
    cores: u64,
    running: usize,
    waiting: usize,
}

#[async_trait]
impl TypedProbe for Occupancy {
    type Input = NoInput;
    type Output = InUse;
    type Results = ();

    fn name(&self) -> &'static str {
        "scheduler.occupancy"
    }

    async fn read(&self, cx: Context<'_>, _: NoInput, notes: &mut Notes) -> Result<InUse, Problem> {
        let Survey { nodes, jobs, .. } = survey(cx, notes).await?;
        let mut facts = InUse { nodes, jobs_on: BTreeMap::new(), owners: BTreeMap::new() };
        for job in jobs {
            let share = facts.owners.entry(job.owner.clone()).or_default();
            if !job.state.has_processes() {
                share.waiting += 1;
                continue;
            }
            (share.cores, share.running) = (share.cores + u64::from(job.cores), share.running + 1);
            for node in job.nodes {
                let listed = facts.jobs_on.entry(node).or_default();
                if listed.len() < MAX_JOBS_PER_NODE {
                    listed.push((job.id.clone(), job.owner.clone()));
                }
            }
        }
        Ok(facts)
    }

    fn results(&self, _: &InUse, _: View<'_>) {}

    fn render(&self, facts: &InUse, _: View<'_>) -> Shown {
        let cores = |count: fn(&Node) -> u32| facts.nodes.iter().map(|node| u64::from(count(node))).sum::<u64>();
        let summary = format!(
            "{} of {} cores are in use, and {} are free on nodes in service. {} running, {} waiting.",
            cores(|node| node.cores_used),
            cores(|node| node.cores),
            cores(|node| if node.state.in_service() { node.cores.saturating_sub(node.cores_used) } else { 0 }),
            words::count(facts.owners.values().map(|share| share.running).sum(), "job"),
            facts.owners.values().map(|share| share.waiting).sum::<usize>(),
        );
        Shown::new(summary).show(by_node(facts)).show(by_owner(facts))
    }
}

fn by_node(facts: &InUse) -> Block {
    let rows = facts.nodes.iter().map(|node| {
        let jobs = facts.jobs_on.get(&node.name).into_iter().flatten().map(|(id, owner)| format!("{id} ({owner})"));
        let jobs = words::shorten(&jobs.collect::<Vec<_>>().join(", "), 200);
        let load = node.load.map_or("–".into(), |load| format!("{load:.2}"));
        let used = format!("{} of {}", node.cores_used, node.cores);
        Row::new([node.name.clone(), node.state.label(), bar(node), used, load, jobs]).marked(!node.state.in_service())
    });
    Block::Table(Table::new("Nodes", &["Node", "State", "Cores", "In use", "Load", "Jobs"], rows))
}

/// One square for each core, or for each sixteenth of a larger node.
fn bar(node: &Node) -> String {
    let (cores, width) = (node.cores as usize, node.cores.min(16) as usize);
    let full = (node.cores_used as usize * width).div_ceil(cores.max(1)).min(width);
    "■".repeat(full) + &"□".repeat(width - full)
}

fn by_owner(facts: &InUse) -> Block {
    let mut owners = Vec::from_iter(&facts.owners);
    owners.sort_by_key(|(_, share)| std::cmp::Reverse(**share));
    let rows = owners.into_iter().map(|(owner, share)| {
        Row::new([owner.clone(), share.cores.to_string(), share.running.to_string(), share.waiting.to_string()])
    });
    Block::Table(Table::new("Users", &["User", "Cores in use", "Jobs running", "Jobs waiting"], rows))
}
