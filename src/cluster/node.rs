use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use super::{Checks, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Node {
    pub name: String,
    /// The name to give SSH, where the scheduler knows the node by another.
    pub host: Option<String>,
    pub state: NodeState,
    /// The state in the scheduler's own words.
    pub flags: String,
    /// Someone or something has closed the node to new jobs, whatever else is wrong with it.
    pub closed: bool,
    /// How, where the scheduler has several ways that are undone differently.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub closures: Vec<Closure>,
    /// May linger on a healthy node: judge by `state`.
    pub reason: Option<Reason>,
    pub cores: u32,
    pub cores_used: u32,
    pub load: Option<f64>,
    pub memory_mb: Option<u64>,
    pub booted: Option<Time>,
    /// Partitions or queues.
    pub groups: Vec<String>,
    /// Grid Engine's, without their `@`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub host_groups: Vec<String>,
}

impl Node {
    /// For schedulers that never mind a node's load themselves.
    pub fn weighed(self, checks: &Checks) -> Self {
        let overloaded = checks.is_overload(self.load, self.cores.into());
        Self { state: if overloaded && self.state.in_service() { NodeState::Overloaded } else { self.state }, ..self }
    }

    /// The load of a node that is down is its last report, and says nothing.
    pub fn is_overloaded(&self, checks: &Checks) -> bool {
        let is_drained = matches!(self.state, NodeState::Draining | NodeState::Drained) && self.cores > 0;
        self.state == NodeState::Overloaded || (is_drained && checks.is_overload(self.load, self.cores.into()))
    }

    /// The scheduler's own words, or ours beside Grid Engine's letters.
    pub fn state_in_words(&self) -> String {
        if self.flags.contains(':') { format!("{} ({})", self.state.label(), self.flags) } else { self.flags.clone() }
    }

    pub fn is_reserved(&self) -> bool {
        self.flags.split('+').any(|flag| flag == "RESERVED" || flag.starts_with("MAINT"))
    }

    pub fn reason_text(&self) -> &str {
        self.reason.as_ref().map_or("", |reason| &reason.text)
    }
}

/// Slurm works a boot time out anew from the uptime at each registration, so it moves a little without a reboot.
/// `same_node` in slurm.sh allows as much.
pub fn is_same_boot(one: Time, other: Time) -> bool {
    (one - other).num_seconds().abs() <= 3
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Closure {
    /// A setting of ours on the node.
    Setting,
    /// A request to drain, with its id.
    Request(String),
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Reason {
    pub text: String,
    pub by: Option<String>,
    pub at: Option<Time>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Display,
    VariantArray,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum NodeState {
    Idle,
    Busy,
    /// In service, with more load than it should have.
    Overloaded,
    /// Closed to new jobs, with some still running.
    Draining,
    Drained,
    Down,
    NotResponding,
    /// Switched off to save power, or not installed yet. Not a fault.
    Off,
    #[default]
    Unknown,
}

impl NodeState {
    pub fn in_service(self) -> bool {
        matches!(self, Self::Idle | Self::Busy | Self::Overloaded)
    }

    pub fn seems_dead(self) -> bool {
        matches!(self, Self::Down | Self::NotResponding | Self::Unknown)
    }

    pub fn label(self) -> String {
        self.to_string().replace('-', " ")
    }
}
