//! `pbsnodes`: in full, as XML, or as the short list of `-l`. PBS Pro's form is read too.

use super::super::{nodes, records};
use crate::cluster::{
    Checks, Host, kind,
    pasted::{Format, Line, Record, Sheet, pattern},
};

pub const TEXT: Format = Format {
    kind: "pbsnodes",
    command: "pbsnodes",
    // Within another table, such as one of sinfo, a row may look like that of the short list.
    begins: |lines| is_heading(lines) || (lines[0].number == 1 || lines[0].after_gap) && short_row(&lines[0]).is_some(),
    fits: |_| false,
    in_blocks: true,
    read,
};

pub const XML: Format = Format {
    kind: "pbsnodes-xml",
    command: "pbsnodes -x",
    begins: |lines| pattern!(r"^(<\?xml[^>]*> *)?(<Data> *)?<Node>").is_match(lines[0].text()),
    fits: super::is_xml_frame,
    in_blocks: false,
    read: |lines, sheet| {
        sheet.noun = "node";
        super::xml_records(lines, "Node", sheet, add);
    },
};

fn is_heading(lines: &[Line]) -> bool {
    let first = pattern!(r"^(state|Mom|Host|np|ntype) = ");
    matches!(lines, [name, next, ..] if first.is_match(next.text()) && is_name(name.text()))
}

/// PBS Pro calls the parts of a machine `host[0]`.
fn is_name(text: &str) -> bool {
    text.replace(['[', ']'], "").parse::<Host>().is_ok()
}

fn short_row(line: &Line) -> Option<records::Record> {
    let row = pattern!(concat!(
        r"^([A-Za-z0-9][A-Za-z0-9._-]*)(?:  +|\t)",
        r"((?:down|offline|state-unknown|free|job-exclusive|busy|reserve)(?:,[A-Za-z-]+)*)(?:\s+(.*))?$"
    ));
    let found = row.captures(line.text())?;
    let cells = ["name", "state", "note"].into_iter().zip(found.iter().skip(1));
    Some(cells.filter_map(|(name, cell)| Some((name.into(), cell?.as_str().into()))).collect())
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "node";
    let starts = (0..lines.len()).filter(|&at| at == 0 || is_heading(&lines[at..]) || short_row(&lines[at]).is_some());
    for span in Vec::from_iter(starts.chain([lines.len()])).windows(2) {
        let block = &lines[span[0]..span[1]];
        let record = if is_heading(block) {
            let record = super::text_record(block, "name", sheet);
            if record.get("ntype").is_empty() {
                sheet.incomplete(block, record.get("name"), "its ntype");
            }
            record
        } else {
            sheet.skip(&block[1..], "It is not part of a node's record.");
            short_row(&block[0]).unwrap_or_default()
        };
        if let Err(why) = add(record, &block[0], sheet) {
            sheet.skip(&block[..1], &format!("This node cannot be read: {why}."));
        }
    }
}

fn add(printed: records::Record, line: &Line, sheet: &mut Sheet) -> Result<(), String> {
    let first = |names: &[&str]| names.iter().map(|name| printed.get(name)).find(|value| !value.is_empty());
    let cores = first(&["np", "resources_available.ncpus", "pcpus"]);
    // PBS Pro writes `job/core` where Torque writes `core/job`.
    let jobs = pattern!(r"([0-9][^ ,/]*\.[^ ,/]+)/([0-9]+)(,|$)").replace_all(printed.get("jobs"), "$2/$1$3");
    let mut record = printed.clone();
    record.set("np", cores.unwrap_or("0"));
    record.set("note", first(&["note", "comment"]).unwrap_or_default());
    record.set("jobs", &jobs);
    let entry = nodes::entry(&record).filter(|entry| is_name(&entry.node.name));
    let entry = entry.ok_or("it lacks a name, a state or a number of cores")?;
    let checks = Checks::default();
    let node = if cores.is_some() { entry.node.weighed(&checks) } else { entry.node };
    // Neither a list of states nor PBS Pro shows the last report.
    let lacks_a_report = !printed.get("np").is_empty() && printed.get("status").is_empty();
    let finding = nodes::judge(&node, lacks_a_report, &checks).into_iter().next().map(|finding| {
        let next = match finding.kind {
            kind::NOT_RESPONDING => {
                "Check whether the node answers ping and SSH, then read the log of its pbs_mom. Jobs on a dead node \
                 still show as running, and may end with status 0."
            }
            kind::HIGH_LOAD => "Run `ps faux` on the node, and look for processes in state D or outside any job.",
            _ => {
                "Ask whoever took it offline. Once the cause is mended, `pbsnodes -N \"\" -c NODE` returns it. Then \
                 look for deferred jobs with `showq -b`."
            }
        };
        (finding, next.into())
    });
    let record = Record::at(line)
        .with("name", &node.name)
        .printed("state", printed.get("state"))
        .printed("cores", cores.unwrap_or_default())
        .with("cores_used", cores.map(|_| node.cores_used))
        .with("load", node.load)
        .with("memory_mb", node.memory_mb)
        .with("properties", &node.groups)
        .with("jobs", &entry.jobs)
        .with("reason", node.reason.as_ref().map(|reason| &reason.text));
    sheet.add(record.attributes(printed.all()), finding);
    Ok(())
}
