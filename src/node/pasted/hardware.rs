//! nvidia-smi, ibstat, smartctl and ipmitool.

use crate::{
    cluster::{
        health::{Judge, Part, Sight, Topic},
        pasted::{Format, Line, Record, Sheet, pattern},
    },
    node::health::{bmc, disks, gpus, ports},
};

pub const GPU_TABLE: Format = Format {
    kind: "nvidia-smi",
    command: "nvidia-smi",
    begins: |lines| {
        let table = pattern!(r"^\| *(NVIDIA-SMI |GPU +Name )|^\| +[0-9]+ .*\| *[0-9A-F]{8}:[0-9A-F:.]{7} ");
        gpus::is_complaint(lines[0].text()) || table.is_match(lines[0].text())
    },
    fits: |text| {
        gpus::is_complaint(text)
            || pattern!(r"^(\|.*\||\+[-=+]+|[A-Z][a-z]{2} [A-Z][a-z]{2} +[0-9]+ [0-9:]{8} [0-9]{4})$").is_match(text)
    },
    in_blocks: false,
    read: |lines, sheet| read_gpus(gpus::Report::parse(numbered(lines)), lines, sheet),
};

pub const GPU_QUERY: Format = Format {
    kind: "nvidia-smi-q",
    command: "nvidia-smi -q",
    begins: |lines| {
        let start = pattern!(
            r"^(=+ ?NVSMI LOG ?=+|Attached GPUs +: .*|GPU [0-9A-F]{4,8}:[0-9A-F:.]{7}|Remapped Rows|ECC Errors|Retired Pages)$"
        );
        start.is_match(lines[0].text())
    },
    fits: |text| {
        gpus::is_complaint(text)
            || pattern!(r"^([A-Z][\w ./-]{1,50}  : |GPU [0-9A-F]{4,8}:|Remapped Rows$|ECC Errors$|Retired Pages$)")
                .is_match(text)
    },
    in_blocks: false,
    read: |lines, sheet| read_gpus(gpus::Report::parse(numbered(lines)), lines, sheet),
};

pub const GPU_CSV: Format = Format {
    kind: "nvidia-smi-csv",
    command: "nvidia-smi --query-gpu=… --format=csv",
    begins: |lines| gpus::is_csv_heading(lines[0].text()),
    fits: gpus::is_complaint,
    in_blocks: false,
    read: |lines, sheet| read_gpus(gpus::Report::parse_csv(numbered(lines)), lines, sheet),
};

pub const IBSTAT: Format = Format {
    kind: "ibstat",
    command: "ibstat",
    begins: |lines| pattern!(r"^CA:? '[^']+'$").is_match(lines[0].text()),
    fits: |text| pattern!(r"^(Port [0-9]+:$|(State|Physical state|Rate|Link layer): )").is_match(text),
    in_blocks: false,
    read: read_ports,
};

