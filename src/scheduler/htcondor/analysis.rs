//! `condor_q -better-analyze`: why a job is idle.

use std::collections::HashMap;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    HtCondor, ask,
    holds::{self, Held},
    queue::{self, Queued},
};
use crate::{
    cluster::{Context, Job, JobState, Log, Problem, Read, View, pasted::pattern, shell, words},
    scheduler::common::tasks::why::Explains,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Analysis {
    Grid,
    /// No slot meets this.
    Unmet(String),
    /// No slot has that much free. A partitionable slot shows only what is left of it.
    NoRoom {
        some_are_large_enough: bool,
    },
    RefusedBySlots,
    Turn,
}

impl Analysis {
    pub fn parse(text: &str) -> Option<Self> {
        if text.contains("only meaningful for Grid universe") {
            return Some(Self::Grid);
        }
        let steps = pattern!(r"(?m)^\s*(\[[0-9]+\])\s+([0-9]+|always|never)\s+(.*)$");
        let (mut clauses, mut unmet) = (HashMap::<String, String>::new(), Vec::new());
        for step in steps.captures_iter(text).take(500) {
            let clause = |earlier: &regex::Captures| clauses.get(&earlier[0]).cloned().unwrap_or(earlier[0].into());
            let whole = words::shorten(&pattern!(r"\[[0-9]+\]").replace_all(&step[3], clause), 300);
            unmet.extend(["0", "never"].contains(&&step[2]).then(|| whole.clone()));
            clauses.insert(step[1].into(), whole);
        }
        let count = |of: &str| -> Option<u64> {
            text.lines().find_map(|line| line.trim().split_once(of)?.0.trim().parse().ok())
        };
        let would_run =
            ["are able to run", "are available to run", "match and are already", "match but are", "would match if"];
        let is_wanted = would_run.into_iter().any(|words| count(words) > Some(0));
        let is_of_size = |clause: &&String| pattern!(r"(?i)\b(Cpus|Memory|Disk|GPUs) *>").is_match(clause);
        Some(match (unmet.iter().find(|clause| !is_of_size(clause)), unmet.is_empty()) {
            // One side of an `||` may match nothing.
            _ if count("are able to run") > Some(0) => Self::Turn,
            (Some(clause), _) if !is_wanted => Self::Unmet(clause.clone()),
            (_, false) => Self::NoRoom { some_are_large_enough: false },
            _ if !is_wanted && count("reject your job because") > Some(0) => Self::RefusedBySlots,
            _ if clauses.is_empty() && !is_wanted => return None,
            _ => Self::Turn,
        })
    }

    pub fn is_fault(&self) -> bool {
        matches!(self, Self::Unmet(_) | Self::RefusedBySlots)
    }

    /// What it means, and what its owner can do.
    pub fn in_words(&self) -> (String, &'static str) {
        let (finding, fix) = match self {
            Self::Grid => (
                "It is a grid job, so the number of matching machines says nothing.",
                "Look at its GridJobStatus, the gridmanager's log and the remote site.",
            ),
            Self::Unmet(clause) => (&*format!("No slot meets {clause}."), "Ask for less, or loosen that requirement."),
            Self::NoRoom { some_are_large_enough: true } => {
                ("Some workers are large enough for it, and it waits for their cores or memory to come free.", "")
            }
            Self::NoRoom { .. } => (
                "No slot has as much free as it asks for.",
                "If some worker is that large, it only has to wait. Compare with `condor_status -compact`.",
            ),
            Self::RefusedBySlots => (
                "Each slot that would suit it refuses it.",
                "Ask the site. `condor_q -better-analyze -reverse -machine NAME` shows a slot's own requirements.",
            ),
            Self::Turn => ("Some slots meet its requirements; it waits for its turn.", ""),
        };
        (finding.into(), fix)
    }

    /// `queued` has its whole ad.
    pub async fn of(cx: Context<'_>, Queued { job, ad, .. }: &Queued) -> Result<Self, Problem> {
        if ad.text("GridResource").is_some() {
            return Ok(Self::Grid);
        }
        let (number, schedd) = queue::split(&job.id);
        let name = || schedd.into_iter().flat_map(|schedd| ["-name", schedd]).chain([number]);
        let text = ask(cx, Read::on_head(shell::line("condor_q -allusers -better-analyze", name()))).await?;
        let analysis =
            Self::parse(&text).ok_or(Problem::unreadable("condor_q -better-analyze", "it lists no condition"))?;
        if !matches!(analysis, Self::NoRoom { .. }) {
            return Ok(analysis);
        }
        // The ad may have expressions for these.
        let asked =
            shell::line("condor_q -allusers", name()) + " -af RequestCpus RequestMemory RequestDisk RequestGPUs";
        let asked = ask(cx, Read::on_head(asked)).await?;
        let asked = ["Cpus", "Memory", "Disk", "GPUs"].into_iter().zip(asked.split_whitespace());
        let asked =
            asked.filter_map(|(what, amount)| Some((what, amount.parse::<u64>().ok().filter(|amount| *amount > 0)?)));
        let size = Vec::from_iter(asked.map(|(what, amount)| format!("TotalSlot{what} >= {amount}"))).join(" && ");
        let large = ask(cx, Read::on_head(shell::line("condor_status -af Name -constraint", [&size])).large()).await?;
        Ok(if large.trim().is_empty() { Self::Unmet(size) } else { Self::NoRoom { some_are_large_enough: true } })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    Held(Held),
    Idle(Analysis),
}

#[async_trait]
impl Explains for HtCondor {
    type Wait = Wait;

    async fn why_waiting(cx: Context<'_>, job: &Job) -> Result<(Wait, Vec<Log>), Problem> {
        let gone = Problem::new(format!("Job {} left the queue while it was being read.", job.id), "Try again.");
        let queued = queue::by_ids(cx, std::slice::from_ref(&job.id), true).await?.pop().ok_or(gone)?;
        let is_held = queued.job.state == JobState::Held;
        Ok((
            if is_held { Wait::Held(Held::of(&queued.ad)) } else { Wait::Idle(Analysis::of(cx, &queued).await?) },
            Vec::new(),
        ))
    }

    fn describe_wait(wait: &Wait, _: View<'_>) -> String {
        let (finding, fix) = match wait {
            Wait::Held(held) => {
                let hold = holds::in_words(held);
                (format!("It is held, because {}. {}", hold.cause, hold.explanation), hold.fix)
            }
            Wait::Idle(analysis) => analysis.in_words(),
        };
        format!("{finding} {fix}").trim().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_pool_is_told_from_one_that_can_never_run_the_job() {
        let with = |third: &str| {
            Analysis::parse(&format!(
                "[0] 3 TARGET.Cpus >= 2\n[9] 4 TARGET.Memory >= RequestMemory\n{third}\n  0 are able to run your job"
            ))
        };
        assert_eq!(with("[10] 0 [0] && [9]"), Some(Analysis::NoRoom { some_are_large_enough: false }));
        assert_eq!(with("[10] 0 TARGET.HasFpga"), Some(Analysis::Unmet("TARGET.HasFpga".into())));
        assert_eq!(with("  4 reject your job because of their own requirements"), Some(Analysis::RefusedBySlots));
        assert_eq!(with("  4 match but are serving other users"), Some(Analysis::Turn));
    }
}
