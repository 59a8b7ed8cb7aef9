//! The queues of all schedds. A job of the head's own schedd is `12.0`, and any other `12.0@SCHEDD`.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, value::RawValue};

use super::{Ad, ask};
use crate::cluster::{Context, Job, JobHold, JobId, JobState, JobTie, Problem, Read, shell};

pub const LOCAL: &str = "local";
const SCHEDULER_UNIVERSE: u64 = 7;
/// Its jobs have several slots, and `RemoteHost` names only the first.
pub const PARALLEL_UNIVERSE: u64 = 11;
const ATTRIBUTES: &str = "ClusterId,ProcId,Owner,JobBatchName,Cmd,JobStatus,JobUniverse,QDate,JobCurrentStartDate,RemoteHost,RequestCpus,\
                          RemoteHosts,TotalSubmitProcs,CpusProvisioned,HoldReason,HoldReasonCode,HoldReasonSubCode,x509userproxysubject,AuthTokenSubject,\
                          EnteredCurrentStatus";

pub struct Queued {
    pub job: Job,
    pub ad: Ad,
}

#[derive(Default)]
pub struct Queues {
    /// The head's full name, which is also its own schedd's.
    pub host: String,
    pub jobs: Vec<Queued>,
    pub answered: BTreeSet<String>,
    pub silent: BTreeSet<String>,
}

impl Queues {
    /// An unread queue must not pass for an empty one.
    pub fn whole(self) -> Result<Vec<Queued>, Problem> {
        match self.silent.first().map(String::as_str) {
            Some(schedd) => Err(silent(if schedd == LOCAL { "on the head" } else { schedd })),
            None => Ok(self.jobs),
        }
    }

    /// Our id for the job that a slot names as `schedd#12.0#time`, and the schedd that has it.
    pub fn id_of(&self, global_id: &str) -> Option<(String, String)> {
        let mut parts = global_id.split('#');
        let (schedd, number) = (parts.next()?, parts.next()?);
        Some(if schedd == self.host {
            (number.into(), LOCAL.into())
        } else {
            (format!("{number}@{schedd}"), schedd.into())
        })
    }
}

pub fn silent(schedd: &str) -> Problem {
    Problem::new(
        format!("The schedd {schedd} does not answer."),
        "Read its SchedLog. If it has gone for good, name jobs of the others.",
    )
    .unread()
}

/// The number, and the schedd unless it is the head's own.
pub fn split(id: &JobId) -> (&str, Option<&str>) {
    id.as_str().split_once('@').map_or((id.as_str(), None), |(number, schedd)| (number, Some(schedd)))
}

/// The names of the slots in which it runs.
pub fn slots_of(job: &Job) -> impl Iterator<Item = &str> {
    job.local_id.iter().flat_map(|slots| slots.split(','))
}

pub fn machine(slot: &str) -> &str {
    slot.rsplit('@').next().unwrap_or(slot)
}

pub async fn all(cx: Context<'_>, constraint: Option<&str>) -> Result<Queues, Problem> {
    let filter = constraint.into_iter().flat_map(|constraint| ["-constraint", constraint]);
    let read =
        Read::on_head(shell::line("all_queues -attributes \"$brief\"", filter)).using(&format!("brief={ATTRIBUTES}"));
    parse(&ask(cx, read.large()).await?)
}

/// With `whole_ads`, every attribute is read, and so stored.
pub async fn by_ids(cx: Context<'_>, ids: &[JobId], whole_ads: bool) -> Result<Vec<Queued>, Problem> {
    let mut schedds = BTreeMap::<_, Vec<(u64, u64)>>::new();
    for id in ids {
        let (number, schedd) = split(id);
        let numbers =
            number.split_once('.').and_then(|(cluster, process)| cluster.parse().ok().zip(process.parse().ok()));
        let hint = "Write it as 12.0, or as 12.0@SCHEDD for another schedd than the head's.";
        let numbers = numbers.ok_or(Problem::new(format!("{id} is not one HTCondor job."), hint))?;
        schedds.entry(schedd.unwrap_or(LOCAL)).or_default().push(numbers);
    }
    let calls = schedds.iter().map(|(schedd, numbers)| {
        let call = shell::line("queue", [*schedd, "-constraint", &covering(numbers)]);
        call + if whole_ads { "" } else { " -attributes \"$brief\"" }
    });
    let read = Read::on_head(calls.collect::<Vec<_>>().join("; ")).using(&format!("brief={ATTRIBUTES}"));
    let queues = parse(&ask(cx, read.large()).await?)?;
    let ids: HashSet<_> = ids.iter().collect();
    Ok(queues.whole()?.into_iter().filter(|queued| ids.contains(&queued.job.id)).collect())
}

