//! A job's event log. Only what has last become of each job counts.

use indexmap::IndexMap;

use super::super::{Ad, history, queue::LOCAL};
use crate::cluster::{
    Finding, kind,
    pasted::{Format, Line, Record, Sheet, pattern},
    words,
};

pub const FORMAT: Format = Format {
    kind: "condor-event-log",
    command: "an HTCondor job's event log",
    begins: |lines| event(&lines[0]).is_some(),
    fits: |_| false,
    in_blocks: false,
    read,
};

/// Its code, cluster and process.
fn event(line: &Line) -> Option<[u64; 3]> {
    let found = pattern!(r"^(0[0-9]{2}) \(([0-9]+)\.([0-9]+)\.[0-9]+\) [0-9]").captures(line.text())?;
    Some([found[1].parse().ok()?, found[2].parse().ok()?, found[3].parse().ok()?])
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    (sheet.noun, sheet.has_dots) = ("event", true);
    let mut last = IndexMap::new();
    for block in lines.chunk_by(|_, next| event(next).is_none()) {
        let Some([code, cluster, process]) = event(&block[0]) else { continue };
        let (id, what) = (format!("{cluster}.{process}"), block[0].text().split_once(") ").unwrap_or_default().1);
        sheet
            .records
            .push(Record::at(&block[0]).with("id", &id).with("code", code).with("text", words::shorten(what, 200)));
        // The others tell of sizes, transfers and changed ads.
        if [1, 2, 4, 5, 7, 9, 12, 13, 22, 23, 24].contains(&code) {
            last.insert(id.clone(), finding(code, (cluster, process), &id, block));
        }
    }
    sheet.findings.extend(last.into_values().flatten());
}

fn finding(code: u64, (cluster, process): (u64, u64), id: &str, block: &[Line]) -> Option<(Finding, String)> {
    let (text, said) = (Vec::from_iter(block.iter().map(Line::text)).join("\n"), block.get(1).map_or("", Line::text));
    let number = |pattern: &regex::Regex| pattern.captures(&text).and_then(|found| found[1].parse::<u64>().ok());
    let mut ad = Ad::default();
    let mut set = |name, value: Option<serde_json::Value>| ad.set(value.map(|value| (name, value)));
    let other = |what: &str, next: &str| {
        let symptom = words::shorten(&format!("{what}: {said}"), 200);
        Some((Finding::new(kind::JOB, what, symptom).of_job(id), next.into()))
    };
    match code {
        12 => {
            set("HoldReason", Some(said.into()));
            set("HoldReasonCode", number(pattern!(r"(?m)^Code ([0-9]+)")).map(Into::into));
            set("HoldReasonSubCode", number(pattern!(r"Subcode ([0-9]+)")).map(Into::into));
            super::held(Some(id), ad)
        }
        5 | 9 => {
            let signal = number(pattern!(r"\(signal ([0-9]+)"));
            set("ExitCode", number(pattern!(r"return value ([0-9]+)")).map(Into::into));
            set("ExitSignal", signal.map(Into::into));
            let status = if code == 5 { 4 } else { 3 };
            ad.set([
                ("JobStatus", status.into()),
                ("ExitBySignal", signal.is_some().into()),
                ("RemoveReason", said.into()),
            ]);
            ad.set([("ClusterId", cluster.into()), ("ProcId", process.into()), ("Owner", "unknown".into())]);
            history::attempt(LOCAL, &ad)?.finding()
        }
        2 | 7 => other("could not be run", "If that repeats on one worker, read its StarterLog."),
        4 => other("was evicted", "It starts again by itself. The worker's StartLog says why it was evicted."),
        22 | 24 => other(
            "lost touch with its worker",
            "Check whether that worker is up. The job starts again once its lease has ended.",
        ),
        _ => None,
    }
}
