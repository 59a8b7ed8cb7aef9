//! `qstat -f`.

use std::collections::{BTreeSet, HashMap, HashSet};

use chrono::{DateTime, NaiveDateTime};
use chrono_tz::Tz;

use super::{
    ask, nodes,
    records::{self, Record},
};
use crate::cluster::{Context, Job, JobId, JobRecord, JobState, Problem, Read, Time, shell, words};

/// Beyond this, one reading of the whole queue is cheaper.
const MAX_IDS: usize = 50;
const WHOLE_QUEUE: &str = "qstat -f -x -t";
/// qstat cannot leave attributes out, and prints about 2 kB for each job.
const MAX_BYTES: usize = 256 << 20;

#[derive(Clone, Debug)]
pub struct Entry {
    pub job: Job,
    pub record: Record,
}

/// With the jobs that have just ended.
pub async fn all(cx: Context<'_>) -> Result<Vec<Entry>, Problem> {
    read(cx, WHOLE_QUEUE.into()).await
}

/// As `all`, without the records.
pub async fn jobs(cx: Context<'_>) -> Result<Vec<Job>, Problem> {
    let text = ask(cx, Read { max_bytes: MAX_BYTES, ..Read::on_head(WHOLE_QUEUE) }).await?;
    let jobs = records::map(&text, "Job_Id", |record| job(&record, cx.settings.timezone));
    jobs.map_err(|why| Problem::unreadable("qstat", why))
}

/// With the jobs that have just ended. People often leave out the server's name, so each job
/// comes back under the id by which it was asked for.
pub async fn named(cx: Context<'_>, ids: &[JobId]) -> Result<Vec<Entry>, Problem> {
    let entries = match ids.len() {
        ..=MAX_IDS => read(cx, shell::line("job_records", ids.iter().map(|id| torque_id(id.as_str())))).await?,
        _ => all(cx).await?,
    };
    let mut by_name = HashMap::new();
    for entry in entries.iter().filter(|entry| !entry.record.get("Job_Id").contains("[]")) {
        by_name.extend(names(&entry.job.id).map(|name| (name.to_lowercase(), entry)));
    }
    let (mut found, mut absent) = (Vec::new(), Vec::new());
    for id in ids {
        match by_name.get(&id.as_str().to_lowercase()) {
            Some(&entry) => found.push(Entry { job: Job { id: id.clone(), ..entry.job.clone() }, ..entry.clone() }),
            None => absent.push(id),
        }
    }
    found.extend(tasks_of(cx, absent).await?);
    Ok(found)
}

/// The id with none, some and all of its server's name.
pub fn names(id: &JobId) -> impl Iterator<Item = &str> {
    let id = id.as_str();
    id.match_indices('.').map(|(at, _)| &id[..at]).chain([id])
}

/// An array's number stands for all of its tasks.
async fn tasks_of(cx: Context<'_>, mut absent: Vec<&JobId>) -> Result<Vec<Entry>, Problem> {
    absent.retain(|id| !number(id).contains('['));
    if absent.is_empty() {
        return Ok(Vec::new());
    }
    let arrays = ask(cx, Read::on_head("arrays").large()).await?;
    let arrays = HashSet::<_>::from_iter(arrays.lines());
    absent.retain(|id| arrays.contains(number(id).as_str()));
    let mut entries = if absent.is_empty() { Vec::new() } else { all(cx).await? };
    entries.retain_mut(|entry| {
        let is_named = |name: &JobId| name.task().is_some_and(|(array, _)| absent.contains(&&array));
        let name = names(&entry.job.id).filter_map(|name| name.parse().ok()).find(is_named);
        name.map(|name| entry.job.id = name).is_some()
    });
    Ok(entries)
}

/// To an account that is no manager, qstat shows an empty queue and exits 0. pbsnodes shows it
/// every job that is not suspended, so the two must agree.
pub async fn on_nodes(cx: Context<'_>, names: &[String]) -> Result<Vec<Job>, Problem> {
    let listed = |nodes: &[nodes::Entry]| BTreeSet::from_iter(nodes.iter().flat_map(|node| node.jobs.clone()));
    let nodes = nodes::named(cx, names).await?;
    let (before, suspended) = (listed(&nodes), ask(cx, Read::on_head("suspended_jobs")).await?);
    // What pbs_mom reports covers a job that was continued between those two readings.
    let known = before.iter().chain(nodes.iter().flat_map(|node| &node.reported)).map(String::as_str);
    let mut ids = BTreeSet::from_iter(known);
    let numbers = HashSet::<_>::from_iter(ids.iter().filter_map(|id| id.split('.').next()));
    ids.extend(suspended.lines().filter(|number| !numbers.contains(number)));
    let entries = match ids.len() {
        0 => Vec::new(),
        1..=MAX_IDS => read(cx, shell::line("job_records", ids)).await?,
        _ => all(cx).await?,
    };
    let shown = HashSet::<_>::from_iter(entries.iter().map(|entry| entry.record.get("Job_Id")));
    let unseen: Vec<_> = before.iter().filter(|id| !shown.contains(id.as_str())).collect();
    if !unseen.is_empty() {
        // It may have ended between the two readings.
        let after = listed(&nodes::named(cx, names).await?);
        if let Some(id) = unseen.into_iter().find(|id| after.contains(*id)) {
            return Err(hidden(id));
        }
    }
    let jobs = entries.into_iter().map(|entry| entry.job);
    Ok(jobs.filter(|job| job.nodes.iter().any(|node| names.contains(node)) && job.state.has_processes()).collect())
}

