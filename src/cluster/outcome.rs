//! What a step tells: one sentence, data for the runbook's conditions, and blocks for the page.

use serde::{Deserialize, Serialize};

use super::EntryId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    Found,
    None,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub certainty: Certainty,
    pub summary: String,
    pub data: serde_json::Map<String, serde_json::Value>,
    pub blocks: Vec<Block>,
    pub diagnosis: Option<Diagnosis>,
    /// The evidence entries that it rests on.
    pub evidence: Vec<EntryId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<(usize, usize)>,
    /// What the probe found, as values. Only its reading stores them, where a purge reaches them.
    #[serde(skip)]
    pub facts: Option<serde_json::Value>,
    /// The subjects (see `Need`) about which the answer is whole.
    #[serde(skip)]
    pub covers: Vec<String>,
    /// The subjects that could not be read, and why.
    #[serde(skip)]
    pub misses: Vec<(String, Problem)>,
    /// The jobs that it saw. The incident keeps them, and follows what becomes of them.
    #[serde(skip)]
    pub jobs: Vec<super::JobSeen>,
    /// What it has learnt about nodes, for the next reading of them.
    #[serde(skip)]
    pub visits: Vec<super::health::Visit>,
}

impl Outcome {
    pub fn found(summary: impl Into<String>) -> Self {
        Self { certainty: Certainty::Found, summary: summary.into(), ..Self::default() }
    }

    pub fn none(summary: impl Into<String>) -> Self {
        Self { certainty: Certainty::None, summary: summary.into(), ..Self::default() }
    }

    /// What a step shows while its probe is still asking.
    pub fn under_way(done: usize, total: usize) -> Self {
        Self { summary: format!("Asked {done} of {total} nodes"), progress: Some((done, total)), ..Self::default() }
    }

    /// Adds each field of `results` to what later steps can use.
    pub fn giving(mut self, results: impl Serialize) -> Self {
        if let serde_json::Value::Object(fields) = serde_json::json!(results) {
            self.data.extend(fields);
        }
        self
    }

    /// Its summary then says nothing that its one block does not.
    pub fn is_only_a_problem(&self) -> bool {
        matches!(&self.blocks[..], [Block::Problem(problem)] if problem.what == self.summary)
    }

    pub fn needs_root(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Block::Problem(problem) if problem.needs_root))
    }

    /// One unread part makes the whole uncertain; what was read is still shown.
    pub fn doubt(&mut self, problem: Problem) {
        self.certainty = Certainty::Unknown;
        if !self.blocks.iter().any(|block| matches!(block, Block::Problem(shown) if *shown == problem)) {
            self.blocks.push(Block::Problem(problem));
        }
    }

    pub fn miss(&mut self, subject: String, problem: Problem) {
        self.doubt(problem.clone());
        self.misses.push((subject, problem));
    }
}

impl From<Problem> for Outcome {
    fn from(problem: Problem) -> Self {
        Self { summary: problem.what.clone(), blocks: vec![Block::Problem(problem)], ..Self::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub sentence: String,
    /// Prefills the form in which the operator records the cause.
    pub cause: String,
}

impl Diagnosis {
    /// One whose sentence is the cause too.
    pub fn plain(sentence: String) -> Self {
        Self { cause: sentence.clone(), sentence }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Block {
    Facts {
        title: String,
        facts: Vec<(String, String)>,
    },
    Table(Table),
    /// The end of an evidence entry's output. Held by reference, so that a purge leaves no copy.
    Excerpt {
        title: String,
        evidence: EntryId,
    },
    Warning(String),
    Problem(Problem),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    pub title: String,
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
    /// Holds text from inside jobs, such as command lines: for operators only, and never mailed.
    pub private: bool,
}

impl Table {
    pub fn new(title: impl Into<String>, columns: &[&str], rows: impl IntoIterator<Item = Row>) -> Self {
        let columns = columns.iter().map(|&column| column.into()).collect();
        Self { title: title.into(), columns, rows: rows.into_iter().collect(), private: false }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Row {
    /// What choosing this row hands to later steps.
    pub key: Option<String>,
    pub cells: Vec<String>,
    pub marked: bool,
}

impl Row {
    pub fn new(cells: impl IntoIterator<Item = String>) -> Self {
        Self { cells: cells.into_iter().collect(), ..Self::default() }
    }

    pub fn keyed(self, key: impl ToString) -> Self {
        Self { key: Some(key.to_string()), ..self }
    }

    pub fn marked(self, marked: bool) -> Self {
        Self { marked, ..self }
    }
}

/// Why something could not be told or done, and what to do next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error, schemars::JsonSchema)]
#[error("{what} {next}")]
pub struct Problem {
    pub what: String,
    pub next: String,
    /// A command failed, or did not tell what was asked. So this says nothing about what was named.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub unread: bool,
    /// The SSH account is an ordinary one, so trying again cannot help.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub needs_root: bool,
}

impl Problem {
    pub fn new(what: impl Into<String>, next: impl Into<String>) -> Self {
        Self { what: what.into(), next: next.into(), unread: false, needs_root: false }
    }

    pub fn needs_root(what: impl Into<String>) -> Self {
        let next = "Look for yourself, or give the service root with `ssh.user = \"root\"` or `ssh.sudo = true`.";
        Self { needs_root: true, ..Self::new(what, next).unread() }
    }

    pub fn unread(self) -> Self {
        Self { unread: true, ..self }
    }

    /// For output that came whole, but is not what the command should print.
    pub fn unreadable(command: &str, why: impl std::fmt::Display) -> Self {
        Self::new(
            format!("The answer of {command} cannot be trusted: {why}."),
            "Look at the raw output, then try again.",
        )
        .unread()
    }
}
