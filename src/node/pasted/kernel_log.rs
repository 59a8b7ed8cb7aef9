//! The kernel's log, as dmesg, the journal or syslog has it.

use indexmap::IndexMap;

use crate::cluster::{
    health::{Judge, Rules, Sight, Topic},
    pasted::{Format, Line, Record, Sheet, pattern},
};

pub const FORMAT: Format = Format {
    kind: "kernel-log",
    command: "dmesg or journalctl -k",
    begins: |lines| {
        let text = lines[0].text();
        let own = pattern!(r"^(NVRM|EDAC|mce|nfs|Lustre(Error)?|LNet(Error)?|mmfs)[: ]|\bkernel: ");
        has_kernels_stamp(text)
            || own.is_match(text)
            || (!text.starts_with("Reason=") && Rules::default().knows(Topic::Kernel, text))
    },
    fits: |text| has_kernels_stamp(text) || host_and_date(text).is_some() || text.starts_with("-- "),
    in_blocks: false,
    read,
};

fn has_kernels_stamp(text: &str) -> bool {
    pattern!(concat!(
        r"^([\w.-]+: )?(<[0-9]+>|[a-z]+ *:[a-z]+ *: )?",
        r"(\[ *[0-9]+\.[0-9]{6}\]|\[[A-Z][a-z]{2} [A-Z][a-z]{2} +[0-9]+ [0-9:]{8} [0-9]{4}\]|\[[A-Z][a-z]{2} ?[0-9]+ [0-9:]{5}\]|",
        r"\[ *\+[0-9.]+\]|[0-9-]{10}T[0-9:]{8},[0-9]{6})"
    ))
    .is_match(text)
}

/// Of a line of syslog or the journal. The host may be left out.
fn host_and_date(text: &str) -> Option<Option<&str>> {
    let start = pattern!(
        r"^(?:[A-Z][a-z]{2} +[0-9]{1,2} [0-9:.]{8,15}|[0-9-]{10}T[0-9:.+Z-]{8,}) +(?:([A-Za-z0-9][\w.-]*) +)?[\w.@/()\[\]-]+: "
    );
    Some(start.captures(text)?.get(1).map(|host| host.as_str()))
}

/// From syslog, or as clush and pdsh print it.
fn host(text: &str) -> Option<&str> {
    let fanned = pattern!(r"^([A-Za-z][\w.-]*[0-9][\w.-]*): (?:\[|[A-Z][a-z]{2} )")
        .captures(text)
        .and_then(|found| found.get(1));
    host_and_date(text).flatten().or(fanned.map(|host| host.as_str()))
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "finding";
    let (mut by_host, mut current) = (IndexMap::<_, Vec<_>>::new(), None);
    for line in lines {
        current = host(line.text()).or(current.filter(|_| line.command.is_none()));
        by_host.entry(current).or_default().push(Sight::on_line(line.text(), line.number));
    }
    let first = pattern!(r"^\[ *([0-9]+)\.").captures(lines[0].text()).and_then(|found| found[1].parse::<u64>().ok());
    if first.is_some_and(|seconds| seconds > 30) {
        sheet.may_lack(&lines[0], "It begins after the boot. It is an excerpt, or the ring buffer has wrapped.");
    }
    let rules = sheet.rules.clone();
    for (host, sights) in by_host {
        let mut judge = Judge::new(&rules);
        judge.see(Topic::Kernel, None, &sights);
        for verdict in judge.verdicts() {
            let worst = &verdict.faults[0];
            let record = Record { line: worst.line, marked: verdict.action().is_unfit(), ..Record::at(&lines[0]) };
            let record = record.with("host", host).with("part", verdict.part.title()).with("action", verdict.action());
            sheet.records.push(record.with("found", Vec::from_iter(verdict.faults.iter().map(|fault| fault.clause()))));
            sheet.verdicts.push((host.map(Into::into), verdict));
        }
    }
}
