//! `qhost`.

use super::super::GridEngine;
use crate::cluster::{
    Checks, Finding, Host, Node, NodeState, Scheduler,
    pasted::{Format, Line, Record, Sheet, columns, pattern},
    words,
};

pub const FORMAT: Format = Format {
    kind: "qhost",
    command: "qhost",
    begins: |lines| is_heading(lines[0].text()),
    // The rows that -q and -j add would pass for those of qstat.
    fits: |text| {
        is_heading(text)
            || text.starts_with("job-ID ")
            || pattern!(r"^[0-9]+ +[0-9.]+ .* (MASTER|SLAVE)\b").is_match(text)
    },
    in_blocks: false,
    read,
};

fn is_heading(text: &str) -> bool {
    pattern!(r"^HOSTNAME\s+ARCH\s+N(CPU|PROC)\s").is_match(text)
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "host";
    let checks = Checks::default();
    columns::read(lines, sheet, is_heading, &[], |line, row, sheet| {
        let name = row.get(&["HOSTNAME"]).parse::<Host>().ok()?.to_string();
        if name == "global" {
            return Some(());
        }
        let (cores, load) = (row.get(&["NCPU", "NPROC"]), row.get(&["LOAD", "NLOAD"]));
        // Univa's releases print the load for each core.
        let factor = if row.get(&["NLOAD"]).is_empty() { 1.0 } else { cores.parse().unwrap_or(1.0) };
        let state = if load == "-" { NodeState::NotResponding } else { NodeState::Busy };
        let load = load.replace(',', ".").parse::<f64>().ok().map(|load| load * factor);
        let node =
            Node { name, state, load, cores: cores.parse().unwrap_or_default(), ..Node::default() }.weighed(&checks);
        let findings = GridEngine.findings(&node, &checks).into_iter().chain(Finding::high_load(&node, &checks));
        let record = Record::at(line).with("name", &node.name).printed("cores", cores).with("load", load);
        let record = record.with("memory_mb", words::parse_megabytes(row.get(&["MEMTOT"])));
        sheet.add(
            record.attributes(row.0),
            findings.map(|finding| (finding.clone(), super::advice(finding.kind).into())),
        );
        Some(())
    });
}
