//! Recognises saved command output, and reads it with no cluster at hand. The formats themselves are
//! in the folders of the schedulers and of `node`.

#[cfg(test)]
mod case_tests;
mod clean;
mod findings;
#[cfg(test)]
mod hardware_tests;
mod table;
#[cfg(test)]
mod tests;

pub use clean::decode;
pub use findings::FindingGroup;
use indexmap::IndexMap;
use serde::Serialize;

use crate::{
    cluster::{
        health::{Action, Rules},
        pasted::{Format, Gap, Line, Record, Sheet, Unread},
        words,
    },
    error::{Error, Result},
    node, scheduler,
};

pub const MAX_BYTES: usize = 10 << 20;
const MAX_LINES: usize = 250_000;

pub struct Paste {
    /// One for each format, in the order of their first lines. Never empty.
    pub outputs: Vec<Output>,
    /// The worst first.
    pub findings: Vec<FindingGroup>,
    pub unread: Vec<Unread>,
    pub gaps: Vec<Gap>,
}

pub struct Output {
    pub kind: &'static str,
    pub command: &'static str,
    pub scheduler: Option<&'static str>,
    pub first_line: usize,
    noun: &'static str,
    records: Vec<Record>,
    waiting_jobs: Vec<Record>,
}

/// Each with its scheduler.
fn formats() -> Vec<(&'static Format, Option<&'static str>)> {
    let own = scheduler::ALL.iter().flat_map(|of| of.formats().iter().map(|format| (format, Some(of.name()))));
    own.chain(node::FORMATS.iter().map(|format| (format, None))).collect()
}

pub fn known_commands() -> Vec<&'static str> {
    formats().iter().map(|(format, _)| format.command).collect()
}

pub fn too_large() -> Error {
    Error::invalid(format!("It is over the limit of {} MiB or {MAX_LINES} lines. Give a part of it.", MAX_BYTES >> 20))
}

/// For the service, where a large paste must not hold up other requests. Hands the bytes back.
pub async fn read_apart(bytes: Vec<u8>, rules: &Rules) -> (Result<Paste>, Vec<u8>) {
    let rules = rules.clone();
    let reading = tokio::task::spawn_blocking(move || (read(&bytes, &rules), bytes)).await;
    reading.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}

pub fn read(bytes: &[u8], rules: &Rules) -> Result<Paste> {
    let text = if bytes.len() > MAX_BYTES { return Err(too_large()) } else { decode(bytes) };
    if text.lines().count() > MAX_LINES {
        return Err(too_large());
    }
    let (cleaned, formats) = (clean::clean(&text), formats());
    let last_line = cleaned.lines.last().map(|line| line.number);
    let mut paste = Paste { outputs: Vec::new(), findings: Vec::new(), unread: Vec::new(), gaps: cleaned.omissions };
    let mut by_format = IndexMap::<_, Vec<_>>::new();
    for (owner, line) in owners(&cleaned.lines, &formats).into_iter().zip(cleaned.lines) {
        match owner {
            Some(owner) => by_format.entry(owner).or_default().push(line),
            None => paste.unread.push(Unread::new(&line, "It is not part of any output that is known here.")),
        }
    }
    if by_format.is_empty() {
        let what = if last_line.is_none() { "There is no output in it" } else { "This output is not recognised" };
        return Err(Error::invalid(format!("{what}. These can be read: {}.", known_commands().join("; "))));
    }
    for (owner, lines) in by_format {
        let ((format, scheduler), mut sheet) = (formats[owner], Sheet::new(rules));
        (format.read)(&lines, &mut sheet);
        let is_settled = |number: usize| number == sheet.sealed_at || sheet.unread.iter().any(|of| of.line == number);
        if let Some(last) = lines.last().filter(|last| Some(last.number) == last_line && !is_settled(last.number)) {
            let is_one_line = sheet.records.last().is_some_and(|record| record.line == last.number);
            if !cleaned.ends_in_break {
                sheet.may_lack(last, "No line break follows, so this line may be cut short.");
            } else if format.in_blocks && !cleaned.ends_in_gap && !is_one_line {
                sheet.may_lack(last, "No blank line follows, so the last record may be cut short.");
            }
        }
        if sheet.has_dots {
            paste.gaps.retain(|gap| !(lines[0].number - 1..=lines[lines.len() - 1].number + 1).contains(&gap.line));
        }
        let Sheet { noun, records, waiting_jobs, findings, verdicts, unread, gaps, .. } = sheet;
        paste.findings.extend(findings::of_scheduler(&findings, scheduler, rules));
        paste.findings.extend(findings::of_verdicts(&verdicts));
        paste.unread.extend(unread);
        paste.gaps.extend(gaps);
        let (kind, command, first_line) = (format.kind, format.command, lines[0].number);
        paste.outputs.push(Output { kind, command, scheduler, first_line, noun, records, waiting_jobs });
    }
    paste.findings.sort_by_key(|trouble| std::cmp::Reverse((trouble.severity, trouble.action)));
    paste.unread.sort_by_key(|unread| unread.line);
    paste.gaps.sort_by_key(|gap| (gap.line, !gap.certain));
    paste.gaps.dedup_by(|later, earlier| later.line == earlier.line && !later.certain);
    Ok(paste)
}

