//! `squeue`, `sacct` and `scontrol show job`.

use std::collections::HashMap;

use super::super::{accounting::ending, queue, tasks::length, waits};
use crate::{
    cluster::{
        Checks, Ending, Finding, Job, JobAttempt, JobId, JobState, Severity, kind,
        pasted::{Format, Line, Record, Sheet, columns, pattern},
        words,
    },
    scheduler::common::stuck,
};

pub const SQUEUE: Format = Format {
    kind: "squeue",
    command: "squeue",
    begins: |lines| is_squeues(lines[0].text()),
    fits: super::reasons::FORMAT.fits,
    in_blocks: false,
    read: read_squeue,
};

pub const SACCT: Format = Format {
    kind: "sacct",
    command: "sacct",
    begins: |lines| is_saccts(lines[0].text()),
    fits: |_| false,
    in_blocks: false,
    read: read_sacct,
};

pub const SHOW_JOB: Format = Format {
    kind: "scontrol-show-job",
    command: "scontrol show job",
    begins: |lines| is_first(&lines[0]),
    fits: |_| false,
    in_blocks: true,
    read: read_records,
};

/// Each as `%t` prints it, and in full.
const STATES: &str = "PD PENDING R RUNNING CG COMPLETING CF CONFIGURING S SUSPENDED ST STOPPED CD COMPLETED F FAILED \
                      CA CANCELLED TO TIMEOUT NF NODE_FAIL OOM OUT_OF_MEMORY PR PREEMPTED RH REQUEUE_HOLD RQ REQUEUED \
                      SE SPECIAL_EXIT BF BOOT_FAIL DL DEADLINE SO STAGE_OUT RD RESV_DEL_HOLD RS RESIZING SI SIGNALING";

/// `squeue -l` cuts them at eight letters.
fn full_state(printed: &str) -> Option<&'static str> {
    let all = Vec::from_iter(STATES.split_whitespace());
    let is_it = |pair: &&[&str]| {
        pair[0] == printed || pair[1] == printed || (printed.len() >= 8 && pair[1].starts_with(printed))
    };
    all.chunks(2).find(is_it).map(|pair| pair[1])
}

fn is_squeues(text: &str) -> bool {
    text.contains("JOBID") && columns::names(text).iter().any(|name| ["ST", "STATE"].contains(name))
}

fn is_saccts(text: &str) -> bool {
    text.contains("JobID") && !text.contains('=') && columns::names(text).contains(&"State")
}

/// Waiting tasks such as `7_[1-9]` go by their array's number.
fn id_of(printed: &str) -> Option<JobId> {
    printed.split("_[").next()?.parse().ok()
}

fn findings(job: &Job, ended: Option<JobAttempt>) -> Vec<(Finding, String)> {
    let checks = Checks::default();
    let stuck =
        stuck::findings(std::slice::from_ref(job), &[], &checks).map(|one| (one.clone(), stuck::advice(&one).into()));
    let ended = ended.filter(|_| job.state == JobState::Ended).and_then(|attempt| attempt.finding());
    stuck.chain(waits::never_starts(job)).chain(ended).collect()
}

fn read_squeue(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "job";
    let lines = Vec::from_iter(lines.iter().filter(|line| !(SQUEUE.fits)(line.text())).cloned());
    columns::read(&lines, sheet, is_squeues, &["NODELIST(REASON)", "NAME", "REASON"], |line, row, sheet| {
        let (flags, place) = (full_state(row.get(&["ST", "STATE"]))?, row.get(&["NODELIST(REASON)", "NODELIST"]));
        let reason = place.strip_prefix('(').map_or(row.get(&["REASON"]), |rest| rest.trim_end_matches(')'));
        let job = Job {
            nodes: if place.starts_with('(') { Vec::new() } else { sheet.expand(place, 0).ok()? },
            reason: Some(reason.to_owned()).filter(|reason| !reason.is_empty()),
            ..Job::bare(id_of(row.get(&["JOBID"]))?, row.get(&["USER"]), queue::state(flags, reason), flags)
        };
        let ended = ending(flags, "").map(|(ending, said)| JobAttempt::new(job.id.clone(), &job.owner, ending, said));
        sheet.add(record(line, row.get(&["JOBID"]), &job).attributes(row.0), findings(&job, ended));
        Some(())
    });
}

fn record(line: &Line, id: &str, job: &Job) -> Record {
    let record = Record::at(line).printed("id", id).printed("owner", &job.owner).with("state", &job.flags);
    record.with("nodes", &job.nodes).with("reason", &job.reason)
}

