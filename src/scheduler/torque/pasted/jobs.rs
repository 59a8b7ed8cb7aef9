//! `qstat -f` of Torque and PBS Pro, as text or XML.

use chrono_tz::Tz;

use super::super::{queue, records};
use crate::cluster::pasted::{Format, Line, Record, Sheet, pattern};

pub const TEXT: Format = Format {
    kind: "qstat-f-torque",
    command: "qstat -f (Torque)",
    begins: |lines| is_heading(&lines[0]),
    fits: |_| false,
    in_blocks: true,
    read,
};

pub const XML: Format = Format {
    kind: "qstat-xml-torque",
    command: "qstat -f -x (Torque)",
    begins: |lines| pattern!(r"^(<\?xml[^>]*> *)?((<Data> *)?<Job>|<Data></Data>)").is_match(lines[0].text()),
    fits: super::is_xml_frame,
    in_blocks: false,
    read: |lines, sheet| {
        sheet.noun = "job";
        super::xml_records(lines, "Job", sheet, add);
    },
};

fn is_heading(line: &Line) -> bool {
    pattern!("^Job I[dD]: +[0-9]").is_match(line.text())
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "job";
    for block in lines.chunk_by(|_, next| !is_heading(next)) {
        let record = super::text_record(block, "Job_Id", sheet);
        if record.get("qtime").is_empty() {
            sheet.incomplete(block, &format!("Job {}", record.get("Job_Id")), "its qtime");
        }
        if let Err(why) = add(record, &block[0], sheet) {
            sheet.skip(&block[..1], &format!("This job cannot be read: {why}."));
        }
    }
}

fn add(printed: records::Record, line: &Line, sheet: &mut Sheet) -> Result<(), String> {
    // A job whose state was cut off is still a job.
    let mut complete = printed.clone();
    if printed.get("job_state").is_empty() {
        complete.set("job_state", "?");
    }
    let job = queue::job(&complete, Tz::UTC)?;
    let megabytes = |name: &str| {
        let size = printed.get(name).to_lowercase();
        let (number, unit) = size.split_at(size.find(|c: char| !c.is_ascii_digit())?);
        let power = ["b", "kb", "mb", "gb", "tb"].iter().position(|known| *known == unit)?;
        u64::try_from(u128::from(number.parse::<u64>().ok()?) << (10 * power) >> 20).ok()
    };
    let status = [printed.get("exit_status"), printed.get("Exit_status")].concat();
    let record = Record::at(line)
        .with("id", printed.get("Job_Id"))
        .with("name", &job.name)
        .with("owner", &job.owner)
        .printed("state", printed.get("job_state"))
        .printed("queue", printed.get("queue"))
        .with("nodes", &job.nodes)
        .printed("time_used", printed.get("resources_used.walltime"))
        .printed("time_limit", printed.get("Resource_List.walltime"))
        .with("memory_mb", megabytes("resources_used.mem"))
        .with("memory_limit_mb", megabytes("Resource_List.mem"))
        .printed("exit_status", &status)
        .with("reason", &job.reason);
    sheet.add(Record { marked: !["", "0"].contains(&status.as_str()), ..record.attributes(printed.all()) }, None);
    Ok(())
}
