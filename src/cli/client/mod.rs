//! The commands that are clients of a running service.

mod api;
mod show;
mod terminal;
mod work;

use std::process::ExitCode;

use anyhow::bail;
use api::{Api, items, text};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use terminal::Terminal;
use work::Work;

#[derive(Args)]
pub struct Common {
    /// The service. The token is read from NODETRIAGE_TOKEN
    #[arg(long, env = "NODETRIAGE_URL", default_value = "http://127.0.0.1:8470")]
    url: url::Url,
    /// Needed if the service has several
    #[arg(long, env = "NODETRIAGE_CLUSTER")]
    cluster: Option<String>,
    /// Print the API's answer, and all else to stderr
    #[arg(long)]
    json: bool,
    /// Confirm without asking, unless a job would be lost or evidence is missing
    #[arg(long, short)]
    yes: bool,
}

#[derive(Args)]
pub struct With<T: Args> {
    #[command(flatten)]
    own: T,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the open incidents
    Incidents(With<Search>),
    /// Show an incident
    Show(With<Id>),
    /// List the nodes by state and reason
    Nodes(With<Which>),
    /// Say why a job waits, or why it has ended
    Why(With<Job>),
    /// Ask many nodes one question
    Ask(With<Question>),
    /// Drain nodes
    Drain(With<Reasoned>),
    /// Put nodes back in service
    Resume(With<Nodes>),
    /// Reboot nodes safely, with dummy jobs
    Reboot(With<Reasoned>),
    /// Start any runbook
    Run(With<Runbook>),
    /// Add a note to an incident
    Note(With<Words>),
    /// Resolve an incident
    Resolve(With<Words>),
    /// Go through an incident's questions and confirmations
    Work(With<Id>),
}

#[derive(Args)]
pub struct Search {
    /// Search all incidents for these instead
    words: Vec<String>,
}

#[derive(Args)]
pub struct Id {
    id: u64,
}

#[derive(Args)]
pub struct Which {
    /// Only those that are out of service
    #[arg(long)]
    out: bool,
}

#[derive(Args)]
pub struct Job {
    job: String,
}

#[derive(Args)]
pub struct Nodes {
    /// A host list, @PARTITION or all
    nodes: String,
}

#[derive(Args)]
pub struct Question {
    /// A host list, @PARTITION or all
    nodes: String,
    /// Such as load, memory, kernel, gpus or file-systems
    question: String,
}

#[derive(Args)]
pub struct Reasoned {
    /// A host list, @PARTITION or all
    nodes: String,
    #[arg(required = true)]
    reason: Vec<String>,
}

#[derive(Args)]
pub struct Runbook {
    runbook: String,
    #[arg(value_name = "NAME=VALUE", value_parser = param)]
    params: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Words {
    id: u64,
    words: Vec<String>,
}

/// The exit statuses. clap takes 2 for a wrong command line.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Done = 0,
    Failed = 1,
    Waits = 3,
}

struct Client {
    api: Api,
    terminal: Terminal,
    common: Common,
}

impl Command {
    pub(super) async fn run(self) -> anyhow::Result<ExitCode> {
        let on = Client::new;
        let ending = match self {
            Self::Incidents(With { own, common }) => on(common)?.incidents(&own.words.join(" ")).await,
            Self::Show(With { own, common }) => on(common)?.show(own.id).await,
            Self::Nodes(With { own, common }) => on(common)?.nodes(own.out).await,
            Self::Why(With { own, common }) => on(common)?.why(&own.job).await,
            Self::Ask(With { own, common }) => {
                on(common)?.start("fan-out", json!({"nodes": own.nodes, "probe": own.question})).await
            }
            Self::Drain(With { own, common }) => on(common)?.start("drain", own.params()).await,
            Self::Resume(With { own, common }) => on(common)?.start("resume", json!({"nodes": own.nodes})).await,
            Self::Reboot(With { own, common }) => on(common)?.start("safe-reboot", own.params()).await,
            Self::Run(With { own, common }) => on(common)?.start(&own.runbook, own.params.into_iter().collect()).await,
            Self::Note(With { own, common }) => on(common)?.tell(&own, "notes", "note").await,
            Self::Resolve(With { own, common }) => on(common)?.tell(&own, "resolve", "resolution").await,
            Self::Work(With { own, common }) => on(common)?.work(json!(own.id), None).await,
        };
        Ok(ExitCode::from(ending? as u8))
    }
}

