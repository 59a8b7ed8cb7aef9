//! A failed prolog: its cause, and the test job that proves the node afterwards.

use async_trait::async_trait;

use super::{ask, nodes, queue, setting};
use crate::{
    cluster::{
        Args, Block, Change, Commands, Context, Diagnosis, Effect, JobFilter, JobId, JobState, Outcome, Plan, Probe,
        Problem, Read, ReadBack, Target, hostlist, shell, words,
    },
    node,
};

const LIBRARY: &str = include_str!("daemon.sh");

pub struct Prolog;

#[async_trait]
impl Probe for Prolog {
    fn name(&self) -> &'static str {
        "slurm.prolog"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (nodes, config, mut outcome) =
            (args.nodes()?, ask(cx, Read::on_head("scontrol show config")).await?, Outcome::none(""));
        let paths: Vec<_> = ["Prolog", "Prolog[0]", "Prolog[1]", "Prolog[2]"]
            .iter()
            .filter_map(|name| setting(&config, name))
            .collect();
        let (mut ids, mut found) = (Vec::<JobId>::new(), None);
        for node in node::sample(&nodes, &mut outcome) {
            let log = cx.read(
                Read::on_node(node, "log=$(slurmd_log) && printf '%s\\n' \"$log\" | sed -n /[Pp]rolog/p")
                    .using(LIBRARY),
            );
            let (log, script) =
                tokio::join!(log, cx.read(Read::on_node(node, shell::line("show_prolog", &paths)).using(LIBRARY)));
            let Ok(text) = log.text().map_err(|problem| outcome.doubt(problem)) else { continue };
            let failed = text.lines().filter(|line| line.contains("prolog failed"));
            ids.extend(failed.clone().filter_map(|line| line.split_once("[job ")?.1.split(']').next()?.parse().ok()));
            if let Some(last) = failed.clone().rfind(|line| line.contains("output:")).or(failed.clone().next_back()) {
                found = Some(format!(
                    "The prolog failed on {node}: {}.",
                    words::shorten(last.rsplit("output:").next().unwrap_or(last), 200)
                ));
            }
            outcome.blocks.push(Block::Excerpt { title: format!("slurmd's log on {node}"), evidence: log.evidence });
            let listing = script
                .whole()
                .unwrap_or_default()
                .lines()
                .next()
                .map_or(script.reply.last_words(), |line| words::shorten(line, 200));
            outcome.blocks.push(Block::Excerpt { title: format!("The prolog: {listing}"), evidence: script.evidence });
        }
        // The log has a task's own number, which is not its id, so the whole queue is searched.
        let mut held = if ids.is_empty() { Vec::new() } else { queue::jobs(cx, None::<JobFilter>).await? };
        held.retain(|job| {
            let is_named = ids.iter().any(|id| *id == job.id || Some(id.as_str()) == job.local_id.as_deref());
            is_named
                && job.state == JobState::Held
                && job.reason.as_ref().is_some_and(|reason| reason.contains("launch"))
        });
        outcome.diagnosis = found.clone().map(Diagnosis::plain);
        node::summarise(
            &nodes,
            &mut outcome,
            found,
            "The end of slurmd's log shows no failed prolog.",
            "slurmd's log was not read on every node.",
        );
        Ok(outcome
            .with("held", held.iter().map(|job| &job.id).collect::<Vec<_>>())
            .show(crate::scheduler::common::job_table(cx.view(), &held))
            .saw(&held))
    }
}

/// A one-minute job on each node, as the SSH account.
pub struct TestJob;

/// The name and state of each test job that the controller still remembers.
async fn earlier_tests(cx: Context<'_>) -> Result<String, Problem> {
    ask(cx, Read::on_head("squeue -a -h -t all -u \"$(id -un)\" -o '%j %T'").large()).await
}

fn name_of(target: &Target) -> &str {
    target.commands.command.split(' ').find_map(|word| word.strip_prefix("--job-name=")).unwrap_or_default()
}

#[async_trait]
impl Change for TestJob {
    fn name(&self) -> &'static str {
        "slurm.test_job"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let (nodes, earlier) = (nodes::named(cx, &args.nodes()?).await?, earlier_tests(cx).await?);
        let target = |node: &crate::cluster::Node| {
            // A new name, so that an earlier test cannot pass for this one.
            let names =
                (1..).map(|count| format!("nodetriage-{}-{}-{count}", cx.incident.map_or(0, |id| id.0), node.name));
            let name = names.into_iter().find(|name| !earlier.contains(&format!("{name} "))).unwrap_or_default();
            let own = [
                format!("--job-name={name}"),
                format!("--nodelist={}", node.name),
                format!("--partition={}", node.groups.join(",")),
            ];
            let command = shell::line(
                "sbatch --no-requeue --time=1 --deadline=now+15minutes --mem=10M -D / -o /dev/null --wrap=true",
                own,
            );
            Target {
                nodes: vec![node.name.clone()],
                ..Target::new(
                    &node.name,
                    &node.name,
                    Commands::on_head(shell::line("still_in_service", [&node.name]), command),
                )
            }
        };
        let title = format!("Run a test job on {}", hostlist::fold(nodes.iter().map(|node| &node.name)));
        Ok(Plan { title, targets: nodes.iter().map(target).collect(), ..Plan::default() })
    }

    async fn read_back(&self, cx: Context<'_>, _: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let tests = earlier_tests(cx).await?;
        let judge = |target: &Target| {
            let state = tests
                .lines()
                .find_map(|line| line.strip_prefix(name_of(target))?.strip_prefix(' '))
                .unwrap_or("not in the queue");
            ReadBack {
                key: target.key.clone(),
                reached: state == "COMPLETED",
                seen: format!("the test job on {} is {state}", target.key),
                setback: None,
            }
        };
        Ok(plan.targets.iter().map(judge).collect())
    }
}
