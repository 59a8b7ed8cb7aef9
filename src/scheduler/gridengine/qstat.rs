//! `qstat -f -xml` and `qhost -xml`.

use std::collections::HashMap;

use chrono::NaiveDateTime;
use indexmap::IndexMap;
use serde::Deserialize;

use super::ask;
use crate::cluster::{Context, Job, JobState, Node, NodeState, Problem, Read, Time};

/// Of one row of an array.
const MAX_IN_ERROR: usize = 500;
pub const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%S";

#[derive(Debug, Deserialize)]
pub struct Status {
    queue_info: QueueInfo,
    job_info: JobInfo,
}

#[derive(Debug, Deserialize)]
struct QueueInfo {
    #[serde(default, rename = "Queue-List")]
    queues: Vec<Queue>,
}

#[derive(Debug, Deserialize)]
struct JobInfo {
    #[serde(default)]
    job_list: Vec<Listed>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Queue {
    pub name: String,
    pub qtype: String,
    pub arch: String,
    pub slots_used: u32,
    pub slots_total: u32,
    pub load_avg: Option<f64>,
    pub state: String,
    #[serde(rename = "load-alarm-reason")]
    pub alarms: Vec<String>,
    #[serde(rename = "suspend-alarm-reason")]
    pub suspend_alarms: Vec<String>,
    pub message: Vec<String>,
    pub job_list: Vec<Listed>,
}

#[derive(Debug, Deserialize)]
pub struct Listed {
    #[serde(rename = "JB_job_number")]
    pub number: u64,
    #[serde(rename = "JB_name")]
    pub name: String,
    #[serde(rename = "JB_owner")]
    pub owner: String,
    pub state: String,
    #[serde(rename = "JAT_start_time")]
    pub started: Option<String>,
    #[serde(rename = "JB_submission_time")]
    pub submitted: Option<String>,
    /// Only where the job is not listed under its queue.
    pub queue_name: Option<String>,
    pub slots: u32,
    pub tasks: Option<String>,
}

impl Queue {
    pub fn host(&self) -> &str {
        self.name.split_once('@').map_or("", |(_, host)| host)
    }
}

impl Status {
    /// Without `-u '*'`, root sees no jobs. `unfold` lists each waiting task of an array apart.
    pub async fn read(cx: Context<'_>, unfold: bool) -> Result<Self, Problem> {
        let command = format!("qstat -f -xml -u '*' -explain aAcE{}", if unfold { " -g d" } else { "" });
        Self::parse(&ask(cx, Read::on_head(command).large()).await?)
    }

    pub fn parse(text: &str) -> Result<Self, Problem> {
        match quick_xml::de::from_str::<Self>(text) {
            Ok(status) if status.queues().is_empty() => Err(Problem::unreadable("qstat", "it lists no queue")),
            parsed => parsed.map_err(|why| Problem::unreadable("qstat", why)),
        }
    }

    pub fn queues(&self) -> &[Queue] {
        &self.queue_info.queues
    }

    pub fn jobs(&self) -> Vec<Job> {
        jobs(self.queues(), &self.job_info.job_list)
    }

    pub fn nodes(&self, hosts: &Hosts) -> Vec<Node> {
        nodes(self.queues(), hosts)
    }
}

/// A parallel job is listed once for each of its queues.
pub fn jobs<'a>(queues: impl IntoIterator<Item = &'a Queue>, others: impl IntoIterator<Item = &'a Listed>) -> Vec<Job> {
    let placed = queues.into_iter().flat_map(|queue| queue.job_list.iter().map(move |listed| (listed, Some(queue))));
    let mut jobs = IndexMap::<String, Job>::new();
    for (listed, queue) in placed.chain(others.into_iter().map(|listed| (listed, None))) {
        let host = queue.map(Queue::host).or(listed.queue_name.as_ref().and_then(|name| Some(name.split_once('@')?.1)));
        for job in listed.tasks().into_iter().filter_map(|task| listed.job(task)) {
            let job = jobs.entry(job.id.to_string()).or_insert(job);
            job.cores = job.cores.saturating_add(listed.slots);
            job.nodes.extend(host.map(str::to_owned).filter(|host| !job.nodes.contains(host)));
            job.is_stranded |= queue.is_some_and(|queue| queue.state.contains('u'));
        }
    }
    jobs.into_values().collect()
}

pub fn nodes<'a>(queues: impl IntoIterator<Item = &'a Queue>, hosts: &Hosts) -> Vec<Node> {
    let mut by_host = IndexMap::<_, Vec<_>>::new();
    queues.into_iter().for_each(|queue| by_host.entry(queue.host()).or_default().push(queue));
    by_host.into_iter().map(|(host, queues)| node(host, &queues, hosts.0.get(host))).collect()
}

impl Listed {
    /// Of folded tasks such as 5-7:1, the first stands for all, unless they are in error.
    fn tasks(&self) -> Vec<Option<u64>> {
        let Some(list) = &self.tasks else { return vec![None] };
        let all =
            Some(list).filter(|_| self.state.contains('E')).and_then(|list| crate::cluster::array::tasks(list).ok());
        let first = || Vec::from_iter(list.split(['-', ',']).next().and_then(|first| first.parse().ok()));
        all.unwrap_or_else(first).into_iter().take(MAX_IN_ERROR).map(Some).collect()
    }

