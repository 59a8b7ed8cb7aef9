//! A dummy job, and what proves that it passed: its own output, with a fresh token, the host's name
//! and the boot id. An exit status proves nothing, and neither does an earlier run's file.

use async_trait::async_trait;

use super::{account, ask, only_name, only_node};
use crate::{
    cluster::{
        Args, Block, Context, Job, JobFilter, JobId, JobState, NodeState, Outcome, Place, Probe, Problem, Read, shell,
        words,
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
    pub fn of(cx: Context<'a>, args: &'a Args) -> Result<Self, Problem> {
        let is_ours = |name: &&str| {
            name.strip_prefix(PREFIX)
                .is_some_and(|token| token.len() == 12 && token.chars().all(|c| c.is_ascii_hexdigit()))
        };
        let name = Some(args.text("name")?).filter(is_ours).ok_or_else(|| {
            Problem::new("That is not the name of a dummy job.", "Take it from a `reboot.name_dummy` step.")
        })?;
        Ok(Self { node: only_name(args)?, name, account: account(cx)? })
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

#[async_trait]
impl Probe for Name {
    fn name(&self) -> &'static str {
        "reboot.name_dummy"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let boot = Boot::of(cx, &only_name(args)?).await?;
        let name = format!("{PREFIX}{:012x}", rand::random::<u64>() >> 16);
        let proof = format!("{name} passed on {} {}", boot.host, boot.id);
        Ok(Outcome::found(format!("The job must print “{proof}”.")).with("name", name).with("proof", proof))
    }
}

pub struct Watch;

#[async_trait]
impl Probe for Watch {
    fn name(&self) -> &'static str {
        "reboot.dummy"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "name", "proof"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (dummy, proof) = (Dummy::of(cx, args)?, args.text("proof")?);
        let result =
            |state: &str, summary: String| Outcome::found(format!("The dummy job {summary}.")).with("state", state);
        // The queue first: the output is whole only once the job has left it.
        let Some(job) = dummy.job(cx).await? else {
            let output = cx.read(dummy.file(cx.scheduler.rebooting().output_place(&dummy.node), cx, "out")).await;
            let outcome = match output.text()? {
                text if text.lines().any(|line| line == proof) => {
                    result("passed", format!("has passed: it printed “{proof}”"))
                }
                text if text.is_empty() => result("failed", "has failed: it ended without any output".into()),
                _ => result("failed", "has failed: its output lacks the line that it must print".into()),
            };
            return Ok(outcome.show(Block::Excerpt { title: "Its output".into(), evidence: output.evidence }));
        };
        let failure = match job.state {
            JobState::Held => Some(job.reason.clone().unwrap_or("it is held".into())),
            JobState::Waiting => match only_node(cx, args).await? {
                node if node.closed || node.state == NodeState::Down => {
                    Some(format!("{} is {} {}", node.name, node.flags, node.reason_text()))
                }
                _ => cx.scheduler.rebooting().failed_start(cx, &job).await?,
            },
            _ => return Ok(result("running", format!("{} runs", job.id))),
        };
        Ok(match failure {
            Some(why) => result("failed", format!("{} has failed: {}", job.id, words::shorten(&why, 300))),
            None => result("waiting", format!("{} waits in the queue", job.id)),
        })
    }
}