/// Matches these jobs and perhaps more. A list of all ids could be too long for a command line, and
/// the clusters alone would fetch thousands of ads for one job of an array.
fn covering(jobs: &[(u64, u64)]) -> String {
    let clusters = BTreeSet::from_iter(jobs.iter().map(|(cluster, _)| cluster));
    let clusters = Vec::from_iter(clusters.into_iter().map(u64::to_string)).join(",");
    let processes = || jobs.iter().map(|(_, process)| *process);
    let (first, last) = (processes().min().unwrap_or_default(), processes().max().unwrap_or_default());
    format!("member(ClusterId, {{{clusters}}}) && ProcId >= {first} && ProcId <= {last}")
}

fn parse(text: &str) -> Result<Queues, Problem> {
    let (mut queues, mut schedd) = (Queues::default(), String::new());
    let unreadable = |why| Problem::unreadable("condor_q", why);
    for part in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let part = part.map_err(unreadable)?.get();
        if part.starts_with('[') {
            let ads = Ad::list(part).map_err(unreadable)?;
            queues.jobs.extend(ads.into_iter().filter_map(|ad| Some(Queued { job: job(&schedd, &ad)?, ad })));
            continue;
        }
        let header: Value = serde_json::from_str(part).map_err(unreadable)?;
        if let Some(host) = header["host"].as_str() {
            queues.host = host.into();
        } else {
            schedd = header["schedd"].as_str().unwrap_or_default().into();
            if header["answered"] == true { &mut queues.answered } else { &mut queues.silent }.insert(schedd.clone());
        }
    }
    match queues.answered.is_empty() && queues.silent.is_empty() {
        true => Err(Problem::unreadable("condor_status", "it lists no schedd")),
        false => Ok(queues),
    }
}