    fn job(&self, task: Option<u64>) -> Option<Job> {
        let has = |letters: &str| self.state.contains(|letter| letters.contains(letter));
        let state = match self.started {
            _ if has("d") => JobState::Ending,
            None if has("hE") => JobState::Held,
            None => JobState::Waiting,
            Some(_) if has("sST") => JobState::Suspended,
            Some(_) => JobState::Running,
        };
        let time = |text: &Option<String>| {
            Some(NaiveDateTime::parse_and_remainder(text.as_ref()?, TIME_FORMAT).ok()?.0.and_utc() as Time)
        };
        Some(Job {
            id: task.map_or(self.number.to_string(), |task| format!("{}.{task}", self.number)).parse().ok()?,
            local_id: Some(format!("{}.{}", self.number, task.unwrap_or(1))),
            owner: self.owner.clone(),
            grid_identity: None,
            name: self.name.clone(),
            state,
            flags: self.state.clone(),
            reason: None,
            nodes: Vec::new(),
            cores: 0,
            submitted: time(&self.submitted),
            started: time(&self.started),
            ends_by: None,
            hold: None,
            tie: None,
            foreign: false,
            is_stranded: false,
        })
    }
}

/// Each host's values by name. Unknown ones are `-`.
#[derive(Default)]
pub struct Hosts(HashMap<String, HashMap<String, String>>);

impl Hosts {
    pub async fn read(cx: Context<'_>) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Listing {
            host: Vec<Host>,
        }
        #[derive(Deserialize)]
        struct Host {
            #[serde(rename = "@name")]
            name: String,
            hostvalue: Vec<Value>,
        }
        #[derive(Deserialize)]
        struct Value {
            #[serde(rename = "@name")]
            name: String,
            #[serde(default, rename = "$text")]
            text: String,
        }
        let text = ask(cx, Read::on_head("qhost -xml").large()).await?;
        let listing: Listing = quick_xml::de::from_str(&text).map_err(|why| Problem::unreadable("qhost", why))?;
        let values =
            |host: Host| (host.name, host.hostvalue.into_iter().map(|value| (value.name, value.text)).collect());
        Ok(Self(listing.host.into_iter().map(values).collect()))
    }
}

fn node(name: &str, queues: &[&Queue], values: Option<&HashMap<String, String>>) -> Node {
    let any = |letters: &str| queues.iter().any(|queue| queue.state.contains(|letter| letters.contains(letter)));
    let cores_used = queues.iter().map(|queue| queue.slots_used).fold(0, u32::saturating_add);
    let closed = queues.iter().all(|queue| queue.state.contains('d'));
    // An unreachable host is in alarm too, and its jobs still show as running.
    let state = match (closed, cores_used > 0) {
        _ if any("u") => NodeState::NotResponding,
        _ if any("E") => NodeState::Down,
        (true, true) => NodeState::Draining,
        (true, false) => NodeState::Drained,
        _ if any("aA") => NodeState::Overloaded,
        (false, true) => NodeState::Busy,
        (false, false) => NodeState::Idle,
    };
    let queue_name = |queue: &Queue| queue.name.split('@').next().unwrap_or_default().to_owned();
    let flags = queues
        .iter()
        .map(|queue| format!("{}:{}", queue_name(queue), if queue.state.is_empty() { "-" } else { &queue.state }));
    let value = |name: &str| values?.get(name);
    let slots = queues.iter().map(|queue| queue.slots_total).max().unwrap_or_default();
    Node {
        name: name.into(),
        state,
        flags: flags.collect::<Vec<_>>().join(" "),
        closed,
        cores: value("num_proc").and_then(|cores| cores.parse().ok()).unwrap_or(slots),
        cores_used,
        load: queues.iter().find_map(|queue| queue.load_avg),
        memory_mb: value("mem_total").and_then(|size| megabytes(size)),
        groups: queues.iter().map(|queue| queue_name(queue)).collect(),
        ..Node::default()
    }
}

pub fn has_state(node: &Node, letter: char) -> bool {
    node.flags.split(' ').filter_map(|queue| queue.rsplit_once(':')).any(|(_, state)| state.contains(letter))
}

fn megabytes(size: &str) -> Option<u64> {
    let units = [('M', 1.0), ('G', 1024.0), ('T', 1048576.0)];
    units.into_iter().find_map(|(unit, factor)| Some((size.strip_suffix(unit)?.parse::<f64>().ok()? * factor) as u64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    const ALARM: &str = include_str!("../../../tests/fixtures/gridengine/load-alarm.xml");

    #[test]
    fn an_alarm_an_error_and_a_dead_host_are_told_apart() {
        for (text, state) in [
            (ALARM, NodeState::Overloaded),
            (include_str!("../../../tests/fixtures/gridengine/queue-error.xml"), NodeState::Down),
            (include_str!("../../../tests/fixtures/gridengine/dead-host.xml"), NodeState::NotResponding),
        ] {
            let nodes = Status::parse(text).unwrap().nodes(&Hosts(HashMap::new()));
            assert!(nodes.iter().any(|node| node.state == state), "{nodes:?}");
            assert!(
                state == NodeState::Overloaded
                    || nodes.iter().all(|node| !node.flags.contains('u') || node.state == state)
            );
        }
    }

    #[test]
    fn each_task_is_a_job_and_half_an_answer_is_none() {
        let jobs = Status::parse(ALARM).unwrap().jobs();
        let on_node01: Vec<_> = jobs.iter().filter(|job| job.nodes == ["node01"]).map(|job| job.id.as_str()).collect();
        assert_eq!(on_node01, ["6", "7.1", "7.2"]);
        assert_eq!(jobs[0].identity(), "job 6 submitted 0 started 1798200148");
        for length in (0..ALARM.trim_end().len()).step_by(97) {
            assert!(Status::parse(&ALARM[..length]).is_err());
        }
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[ALARM], |text| {
            Status::parse(text).map(|status| (status.jobs(), status.nodes(&Hosts::default())))
        });
        damage::never_panics(&["31.3G"], megabytes);
    }
}
