use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{
    Block, Context, Job, JobFilter, JobId, Notes, Problem, Row, Shown, Table, TypedProbe, View, arguments::OnNodes,
    hostlist, words,
};

/// The jobs that have processes on some nodes.
pub struct JobsOn;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    nodes: Vec<String>,
    /// The longest-running come first.
    jobs: Vec<Job>,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// No job runs there.
    pub empty: bool,
    /// The jobs that run there.
    pub ids: Vec<JobId>,
}

#[async_trait]
impl TypedProbe for JobsOn {
    type Input = OnNodes;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "scheduler.jobs_on"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Facts, Problem> {
        let mut jobs = cx.scheduler.jobs(cx, JobFilter::OnNodes(&input.nodes)).await?;
        jobs.sort_by_key(|job| job.started);
        notes.saw(&jobs);
        Ok(Facts { nodes: input.nodes.0, jobs })
    }

    fn found(&self, facts: &Facts) -> bool {
        !facts.jobs.is_empty()
    }

    fn results(&self, Facts { jobs, .. }: &Facts, _: View<'_>) -> Results {
        Results { empty: jobs.is_empty(), ids: jobs.iter().map(|job| job.id.clone()).collect() }
    }

    fn render(&self, Facts { nodes, jobs }: &Facts, view: View<'_>) -> Shown {
        let names = hostlist::fold(nodes);
        if jobs.is_empty() {
            return Shown::new(format!("No job runs on {names}."));
        }
        let mut parts = vec![format!("{} on {names}", words::count(jobs.len(), "job"))];
        let limit = humantime::format_duration(view.settings.checks.long_job);
        let long = jobs.iter().filter(|job| is_long(view, job)).count();
        parts.extend((long > 0).then(|| format!("{long} running for over {limit}")));
        let ends: Option<Vec<_>> = jobs.iter().map(|job| job.ends_by).collect();
        let last = ends.and_then(|ends| ends.into_iter().max());
        parts.extend(last.map(|last| format!("the last time limit runs out at {}", view.settings.time(Some(last)))));
        Shown::new(format!("{}.", parts.join("; "))).show(table(view, jobs))
    }
}

fn is_long(view: View<'_>, job: &Job) -> bool {
    job.started.is_some_and(|started| started + view.settings.checks.long_job < view.at)
}

pub fn table(view: View<'_>, jobs: &[Job]) -> Block {
    let rows = jobs.iter().map(|job| {
        let cells = [
            job.id.to_string(),
            job.owner.clone(),
            words::shorten(&job.name, 80),
            job.flags.clone(),
            hostlist::fold(&job.nodes),
            job.cores.to_string(),
            view.settings.time(job.started),
            view.settings.time(job.ends_by),
        ];
        Row::new(cells).keyed(&job.id).marked(is_long(view, job))
    });
    Block::Table(Table::new("", &["Job", "Owner", "Name", "State", "Nodes", "Cores", "Started", "Ends by"], rows))
}
