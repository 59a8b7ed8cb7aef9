//! A one-minute job on each node, as the admin account of reboots if there is one.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    super::{ask, nodes, submit},
    log::{self, Failures},
    proof,
};
use crate::cluster::{
    Commands, Context, Effect, Node, Plan, Problem, Read, ReadBack, Scheduler, Setback, Target, TypedChange,
    arguments::{Flag, Nodes},
    hostlist, in_parallel, shell, words,
};

/// States from which a job that may not be requeued never completes.
const FAILED: [&str; 7] = ["FAILED", "CANCELLED", "NODE_FAIL", "BOOT_FAIL", "TIMEOUT", "DEADLINE", "OUT_OF_MEMORY"];

pub struct TestJob;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    nodes: Nodes,
    /// Any job that has passed a node's prolog since it last failed counts as its test.
    any_job: Flag,
}

#[async_trait]
impl TypedChange for TestJob {
    type Input = Input;

    fn name(&self) -> &'static str {
        "slurm.test_job"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    async fn plan(&self, cx: Context<'_>, input: Input) -> Result<Plan, Problem> {
        let (nodes, earlier) = (nodes::named(cx, &input.nodes).await?, earlier_tests(cx).await?);
        let (out, open): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| cx.scheduler.stays_out(node));
        let mut plan = Plan::default();
        for (node, passed) in open.iter().zip(passed_jobs(cx, &input, &open).await) {
            match passed {
                Some(job) => plan.left_out.push(format!("Job {job} has passed the prolog on {}.", node.name)),
                None => plan.targets.push(target(cx, node, &earlier).await?),
            }
        }
        plan.is_needless = plan.targets.is_empty();
        if let Some(first) = out.first() {
            let names = hostlist::fold(out.iter().map(|node| &node.name));
            let what = format!("No job can be tested on {names}: {}.", why_out(cx, first).await);
            plan.left_out.push(plan.refusal.insert(Problem::new(what, "Repair it, then resume it.")).what.clone());
        }
        plan.title = format!("Run a test job on {}", hostlist::fold(plan.nodes()));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, input: Input, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let (tests, nodes) = (earlier_tests(cx).await?, nodes::named(cx, &plan.nodes()).await?);
        let job = |node: &Node| {
            let name = name_of(plan.targets.iter().find(|target| target.key == node.name)?);
            tests.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.split_once(' '))
        };
        let state = |node: &Node| job(node).map(|(state, _)| state);
        let has_ended = |node: &Node| state(node).is_some_and(|state| state == "COMPLETED" || FAILED.contains(&state));
        let waiting: Vec<_> = nodes.iter().filter(|node| !cx.scheduler.stays_out(node) && !has_ended(node)).collect();
        let passed = passed_jobs(cx, &input, &waiting).await;
        let mut all = Vec::new();
        for node in &nodes {
            let (name, state) = (&node.name, state(node).unwrap_or("not in the queue"));
            let other = waiting.iter().zip(&passed).find_map(|(own, job)| job.as_ref().filter(|_| own.name == *name));
            let test = format!("test job on {name} is {state}");
            let (reached, seen, setback) = match other {
                _ if has_prolog_error(node) => (false, why_out(cx, node).await, Some(Setback::PrologFailedAgain)),
                _ if FAILED.contains(&state) => match prologs_words(cx, node, job(node).unwrap_or_default().1).await {
                    Some(said) => {
                        let seen = format!("{name} has failed its test job, and slurmd's log says “{said}”");
                        (false, seen, Some(Setback::PrologFailedAgain))
                    }
                    None => (false, format!("The {test}"), Some(Setback::TestJobFailed)),
                },
                Some(job) => (true, format!("job {job} has passed the prolog on {name}, and the {test}"), None),
                None => (state == "COMPLETED", format!("the {test}"), None),
            };
            all.push(ReadBack { setback, ..ReadBack::new(name.clone(), reached, seen) });
        }
        Ok(all)
    }
}

fn has_prolog_error(node: &Node) -> bool {
    node.closed && proof::prolog_error(node).is_some()
}

async fn why_out(cx: Context<'_>, node: &Node) -> String {
    let state =
        format!("{} is {} with the reason “{}”", node.name, node.flags, words::shorten(node.reason_text(), 200));
    if !has_prolog_error(node) {
        return state;
    }
    let said = logged_failures(cx, node).await.and_then(|failures| failures.last_words);
    said.map_or(state.clone(), |said| format!("{state}, and slurmd's log says “{said}”"))
}

/// If the prolog has failed for this job. slurmd fails the job first, and has the node drained a moment later.
async fn prologs_words(cx: Context<'_>, node: &Node, job: &str) -> Option<String> {
    let failures = logged_failures(cx, node).await?;
    failures.last_words.filter(|_| failures.jobs.iter().any(|failed| failed.as_str() == job))
}

async fn logged_failures(cx: Context<'_>, node: &Node) -> Option<Failures> {
    Some(Failures::parse(&log::read(cx, &node.name).await.text().ok()?))
}

/// One answer for each node. A node that cannot be read has no such job, and so needs its test job.
async fn passed_jobs(cx: Context<'_>, input: &Input, nodes: &[&Node]) -> Vec<Option<String>> {
    if !*input.any_job {
        return vec![None; nodes.len()];
    }
    let answers = in_parallel(nodes.iter().map(|node| proof::passed_job(cx, node))).await;
    answers.into_iter().map(|answer| answer.ok().flatten()).collect()
}

/// The name, state and id of each test job that the controller still remembers.
async fn earlier_tests(cx: Context<'_>) -> Result<String, Problem> {
    let user = cx.settings.reboot.account.as_deref().map_or("\"$(id -un)\"".into(), shell::quote);
    ask(cx, Read::on_head(format!("squeue -a -h -t all -u {user} -o '%j %T %i'")).large()).await
}

fn name_of(target: &Target) -> &str {
    target.commands.command.split(' ').find_map(|word| word.strip_prefix("--job-name=")).unwrap_or_default()
}

async fn target(cx: Context<'_>, node: &Node, earlier: &str) -> Result<Target, Problem> {
    let incident = cx.incident.map_or("0".into(), |id| id.to_string());
    // A new name, so that an earlier test cannot pass for this one.
    let mut names = (1..).map(|count| format!("nodetriage-{incident}-{}-{count}", node.name));
    let name = names.find(|name| !earlier.contains(&format!("{name} "))).unwrap_or_default();
    let (account, site) = (cx.settings.reboot.account.as_deref(), &cx.settings.reboot.submit_options);
    // sbatch refuses two kinds of request for memory.
    let memory = (!site.iter().any(|option| option.starts_with("--mem"))).then_some("--mem=10M");
    let usual = ["--no-requeue", "--nodes=1", "--time=1", "--deadline=now+15minutes", "-D", "/", "-o", "/dev/null"];
    let options: Vec<_> = site.iter().cloned().chain(usual.into_iter().chain(memory).map(String::from)).collect();
    let partition = submit::partition(cx, node, account, &options).await?;
    let own = [format!("--job-name={name}"), format!("--nodelist={}", node.name), "--wrap=true".into()];
    let command = submit::sbatch(account, [partition].into_iter().chain(options).chain(own));
    let commands = Commands::on_head(shell::line("still_in_service", [&node.name]), command);
    Ok(Target { nodes: vec![node.name.clone()], ..Target::new(&node.name, &node.name, commands) })
}
