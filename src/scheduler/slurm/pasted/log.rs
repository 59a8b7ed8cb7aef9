//! The logs of slurmctld, slurmd and slurmstepd, from their own files, syslog or a job's stderr.

use chrono::NaiveDateTime;
use indexmap::IndexMap;

use super::super::{accounting::ending, nodes};
use crate::cluster::{
    Finding, Host, JobAttempt, Reason, kind,
    pasted::{Format, Line, Record, Sheet, pattern},
    words,
};

pub const FORMAT: Format = Format {
    kind: "slurm-log",
    command: "slurmctld's or slurmd's log",
    begins: |lines| is_its(lines[0].text()),
    fits: is_its,
    in_blocks: false,
    read,
};

fn is_its(text: &str) -> bool {
    let own =
        pattern!(r"^\[[0-9-]{10}T[0-9:]{8}(\.[0-9]+)?\] |(^| )(slurm(ctld|d|stepd|dbd)|srun)(-\S+)?(\[[0-9]+\])?: ");
    own.is_match(text) && !text.contains("kernel: ")
}

/// What a line says of nodes: their names, their state as `scontrol` spells it, and the reason.
fn of_nodes(text: &str) -> Option<(&str, &'static str, String)> {
    let lines = [
        (pattern!(r"Setting node (\S+) state to INVAL with reason: ?(.*)"), "DRAIN+INVALID_REG", "$2"),
        (pattern!(r"Setting node (\S+) state to DRAIN with reason: ?(.*)"), "DRAIN", "$2"),
        (pattern!(r"node (\S+) reason set to: (.*)"), "DRAIN", "$2"),
        (pattern!(r"Node (\S+) has low real_memory size(.*)"), "DRAIN", "Low RealMemory$2"),
        (pattern!(r"Node (\S+) has low (?:socket\*core\*thread|cpu) count(.*)"), "DRAIN+INVALID_REG", "Low CPUs$2"),
        (pattern!(r"Nodes (\S+) not responding"), "DOWN+NOT_RESPONDING", "Not responding"),
        (pattern!(r"(?:due to failure of|on failed) node (\S+)"), "DOWN+NOT_RESPONDING", "Not responding"),
        (pattern!(r"[Nn]ode (\S+) unexpectedly rebooted"), "DOWN", "Node unexpectedly rebooted"),
        (pattern!(r"node (\S+) not resumed by ResumeTimeout"), "DOWN+POWERED_DOWN", "ResumeTimeout reached"),
        (pattern!(r"Prolog (?:launch )?failure on nodes? ([^\s,]+)"), "DRAIN", "Prolog error"),
        (pattern!(r"epilog error on (\S+?),? "), "DRAIN", "Epilog error"),
        (pattern!(r"Duplicate jobid on nodes ([^\s,]+)"), "DRAIN", "Duplicate jobid"),
        (pattern!(r"on node\(s\)=(\S+): Kill task failed"), "DRAIN", "Kill task failed"),
        (pattern!(r"STEPD TERMINATED ON (\S+) .*NOT ENDING WITH SIGNALS"), "DRAIN", "Kill task failed"),
        (
            pattern!(r"[Nn]ode (\S+) (?:now responding|returned to service|state set to (?:IDLE|ALLOCATED|RESUME))"),
            "IDLE",
            "",
        ),
    ];
    lines.into_iter().find_map(|(pattern, state, template)| {
        let (found, mut reason) = (pattern.captures(text)?, String::new());
        found.expand(template, &mut reason);
        Some((found.get(1)?.as_str(), state, reason))
    })
}

fn job_in(text: &str) -> Option<&str> {
    let named = pattern!(r"(?:\*\*\* (?:JOB|STEP) |JobId=|StepId=|\[job |[Jj]ob )([0-9]+(?:_[0-9]+)?)");
    Some(named.captures(text)?.get(1)?.as_str())
}

fn of_a_job(text: &str) -> Option<(Finding, String)> {
    let state = [
        ("DUE TO TIME LIMIT", "TIMEOUT"),
        ("Time limit exhausted", "TIMEOUT"),
        ("DUE TO NODE FAILURE", "NODE_FAIL"),
        ("due to failure of node", "NODE_FAIL"),
        ("on failed node", "NODE_FAIL"),
        ("DUE TO PREEMPTION", "PREEMPTED"),
        ("oom-kill event", "OUT_OF_MEMORY"),
        ("oom_kill event", "OUT_OF_MEMORY"),
        ("exceeded memory limit", "OUT_OF_MEMORY"),
    ];
    let (ending, said) = ending(state.into_iter().find(|(words, _)| text.contains(words))?.1, "")?;
    JobAttempt::new(job_in(text)?.parse().ok()?, "", ending, said).finding()
}