pub const SMART: Format = Format {
    kind: "smartctl-json",
    command: "smartctl --json",
    begins: |lines| {
        let own = pattern!(r#""(json_format_version|smartctl|smart_status|nvme_smart_health_information_log)""#);
        lines[0].text().starts_with('{') && lines.iter().take(3).any(|line| own.is_match(line.text()))
    },
    fits: |text| pattern!(r#"^("[a-z_0-9]+": |[\]{}],?$)"#).is_match(text),
    in_blocks: false,
    read: read_disks,
};

pub const EVENT_LOG: Format = Format {
    kind: "ipmitool-sel",
    command: "ipmitool sel elist",
    begins: |lines| bmc::is_event(lines[0].text()),
    fits: bmc::is_event,
    in_blocks: false,
    read: read_events,
};

fn numbered(lines: &[Line]) -> impl Iterator<Item = (usize, &str)> {
    lines.iter().map(|line| (line.number, line.raw.as_str()))
}

fn line_at(lines: &[Line], number: usize) -> &Line {
    &lines[lines.partition_point(|line| line.number < number).min(lines.len() - 1)]
}

fn record(lines: &[Line], number: usize, part: &Part) -> Record {
    let record = Record::at(line_at(lines, number)).with("name", &part.name).with("model", &part.model);
    record.with("serial", &part.serial).with("version", &part.version)
}

/// Marks the records of the parts that have a verdict.
fn judge(sheet: &mut Sheet, show: impl FnOnce(&mut Judge<'_>)) {
    let mut judge = Judge::new(&sheet.rules);
    show(&mut judge);
    let verdicts = judge.verdicts();
    let named = std::collections::HashSet::<_>::from_iter(verdicts.iter().map(|verdict| verdict.part.name.as_str()));
    for record in &mut sheet.records {
        record.marked =
            record.values.get("name").and_then(|name| name.as_str()).is_some_and(|name| named.contains(name));
    }
    sheet.verdicts.extend(verdicts.into_iter().map(|verdict| (None, verdict)));
}

fn read_gpus(report: gpus::Report, lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "GPU";
    sheet.records.extend(report.gpus.iter().map(|gpu| record(lines, gpu.line, &gpu.part)));
    report
        .misfits
        .iter()
        .for_each(|&row| sheet.lacks(line_at(lines, row), "This row does not have the fields of its heading."));
    let last = &lines[lines.len() - 1];
    if report.is_cut {
        sheet.may_lack(last, "The last GPU has no list of processes, so fields were chosen, or the rest is missing.");
    }
    if let Some(attached) = report.attached.filter(|attached| *attached > report.gpus.len()) {
        sheet.may_lack(last, format!("It counts {attached} GPUs, and shows {}.", report.gpus.len()));
    }
    judge(sheet, |judge| report.show_to(judge));
}

fn read_ports(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "port";
    let (ports, unknown) = ports::from_ibstat(numbered(lines));
    sheet.skip(
        unknown.into_iter().map(|number| line_at(lines, number)),
        "It is not a line of ibstat, which may have stopped here.",
    );
    for port in &ports {
        let record = record(lines, port.line, &port.part)
            .printed("state", &port.state)
            .printed("physical_state", &port.physical);
        sheet.records.push(record.with("rate", port.rate).printed("link_layer", &port.link_layer));
        if port.link_layer.is_empty() {
            sheet.may_lack(
                line_at(lines, port.line),
                format!("Port {} names no link layer, so it may be cut short.", port.part.name),
            );
        }
    }
    judge(sheet, |judge| {
        ports
            .iter()
            .for_each(|port| judge.see(Topic::Port, Some(&port.part), &[Sight::on_line(port.text(), port.line)]))
    });
}

fn read_disks(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "disk";
    let report = disks::Report::parse(&lines.iter().flat_map(|line| [line.text(), "\n"]).collect::<String>());
    let nth = |number: usize| &lines[number.clamp(1, lines.len()) - 1];
    sheet.records.extend(report.disks.iter().map(|disk| record(lines, nth(disk.line).number, &disk.part)));
    match report.broken_at {
        Some(number) => sheet.lacks(nth(number), "The JSON breaks off here. What came before was read."),
        None => sheet.sealed_at = nth(lines.len()).number,
    }
    report
        .silent
        .iter()
        .for_each(|(disk, why)| sheet.lacks(&lines[0], format!("{disk} does not tell its health. {why}").trim()));
    judge(sheet, |judge| report.disks.iter().for_each(|disk| judge.see(Topic::Disk, Some(&disk.part), &disk.sights)));
}

fn read_events(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "event";
    let (events, others): (Vec<_>, Vec<_>) = lines.iter().partition(|line| bmc::is_event(line.text()));
    sheet.skip(others, "It is not an event of ipmitool.");
    for line in &events {
        let cells =
            ["id", "date", "time", "sensor", "event", "direction", "reading"].into_iter().zip(line.text().split('|'));
        sheet.records.push(cells.fold(Record::at(line), |record, (name, cell)| record.with(name, cell.trim())));
    }
    let sights = Vec::from_iter(events.iter().map(|line| Sight::on_line(line.text(), line.number)));
    judge(sheet, |judge| judge.see(Topic::Bmc, None, &sights));
}
