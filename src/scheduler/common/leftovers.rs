//! Telling whose each process on a node is, and killing those that no job owns.

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{
        Block, Claim, Context, Diagnosis, Effect, JobFilter, Loss, Notes, Plan, Problem, Process, ProcessKey, Read,
        ReadBack, Row, Scheduler, Shown, Snapshot, Table, Target, TypedChange, TypedProbe, View,
        arguments::{OnNodes, OnProcesses},
        in_parallel, shell, words,
    },
    node::{kill, processes},
};

const NOBODY: u32 = 65534;

/// One claim for each process of the snapshot, in its order.
async fn classify(cx: Context<'_>, snapshot: &Snapshot) -> Result<Vec<Claim>, Problem> {
    let jobs = cx.scheduler.jobs(cx, JobFilter::OnNodes(std::slice::from_ref(&snapshot.node))).await?;
    let mut claims: HashMap<_, _> = cx.scheduler.claims(cx, snapshot, &jobs).await?.into_iter().collect();
    claims.extend(snapshot.own_login());
    let first_user = cx.settings.checks.first_user_uid;
    let claim = |process: &Process| match claims.remove(&process.pid) {
        Some(live @ Claim::Live(..)) => live,
        _ if process.uid == 0 => Claim::System("Runs as root".into()),
        Some(claim) => claim,
        None if snapshot.no_commands.is_none() && process.user == process.uid.to_string() => {
            Claim::Unknown(format!("No job claims it, and the node has no account with uid {}", process.uid))
        }
        None if process.uid < first_user || process.uid == NOBODY => Claim::System("A system account".into()),
        None if jobs.iter().any(|job| job.owner == process.user) => {
            Claim::Unknown("Its owner has a live job here, and it may be a detached part of that".into())
        }
        None => Claim::Unknown("No job claims it; it may have been started over SSH or by cron".into()),
    };
    Ok(snapshot.processes.iter().map(claim).collect())
}

pub struct Classify;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Classed {
    key: ProcessKey,
    process: Process,
    claim: Claim,
}

impl Classed {
    fn is_stray(&self) -> bool {
        matches!(self.claim, Claim::Leftover(_) | Claim::Unknown(_))
    }

    /// A zombie ignores every signal, and goes with its parent.
    fn can_be_killed(&self) -> bool {
        self.is_stray() && self.process.state != 'Z'
    }

    fn is_leftover(&self) -> bool {
        self.can_be_killed() && matches!(self.claim, Claim::Leftover(_))
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The processes that no live job owns.
    strays: Vec<Stray>,
}

#[derive(Serialize, JsonSchema)]
struct Stray {
    /// What `processes` arguments take.
    key: ProcessKey,
    node: String,
    pid: u32,
    owner: String,
    name: String,
    age: String,
}

#[async_trait]
impl TypedProbe for Classify {
    type Input = OnNodes;
    type Output = Vec<Classed>;
    type Results = Results;

    fn name(&self) -> &'static str {
        "scheduler.processes"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Vec<Classed>, Problem> {
        let reads = notes.sample(&input.nodes).iter().map(|node| async move {
            let mut snapshot = processes::snapshot(cx, node).await?;
            let claims = classify(cx, &snapshot).await?;
            name_bare_uids(cx, &mut snapshot).await;
            Ok::<_, Problem>((claims, snapshot))
        });
        let mut all = Vec::new();
        for read in in_parallel(reads).await {
            let Ok((claims, snapshot)) = read.map_err(|problem| notes.doubt(problem)) else { continue };
            // Kernel threads would bury the rest.
            for (process, claim) in snapshot.processes.iter().zip(claims).filter(|(p, _)| p.pid != 2 && p.parent != 2) {
                all.push(Classed { key: snapshot.key(process), process: processes::brief(process), claim });
            }
        }
        Ok(all)
    }

    fn found(&self, all: &Vec<Classed>) -> bool {
        all.iter().any(Classed::can_be_killed)
    }