/// What the line says, and what to do.
fn of_a_daemon(text: &str) -> Option<(&str, &'static str)> {
    let lines = [
        (
            pattern!("(Expired|Rewound) credential"),
            "Two hosts' clocks differ, so munge refuses their messages. Set the clocks; the key is not at fault.",
        ),
        (pattern!("Invalid credential"), "Two hosts have different munge keys. Copy munge.key, and restart munge."),
        (pattern!(r"Munge (en|de)code failed: (Failed to|Socket).*"), "munged does not answer on this host. Start it."),
        (
            pattern!(r"Node \S+ appears to have a different slurm.conf"),
            "Copy the controller's slurm.conf to that node, then run `scontrol reconfigure`.",
        ),
        (
            pattern!("Unable to contact slurm controller|Unable to establish control(ler)? machine"),
            "Run `scontrol ping`. Check that slurmctld runs, and that this host resolves its name and reaches its port.",
        ),
        (
            pattern!("Incompatible versions of client and server|Unsupported RPC version|Invalid Protocol Version"),
            "Two hosts run releases of Slurm that are too far apart. Compare `slurmd -V` with the controller's.",
        ),
        (
            pattern!(r"(prolog|epilog) failed status=\S+"),
            "Its output is in the lines above. Slurm drains the node for that.",
        ),
        (pattern!("No space left on device"), "Look at the file systems of the spool, the state and the log."),
        (pattern!("fatal: .*"), "The daemon has stopped. Correct what this line names, and start it again."),
    ];
    lines.into_iter().find_map(|(pattern, next)| Some((pattern.find(text)?.as_str(), next)))
}

/// munge prints the sender's time and its own.
fn skew(lines: &[Line]) -> Option<String> {
    let time = |word| {
        let printed = lines.iter().find_map(|line| Some(line.text().split_once(word)?.1))?;
        NaiveDateTime::parse_from_str(&words::shorten(printed, 40), "%a %b %d %H:%M:%S %Y").ok()
    };
    let behind = time("DECODED: ")? - time("ENCODED: ")?;
    let way = if behind.num_seconds() > 0 { "behind" } else { "ahead of" };
    Some(format!(", from a host whose clock is {} {way} this one's", words::span(behind.abs())))
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "telling line";
    let (mut of_node, skew) = (IndexMap::<String, Vec<(Finding, String)>>::new(), skew(lines).unwrap_or_default());
    for line in lines {
        let (text, before) = (line.text(), sheet.findings.len());
        let about_nodes = of_nodes(text);
        if let Some((list, state, reason)) = &about_nodes {
            let names = sheet.expand(list, 300).unwrap_or_default();
            for name in names.into_iter().filter(|name| name.parse::<Host>().is_ok()) {
                let reason = Reason { text: words::shorten(reason, 300), ..Reason::default() };
                let mut found =
                    super::diagnose(&nodes::described(&name, |key| (key == "State").then_some(*state), Some(reason)));
                for (finding, _) in found.iter_mut().filter(|(finding, _)| finding.kind == kind::KILL_TASK_FAILED) {
                    finding.symptom +=
                        &job_in(text).map(|job| format!(": those of job {job} outlived SIGKILL")).unwrap_or_default();
                }
                let own = of_node.entry(name).or_default();
                // A later line replaces an earlier one of its kind, and one that says all is well replaces all.
                own.retain(|(old, _)| found.first().is_some_and(|(new, _)| new.kind != old.kind));
                own.extend(found);
            }
        }
        sheet.findings.extend(of_a_job(text));
        if let Some((said, next)) = of_a_daemon(text) {
            let skew = if next.contains("clocks") { skew.as_str() } else { "" };
            let symptom = format!("Slurm logs “{}”{skew}", words::shorten(said, 160));
            sheet.findings.push((Finding::new(kind::DAEMON_ERROR, next, symptom), next.into()));
        }
        let is_known = about_nodes.is_some() || sheet.findings.len() > before;
        if is_known || text.contains("error: ") {
            sheet.records.push(Record { marked: is_known, ..Record::at(line).with("text", words::shorten(text, 300)) });
        }
    }
    sheet.findings.extend(of_node.into_values().flatten());
}
