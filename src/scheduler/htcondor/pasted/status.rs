//! The tables of `condor_status`, plain and `-compact`.

use super::super::{Ad, queue::machine, slots};
use crate::cluster::{
    Checks, Finding, Host, Severity, kind,
    pasted::{Format, Line, Record, Sheet, columns, pattern},
};

pub const FORMAT: Format = Format {
    kind: "condor-status",
    command: "condor_status",
    begins: |lines| is_heading(lines[0].text()),
    fits: |_| false,
    in_blocks: false,
    read,
};

fn is_heading(text: &str) -> bool {
    pattern!(r"^(Name\s+OpSys\s+Arch\s+State|Machine\s+Platform\s+Slots)\s").is_match(text)
}

fn is_total(text: &str) -> bool {
    pattern!(r"^((Machines|Total)\s+Owner\s|(Total|\S+/\S+)(\s+[0-9]+){5,}$)").is_match(text)
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "slot";
    // Wide values run into their neighbours.
    let parted = |line: &Line| Line { raw: pattern!(r"([0-9])\[").replace(&line.raw, "$1 [").into(), ..line.clone() };
    let (lines, mut ads) = (Vec::from_iter(lines.iter().filter(|line| !is_total(line.text())).map(parted)), Vec::new());
    columns::read(&lines, sheet, is_heading, &[], |line, row, sheet| {
        let (name, state, activity) =
            (row.get(&["Name", "Machine"]), row.get(&["State", "ST"]), row.get(&["Activity"]));
        let (host, mut ad) = (machine(name).parse::<Host>().ok()?.to_string(), Ad::default());
        let number = |name| row.get(&[name]).parse::<f64>().ok();
        let load = number("CpuLoad").zip(number("Cpus")).map(|(share, cores)| share * cores);
        let is_drained = state == "Drained" || pattern!("^D[a-z]$").is_match(state);
        ad.set([
            ("Machine", host.as_str().into()),
            ("Draining", is_drained.into()),
            ("DrainReason", "condor_drain".into()),
        ]);
        ad.set([("TotalCpus", number("Cpus").into()), ("TotalLoadAvg", load.into())]);
        ads.push(ad);
        let time = row.get(&["ActvtyTime"]);
        let odd = if time.starts_with('[') {
            Some((
                kind::NODE,
                "has a clock that is ahead of this host's",
                "Set the clocks. A large difference breaks authentication.",
            ))
        } else {
            ((state, activity) == ("Claimed", "Idle") && !time.starts_with("0+00:")).then_some((
                kind::ORPHAN_SLOT,
                "has a slot that has been claimed for over an hour, and runs no job",
                "Read its StartLog, and the SchedLog of the schedd that has claimed it.",
            ))
        };
        let odd = odd.map(|(kind, symptom, next)| {
            (Finding { severity: Severity::Low, ..Finding::new(kind, symptom, symptom).on(&host) }, next.into())
        });
        let record =
            Record::at(line).with("name", name).with("host", &host).with("state", state).printed("activity", activity);
        sheet.add(record.attributes(row.0), odd);
        Some(())
    });
    let checks = Checks::default();
    for finding in slots::nodes(&ads, &checks).iter().flat_map(|node| slots::findings(node, &checks)) {
        let next = match finding.kind {
            kind::HIGH_LOAD => {
                "Run `condor_who` and `ps faux` on the worker, and look for jobs that use more cores than they asked for."
            }
            _ => {
                "`condor_status -af Machine DrainReason` says why. The defragmentation daemon drains workers as a matter of routine."
            }
        };
        sheet.findings.push((finding, next.into()));
    }
}
