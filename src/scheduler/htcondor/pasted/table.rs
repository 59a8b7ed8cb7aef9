//! The tables of `condor_q`. The heading says which columns there are; where `grep` has taken it
//! away, the usual layouts are tried.

use super::{Ad, banner, held};
use crate::cluster::{
    Checks, Finding, Severity, kind,
    pasted::{Cells, Format, Line, Record, Sheet, is_number, pattern},
    words,
};

pub const FORMAT: Format = Format {
    kind: "condor-q",
    command: "condor_q",
    begins: |lines| {
        let text = lines[0].without_remark();
        heading(text).is_some() || total(text).is_some() || usual_row(text).is_some()
    },
    fits: |text| banner(text).is_some(),
    in_blocks: false,
    read,
};

const USUAL: [&[&str]; 7] = [
    &["ID", "OWNER", "SUBMITTED", "RUN_TIME", "ST", "PRI", "SIZE", "CMD"],
    &["ID", "OWNER", "SUBMITTED", "RUN_TIME", "HOST(S)"],
    &["ID", "OWNER", "HELD_SINCE", "CODE/SUB", "HOLD_REASON"],
    &["ID", "OWNER", "HELD_SINCE", "HOLD_REASON"],
    &["ID", "OWNER", "STATUS", "MANAGER", "HOST", "EXECUTABLE"],
    &["OWNER", "BATCH_NAME", "SUBMITTED", "DONE", "RUN", "IDLE", "HOLD", "TOTAL", "JOB_IDS"],
    &["OWNER", "BATCH_NAME", "SUBMITTED", "DONE", "RUN", "IDLE", "TOTAL", "JOB_IDS"],
];

/// Each cell under its name in a record.
type Row<'a> = Vec<(String, &'a str)>;

fn heading(text: &str) -> Option<Vec<&str>> {
    let known = pattern!(r"^(ID\s+OWNER|OWNER\s+BATCH_NAME)[ \t/]").is_match(text);
    known.then(|| text.split_whitespace().take(40).collect())
}

/// The number of jobs that a totals line counts, and whether those are the ones listed.
fn total(text: &str) -> Option<(usize, bool)> {
    if text == "All queues are empty" {
        return Some((0, true));
    }
    let found = pattern!(r"^(?:Total for ([^:]+): )?([0-9]+) jobs?; [0-9].*(held|suspended)$").captures(text)?;
    Some((found[2].parse().ok()?, found.get(1).is_none_or(|of| of.as_str() == "query")))
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    let (mut layout, mut schedd, mut rows, mut awaits_total) = (None::<Vec<&str>>, "", 0, None::<&Line>);
    let lacks_total = |last: Option<&Line>, sheet: &mut Sheet| {
        last.into_iter().for_each(|last| sheet.may_lack(last, "No totals follow, so more jobs may be missing."));
    };
    for line in lines {
        let text = line.without_remark();
        if line.command.is_some() {
            lacks_total(awaits_total.take(), sheet);
            (layout, schedd, rows) = (None, "", 0);
        }
        if let Some(name) = banner(text) {
            schedd = name;
        } else if let Some(names) = heading(text) {
            lacks_total(awaits_total, sheet);
            awaits_total = (names.contains(&"ST") || names.contains(&"BATCH_NAME")).then_some(line);
            (layout, rows) = (Some(names), 0);
        } else if let Some((jobs, listed)) = total(text) {
            // A batch is many jobs, and older releases count the whole queue under the other tables.
            let comparable = listed && layout.as_ref().is_some_and(|names| names.contains(&"ST"));
            sheet.footer(line, if comparable { jobs } else { 0 }, rows);
            awaits_total = None;
        } else if let Some(row) = layout.as_ref().map_or_else(|| usual_row(text), |names| row(names, text)) {
            rows += 1;
            awaits_total = awaits_total.and(Some(line));
            add(line, &row, schedd, sheet);
        } else {
            sheet.skip([line], "It does not fit the columns of condor_q.");
        }
    }
    lacks_total(awaits_total, sheet);
    sheet.noun =
        if sheet.records.iter().any(|record| record.values.contains_key("batch_name")) { "row" } else { "job" };
}

fn usual_row(text: &str) -> Option<Row<'_>> {
    let row = USUAL.iter().find_map(|names| row(names, text))?;
    // A row that is cut after its run time is not a held job.
    (!row.iter().any(|(name, cell)| name == "reason" && minutes(Cells(cell).peek(0)).is_some())).then_some(row)
}

