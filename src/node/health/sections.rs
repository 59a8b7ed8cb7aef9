//! The answer of `health.sh`.

use std::{collections::HashMap, time::Duration};

use crate::cluster::{Read, shell, words};

pub const LIBRARY: &str = concat!(include_str!("../files.sh"), include_str!("../boot.sh"), include_str!("health.sh"));
const MAX_BYTES: usize = 24 << 20;

/// Each with what people call it.
pub const ALL: [(&str, &str); 11] = [
    ("host", "the node's make"),
    ("gpus", "GPUs"),
    ("ports", "InfiniBand ports"),
    ("kernel", "the kernel's log"),
    ("journal", "the start of the kernel's log"),
    ("last_boot", "the last boot's log"),
    ("crashes", "saved panics"),
    ("gpfs", "the log of GPFS"),
    ("memory", "memory counters"),
    ("disks", "SMART"),
    ("bmc", "the BMC's event log"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Read,
    NoSuchHardware,
    /// With the reason, such as a tool that is missing.
    NotChecked(String),
    Hung,
    Failed(String),
}

pub struct Sections(HashMap<String, (State, String)>);

impl Sections {
    /// The sections get two thirds of the time, which leaves the rest for the login and the answer.
    pub fn read(node: &str, names: &[&str], timeout: Duration) -> Read {
        let seconds = (timeout.as_secs() * 2 / 3).max(1).to_string();
        let command = shell::line("health", [seconds.as_str()].iter().chain(names));
        Read { max_bytes: MAX_BYTES, ..Read::on_node(node, command).using(LIBRARY) }
    }

    pub fn parse(text: &str) -> Self {
        let mut all: Vec<(&str, &str, String)> = Vec::new();
        for line in text.split('\n') {
            match (line.strip_prefix("# ").and_then(|heading| heading.split_once(' ')), all.last_mut()) {
                (Some((name, status)), _) => all.push((name, status, String::new())),
                (None, Some((.., own))) => own.extend([line.strip_prefix(' ').unwrap_or(line), "\n"]),
                (None, None) => {}
            }
        }
        let section = |(name, status, text): (&str, &str, String)| {
            let said = || words::shorten(text.lines().rfind(|line| !line.is_empty()).unwrap_or_default(), 200);
            let state = match status {
                "0" => State::Read,
                "3" => State::NoSuchHardware,
                "4" => State::NotChecked(said()),
                // The first is of `unless_stuck`, and the others of `timeout`.
                "75" | "124" | "137" => State::Hung,
                _ => State::Failed(said()),
            };
            (name.to_owned(), (state, text))
        };
        Self(all.into_iter().map(section).collect())
    }

    pub fn state(&self, name: &str) -> State {
        self.0.get(name).map_or(State::Failed("the answer stops before it".into()), |(state, _)| state.clone())
    }

    /// What it printed before it hung or failed counts too.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |(_, text)| text)
    }

    /// What `grep -H` has printed: each file's path, and its content.
    pub fn files(&self, name: &str) -> std::collections::BTreeMap<&str, &str> {
        self.text(name).lines().filter_map(|line| line.trim_start_matches("./").split_once(':')).collect()
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.text("host").lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}
