//! Grid Engine's `qstat` as people paste it. Text and XML are both read into the sweep's own types.

mod hosts;
mod job_record;
mod text;

use super::{
    GridEngine,
    qstat::{self, Hosts, Listed, Queue},
};
use crate::cluster::{
    Checks, Scheduler, kind,
    pasted::{Format, Line, Record, Sheet, pattern, xml},
    words,
};
use crate::scheduler::common::stuck;

pub const FORMATS: &[Format] = &[text::FORMAT, XML, hosts::FORMAT, job_record::FORMAT];

const XML: Format = Format {
    kind: "qstat-xml-sge",
    command: "qstat -xml (Grid Engine)",
    begins: |lines| {
        pattern!(r"^(<\?xml[^>]*> *)?<(job_info|queue_info|Queue-List|job_list)\b").is_match(lines[0].text())
    },
    fits: xml::is_declaration,
    in_blocks: false,
    read: read_xml,
};

/// Each with the start of its record.
#[derive(Default)]
struct Listing {
    queues: Vec<(Record, Queue)>,
    /// Those that are in no queue instance.
    jobs: Vec<(Record, Listed)>,
}

fn read_xml(lines: &[Line], sheet: &mut Sheet) {
    let mut listing = Listing::default();
    xml::elements(lines, "job_info", &["Queue-List", "job_list"], sheet, |element, line, _| {
        let unreadable = |why: quick_xml::DeError| words::shorten(&why.to_string(), 120);
        if element.starts_with("<job_list") {
            listing.jobs.push((Record::at(line), quick_xml::de::from_str(element).map_err(unreadable)?));
            return Ok(());
        }
        let queue: Queue = quick_xml::de::from_str(element).map_err(unreadable)?;
        if queue.name.is_empty() {
            return Err("it has no name".into());
        }
        listing.queues.push((Record::at(line), queue));
        Ok(())
    });
    listing.write(sheet);
}

impl Listing {
    fn write(self, sheet: &mut Sheet) {
        let all = qstat::jobs(self.queues.iter().map(|(_, queue)| queue), self.jobs.iter().map(|(_, listed)| listed));
        let (nodes, checks) =
            (qstat::nodes(self.queues.iter().map(|(_, queue)| queue), &Hosts::default()), Checks::default());
        let in_error = format!("`qstat -j JOB` has the error's reason. {}", super::waits::AFTER_AN_ERROR);
        sheet.findings.extend(all.iter().filter_map(super::waits::in_error).map(|finding| (finding, in_error.clone())));
        sheet.findings.extend(
            stuck::findings(&all, &nodes, &checks).map(|finding| (finding.clone(), stuck::advice(&finding).into())),
        );
        let jobs = self.jobs.into_iter().map(|(record, listed)| job(record, &listed));
        if self.queues.is_empty() {
            sheet.noun = "job";
            return sheet.records.extend(jobs);
        }
        sheet.noun = "queue instance";
        sheet.waiting_jobs.extend(jobs);
        let explained = self.queues.iter().map(|(_, queue)| (queue.host(), super::queues::explanation(queue)));
        let explained = std::collections::HashMap::<_, _>::from_iter(explained.filter(|(_, text)| !text.is_empty()));
        for mut finding in nodes.iter().filter_map(|node| GridEngine.findings(node, &checks).into_iter().next()) {
            if let Some(figures) = explained.get(finding.subject()).filter(|_| finding.kind.ends_with("-alarm")) {
                finding.symptom += &format!(" ({figures})");
            }
            sheet.findings.push((finding.clone(), advice(finding.kind).into()));
        }
        for (start, queue) in self.queues {
            let inner = |listed| job(start.clone(), listed).values;
            let jobs: Vec<_> = queue.job_list.iter().map(inner).collect();
            let explanation = queue.alarms.iter().chain(&queue.message).flat_map(|text| text.lines()).map(str::trim);
            let mut record = Record { values: Default::default(), marked: !queue.state.is_empty(), ..start.clone() }
                .with("name", &queue.name)
                .with("host", queue.host())
                .printed("state", &queue.state)
                .with("slots_used", queue.slots_used)
                .with("slots", queue.slots_total)
                .with("load", queue.load_avg)
                .printed("arch", &queue.arch)
                .printed("type", &queue.qtype)
                .with("jobs", jobs)
                .with("explanation", Vec::from_iter(explanation.filter(|text| !text.is_empty())));
            record.values.extend(start.values);
            sheet.records.push(record);
        }
    }
}

fn job(start: Record, listed: &Listed) -> Record {
    Record { values: Default::default(), marked: listed.state.contains('E'), ..start }
        .with("id", listed.number)
        .with("tasks", &listed.tasks)
        .with("name", &listed.name)
        .with("owner", &listed.owner)
        .with("state", &listed.state)
        .with("slots", listed.slots)
        .printed("queue", listed.queue_name.as_deref().unwrap_or_default())
        .with("submitted", &listed.submitted)
        .with("started", &listed.started)
}

fn advice(kind: &str) -> &'static str {
    match kind {
        kind::NOT_RESPONDING => {
            "Check whether the host answers SSH and sge_execd runs. Its jobs show as running whether they are or not."
        }
        kind::QUEUE_ERROR => {
            "`qstat -f -explain E` names the job that failed, and that job's stderr has the cause. Mend it, then clear \
             the error with `qmod -cq QUEUE`."
        }
        kind::SUSPEND_ALARM => {
            "Its jobs continue once the load falls. Find what loads it with `ps faux`, or raise suspend_thresholds in \
             `qconf -mq QUEUE`."
        }
        kind::HIGH_LOAD | kind::LOAD_ALARM => {
            "Compare `ps faux` on the host with its jobs in `qstat -f -u '*'`. Processes left by finished jobs are the \
             usual cause. Save the list before you kill any."
        }
        _ => "Ask whoever disabled it. Once the cause is repaired, `qmod -e '*@HOST'` enables its queues.",
    }
}
