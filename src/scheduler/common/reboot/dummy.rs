//! A dummy job, and what proves that it passed: its own output, with a fresh token, the host's name
//! and the boot id. An exit status proves nothing, and neither does an earlier run's file.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{account, ask, node_named, only_name};
use crate::{
    cluster::{
        Block, Context, EntryId, Job, JobFilter, JobId, JobState, NodeState, Notes, Place, Problem, Read, Shown,
        TypedProbe, View,
        arguments::{Nodes, OnNodes, Text},
        shell, words,
    },
    node::boot::Boot,
};

/// Torque takes names of up to 15 characters.
const PREFIX: &str = "nt-";

/// Its name is its token. Its script, id and output are files of that name in the account's home.
pub struct Dummy<'a> {
    pub node: String,
    pub name: &'a str,
    pub account: &'a str,
}

impl<'a> Dummy<'a> {
    pub fn of(cx: Context<'a>, nodes: &Nodes, name: &'a str) -> Result<Self, Problem> {
        let is_ours = |name: &&str| {
            name.strip_prefix(PREFIX)
                .is_some_and(|token| token.len() == 12 && token.chars().all(|c| c.is_ascii_hexdigit()))
        };
        let name = Some(name).filter(is_ours).ok_or_else(|| {
            Problem::new("That is not the name of a dummy job.", "Take it from a `reboot.name_dummy` step.")
        })?;
        Ok(Self { node: only_name(nodes)?.into(), name, account: account(cx)? })
    }

    pub fn script(&self, site_script: Option<&String>) -> String {
        let own = site_script.map_or("file=$(mktemp) && rm \"$file\"".into(), |path| shell::quote(path));
        format!(
            "#!/bin/sh\nexec 2>&1\n{own} || exit\necho\necho {} passed on \"$(uname -n)\" \"$(cat /proc/sys/kernel/random/boot_id)\"",
            self.name
        )
    }

    fn file(&self, place: Place, cx: Context<'_>, ending: &str) -> Read {
        let command = shell::line("dummy_file", [self.account, &format!("{}.{ending}", self.name)]);
        Read::at(place, command).using(cx.scheduler.rebooting().library())
    }

    /// As the scheduler printed it. `None` if nothing was submitted.
    pub async fn id(&self, cx: Context<'_>) -> Result<Option<JobId>, Problem> {
        let printed = cx.read(self.file(Place::Head, cx, "id")).await.text()?;
        Ok(printed.lines().find_map(|line| line.split([' ', ';']).next()?.parse().ok()))
    }

    /// `None` once it has left the queue. The file with the id is the account's, so it is not trusted.
    pub async fn job(&self, cx: Context<'_>) -> Result<Option<Job>, Problem> {
        let Some(id) = self.id(cx).await? else { return Ok(None) };
        let jobs = cx.scheduler.jobs(cx, JobFilter::Ids(&[id])).await?;
        Ok(jobs.into_iter().find(|job| job.owner == self.account && job.name == self.name))
    }

    pub async fn files(&self, cx: Context<'_>, place: Place) -> Result<Vec<String>, Problem> {
        let listed = ask(cx, place, shell::line("dummy_files", [self.account, self.name])).await?;
        Ok(listed.lines().map(str::to_owned).collect())
    }
}

pub struct Name;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    /// A fresh name for a dummy job.
    name: String,
    /// The line that it must print.
    proof: String,
}

#[async_trait]
impl TypedProbe for Name {
    type Input = OnNodes;
    type Output = Token;
    type Results = Token;

    fn name(&self) -> &'static str {
        "reboot.name_dummy"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, _: &mut Notes) -> Result<Token, Problem> {
        let boot = Boot::of(cx, only_name(&input.nodes)?).await?;
        let name = format!("{PREFIX}{:012x}", rand::random::<u64>() >> 16);
        Ok(Token { proof: format!("{name} passed on {} {}", boot.host, boot.id), name })
    }

    fn results(&self, token: &Token, _: View<'_>) -> Token {
        token.clone()
    }

    fn render(&self, token: &Token, _: View<'_>) -> Shown {
        Shown::new(format!("The job must print “{}”.", token.proof))
    }
}

