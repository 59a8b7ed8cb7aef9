//! `scontrol show node`, on many lines or with `-o` on one. Indentation may be lost, so it is only a hint.

use std::collections::HashMap;

use super::super::nodes;
use crate::cluster::{
    Checks, Host, NodeState, Reason,
    pasted::{Format, Line, Record, Sheet, pattern},
};

pub const FORMAT: Format = Format {
    kind: "scontrol-show-node",
    command: "scontrol show node",
    begins,
    fits: |text| pattern!(r"^NodeName=[^ \[]*( Arch=[^ ]*)?( CoresPerSocket=[0-9]*)?$").is_match(text),
    in_blocks: true,
    read,
};

fn is_first(line: &Line) -> bool {
    line.text().starts_with("NodeName=")
}

/// slurm.conf has lines with `NodeName=` too, but none of these.
fn begins(lines: &[Line]) -> bool {
    let live = pattern!(r"(^| )(Arch|CPUAlloc|CPUTot|CPULoad|AllocMem|AvailableFeatures|CfgTRES|BootTime)=");
    let mut later = lines[1..].iter().take(3).take_while(|line| !is_first(line)).map(Line::text);
    let continued = lines[0].text().ends_with('\\');
    is_first(&lines[0])
        && (live.is_match(lines[0].text())
            || !continued && later.any(|text| live.is_match(text) || pattern!("^(State|Reason)=").is_match(text)))
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "node";
    for block in lines.chunk_by(|_, next| !is_first(next)) {
        let mut fields = fields(block, sheet);
        let Some(name) = fields.remove("NodeName").filter(|name| name.parse::<Host>().is_ok()) else {
            sheet.skip(&block[..1], "This record has no node name that can be read.");
            continue;
        };
        let written = fields.remove("Reason").filter(|text| !["", "(null)"].contains(&text.as_str()));
        let written = written.unwrap_or_default();
        // The stamp ends the first line.
        let (first, later) = written.split_at(written.find('\n').unwrap_or(written.len()));
        let (first, stamp) = nodes::split_stamp(first);
        let reason = (!written.is_empty()).then(|| Reason { text: format!("{first}{later}"), ..Reason::default() });
        let mut node = nodes::described(&name, |key| fields.get(key).map(String::as_str), reason);
        if !fields.keys().any(|key| key.ends_with("Watts")) || node.flags.is_empty() {
            sheet.incomplete(block, &name, if node.flags.is_empty() { "its State" } else { "its last fields" });
        } else if (node.closed || nodes::has_flag(&node, "DOWN")) && node.reason.is_none() {
            sheet.incomplete(block, &name, "its Reason");
        }
        // With the state left out, the reason is all there is to go by.
        if node.flags.is_empty() && node.reason.is_some() {
            (node.closed, node.state) = (true, NodeState::Drained);
        }
        let node = if node.cores > 0 { node.weighed(&Checks::default()) } else { node };
        let field = |key: &str| fields.get(key).map_or("", String::as_str);
        let record = Record::at(&block[0])
            .with("name", &name)
            .printed("state", &node.flags)
            .printed("cores", field("CPUTot"))
            .printed("cores_used", field("CPUAlloc"))
            .with("load", node.load)
            .with("memory_mb", node.memory_mb)
            .with("partitions", &node.groups)
            .with("reason", node.reason.as_ref().map(|reason| &reason.text))
            .with("reason_by", stamp.map(|(by, _)| by))
            .with("reason_at", stamp.map(|(_, at)| at));
        sheet.add(record.attributes(&fields), super::diagnose(&node));
    }
}

/// The first of a name wins, as free text comes last.
fn fields(block: &[Line], sheet: &mut Sheet) -> HashMap<String, String> {
    let (mut fields, mut free_text) = (HashMap::<String, String>::new(), None::<(&str, &Line)>);
    for line in block {
        let mut rest = line.text();
        let keyed = pattern!("^[A-Z][A-Za-z_]*=").is_match(rest);
        if let Some((key, first)) = free_text.filter(|_| !line.after_gap)
            && let Some(text) = fields.get_mut(key)
        {
            let wrapped = key == "Reason" && !keyed && !text.ends_with(']') && rest.ends_with(']');
            if wrapped || line.indent() >= first.indent() + 7 {
                text.extend([if wrapped { " " } else { "\n" }, rest]);
                continue;
            }
        }
        free_text = None;
        if !keyed {
            sheet.skip([line], "It is not a field of a node.");
            continue;
        }
        while let Some((key, after)) = rest.split_once('=') {
            let stamp = (key == "Reason").then(|| pattern!(r" \[[^ @\]]+@[^\]]*\]").find(after)).flatten();
            let from = stamp.map_or(0, |stamp| stamp.end());
            let is_free = ["Reason", "Comment", "Extra"].contains(&key);
            let next_key = match is_free && stamp.is_none() {
                true => pattern!(" (Comment|Extra|InstanceId|InstanceType|ReservationName)="),
                false => pattern!(" [A-Z][A-Za-z_]*="),
            };
            let end = next_key.find_at(after, from).map_or(after.len(), |next| next.start());
            fields.entry(key.into()).or_insert_with(|| after[..end].trim().into());
            free_text = is_free.then_some((key, line));
            rest = after[end..].trim_start();
        }
    }
    fields
}
