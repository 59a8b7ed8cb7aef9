//! The jobs that nodes have failed in a row, beside what the other nodes do.

use std::collections::BTreeMap;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Serialize;

use crate::cluster::{
    Block, Context, Diagnosis, JobId, Notes, Problem, Row, Shown, Table, TypedProbe, View,
    arguments::OnNodes,
    failures::{Beside, Streak, Tally},
    hostlist, words,
};

pub struct Failures;

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The nodes that fail one job after another.
    black_holes: Vec<String>,
    /// Those whose jobs they have failed.
    owners: Vec<Owner>,
    /// One of those jobs of each of the first three owners.
    examples: Vec<JobId>,
    /// The cluster has a `reboot.account`, which runs test jobs.
    can_test: bool,
}

#[derive(Default, Serialize, JsonSchema)]
struct Owner {
    owner: String,
    count: usize,
    /// Up to 200 for each node.
    jobs: Vec<JobId>,
    /// As a host list.
    nodes: String,
    since: String,
}

fn holes(facts: &Beside) -> impl Iterator<Item = (&String, &Streak)> {
    facts.nodes.iter().filter_map(|(node, _, streak)| Some((node, streak.as_ref().filter(|own| own.is_black_hole)?)))
}

fn owners(facts: &Beside, view: View<'_>) -> Vec<Owner> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (node, streak) in holes(facts) {
        streak.owners.iter().for_each(|(owner, lost)| all.entry(owner).or_default().push((node, streak.since, lost)));
    }
    Vec::from_iter(all.into_iter().map(|(owner, own)| Owner {
        owner: owner.clone(),
        count: own.iter().map(|(.., lost)| lost.count).sum(),
        jobs: own.iter().flat_map(|(.., lost)| lost.jobs.clone()).collect(),
        nodes: hostlist::fold(own.iter().map(|(node, ..)| *node)),
        since: view.settings.time(own.iter().map(|(_, since, _)| *since).min()),
    }))
}

#[async_trait]
impl TypedProbe for Failures {
    type Input = OnNodes;
    type Output = Beside;
    type Results = Results;

    fn name(&self) -> &'static str {
        "scheduler.failures"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Beside, Problem> {
        let facts = cx.reader.failures(&input.nodes).await;
        let never = || Problem::new("No ended jobs have been read.", "Check that `checks.black_hole_after` is not 0.");
        // A black hole that was found stands, whatever could not be read since.
        if let Some(problem) = facts.unread.clone().or(facts.read_at.is_none().then(never))
            && !self.found(&facts)
        {
            notes.doubt(problem);
        }
        Ok(facts)
    }

    fn found(&self, facts: &Beside) -> bool {
        holes(facts).next().is_some()
    }

    fn results(&self, facts: &Beside, view: View<'_>) -> Results {
        let owners = owners(facts, view);
        Results {
            black_holes: holes(facts).map(|(node, _)| node.clone()).collect(),
            examples: owners.iter().filter_map(|owner| owner.jobs.last().cloned()).take(3).collect(),
            owners,
            can_test: view.settings.reboot.account.is_some(),
        }
    }

    fn render(&self, facts: &Beside, view: View<'_>) -> Shown {
        let found = holes(facts).max_by_key(|(_, streak)| streak.count()).map(|(node, streak)| {
            format!(
                "{node} has failed {} in a row, of {}, since {}. Of the {} that ended on the other nodes, {} failed.",
                words::count(streak.count(), "job"),
                words::count(streak.owners.len(), "user"),
                view.settings.time(Some(streak.since)),
                facts.others.ended,
                facts.others.failed,
            )
        });
        let row = |name: &str, Tally { ended, failed }: Tally, in_a_row: String| {
            let share = if ended == 0 { "–".into() } else { format!("{}%", failed * 100 / ended) };
            Row::new([name.into(), ended.to_string(), failed.to_string(), share, in_a_row])
        };
        let rows = facts.nodes.iter().map(|(node, tally, streak)| {
            row(node, *tally, streak.as_ref().map_or(0, Streak::count).to_string())
                .marked(streak.as_ref().is_some_and(|own| own.is_black_hole))
        });
        let rows = rows.chain([row("All other nodes", facts.others, "–".into())]);
        let title = format!("Jobs of today and yesterday, as of {}", view.settings.time(facts.read_at));
        let victims = owners(facts, view).into_iter().map(|one| {
            let jobs = words::shorten(&Vec::from_iter(one.jobs.iter().map(JobId::as_str)).join(", "), 400);
            Row::new([one.owner, one.count.to_string(), one.nodes, jobs])
        });
        let stale = facts.unread.iter().filter(|_| view.whole);
        view.summarise(
            found.clone(),
            "No node here fails one job after another.",
            "Could not tell how its jobs have ended.",
        )
        .show_all(stale.map(|problem| Block::Warning(format!("Later jobs could not be read. {}", problem.what))))
        .show(Block::Table(Table::new(title, &["Node", "Ended", "Failed", "Share", "In a row"], rows)))
        .show(Block::Table(Table::new("The jobs that were lost", &["Owner", "Jobs", "On", "Ids"], victims)))
        .diagnose(found.map(Diagnosis::plain))
    }
}
