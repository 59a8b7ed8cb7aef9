//! What a runbook can name.

use async_trait::async_trait;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Answer, Effect, IncidentId, JobId, Outcome, Plan, Problem, Read, ReadBack, Reader, Scheduler, Settings, hostlist,
};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub reader: &'a dyn Reader,
    pub scheduler: &'a dyn Scheduler,
    pub settings: &'a Settings,
    pub head: &'a str,
    pub incident: Option<IncidentId>,
}

/// How every byline begins.
pub const BYLINE_START: &str = "nodetriage incident ";

pub fn byline(incident: IncidentId) -> String {
    format!("{BYLINE_START}{incident}")
}

impl Context<'_> {
    /// Goes into every reason that we give a scheduler, so that its readers know where to look.
    pub fn byline(&self) -> String {
        byline(self.incident.unwrap_or(IncidentId(0)))
    }

    pub async fn read(&self, read: Read) -> Answer {
        self.reader.read(read).await
    }
}

pub const AT_ONCE: usize = 32;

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

/// A change only reads and plans. The gate sends.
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

    /// Whether a target that has not reached its state never can, because it no longer exists.
    fn has_vanished(&self, _: &ReadBack) -> bool {
        false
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Args(pub serde_json::Map<String, Value>);

impl Args {
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.0.insert(name.into(), serde_json::json!(value));
        self
    }

    pub fn text(&self, name: &str) -> Result<&str, Problem> {
        self.0.get(name).and_then(Value::as_str).filter(|text| !text.trim().is_empty()).ok_or_else(|| missing(name))
    }

    pub fn is(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Value::Bool(true))
    }

    /// One text or lists of them, each once. Never empty: to some tools, no name means all.
    pub fn list(&self, name: &str) -> Result<Vec<String>, Problem> {
        fn items(value: &Value) -> Vec<&Value> {
            value.as_array().map_or(vec![value], |list| list.iter().flat_map(items).collect())
        }
        let given = self.0.get(name).into_iter().flat_map(items);
        let texts: Option<Vec<String>> = given.map(|item| item.as_str().map(str::to_owned)).collect();
        texts.map(distinct).filter(|texts| !texts.is_empty()).ok_or_else(|| missing(name))
    }

    pub fn number(&self, name: &str) -> Result<u32, Problem> {
        self.0.get(name).and_then(|value| value.as_u64()?.try_into().ok()).ok_or_else(|| missing(name))
    }

    pub fn time(&self, name: &str) -> Result<Option<super::Time>, Problem> {
        self.text(name).ok().map(|text| text.parse().map_err(|_| invalid(format!("{text:?} is no time")))).transpose()
    }

    /// The words of an optional text, however they are parted.
    pub fn names(&self, name: &str) -> Vec<String> {
        let words = self.text(name).unwrap_or_default().split([' ', ',', ';', ':']);
        distinct(words.filter(|word| !word.is_empty()).map(str::to_owned).collect())
    }

    pub fn nodes(&self) -> Result<Vec<String>, Problem> {
        let names = hostlist::expand(&self.list("nodes")?.join(",")).map_err(invalid)?;
        for name in &names {
            name.parse::<super::Host>().map_err(invalid)?;
        }
        if names.is_empty() { Err(missing("nodes")) } else { Ok(distinct(names)) }
    }

    pub fn processes(&self) -> Result<Vec<super::ProcessKey>, Problem> {
        let parse =
            |key: &String| super::ProcessKey::parse(key).ok_or_else(|| invalid(format!("{key:?} names no process")));
        self.list("processes")?.iter().map(parse).collect()
    }

    pub fn jobs(&self) -> Result<Vec<JobId>, Problem> {
        self.list("jobs")?.iter().map(|id| id.parse().map_err(invalid)).collect()
    }
}

fn distinct(mut items: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items
}

fn missing(name: &str) -> Problem {
    Problem::new(format!("This step was given no {name}."), "Abandon the run, and start it again with a value.")
}

fn invalid(why: String) -> Problem {
    Problem::new(format!("This step cannot use its input: {why}."), "Abandon the run, and start it again.")
}
