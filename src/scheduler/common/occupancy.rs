//! Where jobs run, and how full the cluster is.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;

use crate::cluster::{
    Args, Block, Context, Job, JobFilter, Node, Outcome, Probe, Problem, Row, Survey, Table, hostlist, words,
};

/// Without `jobs`, all that run.
pub struct Where;

#[async_trait]
impl Probe for Where {
    fn name(&self) -> &'static str {
        "job.where"
    }

    fn params(&self) -> &'static [&'static str] {
        &["jobs"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        if args.list("jobs").is_err() {
            let (Survey { mut jobs, .. }, mut outcome) = survey(cx).await?;
            jobs.retain(Job::is_on_a_node);
            let found = (!jobs.is_empty()).then(|| format!("{} running.", words::count(jobs.len(), "job")));
            outcome.summarise(found, "No job is running.", "No running job was seen.");
            return Ok(outcome.show(super::jobs::table(cx.view(), &jobs)));
        }
        let ids = args.jobs()?;
        let jobs = cx.scheduler.jobs(cx, JobFilter::Ids(&ids)).await?;
        let sentences = ids.iter().take(20).map(|id| match jobs.iter().find(|job| job.id == *id) {
            Some(job) if job.is_on_a_node() => format!("Job {id} runs on {}.", hostlist::fold(&job.nodes)),
            Some(job) => format!("Job {id} is on no node: it is {}.", job.flags),
            None => format!("Job {id} is not in the queue."),
        });
        let summary = sentences.collect::<Vec<_>>().join(" ");
        Ok(if jobs.is_empty() {
            Outcome::none(summary)
        } else {
            Outcome::found(summary).show(super::jobs::table(cx.view(), &jobs))
        })
    }
}

async fn survey(cx: Context<'_>) -> Result<(Survey, Outcome), Problem> {
    let (survey, mut outcome) = (cx.scheduler.survey(cx).await?, Outcome::found(""));
    if survey.partial {
        outcome.doubt(Problem::new("Part of the cluster could not be read.", "The overview names it."));
    }
    Ok((survey, outcome))
}

pub struct Occupancy;

#[async_trait]
impl Probe for Occupancy {
    fn name(&self) -> &'static str {
        "scheduler.occupancy"
    }

    fn params(&self) -> &'static [&'static str] {
        &[]
    }

    async fn run(&self, cx: Context<'_>, _: &Args) -> Result<Outcome, Problem> {
        let (Survey { nodes, jobs, .. }, mut outcome) = survey(cx).await?;
        let (running, waiting): (Vec<_>, Vec<_>) = jobs.iter().partition(|job| job.state.has_processes());
        let cores = |count: fn(&Node) -> u32| nodes.iter().map(|node| u64::from(count(node))).sum::<u64>();
        outcome.summary = format!(
            "{} of {} cores are in use, and {} are free on nodes in service. {} running, {} waiting.",
            cores(|node| node.cores_used),
            cores(|node| node.cores),
            cores(|node| if node.state.in_service() { node.cores.saturating_sub(node.cores_used) } else { 0 }),
            words::count(running.len(), "job"),
            waiting.len(),
        );
        Ok(outcome.show(by_node(&nodes, &running)).show(by_owner(&running, &waiting)))
    }
}

fn by_node(nodes: &[Node], running: &[&Job]) -> Block {
    let mut jobs_on = HashMap::<_, Vec<_>>::new();
    for job in running {
        job.nodes.iter().for_each(|node| jobs_on.entry(node).or_default().push(format!("{} ({})", job.id, job.owner)));
    }
    let rows = nodes.iter().map(|node| {
        let jobs = jobs_on.get(&node.name).map(|jobs| words::shorten(&jobs.join(", "), 200)).unwrap_or_default();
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

fn by_owner(running: &[&Job], waiting: &[&Job]) -> Block {
    let mut owners = BTreeMap::<_, [u64; 3]>::new();
    for job in running {
        let [cores, jobs, _] = owners.entry(&job.owner).or_default();
        (*cores, *jobs) = (*cores + u64::from(job.cores), *jobs + 1);
    }
    waiting.iter().for_each(|job| owners.entry(&job.owner).or_default()[2] += 1);
    let mut owners = Vec::from_iter(owners);
    owners.sort_by_key(|(_, counts)| std::cmp::Reverse(*counts));
    let rows = owners
        .into_iter()
        .map(|(owner, counts)| Row::new([owner.clone()].into_iter().chain(counts.map(|n| n.to_string()))));
    Block::Table(Table::new("Users", &["User", "Cores in use", "Jobs running", "Jobs waiting"], rows))
}
