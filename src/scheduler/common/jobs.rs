use async_trait::async_trait;

use crate::cluster::{Args, Block, Context, Job, JobFilter, Outcome, Probe, Problem, Row, Table, hostlist, words};

/// The jobs that have processes on some nodes.
pub struct JobsOn;

#[async_trait]
impl Probe for JobsOn {
    fn name(&self) -> &'static str {
        "scheduler.jobs_on"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let nodes = args.nodes()?;
        let mut jobs = cx.scheduler.jobs(cx, JobFilter::OnNodes(&nodes)).await?;
        jobs.sort_by_key(|job| job.started);
        let names = hostlist::fold(&nodes);
        let outcome = if jobs.is_empty() {
            Outcome::none(format!("No job runs on {names}."))
        } else {
            let ends: Option<Vec<_>> = jobs.iter().map(|job| job.ends_by).collect();
            let mut parts = vec![format!("{} on {names}", words::count(jobs.len(), "job"))];
            let limit = cx.settings.checks.long_job;
            let long = jobs.iter().filter(|job| job.has_run_for(limit)).count();
            parts.extend((long > 0).then(|| format!("{long} running for over {}", humantime::format_duration(limit))));
            let last = ends.and_then(|ends| ends.into_iter().max());
            parts.extend(last.map(|last| format!("the last time limit runs out at {}", cx.settings.time(Some(last)))));
            Outcome::found(format!("{}.", parts.join("; "))).show(table(cx, &jobs)).saw(&jobs)
        };
        Ok(outcome.with("empty", jobs.is_empty()).with("ids", jobs.iter().map(|job| &job.id).collect::<Vec<_>>()))
    }
}

pub fn table(cx: Context<'_>, jobs: &[Job]) -> Block {
    let rows = jobs.iter().map(|job| {
        let cells = [
            job.id.to_string(),
            job.owner.clone(),
            words::shorten(&job.name, 80),
            job.flags.clone(),
            hostlist::fold(&job.nodes),
            job.cores.to_string(),
            words::since(job.started),
            cx.settings.time(job.ends_by),
        ];
        Row::new(cells).keyed(&job.id).marked(job.has_run_for(cx.settings.checks.long_job))
    });
    Block::Table(Table::new("", &["Job", "Owner", "Name", "State", "Nodes", "Cores", "Running for", "Ends by"], rows))
}
