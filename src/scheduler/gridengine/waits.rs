//! Why a job waits or is in error, from `qstat -j`.

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GridEngine, LIBRARY, number};
use crate::{
    cluster::{
        Context, Finding, Job, JobState, Log, Problem, Read, View, hostlist, kind, pasted::pattern, shell, words,
    },
    scheduler::common::tasks::why::Explains,
};

pub const AFTER_AN_ERROR: &str =
    "Correct that, on the host or in the job. It does not start until `qmod -cj` has cleared the error.";

pub fn in_error(job: &Job) -> Option<Finding> {
    (job.state == JobState::Held && job.flags.contains('E')).then(|| {
        let symptom = format!("of {} in error ({})", job.owner, job.flags);
        Finding::new(kind::HELD_JOBS, format!("{} error", job.owner), symptom).of_job(&job.id)
    })
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    /// Grid Engine's letters.
    state: String,
    pub errors: Vec<String>,
    /// What keeps it from starting, each with the hosts or queues that it is true of.
    hindrances: Vec<(String, Vec<String>)>,
    predecessors: Option<String>,
}

impl Wait {
    pub fn parse<'a>(lines: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut errors, mut hindrances, mut predecessors) =
            (indexmap::IndexSet::new(), IndexMap::<_, Vec<_>>::new(), None);
        let error = pattern!(r"^error reason +[0-9]*: +(?:[0-9/-]+ [0-9:.]+ \[[0-9:]+\]: )?(?:error: )?(.*)");
        let hindrance = pattern!(
            r#"(?:queue instance|cannot run (?:in queue(?: instance)?|at host|in PE)) "?([^" ]+)"? (?:dropped )?(?:because )?(?:it )?(.*)|((?:cannot run|[Jj]ob dropped|All queues dropped) .*)"#
        );
        for line in lines.into_iter().map(str::trim) {
            errors.extend(error.captures(line).map(|found| words::shorten(&found[1], 300)));
            predecessors =
                predecessors.or(line.strip_prefix("jid_predecessor_list:").map(|ids| words::shorten(ids, 200)));
            let Some(found) = hindrance.captures(line) else { continue };
            let why = found.get(2).or(found.get(3)).map_or("", |why| why.as_str());
            let why = match pattern!(r" \(= [^)]*\)").replace_all(why, "") {
                why if why.contains("c:slots=0") => "is full".into(),
                why => words::shorten(&why, 120),
            };
            let place = found.get(1).and_then(|place| place.as_str().rsplit('@').next());
            hindrances.entry(why).or_default().extend(place.map(str::to_owned));
        }
        Self {
            errors: errors.into_iter().collect(),
            hindrances: hindrances.into_iter().collect(),
            predecessors,
            ..Self::default()
        }
    }

    pub fn hindrances(&self) -> Option<String> {
        let clause = |(why, places): &(String, Vec<String>)| {
            format!("{} {why}", words::shorten(&hostlist::fold(places), 150)).trim().to_owned()
        };
        let more = Some(self.hindrances.len().saturating_sub(8))
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more"));
        (!self.hindrances.is_empty())
            .then(|| Vec::from_iter(self.hindrances.iter().take(8).map(clause).chain(more)).join("; "))
    }
}

#[async_trait]
impl Explains for GridEngine {
    type Wait = Wait;

    async fn why_waiting(cx: Context<'_>, job: &Job) -> Result<(Wait, Vec<Log>), Problem> {
        let ask = |command| cx.read(Read::on_head(shell::line(command, [number(job)])).using(LIBRARY));
        let record = ask("qstat -j").await;
        let (mut text, mut logs) = (record.text()?, vec![Log::of("Its record", &record)]);
        // Most sites turn the scheduler's own account off. This only tries, and changes nothing.
        if job.state == JobState::Waiting && Wait::parse(text.lines()).hindrances.is_empty() {
            let trial = ask("qalter -w p").await;
            text += &trial.whole()?;
            logs.extend(trial.text().is_ok().then(|| Log::of("qalter -w p", &trial)));
        }
        Ok((Wait { state: job.flags.clone(), ..Wait::parse(text.lines()) }, logs))
    }

    fn describe_wait(wait: &Wait, _: View<'_>) -> String {
        match (wait.errors.first(), &wait.predecessors, wait.hindrances()) {
            (Some(error), ..) => {
                format!("It is in error ({}): {}. {AFTER_AN_ERROR}", wait.state, error.trim_end_matches('.'))
            }
            _ if wait.state.contains('E') => {
                format!("It is in error ({}), and Grid Engine gives no reason.", wait.state)
            }
            (_, Some(ids), _) => format!("It waits for other jobs to end: {ids}."),
            _ if wait.state.contains('h') => {
                format!("It is held ({}), and does not start until it is released.", wait.state)
            }
            (.., Some(why)) => format!("No queue can take it now: {why}."),
            _ => "Grid Engine names nothing that keeps it from starting, so it waits for its turn.".into(),
        }
    }
}
