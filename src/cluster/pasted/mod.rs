//! Command output that a person has pasted: its lines, and what a format's reader makes of them.

pub mod columns;
pub mod xml;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;

use super::{
    Finding,
    health::{Rules, Verdict},
    hostlist, words,
};

/// A regular expression that is compiled once.
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("the pattern is valid"));
        &*PATTERN
    }};
}
pub(crate) use pattern;

/// A short host list can stand for many nodes, each with a copy of the line's other values.
const MAX_EXPANDED_BYTES: usize = 64 << 20;
const BYTES_PER_NAME: usize = MAX_EXPANDED_BYTES / hostlist::MAX_HOSTS / 2;

pub struct Format {
    /// Part of the interface of `read --json`.
    pub kind: &'static str,
    pub command: &'static str,
    /// Whether the first of these lines can only be of this format.
    pub begins: fn(&[Line]) -> bool,
    /// Whether a line that tells no format may still be of this one.
    pub fits: fn(&str) -> bool,
    /// The command ends each record with a blank line.
    pub in_blocks: bool,
    /// Must account for every line: as part of a record, as a heading or footer, or as unread.
    pub read: fn(&[Line], &mut Sheet),
}

/// A line that is not blank, a prompt or an omission mark, without its mail quoting.
#[derive(Clone, Debug, Default)]
pub struct Line {
    /// In the original, from 1.
    pub number: usize,
    pub raw: String,
    /// Something other than output stands before it.
    pub after_gap: bool,
    pub after_omission: bool,
    /// What was typed at the prompt just before it.
    pub command: Option<String>,
}

impl Line {
    pub fn text(&self) -> &str {
        self.raw.trim()
    }

    pub fn indent(&self) -> usize {
        self.raw.chars().take_while(|c| c.is_whitespace()).map(|c| if c == '\t' { 8 } else { 1 }).sum()
    }

    /// People point at a row of a table with `<-- this one`.
    pub fn without_remark(&self) -> &str {
        self.text().split(" <--").next().unwrap_or_default().trim_end()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Record {
    #[serde(flatten)]
    pub values: IndexMap<String, Value>,
    pub line: usize,
    /// Worth a look.
    #[serde(skip)]
    pub marked: bool,
}

impl Record {
    pub fn at(line: &Line) -> Self {
        Self { values: IndexMap::new(), line: line.number, marked: false }
    }

    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.values.insert(name.into(), serde_json::json!(value));
        self
    }

    pub fn printed(self, name: &str, text: &str) -> Self {
        self.with(name, printed(text))
    }

    /// All that the command printed about it, under the command's own names.
    pub fn attributes<K: AsRef<str>, V: AsRef<str>>(self, all: impl IntoIterator<Item = (K, V)>) -> Self {
        let all = all.into_iter().map(|(name, value)| (name.as_ref().to_owned(), printed(value.as_ref())));
        self.with("attributes", serde_json::Map::from_iter(all))
    }
}

/// A number only where that loses nothing: `007` and `15.0` stay text.
fn printed(text: &str) -> Value {
    match text.trim() {
        "" => Value::Null,
        text => text.parse::<i64>().ok().filter(|number| number.to_string() == text).map_or(text.into(), Value::from),
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Unread {
    pub line: usize,
    pub text: String,
    pub why: String,
}

impl Unread {
    pub fn new(line: &Line, why: impl Into<String>) -> Self {
        Self { line: line.number, text: words::shorten(line.text(), 200), why: why.into() }
    }
}

/// A place where output is missing, or may be.
#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    pub line: usize,
    pub certain: bool,
    pub why: String,
}

/// What has been read of one format.
#[derive(Debug, Default)]
pub struct Sheet {
    /// What one record is.
    pub noun: &'static str,
    pub records: Vec<Record>,
    /// Jobs that are listed beside the records and belong to none of them.
    pub waiting_jobs: Vec<Record>,
    /// Each with what to do next.
    pub findings: Vec<(Finding, String)>,
    /// Each with its host, if the output names that.
    pub verdicts: Vec<(Option<String>, Verdict)>,
    pub rules: Rules,
    pub unread: Vec<Unread>,
    pub gaps: Vec<Gap>,
    /// The last line that shows the output to have ended, such as its totals.
    pub sealed_at: usize,
    /// Its command prints lines of three dots, which elsewhere mark an omission.
    pub has_dots: bool,
    expanded_bytes: usize,
}

impl Sheet {
    pub fn new(rules: &Rules) -> Self {
        Self { rules: rules.clone(), ..Self::default() }
    }

    pub fn add(&mut self, record: Record, findings: impl IntoIterator<Item = (Finding, String)>) {
        let before = self.findings.len();
        self.findings.extend(findings);
        self.records.push(Record { marked: record.marked || self.findings.len() > before, ..record });
    }

    pub fn skip<'a>(&mut self, lines: impl IntoIterator<Item = &'a Line>, why: &str) {
        self.unread.extend(lines.into_iter().map(|line| Unread::new(line, why)));
    }

    pub fn lacks(&mut self, line: &Line, why: impl Into<String>) {
        self.gaps.push(Gap { line: line.number, certain: true, why: why.into() });
    }

    pub fn may_lack(&mut self, line: &Line, why: impl Into<String>) {
        self.gaps.push(Gap { line: line.number, certain: false, why: why.into() });
    }

    /// A record without a part that the command always prints. An omission mark has said so already.
    pub fn incomplete(&mut self, block: &[Line], name: &str, part: &str) {
        if let (Some(last), false) = (block.last(), block.iter().skip(1).any(|line| line.after_omission)) {
            self.lacks(last, format!("{} is cut short: it lacks {part}.", words::shorten(name, 80)));
        }
    }

    /// Holds a footer's count against the rows above it.
    pub fn footer(&mut self, line: &Line, counted: usize, rows: usize) {
        self.sealed_at = line.number;
        if rows < counted {
            self.lacks(line, format!("This line counts {counted}, but only {rows} could be read above it."));
        }
    }

    /// Expands a host list whose nodes each get `bytes` of values, within a limit for the whole paste.
    pub fn expand(&mut self, list: &str, bytes: usize) -> Result<Vec<String>, String> {
        let too_many = || "the host lists up to here name too many nodes".to_owned();
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            return Err(too_many());
        }
        let names = hostlist::expand(list);
        // A list that is refused may have cost much work too.
        let count = names.as_ref().map_or(1000, Vec::len);
        self.expanded_bytes = self.expanded_bytes.saturating_add(count.saturating_mul(bytes.max(BYTES_PER_NAME)));
        if self.expanded_bytes > MAX_EXPANDED_BYTES { Err(too_many()) } else { names }
    }
}

/// Takes a row of a table apart from the left, and keeps the spaces inside a value.
#[derive(Clone, Copy)]
pub struct Cells<'a>(pub &'a str);

impl<'a> Cells<'a> {
    pub fn peek(self, ahead: usize) -> &'a str {
        self.0.split_whitespace().nth(ahead).unwrap_or_default()
    }

    /// Empty at the end of the row.
    pub fn take(&mut self, words: usize) -> &'a str {
        let row = self.0.trim_start();
        self.0 = (0..words).fold(row, |rest, _| rest.trim_start().trim_start_matches(|c: char| !c.is_whitespace()));
        row[..row.len() - self.0.len()].trim_end()
    }

    pub fn rest(&mut self) -> &'a str {
        std::mem::take(&mut self.0).trim()
    }
}

pub fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}