pub fn hidden(id: &str) -> Problem {
    let what = format!("pbsnodes lists job {id}, but qstat does not show it.");
    Problem::new(what, "Make the SSH account a Torque manager, or use root or sudo. `nodetriage check` tells.")
}

async fn read(cx: Context<'_>, command: String) -> Result<Vec<Entry>, Problem> {
    let text = ask(cx, Read { max_bytes: MAX_BYTES, ..Read::on_head(command) }).await?;
    parse(&text, cx.settings.timezone).map_err(|why| Problem::unreadable("qstat", why))
}

/// Only the text form needs the zone.
pub fn parse(text: &str, zone: Tz) -> Result<Vec<Entry>, String> {
    let entry = |record: Record| Ok(Entry { job: job(&record, zone)?, record });
    records::parse(text, "Job_Id")?.into_iter().map(entry).collect()
}

pub fn job(record: &Record, zone: Tz) -> Result<Job, String> {
    let full_id = record.get("Job_Id");
    let (state, flags) = match record.get("job_state") {
        "" => return Err(format!("job {} has no state", words::shorten(full_id, 80))),
        "Q" | "T" | "W" => (JobState::Waiting, "queued"),
        "H" => (JobState::Held, "held"),
        "S" => (JobState::Suspended, "suspended"),
        "E" => (JobState::Ending, "exiting"),
        "C" | "F" => (JobState::Ended, "completed"),
        // A state that we do not know may well have processes.
        _ => (JobState::Running, "running"),
    };
    let (mut hosts, mut cores) = (indexmap::IndexSet::new(), 0);
    for (host, ranges) in record.get("exec_host").split('+').filter_map(|part| part.split_once('/')) {
        hosts.insert(host.to_owned());
        cores = ranges.split(',').map(nodes::width).fold(cores, u32::saturating_add);
    }
    // A requeued job keeps the start and the nodes of its last run.
    let has_run = state.has_processes() || state == JobState::Ended;
    let started = time(record.get("start_time"), zone).filter(|_| has_run);
    let limit = words::parse_clock(record.get("Resource_List.walltime"));
    Ok(Job {
        id: own_id(full_id)?,
        local_id: Some(full_id.into()),
        owner: record.get("Job_Owner").split('@').next().unwrap_or_default().into(),
        grid_identity: None,
        name: record.get("Job_Name").into(),
        state,
        flags: flags.into(),
        reason: Some(record.get("comment").to_owned()).filter(|comment| !comment.is_empty() && !has_run),
        nodes: hosts.into_iter().filter(|_| has_run).collect(),
        cores: cores.max(1),
        submitted: time(record.get("ctime"), zone),
        started,
        ends_by: started.zip(limit).and_then(|(started, limit)| started.checked_add_signed(limit)),
        hold: None,
        tie: None,
        foreign: false,
        is_stranded: false,
    })
}

fn time(text: &str, zone: Tz) -> Option<Time> {
    match text.parse() {
        Ok(seconds) => DateTime::from_timestamp(seconds, 0),
        Err(_) => Some(NaiveDateTime::parse_from_str(text, "%c").ok()?.and_local_timezone(zone).earliest()?.to_utc()),
    }
}

/// Brackets make a pattern, so the array task `12[3].master` has the id `12-3.master` here.
pub fn own_id(torque_id: &str) -> Result<JobId, String> {
    torque_id.replace("[]", "").replace('[', "-").replace(']', "").parse()
}

pub fn torque_id(id: &str) -> String {
    let (own, server) = id.split_at(id.find('.').unwrap_or(id.len()));
    own.split_once('-').map_or(id.into(), |(array, task)| format!("{array}[{task}]{server}"))
}

/// The id without its server, as Maui knows it.
pub fn number(id: &JobId) -> String {
    torque_id(id.as_str().split('.').next().unwrap_or_default())
}

