//! `ps aux` and `ps faux`, and with its heading any other layout that ends in the command.

use std::collections::BTreeMap;

use crate::cluster::{
    Finding, kind,
    pasted::{Cells, Format, Line, Record, Sheet, is_number, pattern},
    words,
};

pub const FORMAT: Format = Format {
    kind: "ps",
    command: "ps aux",
    begins: |lines| heading(lines[0].text()).is_some() || row(AUX, lines[0].text()).is_some(),
    // A command line may look like anything.
    fits: |text| is_warning(text) || row(AUX, text).is_some(),
    in_blocks: false,
    read,
};

const AUX: &[&str] = &["USER", "PID", "%CPU", "%MEM", "VSZ", "RSS", "TTY", "STAT", "START", "TIME", "COMMAND"];

/// Older releases say this to `ps -aux`.
fn is_warning(text: &str) -> bool {
    text.starts_with("Warning: bad ") && text.contains("bogus '-'")
}

fn heading(text: &str) -> Option<Vec<&str>> {
    let known = pattern!(r"^([A-Z%_]+\s+){0,20}PID\s+([A-Z%_]+\s+){0,20}(COMMAND|CMD)$");
    (text.contains("PID") && known.is_match(text)).then(|| text.split_whitespace().collect())
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "process";
    let (mut layout, mut blocked) = (AUX.to_vec(), BTreeMap::<&str, Vec<&str>>::new());
    for line in lines.iter().filter(|line| !is_warning(line.text())) {
        let text = line.without_remark();
        if let Some(names) = heading(text) {
            layout = names;
            continue;
        }
        let Some(row) = row(&layout, text).or_else(|| row(AUX, text)) else {
            sheet.skip([line], "It does not fit the columns of ps.");
            continue;
        };
        let cell = |wanted: &str| row.iter().find(|(name, _)| name == wanted).map_or("", |(_, cell)| *cell);
        let mut record = Record { marked: cell("state").starts_with('D'), ..Record::at(line) };
        for (name, text) in row.iter().filter(|(name, _)| !["vsz", "rss", "command"].contains(&name.as_str())) {
            record = record.printed(name, text);
        }
        if record.marked {
            blocked.entry(cell("user")).or_default().push(cell("pid"));
        }
        let record = record
            .with("memory_mb", cell("rss").parse::<u64>().ok().map(|kilobytes| kilobytes / 1024))
            .with("command", pattern!(r"^[| ]*\\_ +").replace(cell("command"), ""));
        sheet.add(record.attributes([("vsz", cell("vsz")), ("rss", cell("rss"))]), None);
    }
    for (user, pids) in blocked {
        let owner = if user.is_empty() { String::new() } else { format!(" of {user}") };
        let count = words::count(pids.len(), "process");
        let symptom = format!("{count}{owner} in state D: {}", words::shorten(&pids.join(", "), 100));
        let next = "A moment in D is normal. Run ps again in a few minutes. If it is still there, `/proc/PID/stack` \
                    shows what it waits for, often a hung file system. No signal ends it until that returns.";
        sheet.findings.push((Finding::new(kind::BLOCKED_PROCESS, user, symptom), next.into()));
    }
}

/// Each cell under its name in a record.
fn row<'a>(names: &[&str], text: &'a str) -> Option<Vec<(String, &'a str)>> {
    let (mut cells, mut row) = (Cells(text), Vec::new());
    let is_time = |word: &str| pattern!(r"^([0-9]+-)?[0-9]+:[0-9:.,]+$").is_match(word);
    for (at, &name) in names.iter().enumerate() {
        let cell = match name {
            _ if at + 1 == names.len() => cells.rest(),
            // `Dec05`, `Dec 05` or `Fri Dec 5 11:53:46 2026`.
            "START" | "STARTED" | "STIME"
                if is_number(cells.peek(2)) && is_time(cells.peek(3)) && !is_time(cells.peek(1)) =>
            {
                cells.take(5)
            }
            "START" | "STARTED" | "STIME"
                if is_number(cells.peek(1)) && cells.peek(0).chars().all(char::is_alphabetic) =>
            {
                cells.take(2)
            }
            _ => cells.take(1),
        };
        let sound = match name {
            "PID" | "PPID" => is_number(cell),
            "%CPU" | "%MEM" => cell.replace(',', ".").parse::<f64>().is_ok(),
            "STAT" | "S" => cell.starts_with(|c: char| c.is_ascii_alphabetic() || c == '?'),
            // `-o times` prints seconds.
            "TIME" => is_time(cell) || is_number(cell) && names != AUX,
            _ => !cell.is_empty(),
        };
        if !sound {
            return None;
        }
        let key = match name {
            "UID" if !names.contains(&"USER") => "user",
            "STAT" | "S" => "state",
            "%CPU" => "cpu_percent",
            "%MEM" => "memory_percent",
            "CMD" => "command",
            other => other,
        };
        row.push((key.to_lowercase(), cell));
    }
    Some(row)
}