/// `None` for a job that has completed.
pub fn job(schedd: &str, ad: &Ad) -> Option<Job> {
    let (state, flags) = match ad.number("JobStatus")? {
        1 => (JobState::Waiting, "idle"),
        3 => (JobState::Ending, "removed (X)"),
        4 => return None,
        5 => (JobState::Held, "held"),
        6 => (JobState::Running, "transferring output"),
        7 => (JobState::Suspended, "suspended"),
        _ => (JobState::Running, "running"),
    };
    let number = format!("{}.{}", ad.number("ClusterId")?, ad.number("ProcId")?);
    let several = ad.text("RemoteHosts").filter(|_| ad.number("JobUniverse") == Some(PARALLEL_UNIVERSE));
    let slots = several.or(ad.text("RemoteHost")).filter(|_| state.has_processes());
    let machines: Vec<_> = slots.iter().flat_map(|slots| slots.split(',')).map(machine).collect();
    let cores = ad.number("CpusProvisioned").or(ad.number("RequestCpus")).unwrap_or(1);
    let program = ad.text("Cmd").and_then(|path| Some(path.rsplit('/').next()?.to_owned()));
    let tie = match (ad.number("JobUniverse"), ad.number("TotalSubmitProcs")) {
        (Some(SCHEDULER_UNIVERSE), _) => Some(JobTie::Workflow),
        (Some(PARALLEL_UNIVERSE), Some(2..)) => Some(JobTie::ParallelPart),
        _ => None,
    };
    Some(Job {
        id: if schedd == LOCAL { number } else { format!("{number}@{schedd}") }.parse().ok()?,
        owner: ad.text("Owner").unwrap_or_default(),
        grid_identity: ad.text("x509userproxysubject").or(ad.text("AuthTokenSubject")),
        name: ad.text("JobBatchName").or(program).unwrap_or_default(),
        state,
        flags: match tie {
            Some(JobTie::Workflow) => format!("{flags} workflow"),
            Some(JobTie::ParallelPart) => format!("{flags} parallel part"),
            None => flags.into(),
        },
        tie,
        reason: ad.text("HoldReason").filter(|_| state == JobState::Held),
        cores: cores.saturating_mul(machines.len().max(1) as u64).min(1 << 20) as u32,
        nodes: indexmap::IndexSet::<_>::from_iter(machines).into_iter().map(str::to_owned).collect(),
        local_id: slots,
        submitted: ad.time("QDate"),
        // A held job keeps the date of its last start.
        started: ad.time("JobCurrentStartDate").filter(|_| state.has_processes()),
        ends_by: None,
        hold: ad
            .time("EnteredCurrentStatus")
            .filter(|_| state == JobState::Held)
            .map(|since| JobHold { since, cause: super::holds::codes(ad) }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    const RUNNING: &str = include_str!("../../../tests/fixtures/htcondor/running-jobs.json");

    #[test]
    fn jobs_are_tied_to_their_schedd_and_to_exactly_their_machine() {
        let text = format!(
            r#"{{"schedd": "local", "answered": true}} {RUNNING} {{"schedd": "g@ce", "answered": true}} {RUNNING}"#
        );
        let jobs = parse(&text).unwrap().whole().unwrap();
        let on_node8: Vec<_> = jobs
            .iter()
            .filter(|queued| queued.job.nodes == ["node8.grid"])
            .map(|queued| queued.job.id.as_str())
            .collect();
        assert_eq!(on_node8, ["5.0", "6.0", "5.0@g@ce", "6.0@g@ce"]);
    }

    #[test]
    fn one_part_of_a_parallel_job_is_not_ended() {
        use crate::cluster::{JobAction, Scheduler};
        let is_refused = |universe: u64, procs: u64| {
            let ad = serde_json::json!([{"ClusterId": 1, "ProcId": 1, "JobStatus": 2, "JobUniverse": universe, "TotalSubmitProcs": procs}]);
            let job = job(LOCAL, &Ad::list(&ad.to_string()).unwrap()[0]).unwrap();
            super::super::HtCondor.change_job(&job, JobAction::Cancel, "").is_err()
        };
        assert_eq!([is_refused(11, 2), is_refused(11, 1), is_refused(5, 2)], [true, false, false]);
    }

    #[test]
    fn one_users_odd_attribute_does_not_hide_the_queue() {
        let nested = format!(r#""JobBatchName": {}{}, "Owner""#, "[".repeat(500), "]".repeat(500));
        let text = format!(r#"{{"schedd": "local", "answered": true}} {}"#, RUNNING.replace("\"Owner\"", &nested));
        assert_eq!(parse(&text).unwrap().jobs.len(), 6);
    }

    #[test]
    fn a_silent_schedd_or_half_an_answer_is_not_an_empty_queue() {
        assert!(parse(r#"{"schedd": "local", "answered": true}"#).unwrap().whole().unwrap().is_empty());
        assert!(parse(r#"{"schedd": "local", "answered": false}"#).unwrap().whole().is_err());
        assert!(parse(r#"{"host": "head"}"#).is_err());
        assert!(parse(&format!(r#"{{"schedd": "local", "answered": true}} {}"#, &RUNNING[..900])).is_err());
    }

    #[test]
    fn damaged_output_never_panics() {
        let text = |jobs: &str| format!(r#"{{"schedd": "local", "answered": true}} {jobs}"#);
        damage::never_panics(&[text(RUNNING), text(&damage::fixture("htcondor/held-jobs.json"))], |text| {
            parse(text).map(|queues| Vec::from_iter(queues.jobs.iter().map(super::super::holds::finding)))
        });
    }
}
