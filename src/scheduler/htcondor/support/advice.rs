//! What a check has seen, in words for the job's owner.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    super::holds,
    checks::{Role, Seen, Topic},
};
use crate::cluster::{View, hostlist, words};

#[derive(Clone, Serialize, JsonSchema)]
pub struct Advice {
    pub finding: String,
    /// What to do about it.
    pub fix: &'static str,
}

impl Topic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hold => "Hold",
            Self::Worker => "Worker",
            Self::Program => "Program",
            Self::Input => "Input files",
            Self::Output => "Output folder",
            Self::Grid => "Grid site",
            Self::Match => "Match",
            Self::Proxy => "Proxy lifetime",
            Self::RunTime => "Run time",
            Self::RunningJobs => "Running jobs",
            Self::Memory => "Memory",
            Self::ManySlots => "Many slots",
            Self::Streaming => "Streaming",
            Self::Scratch => "Scratch files",
        }
    }
}

fn span(seconds: u64) -> String {
    words::span(chrono::TimeDelta::seconds(seconds.min(1 << 40) as i64))
}

impl Seen {
    /// The fix applies only if the check has found a fault.
    pub fn advice(&self, view: View<'_>) -> Advice {
        let (finding, fix) = match self {
            Self::Unread(problem) => (problem.what.clone(), ""),
            Self::Hold(held) => {
                let hold = holds::in_words(held);
                (format!("The cause of the hold: {}. {}", hold.cause, hold.explanation), hold.fix)
            }
            Self::WorkersAnswer(workers) => (format!("{} answers.", hostlist::fold(workers)), ""),
            Self::WorkersSilent(workers) => (format!("{} does not answer.", hostlist::fold(workers)), ""),
            Self::FolderMissing(folder) => (format!("The working folder {folder} is missing."), "Create it again."),
            Self::Paths { bad, .. } if bad.is_empty() => ("In place.".into(), ""),
            Self::Paths { role, bad } => {
                let bad = Vec::from_iter(bad.iter().map(|(path, state)| format!("{path} is {state}")));
                let fix = match role {
                    Role::Program => "Correct the executable line.",
                    Role::Input => "Correct transfer_input_files, or put the file back.",
                    Role::Output => "Create the folder, or correct the output and error lines.",
                };
                (format!("{}.", words::shorten(&bad.join("; "), 600)), fix)
            }
            Self::Grid { resource, silent_since: since @ Some(_), .. } => {
                (format!("{resource} has not answered for {}.", view.since(*since)), "Wait, or ask that site.")
            }
            Self::Grid { resource, status, .. } => {
                (format!("{resource} reports: {}.", status.as_deref().unwrap_or("nothing yet")), "")
            }
            Self::Match(analysis) => analysis.in_words(),
            Self::Proxy { left, may_run } => {
                let finding = match may_run {
                    _ if *left == 0 => "The proxy has expired.".into(),
                    Some(run) => {
                        format!("The proxy lasts {} more, and the job may run for {}.", span(*left), span(*run))
                    }
                    None => format!("The proxy lasts {} more.", span(*left)),
                };
                (finding, "Renew the proxy for more than twice the run time (myproxy-logon -t HOURS).")
            }
            Self::RunTime { ran, queue, limit } => (
                format!("It has run for {}; the queue {queue} allows {}.", span(*ran), span(*limit)),
                "Choose a longer queue, or split the work.",
            ),
            Self::RunningJobs { running, cap } => (
                format!("Its owner has {} running, of at most {cap}.", words::count(*running, "job")),
                "Nothing: it starts when one of the others ends.",
            ),
            Self::Memory { asked, used, over_site_limit } => {
                let asked = asked.map_or("the default".into(), words::megabytes);
                let finding = format!("It asked for {asked} and has used {}.", words::megabytes(*used));
                match over_site_limit.map(words::megabytes) {
                    Some(most) => (format!("{finding} This site allows {most}."), "Use less, or ask the site."),
                    None => (finding, "Raise request_memory."),
                }
            }
            Self::ManySlots(slots) => {
                (format!("It needs {slots} slots at once."), "Wait for that many to be free, or ask for fewer.")
            }
            Self::Streaming { owners_jobs } => (
                format!("It streams its output, and its owner has {} in the queue.", words::count(*owners_jobs, "job")),
                "Set stream_output and stream_error to False.",
            ),
            Self::Scratch { shared_file_system: Some(kind) } => (
                format!("It works in a shared folder ({kind}), which is slow for many small writes."),
                "Write temporary files to $_CONDOR_SCRATCH_DIR.",
            ),
            Self::Scratch { shared_file_system: None } => ("It does not work on a shared file system.".into(), ""),
        };
        Advice { finding, fix }
    }
}
