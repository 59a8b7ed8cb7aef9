//! `condor_q -l`: job ads with one attribute on each line.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value;

use super::{Ad, banner};
use crate::cluster::pasted::{Format, Line, Record, Sheet, pattern};

pub const FORMAT: Format = Format {
    kind: "condor-q-long",
    command: "condor_q -l",
    begins: |lines| {
        pattern!(r#"^((ClusterId|ProcId|JobStatus|JobUniverse|HoldReasonCode) = [0-9]|(HoldReason|Out|Iwd|Cmd) = ")"#)
            .is_match(lines[0].text())
    },
    fits: |text| attribute(text).is_some() || banner(text).is_some(),
    in_blocks: true,
    read,
};

const STATES: [&str; 8] = ["U", "I", "R", "X", "C", "H", ">", "S"];

fn attribute(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once(" = ")?;
    pattern!("^[A-Za-z_][A-Za-z0-9_.]*$").is_match(name).then_some((name, value.trim()))
}

fn name(line: &Line) -> &str {
    attribute(line.text()).map_or("", |(name, _)| name)
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "job";
    let (attributes, others): (Vec<_>, Vec<_>) = lines.iter().cloned().partition(|line| !name(line).is_empty());
    sheet.skip(others.iter().filter(|line| banner(line.text()).is_none()), "It is not an attribute of a job.");
    ads(&attributes).into_iter().for_each(|ad| add(ad, sheet));
}

/// A blank line parts two ads, but mail adds blank lines and drops them. What tells is a name that comes again.
fn ads(lines: &[Line]) -> Vec<&[Line]> {
    let (mut ads, mut names, mut start, mut at) = (Vec::new(), HashSet::new(), 0, 0);
    for block in lines.chunk_by(|_, next| !next.after_gap || next.after_omission) {
        let again = block[0].command.is_some() || block.iter().any(|line| names.contains(name(line)));
        // Old releases print some attributes of one job twice.
        let run_together = block.iter().filter(|line| name(line) == "ClusterId").count() > 1;
        for (offset, line) in block.iter().enumerate() {
            if at > start && (offset == 0 && again || run_together && names.contains(name(line))) {
                ads.push(&lines[start..at]);
                (start, names) = (at, HashSet::new());
            }
            names.insert(name(line));
            at += 1;
        }
    }
    ads.extend((at > start).then(|| &lines[start..]));
    ads
}

fn add(lines: &[Line], sheet: &mut Sheet) {
    let (mut ad, mut values, mut printed) = (Ad::default(), Vec::new(), IndexMap::new());
    for line in lines {
        let Some((name, text)) = attribute(line.text()) else { continue };
        let quoted =
            text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).map(|text| text.replace("\\\"", "\""));
        if text.starts_with('"') && !text[1..].contains('"') {
            sheet.lacks(line, format!("The value of {name} is cut short."));
        }
        let literal = serde_json::from_str::<Value>(&text.to_lowercase()).ok();
        values.push((name, quoted.clone().map(Value::from).or(literal).unwrap_or_default()));
        printed.insert(name, quoted.unwrap_or(text.into()));
    }
    ad.set(values);
    let own = ad.number("ClusterId").zip(ad.number("ProcId")).map(|(cluster, process)| format!("{cluster}.{process}"));
    let asked = lines[0].command.as_ref().and_then(|command| pattern!(r" [0-9]+\.[0-9]+\b").find(command));
    let status = ad.number("JobStatus");
    if own.is_none() || status.is_none() {
        sheet.incomplete(lines, "This job", "its ClusterId, ProcId or JobStatus");
    }
    let id = own.or(asked.map(|id| id.as_str().trim().into()));
    let is_held = status.map_or(ad.text("HoldReason").is_some(), |status| status == 5);
    let record = Record::at(&lines[0])
        .with("id", &id)
        .with("owner", ad.text("Owner"))
        .with("state", status.and_then(|status| STATES.get(status as usize)))
        .with("host", ad.text("RemoteHost"))
        .with("command", ad.text("Cmd"))
        .with("output", ad.text("Out"))
        .with("reason", ad.text("HoldReason").filter(|_| is_held));
    sheet.add(record.attributes(printed), is_held.then(|| super::held(id.as_deref(), ad)).flatten());
}
