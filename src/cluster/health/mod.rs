//! What is broken on a node: the part, the grounds and one action. `rules/` holds what each line of output means.

mod judge;
mod past;
mod rules;

pub use judge::{Judge, Sight, When};
pub use past::{EarlierFault, Had, Past, Usual, Visit};
pub use rules::{Rules, Topic};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Finding, Severity, Time, kind, pasted::pattern, words};

/// The mildest comes first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    sqlx::Type,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[sqlx(type_name = "text", rename_all = "lowercase")]
#[schemars(rename = "HealthAction")]
pub enum Action {
    #[default]
    None,
    Watch,
    /// The job is at fault, and the node is sound.
    Job,
    /// Look at a file system or its server.
    Storage,
    /// A GPU reset or a reboot.
    Reset,
    /// A person must mend something.
    Repair,
}

impl Action {
    /// A new job there would probably fail.
    pub fn is_unfit(self) -> bool {
        self >= Self::Storage
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum PartKind {
    Gpu,
    Dimm,
    Cpu,
    Disk,
    Port,
    /// Any other PCI device.
    Device,
    /// Whatever a sensor of the BMC watches.
    Sensor,
    Server,
    Mount,
    #[default]
    Node,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Part {
    pub kind: PartKind,
    /// As the tool printed it. Empty if it named none.
    pub name: String,
    pub model: Option<String>,
    pub serial: Option<String>,
    /// Of its driver or firmware.
    pub version: Option<String>,
}

impl Part {
    pub fn new(kind: PartKind, name: &str) -> Self {
        Self { kind, name: words::shorten(name, 120), ..Self::default() }
    }

    /// The same for each tool's spelling: the kernel's `0000:9b:00` is nvidia-smi's `00000000:9B:00.0`.
    pub fn key(&self) -> String {
        let name = match self.kind {
            PartKind::Gpu => pattern!(r"^0{4}([0-9A-Fa-f]{4}:)|\.0$").replace_all(&self.name, "$1").to_lowercase(),
            PartKind::Disk => {
                pattern!(r"^(?:/dev/)?(?:(nvme[0-9]+)n.*|(sd[a-z]+)[0-9]*|(.*))$").replace(&self.name, "$1$2$3").into()
            }
            _ => self.name.clone(),
        };
        format!("{} {name}", self.kind)
    }

    /// Such as "GPU 0000:9b:00 (serial 1650124014249)".
    pub fn title(&self) -> String {
        let (named, unnamed) = match self.kind {
            PartKind::Gpu => ("GPU", "A GPU"),
            PartKind::Dimm => ("Memory module", "The memory"),
            PartKind::Cpu => ("CPU", "A CPU"),
            PartKind::Disk => ("Disk", "A disk"),
            PartKind::Port => ("Port", "A port"),
            PartKind::Device => ("PCI device", "A PCI device"),
            PartKind::Sensor => ("BMC sensor", "The BMC"),
            PartKind::Server => ("Server", "A file server"),
            PartKind::Mount => ("File system", "A file system"),
            PartKind::Node => ("The node", "The node"),
        };
        let title = if self.name.is_empty() { unnamed.into() } else { format!("{named} {}", self.name) };
        title + &self.serial.as_ref().map(|serial| format!(" (serial {serial})")).unwrap_or_default()
    }

    fn complete_from(&mut self, other: &Self) {
        if other.name.len() > self.name.len() {
            self.name.clone_from(&other.name);
        }
        for (own, theirs) in
            [(&mut self.model, &other.model), (&mut self.serial, &other.serial), (&mut self.version, &other.version)]
        {
            *own = theirs.clone().or(own.take());
        }
    }
}

/// What one rule has found about one part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    pub rule: String,
    /// Follows the part's name.
    pub says: String,
    pub action: Action,
    pub advice: String,
    /// Where the rule comes from.
    pub source: String,
    pub count: u64,
    /// The first few that show it.
    pub lines: Vec<String>,
    /// The number of the first of them, in a paste.
    #[serde(skip)]
    pub line: usize,
    pub last_at: Option<Time>,
    /// It no longer bears on the node, so its action is at most `watch`.
    pub is_over: bool,
    /// The vendor's advice is to reset this GPU alone.
    pub gpu_reset: bool,
}

impl Fault {
    pub fn clause(&self) -> String {
        let times = if self.count > 1 { format!(" ({} times)", self.count) } else { String::new() };
        format!("{}{times}{}", self.says, if self.is_over { ", earlier" } else { "" })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub part: Part,
    /// The worst comes first. Never empty.
    pub faults: Vec<Fault>,
}

impl Verdict {
    pub fn action(&self) -> Action {
        self.faults[0].action
    }

    pub fn advice(&self) -> &str {
        &self.faults[0].advice
    }

    /// Without a full stop.
    pub fn sentence(&self) -> String {
        let clauses = Vec::from_iter(self.faults.iter().take(3).map(Fault::clause));
        format!("{} {}", self.part.title(), clauses.join("; it "))
    }

    pub fn lines(&self) -> Vec<String> {
        indexmap::IndexSet::<_>::from_iter(self.faults.iter().flat_map(|fault| &fault.lines))
            .into_iter()
            .cloned()
            .collect()
    }

    /// It is about hardware, and not about a job or a file server.
    pub fn is_for_the_vendor(&self) -> bool {
        let is_own = !matches!(self.part.kind, PartKind::Server | PartKind::Mount | PartKind::Node);
        self.action() >= Action::Reset || (is_own && self.action() == Action::Watch)
    }

    /// Only if that would deal with all that makes it unfit.
    pub fn asks_for_gpu_reset(&self) -> bool {
        let mut worst = self.faults.iter().filter(|fault| fault.action.is_unfit());
        self.action() == Action::Reset && !self.part.name.is_empty() && worst.all(|fault| fault.gpu_reset)
    }

    /// Nodes that name one server share an incident, and so do those on which one rule has found a fault.
    pub fn finding(&self) -> Finding {
        let (worst, mut part) = (&self.faults[0], Part { serial: None, ..self.part.clone() }.title());
        if self.part.kind == PartKind::Server && !self.part.name.is_empty() {
            let symptom = format!("reported trouble with the server {}", self.part.name);
            return Finding::new(kind::STORAGE, self.part.key(), symptom);
        }
        if !["GPU", "CPU", "PCI", "BMC"].iter().any(|word| part.starts_with(word)) {
            part[..1].make_ascii_lowercase();
        }
        let kind = if worst.action == Action::Storage { kind::STORAGE } else { kind::HEALTH };
        let severity = if worst.action.is_unfit() { Severity::Normal } else { Severity::Low };
        Finding { severity, ..Finding::new(kind, &worst.rule, format!("reported that {part} {}", worst.says)) }
    }
}