/// Each line's format. An output lasts until a prompt, or until another begins.
fn owners(lines: &[Line], formats: &[(&Format, Option<&str>)]) -> Vec<Option<usize>> {
    let (mut owners, mut current) = (Vec::<Option<usize>>::new(), None::<usize>);
    for (at, line) in lines.iter().enumerate() {
        let fits = |owner: usize, line: &Line| (formats[owner].0.fits)(line.text());
        let stays = current.filter(|&owner| fits(owner, line));
        let begun = || formats.iter().position(|(format, _)| (format.begins)(&lines[at..]));
        current = if line.command.is_some() { begun().or(stays) } else { stays.or_else(begun).or(current) };
        owners.push(current);
        // The line that tells a format need not be its first.
        let Some(owner) = current else { continue };
        let (mut first, mut parted) = (at, false);
        for before in (0..at).rev() {
            if owners[before] == current || lines[before + 1].command.is_some() || !fits(owner, &lines[before]) {
                break;
            }
            // Across a gap, another output gives up only whole paragraphs.
            parted |= lines[before + 1].after_gap;
            if !parted || owners[before].is_none() || lines[before].after_gap {
                first = before;
            }
        }
        owners[first..].fill(current);
    }
    owners
}

impl Paste {
    /// Nothing was left unread, and nothing shows that output is missing.
    pub fn is_whole(&self) -> bool {
        self.unread.is_empty() && self.gaps.is_empty()
    }

    /// The worst, unless there are findings and no rule knows any.
    fn action(&self) -> Option<Action> {
        self.findings.iter().map(|finding| finding.action).max().unwrap_or(Some(Action::None))
    }

    /// What to say in place of findings.
    pub fn all_clear(&self) -> &'static str {
        match self.unread.is_empty() && self.gaps.iter().all(|gap| !gap.certain) {
            true => "No findings.",
            false => "No findings in the part that could be read.",
        }
    }
}

impl Output {
    /// Such as "3 nodes".
    pub fn count(&self) -> String {
        words::count(self.records.len(), self.noun)
    }
}

impl Serialize for Paste {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let all = |list: fn(&Output) -> &Vec<Record>| Vec::from_iter(self.outputs.iter().flat_map(list));
        let outputs = self.outputs.iter().map(
            |output| serde_json::json!({"kind": output.kind, "line": output.first_line, "count": output.records.len()}),
        );
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kind", if let [only] = &self.outputs[..] { only.kind } else { "several" })?;
        map.serialize_entry("whole", &self.is_whole())?;
        map.serialize_entry("action", &self.action())?;
        map.serialize_entry("outputs", &Vec::from_iter(outputs))?;
        map.serialize_entry("records", &all(|output| &output.records))?;
        map.serialize_entry("waiting_jobs", &all(|output| &output.waiting_jobs))?;
        map.serialize_entry("findings", &self.findings)?;
        map.serialize_entry("unread", &self.unread)?;
        map.serialize_entry("gaps", &self.gaps)?;
        map.end()
    }
}
