//! The output and the log of LBNL's Node Health Check.

use crate::cluster::{
    health::Judge,
    pasted::{Format, Line, Record, Sheet, pattern},
    words,
};

pub const FORMAT: Format = Format {
    kind: "nhc",
    command: "nhc",
    begins: |lines| is_its(lines[0].text()) || pattern!(r"^NHC: +check_\w+:  .*\.$").is_match(lines[0].text()),
    fits: is_its,
    in_blocks: false,
    read,
};

fn is_its(text: &str) -> bool {
    let own = pattern!(
        r#"Health check failed: |node-mark-o(ff|n)line|Running check: +"|Node Health Check (starting|completed)|health checks failed"#
    );
    own.is_match(text) && !text.starts_with("Reason=")
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "failed check";
    let marked = pattern!(r"node-mark-offline +([A-Za-z0-9][\w.-]*) +(.*)");
    let failed = pattern!(r"(?:Health check failed|^NHC): +(.*)");
    let mut found = indexmap::IndexMap::new();
    for line in lines {
        let (node, message) = match (marked.captures(line.text()), failed.captures(line.text())) {
            (Some(marked), _) => (Some(marked[1].to_owned()), words::shorten(&marked[2], 400)),
            (_, Some(failed)) => (None, words::shorten(&failed[1], 400)),
            _ => continue,
        };
        // The line that names the node repeats the failure.
        let unnamed = node.as_ref().and_then(|_| found.swap_remove(&(None, message.clone())));
        found.entry((node, message)).or_insert(unnamed.unwrap_or(line));
    }
    for ((node, message), line) in found {
        let (check, said) =
            message.split_once(": ").filter(|(check, _)| !check.contains(' ')).unwrap_or(("", &message));
        let verdict = Judge::reason(&sheet.rules, &format!("NHC: {message}"));
        let record = Record::at(line).with("node", &node).printed("check", check).with("message", said);
        sheet.records.push(Record { marked: true, ..record });
        sheet.verdicts.extend(verdict.map(|verdict| (node, verdict)));
    }
}
