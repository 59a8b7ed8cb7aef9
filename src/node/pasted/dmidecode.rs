//! `dmidecode --type 17`, or a whole dump, of which only the memory devices count.

use indexmap::IndexMap;

use super::super::memory::megabytes;
use crate::cluster::pasted::{Format, Line, Record, Sheet, pattern};

pub const FORMAT: Format = Format {
    kind: "dmidecode-17",
    command: "dmidecode --type 17",
    begins: |lines| is_handle(&lines[0]) || is_device(&lines[0]),
    fits: is_preamble,
    in_blocks: true,
    read,
};

fn is_handle(line: &Line) -> bool {
    pattern!("^Handle 0x[0-9A-Fa-f]+(, DMI type|$)").is_match(line.text())
}

fn is_device(line: &Line) -> bool {
    line.text() == "Memory Device"
}

fn is_preamble(text: &str) -> bool {
    pattern!(concat!(
        "^(# (dmidecode|SMBIOS|fully supported)|(Getting|Reading) SMBIOS|Scanning /dev/mem|(SMBIOS|Legacy DMI) .* present|",
        "[0-9]+ structures occupying|Table at 0x)"
    ))
    .is_match(text)
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "filled memory slot";
    let lines: Vec<_> = lines.iter().filter(|line| !is_preamble(line.text())).cloned().collect();
    // `--quiet` prints no handles.
    let begins = |before: &Line, line: &Line| {
        is_handle(line) || is_device(line) && !is_handle(before) && !before.text().starts_with("DMI type")
    };
    for block in lines.chunk_by(|before, line| !begins(before, line)) {
        match block.iter().position(is_device) {
            Some(title) => device(&block[title..], sheet),
            None if block[0].text().contains("DMI type 17,") => {
                sheet.skip(block, "This memory device lacks its title.")
            }
            None => {
                let loose =
                    |line: &&Line| line.after_gap && line.indent() <= block[0].indent() && !line.text().contains(':');
                sheet.skip(block.iter().skip(2).filter(loose), "It is not part of a DMI entry.");
            }
        }
    }
}

fn device(block: &[Line], sheet: &mut Sheet) {
    let mut fields = IndexMap::new();
    for line in &block[1..] {
        match line.text().split_once(':') {
            Some((name, value)) if !fields.contains_key(name) => drop(fields.insert(name, value.trim())),
            _ => sheet.skip([line], "It is not a field of the memory device above it."),
        }
    }
    let field = |name: &str| fields.get(name).copied().unwrap_or_default();
    let size = match (megabytes(field("Size")), field("Size")) {
        (Some(0), _) | (_, "No Module Installed" | "Not Installed") => return,
        (None, size) if size != "Unknown" && !size.to_lowercase().ends_with(" kb") => {
            return sheet.skip(&block[..1], "This memory device has no size that can be read.");
        }
        (size, _) => size,
    };
    if !fields.contains_key("Type Detail") {
        sheet.incomplete(block, "This memory device", "its last fields");
    }
    let record = Record::at(&block[0])
        .with("slot", field("Locator"))
        .printed("bank", field("Bank Locator"))
        .with("memory_mb", size)
        .printed("type", field("Type"))
        .printed("speed", field("Speed"))
        .printed("manufacturer", field("Manufacturer"))
        .printed("part_number", field("Part Number"))
        .printed("serial_number", field("Serial Number"));
    sheet.add(record.attributes(fields), None);
}
