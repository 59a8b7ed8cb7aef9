//! `sinfo -R`, with or without `-l`, and any other layout of `sinfo` that has nodes and reasons.

use super::super::nodes;
use crate::cluster::{
    Host, Reason,
    pasted::{Cells, Format, Line, Record, Sheet, pattern},
    words,
};

pub const FORMAT: Format = Format {
    kind: "sinfo-R",
    command: "sinfo -R",
    begins: |lines| heading(lines[0].text()).is_some() || without_heading(lines[0].text()).is_some(),
    fits: is_date,
    in_blocks: false,
    read,
};

/// `sinfo` cuts reasons at 20 characters, and this one is known only by more.
const REBOOTED: &str = "Node unexpectedly rebooted";

type Row<'a> = Vec<(&'a str, &'a str)>;

/// `-l` prints the time first.
fn is_date(text: &str) -> bool {
    pattern!(r"^[A-Z][a-z]{2} [A-Z][a-z]{2} +[0-9]+ [0-9:]{8} [0-9]{4}$").is_match(text)
}

fn heading(text: &str) -> Option<Vec<&str>> {
    let names: Vec<_> = text.split([' ', '\t', '|']).filter(|name| !name.is_empty()).take(40).collect();
    let known = names.contains(&"REASON") && names.iter().any(|name| ["NODELIST", "HOSTNAMES"].contains(name));
    (known && !text.contains(char::is_lowercase)).then_some(names)
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "row";
    let mut layout = None;
    for line in lines.iter().filter(|line| !is_date(line.text())) {
        let text = line.without_remark();
        if let Some(names) = heading(text) {
            layout = Some((text, names));
            continue;
        }
        let row = layout.as_ref().and_then(|(top, names)| by_position(top, names, text).or(by_words(top, names, text)));
        let row = row.or_else(|| without_heading(text)).ok_or("it does not fit the columns".into());
        if let Err(why) = row.and_then(|row| add(line, &row, sheet)) {
            sheet.skip([line], &format!("It is not a row of sinfo: {why}."));
        }
    }
}

/// Only this way finds a time with spaces in it.
fn by_position<'a>(top: &str, names: &[&'a str], text: &'a str) -> Option<Row<'a>> {
    let starts: Vec<_> = pattern!("[^ ]+").find_iter(top).map(|name| name.start()).collect();
    let cell = |(at, name): (usize, &&'a str)| {
        let start = *starts.get(at)?;
        let cell = text.get(start..starts.get(at + 1).copied().unwrap_or(text.len()))?;
        let aligned = (start == 0 || text[..start].ends_with(' ')) && !cell.starts_with(' ');
        let free = ["REASON", "TIMESTAMP"].contains(name);
        (aligned && !cell.is_empty() && (free || !cell.trim().contains(' '))).then_some((*name, cell.trim()))
    };
    let row: Row = names.iter().enumerate().map(cell).collect::<Option<_>>()?;
    let dated = |time: &str| time == "Unknown" || time.contains(|c: char| c.is_ascii_digit());
    row.iter().all(|(name, cell)| *name != "TIMESTAMP" || dated(cell)).then_some(row)
}

/// The reason gets the words that the other columns leave.
fn by_words<'a>(top: &str, names: &[&'a str], text: &'a str) -> Option<Row<'a>> {
    if top.contains('|') {
        let row: Row = names.iter().copied().zip(text.splitn(names.len(), '|').map(str::trim)).collect();
        return (row.len() == names.len()).then_some(row);
    }
    let (mut cells, spare) = (Cells(text), text.split_whitespace().count().checked_sub(names.len())?);
    let row: Row = names.iter().map(|&name| (name, cells.take(if name == "REASON" { spare + 1 } else { 1 }))).collect();
    let stamp = pattern!(r"^([0-9-]{10}T[0-9:]{5,8}|[0-9]{9,10}|Unknown)$");
    // Any two words fit the two columns of old releases, but prose has no wide space.
    let parted = names.len() > 2 || text.contains("  ") || text.ends_with(|c: char| c == ']' || c.is_ascii_digit());
    (parted && row.iter().all(|(name, cell)| *name != "TIMESTAMP" || stamp.is_match(cell))).then_some(row)
}

fn without_heading(text: &str) -> Option<Row<'_>> {
    let row = pattern!(
        r"^([^=<]*?[^ =]) +([^ =]+) +([0-9-]{10}T[0-9:]{8}) +(?:([a-z_+]+[*~#$@%!^-]?) +)?([A-Za-z0-9][^ =:]*)$"
    );
    let found = row.is_match(text).then(|| row.captures(text))??;
    let names = ["REASON", "USER", "TIMESTAMP", "STATE", "NODELIST"].into_iter().zip(found.iter().skip(1));
    Some(names.filter_map(|(name, cell)| Some((name, cell?.as_str()))).collect())
}

fn add(line: &Line, row: &Row<'_>, sheet: &mut Sheet) -> Result<(), String> {
    let cell = |wanted: &[&str]| row.iter().find(|(name, _)| wanted.contains(name)).map_or("", |(_, cell)| *cell);
    let (reason, state) = (cell(&["REASON"]), cell(&["STATE", "STATECOMPLETE"]));
    let reason = nodes::split_stamp(reason).0;
    let names = sheet.expand(cell(&["NODELIST", "HOSTNAMES"]), 0)?;
    names.iter().try_for_each(|name| name.parse::<Host>().map(drop))?;
    let whole = if reason.len() >= 20 && REBOOTED.starts_with(reason) { REBOOTED } else { reason };
    let whole = Reason { text: words::shorten(whole, 300), ..Reason::default() };
    let flags = flags(state, reason);
    let findings = names.iter().flat_map(|name| {
        let node = nodes::described(name, |key| (key == "State").then_some(flags.as_str()), Some(whole.clone()));
        let mut findings = super::diagnose(&node);
        for (finding, _) in findings.iter_mut().filter(|_| state.is_empty()) {
            finding.symptom = pattern!("^drained:").replace(&finding.symptom, "drained or down:").into();
        }
        findings
    });
    let record = Record::at(line)
        .with("nodes", &names)
        .printed("state", state)
        .with("reason", reason)
        .printed("user", cell(&["USER"]).split('(').next().unwrap_or_default())
        .printed("time", cell(&["TIMESTAMP"]));
    sheet.add(record.attributes(row.iter().copied()), findings);
    Ok(())
}

/// A state as `scontrol` spells it. `-R` lists only nodes that are out of service.
pub fn flags(state: &str, reason: &str) -> String {
    let word = |word: &str| match word {
        "DRAINED" | "FAILING" | "FAILG" | "DRAINING" | "DRNG" => "DRAIN".to_owned(),
        "INVAL" => "DRAIN+INVALID_REG".into(),
        "MIX" | "ALLOC" | "COMP" => "ALLOCATED".into(),
        "BOOT" => "REBOOT".into(),
        other => other.into(),
    };
    match words::shorten(state, 80).to_uppercase().as_str() {
        "" if reason == "none" => "IDLE".into(),
        "" => "DRAIN".into(),
        state => pattern!("[A-Z_]+").replace_all(state, |found: &regex::Captures| word(&found[0])).into(),
    }
}