impl Reasoned {
    fn params(&self) -> Value {
        json!({"nodes": self.nodes, "reason": self.reason.join(" ")})
    }
}

fn param(typed: &str) -> Result<(String, String), &'static str> {
    typed.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("it has no =")
}

impl Client {
    fn new(common: Common) -> anyhow::Result<Self> {
        Ok(Self { api: Api::new(&common.url)?, terminal: Terminal::new(common.json), common })
    }

    async fn cluster(&self) -> anyhow::Result<String> {
        if let Some(given) = &self.common.cluster {
            return Ok(given.trim().into());
        }
        match &Vec::from_iter(
            items(&self.api.get(&["clusters"], &[]).await?["clusters"]).iter().map(|own| text(&own["name"])),
        )[..]
        {
            [] => bail!("the service has no cluster"),
            [only] => Ok(only.clone()),
            all => bail!("say which cluster with --cluster: {}", all.join(", ")),
        }
    }

    fn print(&self, answer: &Value, lines: Vec<String>) -> Ending {
        match self.common.json {
            true => anstream::println!("{answer:#}"),
            false => lines.iter().for_each(|line| self.terminal.say(line)),
        }
        Ending::Done
    }

    async fn incidents(&self, words: &str) -> anyhow::Result<Ending> {
        let (status, cluster) = (if words.is_empty() { "open" } else { "all" }, self.common.cluster.as_deref());
        let query = [("q", words), ("status", status), ("cluster", cluster.unwrap_or_default())];
        let found = self.api.get(&["incidents"], &query).await?;
        Ok(self.print(&found, show::incidents(&found)))
    }

    async fn show(&self, id: u64) -> anyhow::Result<Ending> {
        let incident = self.api.get(&["incidents", &id.to_string()], &[]).await?;
        Ok(self.print(&incident, show::incident(&incident)))
    }

    async fn nodes(&self, only_out: bool) -> anyhow::Result<Ending> {
        let mut all = self.api.get(&["clusters", &self.cluster().await?, "nodes"], &[]).await?;
        all["nodes"] = items(&all["nodes"]).iter().filter(|node| !only_out || show::is_out(node)).cloned().collect();
        self.print(&all, show::nodes(&all));
        Ok(if all["sweep"]["current"] == true { Ending::Done } else { Ending::Failed })
    }

    async fn why(&self, job: &str) -> anyhow::Result<Ending> {
        let cluster = self.cluster().await?;
        let ask = async |look_up| self.api.get(&["clusters", &cluster, "look-ups", look_up], &[("jobs", job)]).await;
        let (waiting, ended) = tokio::try_join!(ask("why-waiting"), ask("why-ended"))?;
        let lines =
            [&waiting, &ended].into_iter().flat_map(|one| [text(&one["summary"])].into_iter().chain(show::tables(one)));
        let certainties = [&waiting["certainty"], &ended["certainty"]];
        self.print(&json!({"waiting": waiting, "ended": ended}), lines.collect());
        Ok(if certainties.contains(&&json!("unknown")) && !certainties.contains(&&json!("found")) {
            Ending::Failed
        } else {
            Ending::Done
        })
    }

    async fn tell(&self, typed: &Words, action: &str, field: &str) -> anyhow::Result<Ending> {
        if !self.common.yes && !self.terminal.is_attended {
            self.terminal.say("Nothing was stored. Without a terminal, give --yes.");
            return Ok(Ending::Waits);
        }
        self.api.post(&["incidents", &typed.id.to_string(), action], &json!({field: typed.words.join(" ")})).await?;
        self.show(typed.id).await
    }

    async fn start(&self, runbook: &str, params: Value) -> anyhow::Result<Ending> {
        let start = json!({"runbook": runbook, "params": params});
        let mut started = self.api.post(&["clusters", &self.cluster().await?, "runs"], &start).await?;
        self.work(started["incident"].take(), Some(started["run"].take())).await
    }

    async fn work(&self, incident: Value, run: Option<Value>) -> anyhow::Result<Ending> {
        let work = Work { api: &self.api, terminal: &self.terminal, yes: self.common.yes, id: text(&incident) };
        let (ending, incident) = work.through(run).await?;
        self.print(&incident, Vec::new());
        Ok(ending)
    }
}
