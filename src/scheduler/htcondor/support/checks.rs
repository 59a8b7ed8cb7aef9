//! The checks that user support makes on a job. Their sentences go to the job's owner.

use std::time::Duration;

use super::super::{Ad, holds, queue::Queued};
use crate::cluster::{Checks, JobState, Problem, hostlist, words};

const SHARED_FILE_SYSTEMS: [&str; 5] = ["nfs", "lustre", "gpfs", "ceph", "smb"];

pub struct Facts<'a> {
    pub queued: &'a Queued,
    pub owners_jobs: Result<Vec<JobState>, Problem>,
    pub files: Result<Files, Problem>,
    /// Only for an idle job.
    pub analysis: Option<Result<String, Problem>>,
    /// Those of its workers that do not answer, or that the collector has dropped.
    pub silent_workers: Vec<String>,
    pub site: &'a Checks,
}

pub struct Files {
    pub folder: String,
    pub file_system: String,
    /// Each path's role, name and state.
    pub paths: Vec<(&'static str, String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Grade {
    Problem,
    #[strum(to_string = "could not tell")]
    Unknown,
    Fine,
}

pub struct Check {
    pub name: &'static str,
    pub grade: Grade,
    pub finding: String,
    pub fix: &'static str,
}

/// Whether it is a fault, what was found, and the fix. `None` if the check does not apply.
type Finding = Result<Option<(bool, String, &'static str)>, Problem>;
type Test = fn(&Facts) -> Finding;

/// Problems come first.
pub fn run(facts: &Facts) -> Vec<Check> {
    let tests: [(&str, Test); 14] = [
        ("Hold", hold),
        ("Worker", worker),
        ("Program", |facts| paths(facts, "program", "Correct the executable line.")),
        ("Input files", |facts| paths(facts, "input", "Correct transfer_input_files, or put the file back.")),
        ("Output folder", |facts| paths(facts, "output", "Create the folder, or correct the output and error lines.")),
        ("Grid site", grid),
        ("Match", matching),
        ("Proxy lifetime", proxy),
        ("Run time", run_time),
        ("Running jobs", running_cap),
        ("Memory", memory),
        ("Many slots", many_slots),
        ("Streaming", streaming),
        ("Scratch files", scratch),
    ];
    let check = |(name, test): (&'static str, Test)| {
        let (grade, finding, fix) = match test(facts).transpose()? {
            Ok((true, finding, fix)) => (Grade::Problem, finding, fix),
            Ok((false, finding, _)) => (Grade::Fine, finding, ""),
            Err(problem) => (Grade::Unknown, problem.what, ""),
        };
        Some(Check { name, grade, finding, fix })
    };
    let mut checks: Vec<_> = tests.into_iter().filter_map(check).collect();
    checks.sort_by_key(|check| check.grade);
    checks
}

fn span(seconds: u64) -> String {
    words::span(chrono::TimeDelta::seconds(seconds.min(1 << 40) as i64))
}

/// A value from an old submit file's `globusrsl = (queue=long)(host_xcount=20)`.
fn rsl(ad: &Ad, key: &str) -> Option<String> {
    let text = ad.text("GlobusRSL")?.to_lowercase().replace(' ', "");
    Some(text.split_once(&format!("({key}="))?.1.split(')').next()?.into())
}

/// A job that names no queue is in the shortest.
fn queue_limit(facts: &Facts) -> Option<(String, Duration)> {
    let (ad, limits) = (&facts.queued.ad, &facts.site.queue_limits);
    let named = rsl(ad, "queue").or(ad.text("BatchQueue")).or(ad.text("JobFlavour")).map(|name| name.to_lowercase());
    let queue =
        named.and_then(|name| limits.get_key_value(&name)).or(limits.iter().min_by_key(|(_, limit)| **limit))?;
    Some((queue.0.clone(), *queue.1))
}

fn hold(facts: &Facts) -> Finding {
    let hold = (facts.queued.job.state == JobState::Held).then(|| holds::explain(&facts.queued.ad));
    Ok(hold.map(|hold| (true, format!("The cause of the hold: {}. {}", hold.cause, hold.explanation), hold.fix)))
}

/// The schedd lists a job as running until its lease ends, whatever has become of its worker.
fn worker(facts: &Facts) -> Finding {
    match hostlist::fold(&facts.silent_workers) {
        _ if !facts.queued.job.is_on_a_node() => Ok(None),
        none if none.is_empty() => {
            Ok(Some((false, format!("{} answers.", hostlist::fold(&facts.queued.job.nodes)), "")))
        }
        silent => Err(Problem::new(format!("{silent} does not answer."), "Check its power and its startd.")),
    }
}

fn paths(facts: &Facts, role: &str, fix: &'static str) -> Finding {
    let files = facts.files.as_ref().map_err(Clone::clone)?;
    if files.file_system == "missing" {
        return Ok(Some((
            true,
            format!("The working folder {} is missing.", words::shorten(&files.folder, 200)),
            "Create it again.",
        )));
    }
    let own: Vec<_> = files.paths.iter().filter(|path| path.0 == role).collect();
    let bad = own.iter().filter(|(.., state)| state != "fine" && (state != "read-only" || role == "output"));
    let bad: Vec<_> = bad.map(|(_, path, state)| format!("{} is {state}", words::shorten(path, 200))).collect();
    let finding =
        if bad.is_empty() { "In place.".into() } else { format!("{}.", words::shorten(&bad.join("; "), 600)) };
    Ok((!own.is_empty()).then_some((!bad.is_empty(), finding, fix)))
}

fn grid(facts: &Facts) -> Finding {
    let ad = &facts.queued.ad;
    Ok(ad.text("GridResource").map(|resource| {
        let resource = words::shorten(&resource, 200);
        match ad.time("GridResourceUnavailableTime") {
            Some(since) => (
                true,
                format!("{resource} has not answered for {}.", words::since(Some(since))),
                "Wait, or ask that site.",
            ),
            None => (
                false,
                format!(
                    "{resource} reports: {}.",
                    words::shorten(&ad.text("GridJobStatus").unwrap_or("nothing yet".into()), 60)
                ),
                "",
            ),
        }
    }))
}

fn matching(facts: &Facts) -> Finding {
    let Some(text) = facts.analysis.clone().transpose()?.filter(|_| facts.queued.ad.text("GridResource").is_none())
    else {
        return Ok(None);
    };
    let conditions = text.lines().filter(|line| line.starts_with('[')).filter_map(|line| {
        let mut words = line.split_whitespace().skip(1);
        Some((words.next()?.parse::<u64>().ok()?, words.collect::<Vec<_>>().join(" ")))
    });
    let conditions: Vec<_> = conditions.collect();
    match conditions.iter().find(|(slots, _)| *slots == 0) {
        _ if conditions.is_empty() => Err(Problem::unreadable("condor_q -better-analyze", "it lists no condition")),
        Some((_, clause)) => Ok(Some((
            true,
            format!("No slot meets {}.", words::shorten(clause, 200)),
            "Ask for less, or loosen that requirement.",
        ))),
        None => Ok(Some((false, "Some slots meet its requirements; it waits for its turn.".into(), ""))),
    }
}

fn proxy(facts: &Facts) -> Finding {
    let ad = &facts.queued.ad;
    let Some((expires, now)) = ad.number("x509UserProxyExpiration").zip(ad.number("ServerTime")) else {
        return Ok(None);
    };
    let (left, fix) =
        (expires.saturating_sub(now), "Renew the proxy for more than twice the run time (myproxy-logon -t HOURS).");
    Ok(Some(match ad.number("MaxRuntime").or(queue_limit(facts).map(|(_, limit)| limit.as_secs())) {
        _ if left == 0 => (true, "The proxy has expired.".into(), fix),
        Some(run) => (
            left / 2 < run,
            format!("The proxy lasts {} more, and the job may run for {}.", span(left), span(run)),
            fix,
        ),
        None => (false, format!("The proxy lasts {} more.", span(left)), fix),
    }))
}

fn run_time(facts: &Facts) -> Finding {
    let Queued { job, ad } = facts.queued;
    let running = job.started.zip(ad.time("ServerTime")).map(|(start, now)| (now - start).num_seconds().max(0) as u64);
    let ran = running.or(ad.number("LastRemoteWallClockTime")).or(ad.number("RemoteWallClockTime")).unwrap_or_default();
    Ok(queue_limit(facts).map(|(queue, limit)| {
        let finding = format!("It has run for {}; the queue {queue} allows {}.", span(ran), span(limit.as_secs()));
        (ran as f64 >= limit.as_secs_f64() * 0.9, finding, "Choose a longer queue, or split the work.")
    }))
}

fn running_cap(facts: &Facts) -> Finding {
    let Some(cap) = facts.site.max_running_per_user else { return Ok(None) };
    let running = facts.owners_jobs.clone()?.into_iter().filter(|state| state.has_processes()).count();
    let finding = format!("Its owner has {} running, of at most {cap}.", words::count(running, "job"));
    Ok(Some((
        running >= cap && facts.queued.job.state == JobState::Waiting,
        finding,
        "Nothing: it starts when one of the others ends.",
    )))
}

fn memory(facts: &Facts) -> Finding {
    let ad = &facts.queued.ad;
    let used =
        ad.number("MemoryUsage").or(ad.number("ResidentSetSize").map(|kb| kb.div_ceil(1024))).unwrap_or_default();
    let asked = ad.number("RequestMemory").or(ad.number("MemoryProvisioned"));
    let finding = format!(
        "It asked for {} and has used {}.",
        asked.map_or("the default".into(), words::megabytes),
        words::megabytes(used)
    );
    Ok(Some(match facts.site.max_job_memory_mb.filter(|most| used.max(asked.unwrap_or_default()) > *most) {
        Some(most) => {
            (true, format!("{finding} This site allows {}.", words::megabytes(most)), "Use less, or ask the site.")
        }
        None => (asked.is_some_and(|asked| used > asked), finding, "Raise request_memory."),
    }))
}

fn many_slots(facts: &Facts) -> Finding {
    let Queued { job, ad } = facts.queued;
    let slots = rsl(ad, "host_xcount").and_then(|count| count.parse().ok()).or(ad.number("MinHosts")).unwrap_or(1);
    let waits = job.state == JobState::Waiting && slots >= facts.site.many_slots;
    Ok((slots > 1).then(|| {
        (waits, format!("It needs {slots} slots at once."), "Wait for that many to be free, or ask for fewer.")
    }))
}

fn streaming(facts: &Facts) -> Finding {
    if !facts.queued.ad.is("StreamOut") && !facts.queued.ad.is("StreamErr") {
        return Ok(None);
    }
    let jobs = facts.owners_jobs.clone()?.len();
    let finding = format!("It streams its output, and its owner has {} in the queue.", words::count(jobs, "job"));
    Ok(Some((jobs >= facts.site.many_jobs, finding, "Set stream_output and stream_error to False.")))
}

fn scratch(facts: &Facts) -> Finding {
    let files = facts.files.as_ref().map_err(Clone::clone)?;
    let shared = SHARED_FILE_SYSTEMS.iter().any(|kind| files.file_system.starts_with(kind));
    Ok(Some(match shared && facts.queued.ad.text("ShouldTransferFiles").is_none_or(|how| how != "YES") {
        true => (
            true,
            format!("It works in a shared folder ({}), which is slow for many small writes.", files.file_system),
            "Write temporary files to $_CONDOR_SCRATCH_DIR.",
        ),
        false => (false, "It does not work on a shared file system.".into(), ""),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::htcondor::queue;

    fn problems(attributes: &str, file_system: &str) -> Vec<&'static str> {
        let ad = format!(r#"[{{"ClusterId": 1, "ProcId": 0, "JobStatus": 1, "ServerTime": 1000000, {attributes}}}]"#);
        let ad = Ad::list(&ad).unwrap().remove(0);
        let day = |days: u64| Duration::from_hours(24 * days);
        let site = Checks {
            queue_limits: [("short".into(), day(1)), ("medium".into(), day(7)), ("long".into(), day(30))].into(),
            max_job_memory_mb: Some(2048),
            ..Checks::default()
        };
        let facts = Facts {
            queued: &Queued { job: queue::job(queue::LOCAL, &ad).unwrap(), ad },
            owners_jobs: Ok(vec![JobState::Running; 12]),
            files: Ok(Files { folder: "/home".into(), file_system: file_system.into(), paths: Vec::new() }),
            analysis: None,
            silent_workers: Vec::new(),
            site: &site,
        };
        run(&facts).iter().filter(|check| check.grade == Grade::Problem).map(|check| check.name).collect()
    }

    #[test]
    fn each_check_finds_its_fault_and_only_that() {
        for (attributes, expected) in [
            (r#""x509UserProxyExpiration": 1172800"#, &[][..]),
            (r#""x509UserProxyExpiration": 1172000"#, &["Proxy lifetime"]),
            (
                r#""x509UserProxyExpiration": 1172800, "GlobusRSL": "(jobType=mpi)(queue = Medium)""#,
                &["Proxy lifetime"],
            ),
            (r#""RemoteWallClockTime": 86000"#, &["Run time"]),
            (r#""RemoteWallClockTime": 86000, "BatchQueue": "long""#, &[]),
            (r#""GridResource": "condor a b", "GridResourceUnavailableTime": 5"#, &["Grid site"]),
            (r#""RequestMemory": 64, "ResidentSetSize": 325000, "MemoryUsage": "\/Expr(x)\/""#, &["Memory"]),
            (r#""RequestMemory": 4000"#, &["Memory"]),
            (r#""GlobusRSL": "(host_xcount=20)""#, &["Many slots"]),
            (r#""StreamOut": true"#, &["Streaming"]),
        ] {
            assert_eq!(problems(attributes, "xfs"), expected, "{attributes}");
        }
        assert_eq!(problems(r#""ShouldTransferFiles": "NO""#, "nfs"), ["Scratch files"]);
        assert!(problems(r#""ShouldTransferFiles": "YES""#, "nfs").is_empty());
    }
}
