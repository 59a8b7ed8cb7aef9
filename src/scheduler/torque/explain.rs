//! Why a job waits, from `checkjob`.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Torque, queue};
use crate::{
    cluster::{Context, Job, JobState, Log, Problem, Read, View, shell, words},
    scheduler::common::tasks::why::Explains,
};

/// Why Maui rejects a node.
const REJECTIONS: [(&str, &str); 8] = [
    ("Features", "without a property that it asks for"),
    ("State", "full, offline or down"),
    ("CPU", "with too few free cores or too little memory"),
    ("Memory", "with too little memory"),
    ("Swap", "with too little swap"),
    ("Class", "not serving its queue"),
    ("HostList", "not among those that it names"),
    ("ReserveTime", "reserved for others"),
];

/// The texts are Maui's own.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    HeldInTorque,
    UnknownToMaui,
    Deferred(String),
    HeldByMaui(String),
    /// How many nodes were rejected for each reason.
    Rejected {
        nodes: Vec<(String, usize)>,
        starts_in: Option<String>,
    },
    Other(Option<String>),
}

#[async_trait]
impl Explains for Torque {
    type Wait = Wait;

    async fn why_waiting(cx: Context<'_>, job: &Job) -> Result<(Wait, Vec<Log>), Problem> {
        if job.state == JobState::Held {
            return Ok((Wait::HeldInTorque, Vec::new()));
        }
        let answer = cx.read(Read::on_head(shell::line("checkjob", [queue::number(&job.id)]))).await;
        if answer.reply.last_words().contains("cannot locate job") {
            return Ok((Wait::UnknownToMaui, Vec::new()));
        }
        let log = Log::of("checkjob", &answer);
        Ok((waiting(&super::text(answer)?), vec![log]))
    }

    fn describe_wait(wait: &Wait, _: View<'_>) -> String {
        wait.describe()
    }
}

fn waiting(text: &str) -> Wait {
    let after = |start: &str| text.lines().find_map(|line| Some(words::shorten(line.strip_prefix(start)?, 300)));
    if let Some(wait) = after("job is deferred.  Reason:").map(Wait::Deferred).or(after("Holds:").map(Wait::HeldByMaui))
    {
        return wait;
    }
    let Some(rejections) = after("Rejection Reasons:") else {
        let starts = ["cannot select job", "job cannot run", "job can run"];
        return Wait::Other(starts.iter().find_map(|start| Some(format!("{start} {}", after(start)?))));
    };
    let counted = rejections.split(['[', ']']).filter_map(|part| part.split_once(':'));
    let start =
        after("Reservation '").and_then(|rest| Some(rest.split_once('(')?.1.split_once("->")?.0.trim().to_owned()));
    Wait::Rejected {
        nodes: counted.map(|(name, count)| (name.trim().into(), count.trim().parse().unwrap_or_default())).collect(),
        starts_in: start.filter(|start| start != "INFINITY"),
    }
}

impl Wait {
    fn describe(&self) -> String {
        match self {
            Self::HeldInTorque => "It is held in Torque, by its owner, by an admin, or until another job ends.".into(),
            Self::UnknownToMaui => "Maui has not seen it yet. It learns of new jobs when it next polls Torque.".into(),
            Self::Deferred(reason) => {
                let why = match reason.split(' ').next() {
                    Some("NoResources") => {
                        "no node could ever run it, perhaps because the one that it names was offline"
                    }
                    _ => reason,
                };
                format!("Maui has deferred it: {why}. It stays so for a while, or until `releasehold -a`.")
            }
            Self::HeldByMaui(holds) => format!("Maui holds it: {holds}."),
            Self::Rejected { nodes, starts_in } => {
                let counted = nodes.iter().map(|(name, count)| {
                    let meaning =
                        REJECTIONS.iter().find(|(own, _)| own == name).map_or(&**name, |(_, meaning)| meaning);
                    format!("{} {meaning}", words::count(*count, "node"))
                });
                let outlook = match starts_in {
                    Some(start) => format!("Maui plans to start it in {start}."),
                    None => "Maui plans no start for it.".into(),
                };
                format!("No node can take it now: {}. {outlook}", counted.collect::<Vec<_>>().join("; "))
            }
            Self::Other(Some(verdict)) => format!("Maui says: {verdict}."),
            Self::Other(None) => "Maui gives no reason.".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::recorded, *};
    use crate::cluster::damage;

    #[test]
    fn each_recorded_wait_is_explained() {
        for (name, wanted) in [
            (
                "inspect/17-checkjob-idle",
                "2 nodes without a property that it asks for; 1 node full, offline or down. Maui plans to start it in 11:59:27.",
            ),
            ("inspect/18-checkjob-idle-never-fits", "too little memory. Maui plans no start"),
            ("offline/09-checkjob-deferred", "deferred it: no node could ever run it"),
            ("safe-reboot/14-checkjob-first", "cannot create tmpdir"),
            (
                "reservations/21-only-effective-group-runs",
                "1 node reserved for others; 3 nodes not among those that it names. Maui plans no",
            ),
        ] {
            let said = waiting(&recorded(name)).describe();
            assert!(said.contains(wanted), "{said}");
        }
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&["inspect/17-checkjob-idle", "offline/09-checkjob-deferred"].map(recorded), |text| {
            waiting(text).describe()
        });
    }
}