impl Entry {
    pub fn summary(&self) -> JobRecord {
        let shown = [
            ("Queue", "queue"),
            ("Submitted with", "submit_args"),
            ("Working folder", "init_work_dir"),
            ("Nodes asked for", "Resource_List.nodes"),
            ("Time limit", "Resource_List.walltime"),
            ("Time used", "resources_used.walltime"),
            ("CPU time", "resources_used.cput"),
            ("Memory used", "resources_used.mem"),
            ("Starts", "start_count"),
            ("Comment", "comment"),
        ];
        let facts = shown.iter().map(|(label, name)| ((*label).into(), words::shorten(self.record.get(name), 300)));
        JobRecord { id: self.job.id.clone(), facts: facts.filter(|(_, value)| !value.is_empty()).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::{super::recorded, *};
    use crate::cluster::{Answer, Reader, Reply, Settings};

    #[test]
    fn xml_and_wrapped_text_give_the_same_job() {
        let all = parse(&recorded("inspect/13-qstat-f-x"), Tz::UTC).unwrap();
        let flags: Vec<_> = all.iter().map(|entry| entry.job.flags.as_str()).collect();
        assert_eq!(flags.join(" "), "running running queued queued completed completed");
        let job = &all[0].job;
        assert_eq!((job.owner.as_str(), job.nodes.join(","), job.cores), ("alice", "node001,node002".into(), 4));
        assert_eq!(job.identity(), "job 4711.master submitted 1798200124 started 1798200124");
        assert_eq!((job.ends_by.unwrap() - job.started.unwrap()).num_hours(), 24);
        let text = parse(&recorded("inspect/12-qstat-f"), Tz::CET).unwrap().remove(0);
        assert_eq!((&text.job, text.record.get("submit_args")), (job, all[0].record.get("submit_args")));
    }

    #[test]
    fn an_empty_queue_is_whole_and_a_cut_one_is_not() {
        let text = recorded("inspect/13-qstat-f-x");
        assert!(parse(&recorded("inspect/03-qstat-f-x-no-jobs"), Tz::UTC).unwrap().is_empty());
        assert_eq!(parse(&text.repeat(2), Tz::UTC).unwrap().len(), 12);
        assert!(parse(&text[..text.find("</Job>").unwrap() + 6], Tz::UTC).is_err());
    }

    /// Real Torque's answers for a node with a suspended job.
    struct Recorded;

    #[async_trait::async_trait]
    impl Reader for Recorded {
        async fn read(&self, read: Read) -> Answer {
            let text = match read.command.as_str() {
                "pbsnodes -x node01" => recorded("suspended/01-pbsnodes-omits-the-jobs"),
                asked if asked.contains("101.head") => recorded("suspended/02-qstat-shows-the-job"),
                _ => String::new(),
            };
            let reply = Reply { stdout: text.into(), exit_status: Some(0), ..Reply::default() };
            Answer { evidence: crate::cluster::EntryId(0), host: String::new(), command: read.command, reply }
        }
    }

    #[tokio::test]
    async fn a_suspended_job_is_on_its_node_although_the_node_is_free() {
        let (scheduler, settings) = (&super::super::Torque, &Settings::default());
        let cx = Context { reader: &Recorded, scheduler, settings, head: "head", incident: None };
        let [job] = &on_nodes(cx, &["node01".into()]).await.unwrap()[..] else { panic!("it is not found") };
        assert_eq!((job.id.as_str(), job.state), ("101.head", JobState::Suspended));
    }

    #[test]
    fn arrays_are_listed_only_from_a_whole_answer() {
        let listed = |name, status| {
            let stand_in = format!("qstat() {{ printf %s {}; return {status}; }}", shell::quote(&recorded(name)));
            let script = format!("{}{stand_in}; arrays", super::super::LIBRARY);
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
        };
        assert_eq!(listed("real-run/02-qstat-array-with-brackets-lists-every-job", 0).unwrap(), "103\n");
        assert_eq!(listed("real-run/03-qstat-t-with-array-103", 0).unwrap(), "103\n");
        assert_eq!(listed("inspect/03-qstat-f-x-no-jobs", 0).unwrap(), "");
        assert_eq!(listed("inspect/13-qstat-f-x", 111), None);
    }

    #[test]
    fn an_array_task_gets_an_id_that_is_no_pattern() {
        let text = recorded("inspect/13-qstat-f-x").replace("4711.master", "4711[3].head-1");
        let id = parse(&text, Tz::UTC).unwrap().remove(0).job.id;
        assert_eq!(
            [id.to_string(), torque_id(id.as_str()), number(&id)],
            ["4711-3.head-1", "4711[3].head-1", "4711[3]"]
        );
    }
}