    fn results(&self, all: &Vec<Classed>, _: View<'_>) -> Results {
        let stray = |Classed { key, process, .. }: &Classed| Stray {
            key: key.clone(),
            node: key.node.clone(),
            pid: key.pid,
            owner: process.user.clone(),
            name: process.name.clone(),
            age: words::span(TimeDelta::seconds(process.age_seconds as i64)),
        };
        Results { strays: all.iter().filter(|one| one.can_be_killed()).map(stray).collect() }
    }

    fn render(&self, all: &Vec<Classed>, view: View<'_>) -> Shown {
        let (leftovers, unknown): (Vec<_>, Vec<_>) =
            all.iter().filter(|one| one.can_be_killed()).partition(|one| one.is_leftover());
        let owners = Vec::from_iter(BTreeSet::from_iter(leftovers.iter().map(|one| &*one.process.user))).join(", ");
        let others = format!("{} that nothing accounts for", words::count(unknown.len(), "process"));
        let found = match (leftovers.len(), unknown.len()) {
            (0, 0) => None,
            (0, _) => Some(format!("There is no proven leftover, but {others}.")),
            (some, more) => {
                let rest = if more > 0 { format!(", and {others}") } else { String::new() };
                Some(format!("{} of {owners} left over from finished jobs{rest}.", words::count(some, "process")))
            }
        };
        let diagnosis = found.clone().filter(|_| !leftovers.is_empty()).map(Diagnosis::plain);
        let (mut strays, mut accounted): (Vec<_>, Vec<_>) = all.iter().partition(|one| one.is_stray());
        strays.sort_by_key(|one| !one.is_leftover());
        accounted.sort_by_key(|one| matches!(one.claim, Claim::System(_)));
        view.summarise(
            found,
            "Every process belongs to a live job or to the system.",
            "Not all processes could be classed.",
        )
        .show(table("Owned by no live job", strays))
        .show(table("Live jobs and the system", accounted))
        .diagnose(diagnosis)
    }
}

/// A node may lack an account that the head knows.
async fn name_bare_uids(cx: Context<'_>, snapshot: &mut Snapshot) {
    let is_bare = |process: &Process| process.uid != 0 && process.user == process.uid.to_string();
    let uids =
        BTreeSet::from_iter(snapshot.processes.iter().filter(|p| is_bare(p)).map(|process| process.user.clone()));
    if uids.is_empty() || snapshot.no_commands.is_some() {
        return;
    }
    let read = Read::on_head(shell::line("getent passwd", uids) + " | cut -d: -f1,3");
    let accounts = cx.read(read).await.text().unwrap_or_default();
    for process in snapshot.processes.iter_mut().filter(|p| is_bare(p)) {
        if let Some((name, _)) =
            accounts.lines().filter_map(|line| line.split_once(':')).find(|(_, uid)| *uid == process.user)
        {
            process.user = name.into();
        }
    }
}

fn table(title: &str, processes: Vec<&Classed>) -> Block {
    let columns = ["Node", "PID", "User", "Class", "Grounds", "State", "CPU time", "Command"];
    Block::Table(Table { private: true, ..Table::new(title, &columns, processes.into_iter().map(row)) })
}

fn row(one @ Classed { key, process, claim }: &Classed) -> Row {
    let (class, grounds) = match claim {
        Claim::Live(job, grounds) => (format!("job {job}"), grounds),
        Claim::Leftover(grounds) => ("leftover".into(), grounds),
        Claim::Unknown(grounds) => ("unknown".into(), grounds),
        Claim::System(grounds) => ("system".into(), grounds),
    };
    let cells = vec![
        key.node.clone(),
        process.pid.to_string(),
        process.user.clone(),
        class,
        grounds.clone(),
        processes::state(process),
        words::span(TimeDelta::seconds(process.cpu_seconds as i64)),
        processes::command(process),
    ];
    Row { key: one.can_be_killed().then(|| key.to_string()), cells, marked: one.is_leftover() }
}

/// Classes the processes afresh, and spares any that a live job or the system owns.
pub struct Kill;

#[async_trait]
impl TypedChange for Kill {
    type Input = OnProcesses;

    fn name(&self) -> &'static str {
        "scheduler.kill_processes"
    }

    fn effect(&self) -> Effect {
        Effect::Destroy
    }

