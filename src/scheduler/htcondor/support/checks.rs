//! The checks that user support makes on a job.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::super::{Ad, analysis::Analysis, holds::Held, queue::Queued};
use crate::cluster::{Checks, JobState, Problem, Time, words};

const SHARED_FILE_SYSTEMS: [&str; 5] = ["nfs", "lustre", "gpfs", "ceph", "smb"];

pub struct Sources<'a> {
    pub queued: &'a Queued,
    pub owners_jobs: Result<Vec<JobState>, Problem>,
    pub files: Result<Files, Problem>,
    /// Only for an idle job.
    pub analysis: Option<Result<Analysis, Problem>>,
    /// Those of its workers that do not answer, or that the collector has dropped.
    pub silent_workers: Vec<String>,
    pub site: &'a Checks,
}

pub struct Files {
    pub folder: String,
    /// `None` if the folder is missing.
    pub file_system: Option<String>,
    pub paths: Vec<(Role, String, PathState)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Program,
    Input,
    Output,
}

/// As `check_files` prints it.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString, Serialize, Deserialize, JsonSchema)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum PathState {
    Fine,
    Missing,
    Unreadable,
    ReadOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Hold,
    Worker,
    Program,
    Input,
    Output,
    Grid,
    Match,
    Proxy,
    RunTime,
    RunningJobs,
    Memory,
    ManySlots,
    Streaming,
    Scratch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Grade {
    Problem,
    Unknown,
    Fine,
}

/// Lengths of time are in seconds, and memory is in MB.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Seen {
    Unread(Problem),
    Hold(Held),
    WorkersAnswer(Vec<String>),
    WorkersSilent(Vec<String>),
    FolderMissing(String),
    Paths { role: Role, bad: Vec<(String, PathState)> },
    Grid { resource: String, silent_since: Option<Time>, status: Option<String> },
    Match(Analysis),
    Proxy { left: u64, may_run: Option<u64> },
    RunTime { ran: u64, queue: String, limit: u64 },
    RunningJobs { running: usize, cap: usize },
    Memory { asked: Option<u64>, used: u64, over_site_limit: Option<u64> },
    ManySlots(u64),
    Streaming { owners_jobs: usize },
    Scratch { shared_file_system: Option<String> },
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub topic: Topic,
    pub grade: Grade,
    pub seen: Seen,
}

/// `None` if the check does not apply.
type Graded = Result<Option<(Grade, Seen)>, Problem>;
type Test = fn(&Sources) -> Graded;

/// Problems come first.
pub fn run(facts: &Sources) -> Vec<Check> {
    let tests: [(Topic, Test); 14] = [
        (Topic::Hold, hold),
        (Topic::Worker, worker),
        (Topic::Program, |facts| paths(facts, Role::Program)),
        (Topic::Input, |facts| paths(facts, Role::Input)),
        (Topic::Output, |facts| paths(facts, Role::Output)),
        (Topic::Grid, grid),
        (Topic::Match, matching),
        (Topic::Proxy, proxy),
        (Topic::RunTime, run_time),
        (Topic::RunningJobs, running_cap),
        (Topic::Memory, memory),
        (Topic::ManySlots, many_slots),
        (Topic::Streaming, streaming),
        (Topic::Scratch, scratch),
    ];
    let check = |(topic, test): (Topic, Test)| {
        let (grade, seen) = test(facts).transpose()?.unwrap_or_else(|problem| (Grade::Unknown, Seen::Unread(problem)));
        Some(Check { topic, grade, seen })
    };
    let mut checks: Vec<_> = tests.into_iter().filter_map(check).collect();
    checks.sort_by_key(|check| check.grade);
    checks
}

fn graded(is_fault: bool, seen: Seen) -> Graded {
    Ok(Some((if is_fault { Grade::Problem } else { Grade::Fine }, seen)))
}

/// A value from an old submit file's `globusrsl = (queue=long)(host_xcount=20)`.
fn rsl(ad: &Ad, key: &str) -> Option<String> {
    let text = ad.text("GlobusRSL")?.to_lowercase().replace(' ', "");
    Some(text.split_once(&format!("({key}="))?.1.split(')').next()?.into())
}

/// A job that names no queue is in the shortest.
fn queue_limit(facts: &Sources) -> Option<(String, Duration)> {
    let (ad, limits) = (&facts.queued.ad, &facts.site.queue_limits);
    let named = rsl(ad, "queue").or(ad.text("BatchQueue")).or(ad.text("JobFlavour")).map(|name| name.to_lowercase());
    let queue =
        named.and_then(|name| limits.get_key_value(&name)).or(limits.iter().min_by_key(|(_, limit)| **limit))?;
    Some((queue.0.clone(), *queue.1))
}

fn hold(Sources { queued, .. }: &Sources) -> Graded {
    Ok((queued.job.state == JobState::Held).then(|| (Grade::Problem, Seen::Hold(Held::of(&queued.ad)))))
}

/// The schedd lists a job as running until its lease ends, whatever has become of its worker.
fn worker(facts: &Sources) -> Graded {
    Ok(facts.queued.job.is_on_a_node().then(|| match &facts.silent_workers[..] {
        [] => (Grade::Fine, Seen::WorkersAnswer(facts.queued.job.nodes.clone())),
        silent => (Grade::Unknown, Seen::WorkersSilent(silent.to_vec())),
    }))
}

