//! What the checks have found, and how the page and the mails say it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    advice::Advice,
    checks::{Check, Grade, Seen},
};
use crate::{
    cluster::{Block, Diagnosis, Job, JobId, JobState, Problem, Row, Shown, Table, View, hostlist, words},
    node::files::Tail,
};

/// So many owners are named in the summary. The tables have all.
const MAX_SUMMARISED: usize = 3;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub jobs: Vec<Job>,
    /// One for each owner. Those that are held come first.
    pub examples: Vec<Example>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Example {
    pub job: Job,
    pub checks: Vec<Check>,
    pub arguments: Option<String>,
    pub output: Vec<Returned>,
}

/// An output file of a held job.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Returned {
    pub stream: String,
    pub path: String,
    pub tail: Result<Tail, Problem>,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// Some of the jobs are in the queue.
    queued: bool,
    /// Some of them are held.
    held: bool,
    /// What a mail to each owner needs.
    owners: Vec<Owner>,
    /// The first of `owners`.
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    /// Of that owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    example: Option<JobId>,
    /// Of that owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<String>,
    /// Of that owner.
    alike: usize,
    /// Of that owner.
    problems: Vec<Advice>,
}

#[derive(Serialize, JsonSchema)]
struct Owner {
    owner: String,
    /// The job that was checked.
    example: JobId,
    /// Its state, in HTCondor's words.
    state: String,
    /// How many more of the owner's jobs are in that state.
    alike: usize,
    /// The faults, and what could not be checked.
    problems: Vec<Advice>,
    /// All of the owner's jobs among those asked about.
    jobs: Vec<JobId>,
}

impl Example {
    fn those(&self, grade: Grade) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.grade == grade)
    }

    fn faults(&self, view: View<'_>) -> impl Iterator<Item = Advice> {
        self.those(Grade::Problem).map(move |check| check.seen.advice(view))
    }

    fn silent_workers(&self) -> Option<&Vec<String>> {
        self.checks
            .iter()
            .find_map(|check| if let Seen::WorkersSilent(nodes) = &check.seen { Some(nodes) } else { None })
    }

    /// Completes "could not check", if any check lacked its facts.
    fn unchecked(&self) -> Option<String> {
        if let Some(workers) = self.silent_workers().map(hostlist::fold) {
            return Some(format!("whether it is still there, because its worker {workers} does not answer"));
        }
        let names = Vec::from_iter(self.those(Grade::Unknown).map(|check| check.topic.name().to_lowercase()));
        (!names.is_empty()).then(|| format!("these points: {}", names.join(", ")))
    }

    /// What went unchecked is among them, so that an empty list does mean that all is well.
    fn problems(&self, view: View<'_>) -> Vec<Advice> {
        let unchecked = self.unchecked().map(|what| Advice {
            finding: format!("We could not check {what}."),
            fix: match self.silent_workers() {
                None => "Please look at these yourself.",
                Some(_) => "Nothing. If the worker stays away, HTCondor starts the job again when its lease ends.",
            },
        });
        self.faults(view).chain(unchecked).collect()
    }

    fn sentence(&self, of: usize, view: View<'_>) -> String {
        let Job { id, owner, flags, .. } = &self.job;
        let subject = if of == 1 { format!("Job {id}") } else { format!("Job {id} (one of {of})") };
        let listed = if self.silent_workers().is_some() { "listed as " } else { "" };
        let state = format!("{subject} of {owner} is {listed}{flags}");
        let fault = self.faults(view).next().map(|worst| format!(" {}", worst.finding));
        match (fault, self.unchecked().map(|what| format!(" Could not check {what}."))) {
            (None, None) => format!("{state}, and no check finds a fault."),
            (fault, unchecked) => format!("{state}.{}{}", fault.unwrap_or_default(), unchecked.unwrap_or_default()),
        }
    }

    fn blocks(&self, view: View<'_>) -> Vec<Block> {
        let rows = self.checks.iter().map(|check| {
            let Advice { finding, fix } = check.seen.advice(view);
            let (result, fix) = match check.grade {
                Grade::Problem => ("problem", fix),
                Grade::Unknown => ("could not tell", ""),
                Grade::Fine => ("fine", ""),
            };
            Row::new([check.topic.name().into(), result.into(), finding, fix.into()])
                .marked(check.grade == Grade::Problem)
        });
        let title = format!("Checks of job {}", self.job.id);
        let arguments = self.arguments.clone().unwrap_or("none".into());
        let own = [
            Block::Table(Table::new(title, &["Check", "Result", "What was found", "Fix"], rows)),
            Block::Facts { title: "To check by eye".into(), facts: vec![("Arguments".into(), arguments)] },
        ];
        let output = self.output.iter().map(|Returned { stream, path, tail }| match tail {
            Ok(tail) => tail.block(stream, path),
            Err(problem) => Block::Warning(problem.what.clone()),
        });
        own.into_iter().chain(output).collect()
    }
}

impl Explanation {
    pub fn is_well(&self) -> bool {
        self.examples.iter().flat_map(|example| &example.checks).all(|check| check.grade == Grade::Fine)
    }

    fn like<'a>(&'a self, example: &'a Example) -> impl Iterator<Item = &'a Job> {
        self.jobs.iter().filter(|job| job.owner == example.job.owner)
    }

    pub fn results(&self, view: View<'_>) -> Results {
        let owners = Vec::from_iter(self.examples.iter().map(|example| Owner {
            owner: example.job.owner.clone(),
            example: example.job.id.clone(),
            state: example.job.flags.clone(),
            alike: self.like(example).filter(|job| job.state == example.job.state && job.id != example.job.id).count(),
            problems: example.problems(view),
            jobs: self.like(example).map(|job| job.id.clone()).collect(),
        }));
        let first = owners.first();
        Results {
            queued: first.is_some(),
            held: self.jobs.iter().any(|job| job.state == JobState::Held),
            owner: first.map(|first| first.owner.clone()),
            example: first.map(|first| first.example.clone()),
            state: first.map(|first| first.state.clone()),
            alike: first.map_or(0, |first| first.alike),
            problems: first.map(|first| first.problems.clone()).unwrap_or_default(),
            owners,
        }
    }

    pub fn render(&self, view: View<'_>) -> Shown {
        if self.examples.is_empty() {
            return Shown::new("No such job is in the queue.");
        }
        let (named, more) = self.examples.split_at(self.examples.len().min(MAX_SUMMARISED));
        let named = named.iter().map(|example| example.sentence(self.like(example).count(), view));
        let more = (!more.is_empty()).then(|| format!("The tables show {}.", words::count(more.len(), "more owner")));
        let summary = Vec::from_iter(named.chain(more)).join(" ");
        let worst = self.examples.iter().find_map(|example| example.faults(view).next());
        let rows = self.jobs.iter().map(|job| {
            let reason = words::shorten(job.reason.as_deref().unwrap_or("–"), 120);
            Row::new([job.id.to_string(), job.owner.clone(), job.flags.clone(), reason]).keyed(&job.id).marked(true)
        });
        Shown::new(&summary)
            .show_all(self.examples.iter().flat_map(|example| example.blocks(view)))
            .show(Block::Table(Table::new("", &["Job", "Owner", "State", "Hold reason"], rows)))
            .diagnose(worst.map(|worst| Diagnosis { sentence: summary, cause: worst.finding }))
    }
}
