//! What earlier readings have left about a node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Action, Verdict};
use crate::cluster::Time;

#[derive(Clone, Debug, Default)]
pub struct Past {
    pub usual: Usual,
    pub faults: Vec<EarlierFault>,
    /// When a person put it back although it lacked parts, and a line for each. Those are not held against it.
    pub accepted: Vec<(Time, String)>,
    /// How often this service has reset one of its GPUs.
    pub gpu_resets: i64,
}

#[derive(Clone, Debug)]
pub struct EarlierFault {
    /// Its key.
    pub part: String,
    pub serial: Option<String>,
    pub rule: String,
    pub action: Action,
    pub since_reset: String,
    pub seen_at: Time,
    /// Set once its incident was resolved, or the node was put back or its GPU reset.
    pub dealt_with_at: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usual {
    /// The most that it has had of each part, by the part's key, and when it last had that.
    pub parts: BTreeMap<String, Had>,
    /// The value from which each counter's growth is measured.
    pub counters: BTreeMap<String, Had>,
}

impl Usual {
    /// A heading and a list for each kind of part that it has.
    pub fn in_words(&self) -> Vec<(&'static str, String)> {
        let counted = [("CPUs", "node CPUs"), ("Disks", "node disks")].into_iter();
        let counted = counted.filter_map(|(heading, key)| Some((heading, self.parts.get(key)?.amount.to_string())));
        let named = [("GPUs", "gpu "), ("Ports", "port "), ("Mounts", "mount ")].map(|(heading, kind)| {
            (heading, Vec::from_iter(self.parts.keys().filter_map(|key| key.strip_prefix(kind))).join(", "))
        });
        counted.chain(named).filter(|(_, list)| !list.is_empty()).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Had {
    pub amount: u64,
    pub at: Time,
}

/// What a reading leaves for the next.
#[derive(Clone, Debug)]
pub struct Visit {
    pub node: String,
    pub at: Time,
    pub usual: Usual,
    /// Changes with each boot and each reset of a GPU.
    pub since_reset: String,
    pub verdicts: Vec<Verdict>,
}
