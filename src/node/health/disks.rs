//! `smartctl --json`.

use serde_json::Value;

use super::{Device, value};
use crate::cluster::health::{Part, PartKind, Sight};

#[derive(Default)]
pub struct Report {
    pub disks: Vec<Device>,
    /// Each disk that did not tell its health, with what smartctl said.
    pub silent: Vec<(String, String)>,
    /// The text stops inside a document, or goes on with something else at this line.
    pub broken_at: Option<usize>,
}

impl Report {
    pub fn parse(text: &str) -> Self {
        let (mut report, mut documents) = (Self::default(), serde_json::Deserializer::from_str(text).into_iter());
        let (mut line, mut counted) = (1, 0);
        loop {
            let start = text.len() - text[documents.byte_offset()..].trim_start().len();
            line += text[counted..start].matches('\n').count();
            counted = start;
            match documents.next() {
                Some(Ok(document)) => report.add(&document, line),
                Some(Err(error)) => {
                    let whole_lines = text[start..].split_inclusive('\n').take((error.line() + 1).saturating_sub(line));
                    let end = start + whole_lines.map(str::len).sum::<usize>();
                    closed(&text[start..end]).iter().for_each(|document| report.add(document, line));
                    return Self { broken_at: Some(error.line()), ..report };
                }
                None => return report,
            }
        }
    }

    fn add(&mut self, disk: &Value, line: usize) {
        let at = |pointer: &str| disk.pointer(pointer).unwrap_or(&Value::Null);
        let text = |pointers: &[&str]| pointers.iter().find_map(|pointer| value(at(pointer).as_str()?));
        let mut name = text(&["/device/name"]).or_else(|| value(at("/smartctl/argv").as_array()?.last()?.as_str()?));
        // Several disks behind one controller share a name.
        if let (Some(name), Some(kind)) = (&mut name, text(&["/device/type"]).filter(|kind| kind.contains(','))) {
            *name += &format!(" ({kind})");
        }
        let part = Part {
            model: text(&["/model_name", "/scsi_model_name"]),
            serial: text(&["/serial_number"]),
            version: text(&["/firmware_version", "/scsi_revision"]),
            ..Part::new(PartKind::Disk, &name.unwrap_or_default())
        };
        let (mut lines, log) = (Vec::new(), at("/nvme_smart_health_information_log"));
        match (log["critical_warning"].as_u64(), at("/smart_status/passed").as_bool()) {
            (Some(bits @ 1..), _) => lines.push(format!(
                "critical_warning: {bits:#04x}, percentage_used: {}, media_errors: {}",
                log["percentage_used"], log["media_errors"]
            )),
            (_, Some(passed)) => lines.push(format!("smart_status.passed: {passed}")),
            (_, None) => self.silent.push((part.title(), text(&["/smartctl/messages/0/string"]).unwrap_or_default())),
        }
        for attribute in at("/ata_smart_attributes/table").as_array().into_iter().flatten() {
            let word = |name: &str| attribute[name].as_str().unwrap_or_default().replace(' ', "_");
            // Some makers keep other figures in the high bytes of the raw value.
            let printed =
                attribute["raw"]["string"].as_str().and_then(|raw| raw.split(' ').next()?.parse::<u64>().ok());
            if let Some(raw) = printed.or(attribute["raw"]["value"].as_u64()) {
                lines.push(format!(
                    "attribute {} {}: {raw}, when_failed: {}",
                    attribute["id"],
                    word("name"),
                    word("when_failed")
                ));
            }
        }
        for (name, pointer) in [
            ("media_errors", "/nvme_smart_health_information_log/media_errors"),
            ("percentage_used", "/nvme_smart_health_information_log/percentage_used"),
            ("scsi_grown_defect_list", "/scsi_grown_defect_list"),
            ("read.total_uncorrected_errors", "/scsi_error_counter_log/read/total_uncorrected_errors"),
            ("write.total_uncorrected_errors", "/scsi_error_counter_log/write/total_uncorrected_errors"),
            ("self_test.passed", "/ata_smart_data/self_test/status/passed"),
        ] {
            lines.extend(disk.pointer(pointer).map(|found| format!("{name}: {found}")));
        }
        self.disks.push(Device {
            part,
            line,
            sights: lines.into_iter().map(|text| Sight::on_line(text, line)).collect(),
        });
    }
}

/// A document that stops halfway, up to its last whole value.
fn closed(start: &str) -> Option<Value> {
    let (mut open, mut whole) = (String::new(), None);
    for token in crate::cluster::pasted::pattern!(r#"(?s)"(?:[^"\\]|\\.)*"?|[\[\]{},]"#).find_iter(start) {
        match token.as_str() {
            "{" => open.push('}'),
            "[" => open.push(']'),
            "}" | "]" => whole = open.pop().map(|_| (token.end(), open.clone())),
            "," => whole = Some((token.start(), open.clone())),
            _ => {}
        }
        if open.len() > 20 {
            return None;
        }
    }
    let (end, open) = whole?;
    serde_json::from_str(&start[..end].chars().chain(open.chars().rev()).collect::<String>()).ok()
}
