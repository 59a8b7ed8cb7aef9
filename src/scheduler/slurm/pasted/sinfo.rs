//! `sinfo` without reasons: plain, `-N`, `-l`, or another layout with states and nodes.

use super::{super::nodes, reasons};
use crate::cluster::{
    Host,
    pasted::{Format, Line, Record, Sheet, columns},
};

pub const FORMAT: Format = Format {
    kind: "sinfo",
    command: "sinfo",
    begins: |lines| is_heading(lines[0].text()),
    fits: reasons::FORMAT.fits,
    in_blocks: false,
    read,
};

fn is_heading(text: &str) -> bool {
    let has = |wanted: &[&str]| columns::names(text).iter().any(|name| wanted.contains(name));
    text.contains("STATE") && has(&["NODELIST", "HOSTNAMES"]) && has(&["STATE", "STATECOMPLETE"]) && !has(&["JOBID"])
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "row";
    // A partition without nodes has no list.
    let is_empty = |line: &Line| line.text().ends_with(" n/a") || (FORMAT.fits)(line.text());
    let lines = Vec::from_iter(lines.iter().filter(|line| !is_empty(line)).cloned());
    columns::read(&lines, sheet, is_heading, &[], |line, row, sheet| {
        let names = sheet.expand(row.get(&["NODELIST", "HOSTNAMES"]), 0).ok()?;
        names.iter().try_for_each(|name| name.parse::<Host>().map(drop)).ok()?;
        let state = row.get(&["STATE", "STATECOMPLETE"]);
        let flags = reasons::flags(state, "");
        let findings = names.iter().flat_map(|name| {
            super::diagnose(&nodes::described(name, |key| (key == "State").then_some(flags.as_str()), None))
        });
        let findings = findings.map(|(finding, next)| match next.starts_with(super::ASK_WHO) {
            true => (finding, "`sinfo -R` shows who took it out, and why.".into()),
            false => (finding, next),
        });
        let record = Record::at(line).with("nodes", &names).printed("state", state);
        let record = record.printed("partition", row.get(&["PARTITION"]).trim_end_matches('*'));
        sheet.add(record.attributes(row.0), findings);
        Some(())
    });
}
