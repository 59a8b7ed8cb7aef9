//! Torque prints nodes and jobs as attributes, in XML or as text. Both give the same records.

use indexmap::IndexMap;
use quick_xml::{Reader, escape::unescape, events::Event};

/// Nested attributes have dotted names, such as `Resource_List.walltime`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record(IndexMap<String, String>);

impl Record {
    /// Empty if it is not set.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |value| value.trim())
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.into(), value.into());
    }

    pub fn all(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        let items = self.get(name).split(',').map(str::trim).filter(|item| !item.is_empty());
        indexmap::IndexSet::<_>::from_iter(items).into_iter().map(str::to_owned).collect()
    }
}

impl FromIterator<(String, String)> for Record {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(attributes: I) -> Self {
        Self(attributes.into_iter().collect())
    }
}

/// `heading` is the attribute that the text form gives in a record's first line.
pub fn parse(text: &str, heading: &str) -> Result<Vec<Record>, String> {
    map(text, heading, Ok)
}

/// Keeps only what `keep` makes of each record: whole, those of a large queue would fill the memory.
pub fn map<T>(text: &str, heading: &str, keep: impl Fn(Record) -> Result<T, String>) -> Result<Vec<T>, String> {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    if text.starts_with('<') { from_xml(text, keep) } else { from_text(text, heading).into_iter().map(keep).collect() }
}

/// Takes several documents in a row, as qstat prints one for each job that it is asked for.
fn from_xml<T>(text: &str, keep: impl Fn(Record) -> Result<T, String>) -> Result<Vec<T>, String> {
    let (mut reader, mut path, mut kept) = (Reader::from_str(text), Vec::new(), Vec::new());
    let mut record = Record::default();
    // Where the innermost element's text begins, unless it has children.
    let mut leaf = None;
    loop {
        let before = reader.buffer_position() as usize;
        match reader.read_event().map_err(|why| why.to_string())? {
            Event::Start(_) => {
                let after = reader.buffer_position() as usize;
                path.push(text[before..after].trim_matches(['<', '>']));
                leaf = Some(after);
            }
            Event::End(_) => {
                if let (Some(from), [_, _, name @ ..]) = (leaf.take(), &path[..]) {
                    let raw = &text[from..before];
                    record.0.insert(name.join("."), unescape(raw).map_or(raw.into(), Into::into));
                }
                if path.len() == 2 {
                    let next = Record(IndexMap::with_capacity(record.0.len()));
                    kept.push(keep(std::mem::replace(&mut record, next))?);
                }
                path.pop();
            }
            Event::Eof if path.is_empty() => return Ok(kept),
            Event::Eof => return Err("it is cut off".into()),
            _ => {}
        }
    }
}

pub fn from_text(text: &str, heading: &str) -> Vec<Record> {
    let mut records = Vec::<Record>::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if !line.starts_with([' ', '\t']) {
            let name = line.split_once(": ").map_or(line, |(_, name)| name);
            records.push(Record([(heading.into(), name.into())].into()));
        } else if let Some(Record(attributes)) = records.last_mut() {
            // Long values wrap in mid-word, onto a line that starts with a tab.
            let wrapped = line.strip_prefix('\t').or(line.strip_prefix("        "));
            match (wrapped, line.split_once(" =")) {
                (None, Some((name, value))) => drop(attributes.entry(name.trim().into()).or_insert(value.into())),
                _ => attributes.last_mut().into_iter().for_each(|(_, value)| *value += wrapped.unwrap_or(line)),
            }
        }
    }
    records
}
