//! The queues of all schedds. A job of the head's own schedd is `12.0`, and any other `12.0@SCHEDD`.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Ad, LIBRARY, ask, foreign, slots};
use crate::cluster::{
    Answer, Context, Job, JobHold, JobId, JobState, JobTie, Mishap, Place, Problem, Read, in_parallel, shell,
};

pub const LOCAL: &str = "local";
/// How `queue` exits when its schedd does not answer.
const SILENT: i32 = 3;
/// The seconds for which a schedd is awaited that has no known job on the nodes in question.
const BRIEFLY: &str = "5";
const SCHEDULER_UNIVERSE: u64 = 7;
/// Its jobs have several slots, and `RemoteHost` names only the first.
pub const PARALLEL_UNIVERSE: u64 = 11;
const ATTRIBUTES: &str = "ClusterId,ProcId,Owner,JobBatchName,Cmd,JobStatus,JobUniverse,QDate,JobCurrentStartDate,RemoteHost,RequestCpus,\
                          RemoteHosts,TotalSubmitProcs,CpusProvisioned,HoldReason,HoldReasonCode,HoldReasonSubCode,x509userproxysubject,AuthTokenSubject,\
                          EnteredCurrentStatus";

pub struct Queued {
    pub job: Job,
    pub ad: Ad,
    /// Where its owner's files are. A host other than the head is contacted only if it is a node of the pool.
    pub submit_host: Place,
}

impl Queued {
    /// `head` is the head's full name. `None` for a job that has completed.
    pub fn new(schedd: &str, head: &str, ad: Ad) -> Option<Self> {
        let is_here = schedd == LOCAL || machine(schedd) == head;
        let submit_host = if is_here { Place::Head } else { Place::Node(machine(schedd).into()) };
        Some(Self { job: job(schedd, &ad)?, ad, submit_host })
    }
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
            Some(schedd) => Err(silent(schedd)),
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

    /// The schedds whose jobs these slots run.
    pub fn named_by<'a>(&self, slots: impl IntoIterator<Item = &'a Ad>) -> BTreeSet<String> {
        slots.into_iter().filter_map(|slot| Some(self.id_of(&slots::job_in(slot)?)?.1)).collect()
    }

    /// Takes from the slots what the ignored schedds would have said.
    pub fn add_ignored(&mut self, cx: Context<'_>, slots: &[Ad]) {
        for schedd in self.named_by(slots).into_iter().filter(|schedd| is_ignored(cx, schedd)) {
            self.jobs.extend(foreign::jobs(&schedd, slots));
            self.answered.insert(schedd);
        }
    }

    /// Each request is a schedd, and the words that follow it in `queue`. One that hangs delays no other.
    async fn ask(&mut self, cx: Context<'_>, requests: Vec<(&str, String)>) -> Result<(), Problem> {
        let reads = requests.iter().map(|(schedd, words)| {
            let read = Read::on_head(shell::line("queue", [schedd]) + words).large();
            cx.read(read.using(LIBRARY).using(&format!("brief={ATTRIBUTES}")))
        });
        let answers = in_parallel(reads).await;
        requests.iter().zip(answers).try_for_each(|((schedd, _), answer)| self.add(schedd, answer))
    }

    fn add(&mut self, schedd: &str, answer: Answer) -> Result<(), Problem> {
        let has_hung = answer.reply.trouble == Some(Mishap::TimedOut) && !answer.reply.stdout.is_empty();
        if has_hung || (answer.reply.trouble.is_none() && answer.reply.exit_status == Some(SILENT)) {
            self.silent.insert(schedd.into());
            return Ok(());
        }
        let text = answer.into_text()?;
        let (head, ads) = text.split_once('\n').ok_or(Problem::unreadable("condor_q", "it is empty"))?;
        let ads = Ad::list(ads).map_err(|why| Problem::unreadable("condor_q", why))?;
        self.jobs.extend(ads.into_iter().filter_map(|ad| Queued::new(schedd, head, ad)));
        self.answered.insert(schedd.into());
        Ok(())
    }
}