fn paths(facts: &Sources, role: Role) -> Graded {
    let files = facts.files.as_ref().map_err(Clone::clone)?;
    if files.file_system.is_none() {
        return graded(true, Seen::FolderMissing(words::shorten(&files.folder, 200)));
    }
    let own: Vec<_> = files.paths.iter().filter(|path| path.0 == role).collect();
    let will_do = |state| state == PathState::Fine || (state == PathState::ReadOnly && role != Role::Output);
    let bad = own.iter().filter(|(.., state)| !will_do(*state));
    let bad: Vec<_> = bad.map(|(_, path, state)| (words::shorten(path, 200), *state)).collect();
    if own.is_empty() { Ok(None) } else { graded(!bad.is_empty(), Seen::Paths { role, bad }) }
}

fn grid(facts: &Sources) -> Graded {
    let ad = &facts.queued.ad;
    let Some(resource) = ad.text("GridResource").map(|text| words::shorten(&text, 200)) else { return Ok(None) };
    let silent_since = ad.time("GridResourceUnavailableTime");
    let status = ad.text("GridJobStatus").map(|text| words::shorten(&text, 60));
    graded(silent_since.is_some(), Seen::Grid { resource, silent_since, status })
}

fn matching(facts: &Sources) -> Graded {
    match facts.analysis.clone().transpose()? {
        None | Some(Analysis::Grid) => Ok(None),
        Some(analysis) => graded(analysis.is_fault(), Seen::Match(analysis)),
    }
}

fn proxy(facts: &Sources) -> Graded {
    let ad = &facts.queued.ad;
    let Some((expires, now)) = ad.number("x509UserProxyExpiration").zip(ad.number("ServerTime")) else {
        return Ok(None);
    };
    let left = expires.saturating_sub(now);
    let may_run = ad.number("MaxRuntime").or(queue_limit(facts).map(|(_, limit)| limit.as_secs()));
    graded(left == 0 || may_run.is_some_and(|run| left / 2 < run), Seen::Proxy { left, may_run })
}

fn run_time(facts: &Sources) -> Graded {
    let Queued { job, ad, .. } = facts.queued;
    let Some((queue, limit)) = queue_limit(facts) else { return Ok(None) };
    let running = job.started.zip(ad.time("ServerTime")).map(|(start, now)| (now - start).num_seconds().max(0) as u64);
    let ran = running.or(ad.number("LastRemoteWallClockTime")).or(ad.number("RemoteWallClockTime")).unwrap_or_default();
    graded(ran as f64 >= limit.as_secs_f64() * 0.9, Seen::RunTime { ran, queue, limit: limit.as_secs() })
}

fn running_cap(facts: &Sources) -> Graded {
    let Some(cap) = facts.site.max_running_per_user else { return Ok(None) };
    let running = facts.owners_jobs.clone()?.into_iter().filter(|state| state.has_processes()).count();
    graded(running >= cap && facts.queued.job.state == JobState::Waiting, Seen::RunningJobs { running, cap })
}

fn memory(facts: &Sources) -> Graded {
    let ad = &facts.queued.ad;
    let used =
        ad.number("MemoryUsage").or(ad.number("ResidentSetSize").map(|kb| kb.div_ceil(1024))).unwrap_or_default();
    let asked = ad.number("RequestMemory").or(ad.number("MemoryProvisioned"));
    let over_site_limit = facts.site.max_job_memory_mb.filter(|most| used.max(asked.unwrap_or_default()) > *most);
    let is_fault = over_site_limit.is_some() || asked.is_some_and(|asked| used > asked);
    graded(is_fault, Seen::Memory { asked, used, over_site_limit })
}

fn many_slots(facts: &Sources) -> Graded {
    let Queued { job, ad, .. } = facts.queued;
    let slots = rsl(ad, "host_xcount").and_then(|count| count.parse().ok()).or(ad.number("MinHosts")).unwrap_or(1);
    let waits = job.state == JobState::Waiting && slots >= facts.site.many_slots;
    if slots > 1 { graded(waits, Seen::ManySlots(slots)) } else { Ok(None) }
}

fn streaming(facts: &Sources) -> Graded {
    if !facts.queued.ad.is("StreamOut") && !facts.queued.ad.is("StreamErr") {
        return Ok(None);
    }
    let owners_jobs = facts.owners_jobs.clone()?.len();
    graded(owners_jobs >= facts.site.many_jobs, Seen::Streaming { owners_jobs })
}

fn scratch(facts: &Sources) -> Graded {
    let files = facts.files.as_ref().map_err(Clone::clone)?;
    let works_there = facts.queued.ad.text("ShouldTransferFiles").is_none_or(|how| how != "YES");
    let is_shared = |kind: &String| SHARED_FILE_SYSTEMS.iter().any(|shared| kind.starts_with(shared));
    let shared_file_system = files.file_system.clone().filter(|kind| works_there && is_shared(kind));
    graded(shared_file_system.is_some(), Seen::Scratch { shared_file_system })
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
        let facts = Sources {
            queued: &Queued::new(queue::LOCAL, "", ad).unwrap(),
            owners_jobs: Ok(vec![JobState::Running; 12]),
            files: Ok(Files { folder: "/home".into(), file_system: Some(file_system.into()), paths: Vec::new() }),
            analysis: None,
            silent_workers: Vec::new(),
            site: &site,
        };
        run(&facts).iter().filter(|check| check.grade == Grade::Problem).map(|check| check.topic.name()).collect()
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
