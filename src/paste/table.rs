//! Records as tables for people. The JSON has more.

use indexmap::IndexSet;
use serde_json::Value;

use super::Output;
use crate::cluster::{Row, Table, hostlist, pasted::Record, words};

const MAX_ROWS: usize = 500;
const MAX_COLUMNS: usize = 16;

impl Output {
    /// Leaves out those with no row.
    pub fn tables(&self) -> Vec<Table> {
        let waiting = format!("{} in no queue instance", words::count(self.waiting_jobs.len(), "job"));
        let lists = [(self.count(), &self.records), (waiting, &self.waiting_jobs)];
        lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(title, list)| table(title, list)).collect()
    }
}

fn table(mut title: String, records: &[Record]) -> Table {
    let mut shown = Vec::from_iter(records);
    if shown.len() > MAX_ROWS {
        shown.sort_by_key(|record| !record.marked);
        shown.truncate(MAX_ROWS);
        title += &format!(" ({MAX_ROWS} shown, those with findings first)");
    }
    let mut names = IndexSet::<_>::from_iter(shown.iter().flat_map(|record| record.values.keys()));
    let cell = |record: &Record, name: &str| record.values.get(name).map(|value| text(name, value)).unwrap_or_default();
    names.truncate(4 * MAX_COLUMNS);
    names.retain(|name| shown.iter().any(|record| !cell(record, name).is_empty()));
    names.truncate(MAX_COLUMNS);
    let row = |record: &&Record| {
        let cells = names.iter().map(|name| cell(record, name));
        Row::new([record.line.to_string()].into_iter().chain(cells)).marked(record.marked)
    };
    let columns = ["Line".into()].into_iter().chain(names.iter().map(|name| heading(name))).collect();
    Table { title, columns, rows: shown.iter().map(row).collect(), private: false }
}

fn heading(name: &str) -> String {
    let word = |(at, word): (usize, &str)| match word {
        "id" | "pid" | "ppid" | "uid" | "mb" | "cpu" | "tty" | "vsz" | "rss" => word.to_uppercase(),
        _ if at == 0 => word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect(),
        _ => word.into(),
    };
    words::shorten(&name.split('_').enumerate().map(word).collect::<Vec<_>>().join(" "), 40)
}

fn text(name: &str, value: &Value) -> String {
    let item = |item: &Value| text("", item.get("id").unwrap_or(item));
    let text = match value {
        Value::Null | Value::Object(_) => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) if name == "nodes" => hostlist::fold(items.iter().map(item)),
        Value::Array(items) => Vec::from_iter(IndexSet::<_>::from_iter(items.iter().map(item))).join(", "),
        other => other.to_string(),
    };
    words::shorten(&text, 200)
}
