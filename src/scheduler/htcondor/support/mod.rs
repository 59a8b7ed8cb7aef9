//! Why a job is held, idle or slow. One job stands for the group: they share an owner and a cause.

mod checks;

use async_trait::async_trait;
use checks::{Facts, Files, Standing};
use serde_json::json;

use super::{
    ask,
    queue::{self, Queued},
    starters,
};
use crate::{
    cluster::{Args, Block, Context, Diagnosis, JobState, Outcome, Probe, Problem, Read, Row, Table, shell, words},
    node::files,
};

const MAX_INPUTS: usize = 50;

pub struct Explain;

#[async_trait]
impl Probe for Explain {
    fn name(&self) -> &'static str {
        "htcondor.explain"
    }

    fn params(&self) -> &'static [&'static str] {
        &["jobs"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let all = queue::by_ids(cx, &args.jobs()?, false).await?;
        let Some(first) = all.iter().find(|queued| queued.job.state == JobState::Held).or(all.first()) else {
            return Ok(Outcome::none("No such job is in the queue.").with("queued", false));
        };
        let gone = Problem::new(format!("Job {} left the queue while it was being read.", first.job.id), "Try again.");
        let queued = queue::by_ids(cx, std::slice::from_ref(&first.job.id), true).await?.pop().ok_or(gone)?;
        let (job, owned) = (&queued.job, format!("Owner == {}", json!(queued.job.owner)));
        let (owners_jobs, files, analysis) =
            tokio::join!(queue::all(cx, Some(&owned)), look_at_files(cx, &queued), analyse(cx, &queued));
        let owners_jobs = owners_jobs
            .and_then(queue::Queues::whole)
            .map(|jobs| jobs.into_iter().map(|queued| queued.job.state).collect());
        let results = checks::run(&Facts { queued: &queued, owners_jobs, files, analysis, site: &cx.settings.checks });

        let problems: Vec<_> = results.iter().filter(|check| check.standing == Standing::Problem).collect();
        let subject =
            if all.len() == 1 { format!("Job {}", job.id) } else { format!("Job {} (one of {})", job.id, all.len()) };
        let mut outcome = match problems.first() {
            None => Outcome::none(format!("{subject} of {} is {}, and no check finds a fault.", job.owner, job.flags)),
            Some(worst) => {
                let sentence = format!("{subject} of {} is {}. {}", job.owner, job.flags, worst.finding);
                Outcome {
                    diagnosis: Some(Diagnosis { sentence: sentence.clone(), cause: worst.finding.clone() }),
                    ..Outcome::found(sentence)
                }
            }
        };
        let rows = results.iter().map(|check| {
            Row::new([check.name.into(), check.standing.to_string(), check.finding.clone(), check.fix.into()])
                .marked(check.standing == Standing::Problem)
        });
        outcome.blocks.push(Block::Table(Table::new("", &["Check", "Result", "What was found", "Fix"], rows)));
        let arguments = queued.ad.text("Arguments").or(queued.ad.text("Args")).unwrap_or("none".into());
        outcome.blocks.push(Block::Facts {
            title: "To check by eye".into(),
            facts: vec![("Arguments".into(), words::shorten(&arguments, 500))],
        });
        outcome.blocks.extend(returned_output(cx, &queued).await);
        Ok(outcome
            .with("queued", true)
            .with("held", all.iter().any(|queued| queued.job.state == JobState::Held))
            .with(
                "alike",
                all.iter()
                    .filter(|other| other.job.owner == job.owner && other.job.state == job.state)
                    .count()
                    .saturating_sub(1),
            )
            .with("owner", &job.owner)
            .with("example", &job.id)
            .with("state", &job.flags)
            .with(
                "problems",
                problems.iter().map(|check| json!({"finding": check.finding, "fix": check.fix})).collect::<Vec<_>>(),
            ))
    }
}

async fn look_at_files(cx: Context<'_>, Queued { job, ad }: &Queued) -> Result<Files, Problem> {
    let inputs = ad.text("TransferInput").unwrap_or_default();
    let inputs = inputs.split(',').map(str::trim).filter(|path| !path.is_empty() && !path.contains("://"));
    let mut paths: Vec<(&'static str, String)> = inputs.take(MAX_INPUTS).map(|path| ("input", path.into())).collect();
    paths.extend(ad.text("In").map(|path| ("input", path)));
    paths.extend(ad.text("Cmd").filter(|_| !ad.is_not("TransferExecutable")).map(|path| ("program", path)));
    for path in ["Out", "Err"].into_iter().filter_map(|attribute| ad.text(attribute)).filter(|path| path != "/dev/null")
    {
        paths.push(("output", path.rsplit_once('/').map_or(".".into(), |(folder, _)| format!("{folder}/"))));
    }
    let folder = ad.text("Iwd").unwrap_or_default();
    let command =
        shell::line("check_files", [&job.owner, &folder].into_iter().chain(paths.iter().map(|(_, path)| path)));
    let text = cx
        .read(Read::at(starters::submit_host(job), command).using(files::LIBRARY).using(include_str!("files.sh")))
        .await
        .text()?;
    let mut lines = text.lines().map(str::to_owned);
    let file_system = lines.next().unwrap_or_default();
    Ok(Files {
        folder,
        file_system,
        paths: paths.into_iter().zip(lines).map(|((role, path), state)| (role, path, state)).collect(),
    })
}

async fn analyse(cx: Context<'_>, Queued { job, .. }: &Queued) -> Option<Result<String, Problem>> {
    let (number, schedd) = queue::split(&job.id);
    let words = schedd.into_iter().flat_map(|schedd| ["-name", schedd]).chain([number]);
    let read = Read::on_head(shell::line("condor_q -allusers -better-analyze", words));
    if job.state == JobState::Waiting { Some(ask(cx, read).await) } else { None }
}

/// A job that is held for a missing file has still sent back what it printed.
async fn returned_output(cx: Context<'_>, Queued { job, .. }: &Queued) -> Vec<Block> {
    let mut blocks = Vec::new();
    if job.state == JobState::Held {
        for (label, place, path) in
            starters::files(cx, std::slice::from_ref(job)).await.into_iter().flatten().flat_map(|files| files.outputs)
        {
            blocks.push(match files::tail(cx, &place, &job.owner, &path).await {
                Ok(tail) => tail.block(label, &path),
                Err(problem) => Block::Warning(problem.what),
            });
        }
    }
    blocks
}
