//! A node's kernel log and hardware. Each tool has one reader, for a live node and for pasted output alike.

pub mod bmc;
mod check;
mod counters;
pub mod disks;
mod examine;
pub mod gpus;
mod kernel;
mod parts;
pub mod ports;
mod probe;
mod sections;

pub use check::HealthCheck;
pub use examine::{Examined, Scope, examine};
pub use parts::{Parts, lacks};
pub use probe::{Health, need};
pub use sections::{LIBRARY, Sections, State};

use crate::cluster::health::{Part, Sight};

/// One GPU, disk or port, with what its tool says of it.
pub struct Device {
    pub part: Part,
    /// Where it begins.
    pub line: usize,
    pub sights: Vec<Sight<'static>>,
}

/// Lines with their numbers.
pub fn numbered(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines())
}

/// `None` for the words that tools print in place of a value.
fn value(text: &str) -> Option<String> {
    let text = crate::cluster::words::shorten(text, 120);
    (!text.is_empty() && text != "N/A" && !text.starts_with('[')).then_some(text)
}
