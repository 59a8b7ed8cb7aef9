//! Telling whose each process on a node is, and killing those that no job owns.

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use chrono::TimeDelta;
use serde_json::json;

use crate::{
    cluster::{
        Args, Block, Change, Claim, Context, Diagnosis, Effect, JobFilter, Loss, Outcome, Plan, Probe, Problem,
        Process, ProcessKey, Read, ReadBack, Row, Scheduler, Snapshot, Table, Target, in_parallel, shell, words,
    },
    node::{self, kill, processes},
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

#[async_trait]
impl Probe for Classify {
    fn name(&self) -> &'static str {
        "scheduler.processes"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (nodes, mut outcome) = (args.nodes()?, Outcome::none(""));
        let reads = node::sample(&nodes, &mut outcome).iter().map(|node| async move {
            let mut snapshot = processes::snapshot(cx, node).await?;
            let claims = classify(cx, &snapshot).await?;
            name_bare_uids(cx, &mut snapshot).await;
            Ok::<_, Problem>((claims, snapshot))
        });
        let (mut strays, mut accounted, mut listed) = (Vec::new(), Vec::new(), Vec::new());
        for read in in_parallel(reads).await {
            let Ok((claims, snapshot)) = read.map_err(|problem| outcome.doubt(problem)) else { continue };
            // Kernel threads would bury the rest.
            for (process, claim) in snapshot.processes.iter().zip(&claims).filter(|(p, _)| p.pid != 2 && p.parent != 2)
            {
                let row = row(&snapshot, process, claim);
                if row.key.is_some() {
                    let age = words::span(TimeDelta::seconds(process.age_seconds as i64));
                    listed.push(json!({"key": row.key, "node": snapshot.node, "pid": process.pid, "owner": process.user, "name": process.name, "age": age}));
                }
                if matches!(claim, Claim::Leftover(_) | Claim::Unknown(_)) {
                    strays.push(row)
                } else {
                    accounted.push(row)
                }
            }
        }
        strays.sort_by_key(|row| !row.marked);
        accounted.sort_by_key(|row| row.cells[3] == "system");
        let leftovers: Vec<_> = strays.iter().filter(|row| row.marked).collect();
        let owners = Vec::from_iter(BTreeSet::from_iter(leftovers.iter().map(|row| row.cells[2].as_str()))).join(", ");
        let unknown = format!("{} that nothing accounts for", words::count(listed.len() - leftovers.len(), "process"));
        let found = match (leftovers.len(), listed.len()) {
            (_, 0) => None,
            (0, _) => Some(format!("There is no proven leftover, but {unknown}.")),
            (some, all) => {
                let rest = if all > some { format!(", and {unknown}") } else { String::new() };
                Some(format!("{} of {owners} left over from finished jobs{rest}.", words::count(some, "process")))
            }
        };
        if !leftovers.is_empty() {
            outcome.diagnosis = found.clone().map(Diagnosis::plain);
        }
        node::summarise(
            &nodes,
            &mut outcome,
            found,
            "Every process belongs to a live job or to the system.",
            "Not all processes could be classed.",
        );
        let columns = ["Node", "PID", "User", "Class", "Grounds", "State", "CPU time", "Command"];
        for (title, rows) in [("Owned by no live job", strays), ("Live jobs and the system", accounted)] {
            outcome.blocks.push(Block::Table(Table { private: true, ..Table::new(title, &columns, rows) }));
        }
        Ok(outcome.with("strays", listed))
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

fn row(snapshot: &Snapshot, process: &Process, claim: &Claim) -> Row {
    let (class, grounds) = match claim {
        Claim::Live(job, grounds) => (format!("job {job}"), grounds),
        Claim::Leftover(grounds) => ("leftover".into(), grounds),
        Claim::Unknown(grounds) => ("unknown".into(), grounds),
        Claim::System(grounds) => ("system".into(), grounds),
    };
    // A zombie ignores every signal, and goes with its parent.
    let killable = matches!(claim, Claim::Leftover(_) | Claim::Unknown(_)) && process.state != 'Z';
    let cells = vec![
        snapshot.node.clone(),
        process.pid.to_string(),
        process.user.clone(),
        class,
        grounds.clone(),
        processes::state(process),
        words::span(TimeDelta::seconds(process.cpu_seconds as i64)),
        processes::command(process),
    ];
    Row {
        key: killable.then(|| snapshot.key(process).to_string()),
        cells,
        marked: killable && matches!(claim, Claim::Leftover(_)),
    }
}

/// Classes the processes afresh, and spares any that a live job or the system owns.
pub struct Kill;

#[async_trait]
impl Change for Kill {
    fn name(&self) -> &'static str {
        "scheduler.kill_processes"
    }

    fn params(&self) -> &'static [&'static str] {
        &["processes"]
    }

    fn effect(&self) -> Effect {
        Effect::Destroy
    }

    fn library(&self, _: &dyn Scheduler) -> &'static str {
        kill::LIBRARY
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let (keys, mut plan) = (args.processes()?, Plan::default());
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

    async fn read_back(&self, cx: Context<'_>, _: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let keys: Vec<_> = plan.targets.iter().filter_map(|target| ProcessKey::parse(&target.key)).collect();
        let snapshots = kill::snapshots(cx, &keys).await?;
        let judge = |(key, target): (&ProcessKey, &Target)| {
            let alive = snapshots[&key.node].living(key);
            let seen = alive.map_or("is gone".into(), |process| {
                format!("lives on ({}); only a reboot may end it", processes::state(process))
            });
            ReadBack {
                key: target.key.clone(),
                reached: alive.is_none(),
                seen: format!("{} {seen}", target.label),
                setback: None,
            }
        };
        Ok(keys.iter().zip(&plan.targets).map(judge).collect())
    }
}

fn target(key: &ProcessKey, label: String, process: &Process, claim: &Claim) -> Target {
    let (job, name, owner) = (key.pid.to_string(), process.name.clone(), process.user.clone());
    Target {
        nodes: vec![key.node.clone()],
        loss: vec![Loss { job, name, owner, cores: 0, started: None, is_process: true }],
        needs: vec![kill::need(key)],
        warnings: Vec::from_iter(
            matches!(claim, Claim::Unknown(_)).then(|| format!("{label} is not a proven leftover.")),
        ),
        ..Target::new(key, &label, kill::commands(key))
    }
}