fn silent(schedd: &str) -> Problem {
    let (name, next) = match schedd {
        LOCAL => ("on the head", "Read its SchedLog."),
        _ => (schedd, "Read its SchedLog. If it is another site's, add it to `checks.ignore_schedds`."),
    };
    Problem::new(format!("The schedd {name} does not answer."), next).unread()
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

fn is_ignored(cx: Context<'_>, schedd: &str) -> bool {
    schedd != LOCAL && cx.settings.checks.ignores_schedd(schedd)
}

/// No queue yet, and the schedds that are to be asked.
pub async fn schedds(cx: Context<'_>) -> Result<(Queues, Vec<String>), Problem> {
    let text = ask(cx, Read::on_head("schedds")).await?;
    let Some((host, names)) = text.split_once('\n').filter(|(_, names)| !names.is_empty()) else {
        return Err(Problem::unreadable("condor_status", "it lists no schedd"));
    };
    let names = names.lines().filter(|name| !is_ignored(cx, name)).map(str::to_owned);
    Ok((Queues { host: host.into(), ..Queues::default() }, names.collect()))
}

fn brief_ads(seconds: &str, constraint: Option<&str>) -> String {
    let filter = constraint.into_iter().flat_map(|constraint| ["-constraint", constraint]);
    shell::line("", [seconds].into_iter().chain(filter)) + " -attributes \"$brief\""
}

/// Without the ignored schedds.
pub async fn all(cx: Context<'_>, constraint: Option<&str>) -> Result<Queues, Problem> {
    let (mut queues, names) = schedds(cx).await?;
    queues.ask(cx, names.iter().map(|name| (name.as_str(), brief_ads("0", constraint))).collect()).await?;
    Ok(queues)
}

/// Only the schedds that these nodes' slots name must answer, even one that the collector has forgotten. The others are
/// asked too, because the collector lags. For a node that does not report, any schedd may be the one that knows.
pub async fn on_nodes(cx: Context<'_>, nodes: &[String]) -> Result<Vec<Queued>, Problem> {
    let (schedds, slots) = tokio::join!(schedds(cx), slots::read(cx, None));
    let ((mut queues, names), slots) = (schedds?, slots?);
    let is_on = |slot: &Ad, node: &String| slot.text("Machine").as_ref() == Some(node) && !slot.is("Absent");
    let mut needed = queues.named_by(slots.iter().filter(|slot| nodes.iter().any(|node| is_on(slot, node))));
    if !nodes.iter().all(|node| slots.iter().any(|slot| is_on(slot, node))) {
        needed.extend(names.iter().cloned());
    }
    // The machine is what follows the last @, also in slot1@name@machine.
    let machine = r#"split(RemoteHost, "@")[size(split(RemoteHost, "@")) - 1]"#;
    let constraint = format!("JobUniverse == {PARALLEL_UNIVERSE} || member({machine}, {})", slots::list(nodes));
    let request = |name: &String| brief_ads(if needed.contains(name) { "0" } else { BRIEFLY }, Some(&constraint));
    queues.ask(cx, names.iter().map(|name| (name.as_str(), request(name))).collect()).await?;
    queues.add_ignored(cx, &slots);
    if let Some(schedd) = needed.difference(&queues.answered).next() {
        return Err(silent(schedd));
    }
    Ok(queues.jobs.into_iter().filter(|queued| queued.job.nodes.iter().any(|node| nodes.contains(node))).collect())
}

/// With `whole_ads`, every attribute is read, and so stored.
pub async fn by_ids(cx: Context<'_>, ids: &[JobId], whole_ads: bool) -> Result<Vec<Queued>, Problem> {
    let mut schedds = BTreeMap::<_, Vec<(u64, Option<u64>)>>::new();
    for id in ids {
        let (number, schedd) = split(id);
        schedds.entry(schedd.unwrap_or(LOCAL)).or_default().push(numbers(number)?);
    }
    let (ignored, asked): (Vec<_>, Vec<_>) = schedds.iter().partition(|(schedd, _)| is_ignored(cx, schedd));
    let requests = asked.into_iter().map(|(schedd, numbers)| match whole_ads {
        true => (*schedd, shell::line(" 0 -constraint", [covering(numbers)])),
        false => (*schedd, brief_ads("0", Some(&covering(numbers)))),
    });
    let mut queues = Queues::default();
    queues.ask(cx, requests.collect()).await?;
    if !ignored.is_empty() {
        queues.add_ignored(cx, &slots::read(cx, None).await?);
    }
    let ids: HashSet<_> = ids.iter().collect();
    Ok(queues.whole()?.into_iter().filter(|queued| queued.job.id.names().any(|name| ids.contains(&name))).collect())
}

/// The cluster, and the process unless the whole cluster is meant.
pub fn numbers(number: &str) -> Result<(u64, Option<u64>), Problem> {
    let numbers = match number.split_once('.') {
        Some((cluster, process)) => cluster.parse().ok().zip(process.parse().ok().map(Some)),
        None => number.parse().ok().map(|cluster| (cluster, None)),
    };
    let hint = "Write it as 12.0 or 12, with @SCHEDD for another schedd than the head's.";
    numbers.ok_or(Problem::new(format!("{number} is not the id of an HTCondor job."), hint))
}

pub fn on_tasks(tool: String, array: &JobId, tasks: &[u64], state: &str) -> String {
    let (cluster, schedd) = split(array);
    let ranges = crate::cluster::array::ranges(tasks).into_iter();
    let ranges = Vec::from_iter(ranges.map(|(first, last)| format!("(ProcId >= {first} && ProcId <= {last})")));
    let only = if ranges.is_empty() { String::new() } else { format!(" && ({})", ranges.join(" || ")) };
    let constraint = format!("ClusterId == {cluster} && {state}{only}");
    tool + &shell::line("", schedd.into_iter().flat_map(|schedd| ["-name", schedd]).chain(["-constraint", &constraint]))
}

/// Matches these jobs and perhaps more. A list of all ids could be too long for a command line, and
/// the clusters alone would fetch thousands of ads for one job of an array.
pub fn covering(jobs: &[(u64, Option<u64>)]) -> String {
    let clusters = BTreeSet::from_iter(jobs.iter().map(|(cluster, _)| cluster));
    let clusters = Vec::from_iter(clusters.into_iter().map(u64::to_string)).join(",");
    if jobs.iter().any(|(_, process)| process.is_none()) {
        return format!("member(ClusterId, {{{clusters}}})");
    }
    let processes = || jobs.iter().filter_map(|(_, process)| *process);
    let (first, last) = (processes().min().unwrap_or_default(), processes().max().unwrap_or_default());
    format!("member(ClusterId, {{{clusters}}}) && ProcId >= {first} && ProcId <= {last}")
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
        foreign: false,
        is_stranded: false,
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
    use crate::cluster::{EntryId, Reply, damage};

    const RUNNING: &str = include_str!("../../../tests/fixtures/htcondor/running-jobs.json");

    /// Each is a schedd, its exit status and its jobs.
    fn parse(answers: &[(&str, i32, &str)]) -> Result<Queues, Problem> {
        let mut queues = Queues::default();
        for &(schedd, status, jobs) in answers {
            let reply =
                Reply { stdout: format!("head.grid\n{jobs}").into(), exit_status: Some(status), ..Reply::default() };
            queues.add(schedd, Answer { evidence: EntryId(0), host: "head".into(), command: "queue".into(), reply })?;
        }
        Ok(queues)
    }

    #[test]
    fn the_files_of_every_schedd_on_the_head_are_on_the_head() {
        let host = |schedd| parse(&[(schedd, 0, RUNNING)]).unwrap().jobs.remove(0).submit_host;
        assert_eq!([LOCAL, "grid@head.grid", "g@ce"].map(host), [Place::Head, Place::Head, Place::Node("ce".into())]);
    }

    #[test]
    fn jobs_are_tied_to_their_schedd_and_to_exactly_their_machine() {
        let jobs = parse(&[(LOCAL, 0, RUNNING), ("g@ce", 0, RUNNING)]).unwrap().whole().unwrap();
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
        assert_eq!(parse(&[(LOCAL, 0, &RUNNING.replace("\"Owner\"", &nested))]).unwrap().jobs.len(), 6);
    }

    #[test]
    fn a_silent_schedd_or_half_an_answer_is_not_an_empty_queue() {
        assert!(parse(&[(LOCAL, 0, "")]).unwrap().whole().unwrap().is_empty());
        assert!(parse(&[(LOCAL, SILENT, "")]).unwrap().whole().is_err());
        assert!(parse(&[(LOCAL, 127, "")]).is_err());
        assert!(parse(&[(LOCAL, 0, &RUNNING[..900])]).is_err());
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[RUNNING.into(), damage::fixture("htcondor/held-jobs.json")], |text| {
            parse(&[(LOCAL, 0, text)])
                .map(|queues| Vec::from_iter(queues.jobs.iter().map(super::super::holds::finding)))
        });
    }
}