    fn library(&self, _: &dyn Scheduler) -> &'static str {
        kill::LIBRARY
    }

    async fn plan(&self, cx: Context<'_>, input: OnProcesses) -> Result<Plan, Problem> {
        let (keys, mut plan) = (input.processes, Plan::default());
        for (node, snapshot) in kill::snapshots(cx, &keys).await? {
            let claims: HashMap<_, _> =
                snapshot.processes.iter().map(|p| p.pid).zip(classify(cx, &snapshot).await?).collect();
            for key in keys.iter().filter(|key| key.node == node) {
                let label = format!("Process {} on {node}", key.pid);
                match snapshot.living(key).map(|process| (process, &claims[&process.pid])) {
                    None => plan.left_out.push(format!("{label} has ended.")),
                    Some((_, Claim::Live(job, _))) => {
                        plan.left_out.push(format!("{label} belongs to the live job {job}."))
                    }
                    Some((_, Claim::System(_))) => plan.left_out.push(format!("{label} belongs to the system.")),
                    Some((process, claim)) => plan.targets.push(target(key, label, process, claim)),
                }
            }
        }
        plan.title = format!("Kill {}", words::count(plan.targets.len(), "process"));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, _: OnProcesses, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let keys: Vec<_> = plan.targets.iter().filter_map(|target| ProcessKey::parse(&target.key)).collect();
        let snapshots = kill::snapshots(cx, &keys).await?;
        let judge = |(key, target): (&ProcessKey, &Target)| {
            let alive = snapshots[&key.node].living(key);
            let seen = alive.map_or("is gone".into(), |process| {
                format!("lives on ({}); only a reboot may end it", processes::state(process))
            });
            ReadBack::new(target.key.clone(), alive.is_none(), format!("{} {seen}", target.label))
        };
        let mut all: Vec<_> = keys.iter().zip(&plan.targets).map(judge).collect();
        let newer = in_parallel(snapshots.values().map(|snapshot| newer_strays(cx, snapshot, &keys))).await.concat();
        // Only the start of a long read-back is shown, and of a failed one only the failures.
        if let Some(first) = all.iter_mut().min_by_key(|seen| seen.reached).filter(|_| !newer.is_empty()) {
            let count = words::count(newer.len(), "newer process");
            let names = words::shorten(&newer.join(", "), 300);
            first.seen += &format!("; not confirmed, and so still running: {count} of the same owner ({names})");
        }
        Ok(all)
    }
}

/// What the killed processes may have started. Their children have another parent by now, and may have left the
/// session too, so the owner and the time of the start are all that can tell.
async fn newer_strays(cx: Context<'_>, snapshot: &Snapshot, killed: &[ProcessKey]) -> Vec<String> {
    let is_newer = |process: &Process| {
        let may_be_parent = |key: &ProcessKey| {
            (&key.node, &key.boot_id, key.uid) == (&snapshot.node, &snapshot.boot_id, process.uid)
                && key.start_ticks <= process.start_ticks
        };
        process.state != 'Z' && killed.iter().any(may_be_parent) && !killed.contains(&snapshot.key(process))
    };
    if !snapshot.processes.iter().any(is_newer) {
        return Vec::new();
    }
    // If the scheduler cannot say which belong to jobs, naming too many is the smaller fault.
    let claims = classify(cx, snapshot).await.unwrap_or_default();
    let is_claimed = |at: usize| matches!(claims.get(at), Some(Claim::Live(..) | Claim::System(_)));
    let strays = snapshot.processes.iter().enumerate().filter(|(at, process)| is_newer(process) && !is_claimed(*at));
    strays.map(|(_, process)| format!("{} with pid {} on {}", process.name, process.pid, snapshot.node)).collect()
}

fn target(key: &ProcessKey, label: String, process: &Process, claim: &Claim) -> Target {
    let (job, name, owner) = (key.pid.to_string(), process.name.clone(), process.user.clone());
    Target {
        nodes: vec![key.node.clone()],
        loss: vec![Loss { job, name, owner, cores: 0, started: None, is_process: true, is_remains: false }],
        needs: vec![kill::need(key)],
        warnings: Vec::from_iter(
            matches!(claim, Claim::Unknown(_)).then(|| format!("{label} is not a proven leftover.")),
        ),
        ..Target::new(key, &label, kill::commands(key))
    }
}
