//! Ended jobs, from `condor_history`.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{
    Ad, HtCondor, ask,
    queue::{self, LOCAL},
};
use crate::cluster::{
    Accounting, Context, Ending, History, JobAttempt, JobId, NewlyEnded, Place, Problem, Reach, Read, Traces, UserPath,
    in_parallel, pasted::pattern, shell, words,
};

const HISTORY: &str = include_str!("history.sh");
const MAX_OF_A_CLUSTER: usize = 5000;
const HELD_FOR_MEMORY: u64 = 34;

/// For each schedd, the words that `ended_jobs` takes after its name.
type Marks = BTreeMap<String, Vec<String>>;

fn removal(ad: &Ad) -> (Ending, String) {
    let reason = words::shorten(&ad.text("RemoveReason").unwrap_or_default(), 200);
    let by = pattern!(r"\(by user ([^)]+)\)").captures(&reason).map(|found| found[1].to_owned());
    let ending = match by {
        _ if ad.number("LastHoldReasonCode") == Some(HELD_FOR_MEMORY) => Ending::OutOfMemory,
        Some(by) => Ending::Cancelled(Some(by)),
        None if reason.to_lowercase().contains("memory") => Ending::OutOfMemory,
        None if pattern!("(?i)periodic").is_match(&reason) => Ending::Policy,
        None => Ending::Cancelled(None),
    };
    (ending, format!("removed: {reason}").trim_end_matches([':', ' ']).into())
}

pub fn attempt(schedd: &str, ad: &Ad) -> Option<JobAttempt> {
    let (ending, mut state) = match ad.number("JobStatus")? {
        3 => removal(ad),
        5 => (Ending::NotLaunched, "held".into()),
        4 if ad.is("ExitBySignal") => {
            let signal = ad.number("ExitSignal").unwrap_or_default() as u32;
            (Ending::Signal(signal), format!("signal {signal}"))
        }
        4 => ad.real("ExitCode").map(|status| (Ending::of_status(status as i32), format!("exit status {status}")))?,
        _ => return None,
    };
    state.extend(
        ad.number("NumJobStarts").filter(|starts| *starts > 1).map(|starts| format!(", after {starts} starts")),
    );
    let number = format!("{}.{}", ad.number("ClusterId")?, ad.number("ProcId")?);
    let id = if schedd == LOCAL { number } else { format!("{number}@{schedd}") };
    let stderr = ad.text("Err").filter(|path| path != "/dev/null");
    Some(JobAttempt {
        nodes: Vec::from_iter(ad.text("LastRemoteHost").map(|slot| queue::machine(&slot).into())),
        started: ad.time("JobCurrentStartDate"),
        ended: ad.time("EnteredCurrentStatus"),
        memory_used_mb: ad.number("ResidentSetSize").map(|kb| kb.div_ceil(1024)),
        memory_asked_mb: ad.number("RequestMemory").or(ad.number("MemoryProvisioned")),
        limit_seconds: ad.number("AllowedExecuteDuration").map(|limit| limit.min(1 << 40) as i64),
        file: stderr
            .map(
                |path| {
                    if path.starts_with('/') { path } else { format!("{}/{path}", ad.text("Iwd").unwrap_or_default()) }
                },
            )
            .unwrap_or_default(),
        ..JobAttempt::new(id.parse().ok()?, &ad.text("Owner")?, ending, state)
    })
}

fn ads(text: &str) -> Result<Vec<Ad>, Problem> {
    Ad::list(text).map_err(|why| Problem::unreadable("condor_history", why))
}

/// With the next mark.
async fn of_schedd(
    cx: Context<'_>,
    schedd: &String,
    mark: &[String],
) -> Result<(Vec<JobAttempt>, Vec<String>), Problem> {
    let read = Read::on_head(shell::line("ended_jobs", [schedd].into_iter().chain(mark))).using(HISTORY);
    let text = ask(cx, read.large()).await?;
    let parts = text.split_once('\n').and_then(|(now, rest)| Some((now, rest.split_once("\nheld\n")?)));
    let (now, (history, held)) = parts.ok_or(Problem::unreadable("condor_history", "it is cut short"))?;
    let (history, held) = (ads(history)?, ads(held)?);
    let newest = history.first().and_then(|ad| Some(format!("{}.{}", ad.number("ClusterId")?, ad.number("ProcId")?)));
    let attempts = history.iter().rev().chain(&held).filter_map(|ad| attempt(schedd, ad));
    Ok((attempts.collect(), [now.into()].into_iter().chain(newest.or(mark.get(1).cloned())).collect()))
}

#[async_trait]
impl Accounting for HtCondor {
    async fn ended_after(&self, cx: Context<'_>, mark: Option<&str>) -> Result<NewlyEnded, Problem> {
        let mut marks: Marks = mark.and_then(|mark| serde_json::from_str(mark).ok()).unwrap_or_default();
        let (schedds, mut all, mut unread) = (queue::schedds(cx).await?.1, Vec::new(), None);
        let reads = schedds.iter().map(|schedd| of_schedd(cx, schedd, marks.get(schedd).map_or(&[], Vec::as_slice)));
        for (schedd, read) in schedds.iter().zip(in_parallel(reads).await) {
            let Ok((attempts, mark)) = read.map_err(|problem| unread = Some(problem)) else { continue };
            all.extend(attempts);
            marks.insert(schedd.clone(), mark);
        }
        all.sort_by_key(|attempt| attempt.ended);
        Ok(NewlyEnded { attempts: Box::new(all.into_iter()), mark: serde_json::json!(marks).to_string(), unread })
    }

    async fn history(&self, cx: Context<'_>, id: &JobId) -> Result<History, Problem> {
        let (number, schedd) = queue::split(id);
        let (numbers, schedd) = (queue::numbers(number)?, schedd.unwrap_or(LOCAL));
        let most = if numbers.1.is_some() { 1 } else { MAX_OF_A_CLUSTER };
        let command = shell::line("history_of", [schedd, &most.to_string(), &queue::covering(&[numbers])]);
        let ads = ads(&ask(cx, Read::on_head(command).using(HISTORY).large()).await?)?;
        let cut = Problem::new(format!("Only the last {most} jobs of {id} were read."), "Ask for one of them.");
        let attempts = ads.iter().rev().filter_map(|ad| attempt(schedd, ad)).collect();
        Ok(History { attempts, logs: Vec::new(), unread: (ads.len() == MAX_OF_A_CLUSTER).then_some(cut) })
    }

    async fn traces(&self, _: Context<'_>, attempt: &JobAttempt) -> Traces {
        let other = queue::split(&attempt.job).1.map(|schedd| Place::Node(queue::machine(schedd).into()));
        let file = |place| UserPath { reach: Reach::IfThere, ..UserPath::new(place, &attempt.owner, &attempt.file) };
        let places = other.into_iter().chain([Place::Head]).filter(|_| !attempt.file.is_empty());
        Traces { stderr: places.map(file).collect(), logs: Vec::new() }
    }
}