pub struct Watch;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// One node.
    nodes: Nodes,
    /// From a `reboot.name_dummy` step.
    name: Text,
    /// From the same step.
    proof: Text,
}

/// `output` is the evidence entry that holds what it printed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "seen", rename_all = "kebab-case")]
pub enum Facts {
    Waits {
        job: JobId,
    },
    Runs {
        job: JobId,
    },
    Held {
        job: JobId,
        reason: Option<String>,
    },
    /// It waits for a node that has gone out of service.
    NodeOut {
        job: JobId,
        node: String,
        flags: String,
        reason: String,
    },
    /// It is back in the queue after a start that failed.
    Rejected {
        job: JobId,
    },
    NoOutput {
        output: EntryId,
    },
    WrongOutput {
        output: EntryId,
    },
    Passed {
        output: EntryId,
        proof: String,
    },
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// `waiting`, `running`, `passed` or `failed`.
    state: State,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    Waiting,
    Running,
    Passed,
    Failed,
}

#[async_trait]
impl TypedProbe for Watch {
    type Input = Input;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "reboot.dummy"
    }

    /// The job is not noted as seen: it is ours, and the incident must not count its removal as a loss.
    async fn read(&self, cx: Context<'_>, input: Input, _: &mut Notes) -> Result<Facts, Problem> {
        let (dummy, scheduler) = (Dummy::of(cx, &input.nodes, &input.name)?, cx.scheduler.rebooting());
        // The queue first: the output is whole only once the job has left it.
        let Some(job) = dummy.job(cx).await? else {
            let answer = cx.read(dummy.file(scheduler.output_place(&dummy.node), cx, "out")).await;
            let (output, proof) = (answer.evidence, input.proof.0);
            return Ok(match answer.text()? {
                text if text.lines().any(|line| line == proof) => Facts::Passed { output, proof },
                text if text.is_empty() => Facts::NoOutput { output },
                _ => Facts::WrongOutput { output },
            });
        };
        Ok(match job.state {
            JobState::Held => Facts::Held { job: job.id, reason: job.reason },
            JobState::Waiting => match node_named(cx, &dummy.node).await? {
                node if node.closed || node.state == NodeState::Down => Facts::NodeOut {
                    job: job.id,
                    reason: node.reason_text().into(),
                    node: node.name,
                    flags: node.flags,
                },
                _ if scheduler.has_failed_to_start(cx, &job).await? => Facts::Rejected { job: job.id },
                _ => Facts::Waits { job: job.id },
            },
            _ => Facts::Runs { job: job.id },
        })
    }

    fn results(&self, facts: &Facts, _: View<'_>) -> Results {
        let state = match facts {
            Facts::Waits { .. } => State::Waiting,
            Facts::Runs { .. } => State::Running,
            Facts::Passed { .. } => State::Passed,
            _ => State::Failed,
        };
        Results { state }
    }

    fn render(&self, facts: &Facts, _: View<'_>) -> Shown {
        let said = |what: &str| Shown::new(format!("The dummy job {what}."));
        let failed = |job: &JobId, why: &str| said(&format!("{job} has failed: {}", words::shorten(why, 300)));
        let printed = |output: &EntryId| Block::Excerpt { title: "Its output".into(), evidence: *output };
        match facts {
            Facts::Waits { job } => said(&format!("{job} waits in the queue")),
            Facts::Runs { job } => said(&format!("{job} runs")),
            Facts::Held { job, reason } => failed(job, reason.as_deref().unwrap_or("it is held")),
            Facts::NodeOut { job, node, flags, reason } => failed(job, &format!("{node} is {flags} {reason}")),
            Facts::Rejected { job } => failed(job, "the node rejected it, and it is back in the queue"),
            Facts::NoOutput { output } => said("has failed: it ended without any output").show(printed(output)),
            Facts::WrongOutput { output } => {
                said("has failed: its output lacks the line that it must print").show(printed(output))
            }
            Facts::Passed { output, proof } => said(&format!("has passed: it printed “{proof}”")).show(printed(output)),
        }
    }
}
