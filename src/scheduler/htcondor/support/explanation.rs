//! What the checks have found, and how the page and the mails say it.

use serde::Serialize;

use super::checks::{Check, Grade};
use crate::cluster::{Block, Diagnosis, Job, JobId, JobState, Outcome, Row, Table, hostlist, words};

/// So many owners are named in the summary. The tables have all.
const MAX_SUMMARISED: usize = 3;

pub struct Explanation {
    pub jobs: Vec<Job>,
    /// One for each owner. Those that are held come first.
    pub examples: Vec<Example>,
}

pub struct Example {
    pub job: Job,
    pub checks: Vec<Check>,
    pub silent_workers: Vec<String>,
    pub arguments: Option<String>,
    pub output: Vec<Block>,
}

/// What a mail to one owner needs.
#[derive(Serialize)]
struct Owner {
    owner: String,
    example: JobId,
    state: String,
    /// How many more of the owner's jobs are in that state.
    alike: usize,
    problems: Vec<Advice>,
    jobs: Vec<JobId>,
}

#[derive(Serialize)]
struct Advice {
    finding: String,
    fix: &'static str,
}

impl Example {
    fn those(&self, grade: Grade) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.grade == grade)
    }

    /// Completes "could not check", if any check lacked its facts.
    fn unchecked(&self) -> Option<String> {
        if !self.silent_workers.is_empty() {
            let workers = hostlist::fold(&self.silent_workers);
            return Some(format!("whether it is still there, because its worker {workers} does not answer"));
        }
        let names = Vec::from_iter(self.those(Grade::Unknown).map(|check| check.name.to_lowercase()));
        (!names.is_empty()).then(|| format!("these points: {}", names.join(", ")))
    }

    /// What went unchecked is among them, so that an empty list does mean that all is well.
    fn problems(&self) -> Vec<Advice> {
        let faults = self.those(Grade::Problem).map(|check| Advice { finding: check.finding.clone(), fix: check.fix });
        let unchecked = self.unchecked().map(|what| Advice {
            finding: format!("We could not check {what}."),
            fix: match self.silent_workers.is_empty() {
                true => "Please look at these yourself.",
                false => "Nothing. If the worker stays away, HTCondor starts the job again when its lease ends.",
            },
        });
        faults.chain(unchecked).collect()
    }

    fn sentence(&self, of: usize) -> String {
        let Job { id, owner, flags, .. } = &self.job;
        let subject = if of == 1 { format!("Job {id}") } else { format!("Job {id} (one of {of})") };
        let listed = if self.silent_workers.is_empty() { "" } else { "listed as " };
        let state = format!("{subject} of {owner} is {listed}{flags}");
        let fault = self.those(Grade::Problem).next().map(|worst| format!(" {}", worst.finding));
        match (fault, self.unchecked().map(|what| format!(" Could not check {what}."))) {
            (None, None) => format!("{state}, and no check finds a fault."),
            (fault, unchecked) => format!("{state}.{}{}", fault.unwrap_or_default(), unchecked.unwrap_or_default()),
        }
    }

    fn blocks(&self) -> impl Iterator<Item = Block> {
        let rows = self.checks.iter().map(|check| {
            Row::new([check.name.into(), check.grade.to_string(), check.finding.clone(), check.fix.into()])
                .marked(check.grade == Grade::Problem)
        });
        let title = format!("Checks of job {}", self.job.id);
        let arguments = words::shorten(self.arguments.as_deref().unwrap_or("none"), 500);
        let own = [
            Block::Table(Table::new(title, &["Check", "Result", "What was found", "Fix"], rows)),
            Block::Facts { title: "To check by eye".into(), facts: vec![("Arguments".into(), arguments)] },
        ];
        own.into_iter().chain(self.output.iter().cloned())
    }
}

impl Explanation {
    fn owner(&self, example: &Example) -> Owner {
        let own = || self.jobs.iter().filter(|job| job.owner == example.job.owner);
        Owner {
            owner: example.job.owner.clone(),
            example: example.job.id.clone(),
            state: example.job.flags.clone(),
            alike: own().filter(|job| job.state == example.job.state && job.id != example.job.id).count(),
            problems: example.problems(),
            jobs: own().map(|job| job.id.clone()).collect(),
        }
    }

    fn table(&self) -> Block {
        let rows = self.jobs.iter().map(|job| {
            let reason = words::shorten(job.reason.as_deref().unwrap_or("–"), 120);
            Row::new([job.id.to_string(), job.owner.clone(), job.flags.clone(), reason]).keyed(&job.id).marked(true)
        });
        Block::Table(Table::new("", &["Job", "Owner", "State", "Hold reason"], rows))
    }

    pub fn outcome(&self) -> Outcome {
        let owners: Vec<_> = self.examples.iter().map(|example| self.owner(example)).collect();
        let Some(first) = owners.first() else {
            return Outcome::none("No such job is in the queue.").with("queued", false).with("owners", owners);
        };
        let mut sentences: Vec<_> =
            self.examples.iter().zip(&owners).map(|(example, owner)| example.sentence(owner.jobs.len())).collect();
        let more = sentences.split_off(sentences.len().min(MAX_SUMMARISED)).len();
        sentences.extend((more > 0).then(|| format!("The tables show {}.", words::count(more, "more owner"))));
        let summary = sentences.join(" ");
        let is_well = owners.iter().all(|owner| owner.problems.is_empty());
        let worst = self.examples.iter().find_map(|example| example.those(Grade::Problem).next());
        let outcome = Outcome {
            diagnosis: worst.map(|worst| Diagnosis { sentence: summary.clone(), cause: worst.finding.clone() }),
            blocks: self.examples.iter().flat_map(Example::blocks).chain([self.table()]).collect(),
            ..if is_well { Outcome::none(summary) } else { Outcome::found(summary) }
        };
        outcome
            .saw(&self.jobs)
            .with("queued", true)
            .with("held", self.jobs.iter().any(|job| job.state == JobState::Held))
            .with("alike", first.alike)
            .with("owner", &first.owner)
            .with("example", &first.example)
            .with("state", &first.state)
            .with("problems", &first.problems)
            .with("owners", &owners)
    }
}
