//! What a runbook can name.

use async_trait::async_trait;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Answer, Effect, IncidentId, Outcome, Plan, Problem, Read, ReadBack, Reader, Scheduler, Settings};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub reader: &'a dyn Reader,
    pub scheduler: &'a dyn Scheduler,
    pub settings: &'a Settings,
    pub head: &'a str,
    pub incident: Option<IncidentId>,
}

impl Context<'_> {
    /// Goes into every reason that we give a scheduler, so that its readers know where to look.
    pub fn byline(&self) -> String {
        super::byline::of(self.incident.unwrap_or(IncidentId(0)))
    }

    pub async fn read(&self, read: Read) -> Answer {
        self.reader.read(read).await
    }
}

const AT_ONCE: usize = 32;

/// Awaits a bounded number at a time, and keeps their order.
pub async fn in_parallel<F: Future>(work: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    futures_util::stream::iter(Vec::from_iter(work)).buffered(AT_ONCE).collect().await
}

#[derive(Clone, Copy)]
pub enum Operation {
    Probe(&'static dyn Probe),
    Change(&'static dyn Change),
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Probe(probe) => probe.name(),
            Self::Change(change) => change.name(),
        }
    }

    pub fn params(self) -> &'static [&'static str] {
        match self {
            Self::Probe(probe) => probe.params(),
            Self::Change(change) => change.params(),
        }
    }

    pub fn schemas(self) -> Option<Schemas> {
        match self {
            Self::Probe(probe) => probe.schemas(),
            Self::Change(change) => change.schemas(),
        }
    }

    pub fn effect(self) -> Effect {
        match self {
            Self::Probe(_) => Effect::Read,
            Self::Change(change) => change.effect(),
        }
    }
}

/// What an operation takes, and what later steps can use of it.
pub struct Schemas {
    pub input: schemars::Schema,
    pub results: schemars::Schema,
}

/// With all that it refers to written out in place.
pub fn schema_of<T: schemars::JsonSchema>() -> schemars::Schema {
    let settings = schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.for_serialize().into_generator().into_root_schema_for::<T>()
}

/// What the engine knows of a probe. Only a site's script implements it by hand; see `TypedProbe`.
#[async_trait]
pub trait Probe: Sync {
    fn name(&self) -> &'static str;
    fn params(&self) -> &'static [&'static str];
    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem>;

    /// A site's script has none: its arguments are only known when it runs.
    fn schemas(&self) -> Option<Schemas> {
        None
    }
}

/// A change only reads and plans. The gate sends. Only a site's script implements it by hand; see `TypedChange`.
#[async_trait]
pub trait Change: Sync {
    fn name(&self) -> &'static str;
    fn params(&self) -> &'static [&'static str];
    fn effect(&self) -> Effect;
    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem>;
    async fn read_back(&self, cx: Context<'_>, args: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem>;

    /// A site's script has none: its arguments are only known when it runs.
    fn schemas(&self) -> Option<Schemas> {
        None
    }

    /// The shell functions that the plan's guards and commands call.
    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.library()
    }

    /// Only a site's script can lack one. A person then judges whether it has worked.
    fn has_read_back(&self) -> bool {
        true
    }

    /// Whether the new state must last for the cluster's `steady_for` before it counts.
    fn must_hold(&self) -> bool {
        false
    }

    /// How long the new state may take to show.
    fn patience(&self, settings: &Settings) -> std::time::Duration {
        settings.read_back_timeout
    }

    /// Whether it takes its host down, and with it the record of the attempt. The read-back then decides alone.
    fn wipes_its_record(&self) -> bool {
        false
    }

    /// Even then, only a plan that loses no job and warns of nothing.
    fn may_be_confirmed_in_advance(&self) -> bool {
        false
    }
}

// As a runbook computes them and a plan stores them. `arguments` gives them their types.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Args(pub serde_json::Map<String, Value>);

impl Args {
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.0.insert(name.into(), serde_json::json!(value));
        self
    }
}