fn read_sacct(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "row";
    // Each attempt with the place of its record, and the cores that each job had before it was resized.
    let (mut attempts, mut resized) = (Vec::<(usize, JobAttempt)>::new(), HashMap::new());
    columns::read(lines, sheet, is_saccts, &["JobName", "State"], |line, row, sheet| {
        let (printed, state) = (row.get(&["JobID", "JobIDRaw"]), row.get(&["State"]));
        let (id, cores) = (id_of(printed.split('.').next()?.trim_end_matches('+'))?, row.get(&["AllocCPUS", "NCPUS"]));
        let (used, end) = (words::parse_megabytes(row.get(&["MaxRSS"])), ending(state, row.get(&["ExitCode"])));
        if printed.contains('.') {
            if let Some((_, attempt)) = attempts.last_mut().filter(|(_, attempt)| attempt.job == id) {
                attempt.memory_used_mb = attempt.memory_used_mb.max(used);
                if end.is_some_and(|(ending, _)| ending == Ending::OutOfMemory) {
                    attempt.ending = Ending::OutOfMemory;
                }
            }
        } else if state == "RESIZING" {
            resized.entry(id).or_insert(cores);
        } else if let Some((ending, mut said)) = end {
            if let Some(before) = resized.remove(&id) {
                said += &if cores.is_empty() {
                    ", after RESIZING".into()
                } else {
                    format!(", after RESIZING from {before} CPUs to {cores}")
                };
            }
            let attempt = JobAttempt {
                nodes: Some(row.get(&["NodeList"]))
                    .filter(|list| !list.contains([' ', '+']))
                    .and_then(|list| sheet.expand(list, 0).ok())
                    .unwrap_or_default(),
                memory_used_mb: used,
                memory_asked_mb: words::parse_megabytes(row.get(&["ReqMem"]).trim_end_matches('n')),
                limit_seconds: length(row.get(&["Timelimit"])).map(|limit| limit.num_seconds()),
                ..JobAttempt::new(id, row.get(&["User"]), ending, said)
            };
            attempts.push((sheet.records.len(), attempt));
        }
        sheet.add(Record::at(line).printed("id", printed).printed("state", state).attributes(row.0), None);
        Some(())
    });
    for (place, attempt) in attempts {
        let Some((finding, mut next)) = attempt.finding() else { continue };
        if attempt.state.contains("RESIZING") {
            next.insert_str(0, "It lost nodes while it ran, perhaps because they failed. slurmctld's log names them. ");
        }
        sheet.records[place].marked = true;
        sheet.findings.push((finding, next));
    }
}

fn is_first(line: &Line) -> bool {
    pattern!(r"^JobId=[0-9]+( (ArrayJobId|HetJobId|JobName|Name)=|$)").is_match(line.text())
}

fn read_records(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "job";
    let blocks = Vec::from_iter(lines.chunk_by(|_, next| !is_first(next)));
    for block in &blocks {
        let words = block.iter().flat_map(|line| line.text().split_whitespace());
        // The first of a name wins, as a comment comes last.
        let fields = HashMap::<_, _>::from_iter(words.filter_map(|word| word.split_once('=')).rev());
        let get = |name: &str| {
            fields.get(name).copied().filter(|value| !["(null)", "None"].contains(value)).unwrap_or_default()
        };
        let task = format!("{}_{}", get("ArrayJobId"), get("ArrayTaskId"))
            .parse::<JobId>()
            .ok()
            .filter(|id| id.task().is_some());
        let (Some(id), flags) = (task.or(id_of(get("JobId"))), get("JobState")) else {
            sheet.skip(*block, "This record has no job id that can be read.");
            continue;
        };
        if flags.is_empty() {
            sheet.incomplete(block, &format!("Job {id}"), "its JobState");
            continue;
        }
        let owner = get("UserId").split('(').next().unwrap_or_default();
        let job = Job {
            nodes: sheet.expand(get("NodeList"), 0).unwrap_or_default(),
            reason: Some(get("Reason").to_owned()).filter(|reason| !reason.is_empty()),
            ..Job::bare(id.clone(), owner, queue::state(flags, get("Reason")), flags)
        };
        let ended = ending(flags, get("ExitCode")).map(|(ending, said)| JobAttempt {
            nodes: job.nodes.clone(),
            limit_seconds: length(get("TimeLimit")).map(|limit| limit.num_seconds()),
            memory_asked_mb: words::parse_megabytes(get("MinMemoryNode")),
            ..JobAttempt::new(id.clone(), owner, ending, said)
        });
        let mut found = findings(&job, ended);
        // Whoever pastes one waiting job asks why it waits.
        if found.is_empty() && job.state == JobState::Waiting && blocks.len() == 1 {
            let finding = Finding { severity: Severity::Low, ..Finding::new(kind::JOB, "waits", "waits") };
            found.push((finding.of_job(&id), waits::explain(job.reason.as_deref())));
        }
        if !["", "0"].contains(&get("Restarts")) {
            found.iter_mut().for_each(|(finding, _)| finding.symptom += ", after a requeue");
        }
        sheet.add(record(&block[0], id.as_str(), &job).attributes(&fields), found);
    }
}
