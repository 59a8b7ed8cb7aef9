//! The API's answers as lines of text.

use indexmap::IndexMap;
use serde_json::Value;

use super::api::{items, text};
use crate::cluster::{hostlist, words};

fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let width =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count().min(40)).max();
    let widths = Vec::from_iter((0..).map_while(width));
    let line =
        |row: &Vec<String>| String::from_iter(row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")));
    rows.iter().map(|row| line(row).trim_end().into()).collect()
}

fn texts(list: &Value) -> Vec<String> {
    items(list).iter().map(text).collect()
}

fn labelled(label: &str, values: Vec<String>) -> impl Iterator<Item = String> {
    values.into_iter().filter(|value| !value.is_empty()).map(move |value| format!("{label}: {value}"))
}

pub fn incidents(found: &Value) -> Vec<String> {
    let row = |one: &Value| [&one["id"], &one["cluster"], &one["state"]["phase"], &one["title"]].map(text).to_vec();
    let mut lines = columns(&Vec::from_iter(items(&found["incidents"]).iter().map(row)));
    lines.extend(lines.is_empty().then(|| "There is none.".into()));
    lines.extend(found["next"].is_string().then(|| "These are the newest. Give words to narrow them.".into()));
    lines
}

pub fn incident(one: &Value) -> Vec<String> {
    let state = &one["state"];
    let title = format!("Incident {} on {}: {}", one["id"], text(&one["cluster"]), text(&one["title"]));
    let parts = [
        ("Wrong", items(&state["wrong"]).iter().map(|line| text(&line["text"])).collect()),
        ("Diagnosis", vec![text(&one["diagnosis"])]),
        ("Cause", vec![text(&one["cause"])]),
        ("Done", texts(&state["done"])),
        ("Lost", texts(&state["lost"])),
        ("Next", vec![text(&state["next"])]),
    ];
    [title, text(&state["headline"])]
        .into_iter()
        .chain(parts.into_iter().flat_map(|(label, all)| labelled(label, all)))
        .collect()
}

pub fn is_out(node: &Value) -> bool {
    !["idle", "busy", "overloaded", "off"].contains(&&*text(&node["state"]))
}

pub fn nodes(all: &Value) -> Vec<String> {
    let mut alike = IndexMap::<_, Vec<_>>::new();
    for node in items(&all["nodes"]) {
        let reason = if is_out(node) { text(&node["reason"]["text"]) } else { String::new() };
        alike.entry((text(&node["state"]), reason)).or_default().push(text(&node["name"]));
    }
    let rows = alike
        .into_iter()
        .map(|((state, reason), names)| vec![state, names.len().to_string(), hostlist::fold(names), reason]);
    let mut lines = columns(&Vec::from_iter(rows));
    let stale = format!("This is out of date. {}", text(&all["sweep"]["problem"]["what"]));
    lines.extend((all["sweep"]["current"] != true).then_some(stale));
    lines
}

pub fn tables(answer: &Value) -> Vec<String> {
    let lines = |table: &Value| {
        let rows = [&table["columns"]].into_iter().chain(items(&table["rows"])).map(texts);
        [vec![text(&table["title"])], columns(&Vec::from_iter(rows))].concat()
    };
    items(&answer["tables"]).iter().flat_map(lines).filter(|line| !line.is_empty()).collect()
}

pub fn of_targets<'a>(change: &'a Value, field: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&change["targets"]).iter().flat_map(move |target| items(&target[field]))
}

/// All that the page's confirmation shows.
pub fn plan(change: &Value) -> Vec<String> {
    let host = |host: &Value| {
        format!("On {}:\n{}", text(&host["name"]), textwrap::indent(text(&host["commands"]).trim_end(), "    "))
    };
    let loss = |loss: &Value| {
        let what = match (loss["is_process"] == true, loss["is_remains"] == true) {
            (true, _) => "process",
            (_, true) => "the leftover processes of job",
            _ => "job",
        };
        let started = text(&loss["started"]).parse::<crate::cluster::Time>().ok().filter(|_| what == "job");
        let hours = started
            .map(|at| (chrono::Utc::now() - at).as_seconds_f64() / 3600.0 * loss["cores"].as_f64().unwrap_or(0.0));
        let used = hours.map(|hours| format!(", {hours:.1} core-hours")).unwrap_or_default();
        format!(
            "{what} {} of {} ({}){used}",
            text(&loss["job"]),
            text(&loss["owner"]),
            words::shorten(&text(&loss["name"]), 80)
        )
    };
    let missing = |need: &Value| format!("{} of {}", text(&need["label"]), text(&need["about"]));
    let held = |holder: &Value| format!("{}, by incident {}", text(&holder["what"]), holder["incident"]);
    let parts = [
        ("Note", [vec![text(&change["notice"])], texts(&change["refusals"])].concat()),
        ("Warning", of_targets(change, "warnings").map(text).collect()),
        ("Also out of service for", of_targets(change, "other_reasons").map(text).collect()),
        ("Left out", texts(&change["left_out"])),
        ("Diff", vec![text(&change["diff"])]),
        ("The site's script", vec![text(&change["script"]["text"])]),
        ("Its check", vec![text(&change["check"]["text"])]),
        ("LOST", of_targets(change, "loss").map(loss).collect()),
        ("Missing evidence", items(&change["missing_evidence"]).iter().map(missing).collect()),
        ("Held", items(&change["held_by"]).iter().map(held).collect()),
    ];
    let start = [format!("\n{}", text(&change["title"]))].into_iter().chain(items(&change["hosts"]).iter().map(host));
    start.chain(parts.into_iter().flat_map(|(label, all)| labelled(label, all))).collect()
}
