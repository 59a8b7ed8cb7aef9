//! The output of Torque and Maui as people paste it.

mod jobs;
mod nodes;
mod showres;

use super::records::{self, Record};
use crate::cluster::pasted::{Format, Line, Sheet, pattern, xml};

pub const FORMATS: &[Format] = &[nodes::TEXT, nodes::XML, jobs::TEXT, jobs::XML, showres::FORMAT];

fn is_attribute(line: &Line) -> bool {
    pattern!(r"^[A-Za-z][A-Za-z0-9_.-]* =( |$)").is_match(line.text())
}

fn is_xml_frame(text: &str) -> bool {
    text == "<Data>" || xml::is_declaration(text)
}

/// Gives a block the indentation that Torque printed, which mail and web pages change, and parses it.
fn text_record(block: &[Line], heading: &str, sheet: &mut Sheet) -> Record {
    let (mut text, mut previous) = (block[0].text().to_owned(), None::<(&Line, usize)>);
    for line in &block[1..] {
        let wraps = previous.is_some_and(|(before, indent)| match is_attribute(line) {
            true => line.indent() > indent + 2,
            false => {
                let full = before.text().len() >= 60 || before.text().ends_with(',');
                line.indent() > indent || full && !line.after_gap
            }
        });
        // Editors add spaces at the end of a line far more often than Torque wraps after one.
        let raw = line.raw.trim_end();
        if let (Some((_, indent)), true) = (previous, wraps) {
            text.extend(["\n\t", raw.split_once('\t').map_or(line.text(), |(_, rest)| rest)]);
            previous = Some((line, indent));
        } else if is_attribute(line) {
            text.extend(["\n    ", line.text()]);
            previous = Some((line, line.indent()));
        } else {
            sheet.skip([line], "It is not an attribute.");
            previous = None;
        }
    }
    records::from_text(&text, heading).pop().unwrap_or_default()
}

fn xml_records(
    lines: &[Line],
    name: &str,
    sheet: &mut Sheet,
    add: fn(Record, &Line, &mut Sheet) -> Result<(), String>,
) {
    xml::elements(lines, "Data", &[name], sheet, |element, line, sheet| {
        add(records::parse(&format!("<Data>{element}</Data>"), "")?.pop().unwrap_or_default(), line, sheet)
    });
}