fn row<'a>(names: &[&str], text: &'a str) -> Option<Row<'a>> {
    let (mut cells, mut row) = (Cells(text), Row::new());
    let is_day = |word: &str| word.split_once('/').is_some_and(|(month, day)| is_number(month) && is_number(day));
    let is_date = |cells: Cells<'_>, at: usize| is_day(cells.peek(at)) && cells.peek(at + 1).contains(':');
    for (at, &name) in names.iter().enumerate() {
        let cell = match name {
            "SUBMITTED" | "HELD_SINCE" if is_date(cells, 0) => cells.take(2),
            "SUBMITTED" | "HELD_SINCE" if cells.peek(0) != "???" => return None,
            _ if at + 1 == names.len() => cells.rest(),
            "BATCH_NAME" => cells.take((0..20).find(|&words| is_date(cells, words))?),
            // `-grid` shows no status before the remote site has the job.
            "STATUS" if cells.peek(0).contains("->") => "",
            "CODE/SUB" if cells.peek(0).ends_with('/') => cells.take(2),
            _ if ["B", "KB", "MB", "GB", "TB", "B/s", "KB/s", "MB/s"].contains(&cells.peek(1)) => cells.take(2),
            _ => cells.take(1),
        };
        let sound = match name {
            "ID" => cell.split_once('.').is_some_and(|(cluster, process)| is_number(cluster) && is_number(process)),
            "RUN_TIME" | "CPU_USAGE" | "CPU_TIME" => minutes(cell).is_some() || cell.contains("??"),
            "ST" => (1..=2).contains(&cell.len()) && !is_number(cell),
            "PRI" | "SIZE" => cell.parse::<f64>().is_ok(),
            "CODE/SUB" => pattern!("^[0-9]+/ *-?[0-9]+$").is_match(cell),
            "DONE" | "RUN" | "IDLE" | "HOLD" | "TOTAL" => cell == "_" || is_number(cell),
            "JOB_IDS" => pattern!(r"^[0-9]+\.[0-9]+([-, .0-9]*[0-9])?$").is_match(cell),
            "HOST(S)" => cell.len() > 2 && !pattern!(r"^[A-Z<>]q? ").is_match(cell),
            "STATUS" => !cell.contains(char::is_lowercase),
            "EXECUTABLE" => !cell.is_empty() && cell.split_whitespace().count() < 3,
            _ => true,
        };
        if !sound {
            return None;
        }
        row.push((key(name), cell));
    }
    Some(row)
}

fn key(name: &str) -> String {
    match name {
        "ST" | "STATUS" => "state",
        "PRI" => "priority",
        "SIZE" => "size_mb",
        "CMD" | "EXECUTABLE" => "command",
        "HOST(S)" => "host",
        "HOLD_REASON" => "reason",
        "OWNER/NODENAME" => "owner",
        "CODE/SUB" => "code",
        "GRID->MANAGER" => "manager",
        other => return other.to_lowercase(),
    }
    .into()
}

/// `D+HH:MM:SS`.
fn minutes(text: &str) -> Option<i64> {
    text.contains('+').then(|| words::parse_clock(&text.replace('+', ":")))?.map(|length| length.num_minutes())
}

fn add(line: &Line, row: &Row<'_>, schedd: &str, sheet: &mut Sheet) {
    let has = |wanted: &str| row.iter().find(|(name, _)| name == wanted).map(|(_, cell)| *cell);
    let cell = |wanted: &str| has(wanted).unwrap_or_default();
    // `-dag` draws a tree in the owner's column.
    let owner = cell("owner").trim_start_matches(['|', '-', '+']);
    let mut record = Record::at(line);
    for (name, text) in row {
        record = match (name.as_str(), *text) {
            ("owner", _) => record.with(name, owner),
            (_, "_") => record.printed(name, ""),
            _ => record.printed(name, text),
        };
    }
    let node = has("run_time").and(has("host")).and_then(|slot| slot.rsplit('@').next());
    let ends =
        has("job_ids").map(|ids| Vec::from_iter(pattern!(r"[0-9]+\.[0-9]+").find_iter(ids).map(|id| id.as_str())));
    record = record.with("attributes", serde_json::json!({"schedd": schedd, "node": node, "first_and_last": ends}));

    let (id, checks) = (cell("id"), Checks::default());
    let of_job = |finding: Finding, next: &str| (Finding { job: Some(id.into()), ..finding }, next.to_owned());
    let is_long = minutes(cell("run_time")).is_some_and(|minutes| minutes as u64 * 60 > checks.long_job.as_secs());
    let finding = if let Ok(count @ 1..) = cell("hold").parse() {
        let symptom = format!("{} of {owner} held in {}", words::count(count, "job"), cell("batch_name"));
        Some((Finding::new(kind::HELD_JOBS, &symptom, &symptom), "`condor_q -hold` shows the reasons.".into()))
    } else if ["H", "HELD"].contains(&cell("state")) || has("held_since").is_some() {
        let mut ad = Ad::default();
        ad.set([("Owner", owner.into()), ("HoldReason", cell("reason").into())]);
        let codes = cell("code").split('/').map(|code| serde_json::json!(code.trim().parse::<u64>().ok()));
        ad.set(["HoldReasonCode", "HoldReasonSubCode"].into_iter().zip(codes));
        held(Some(id), ad)
    } else if cell("state") == "X" {
        let next = "If it stays in X, its worker is out of reach. Look at the worker before you use `condor_rm -forcex`: \
                    that clears the queue, but leaves the processes running.";
        Some(of_job(Finding::new(kind::JOB, "X", "removed, but still in the queue (X)"), next))
    } else if is_long && (node.is_some() || cell("state") == "R") {
        let place = node.map(|node| format!(" on {node}")).unwrap_or_default();
        let finding = Finding::new(kind::LONG_JOB, &place, format!("running for more than a day{place}"));
        let next = "That may be normal. If the worker's load is high, check whether the output still grows, and look \
                    for state D in `ps faux`. Save both before `condor_rm`, which deletes the job's files.";
        Some(of_job(Finding { severity: Severity::Low, node: node.map(str::to_owned), ..finding }, next))
    } else {
        None
    };
    sheet.add(record, finding);
}
