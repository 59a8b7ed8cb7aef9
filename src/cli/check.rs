//! `nodetriage check`. It works without a database, and stores nothing that it reads.

use std::{collections::HashMap, process::ExitCode, sync::OnceLock};

use anstream::println;
use anyhow::ensure;
use async_trait::async_trait;

use super::{Places, host_keys::nodes_to_try, unconfigured};
use crate::{
    cluster::policy::Policy,
    cluster::{Answer, Context, EntryId, Host, Mishap, Place, Problem, Read, Reader, Reply, words},
    fleet::{Cluster, Fleet},
    policies, scheduler,
};

const TOOLS: &str = "id -u; for tool in flock setsid setpriv ps; do command -v $tool >/dev/null || echo $tool; done";
pub(super) const WITHOUT_ROOT: &str = "\
note  Without root, no node is contacted: sweeps and incidents have what the scheduler tells this account.
      For the rest, set `ssh.user = \"root\"` or `ssh.sudo = true`, and run `nodetriage host-keys`.";

pub(super) async fn run(places: &Places) -> anyhow::Result<ExitCode> {
    let config = places.config()?;
    let fleet = Fleet::new(&config, scheduler::ALL)?;
    let mut sound = check_open_work(places, &fleet).await;
    ensure!(!config.clusters.is_empty(), "no cluster is configured; start with `nodetriage init HEAD`");
    crate::web::check(&config.site)?;
    println!("ok    the configuration names {}", words::count(config.clusters.len(), "cluster"));
    let runbooks = &config.site.runbooks;
    sound &= runbooks.folder.as_ref().map_or(Ok(true), |folder| super::runbook::check(folder, runbooks, false))?;
    for cluster in &fleet.clusters {
        let mode = if cluster.settings.allow_changes { "changes allowed" } else { "read-only" };
        println!("\n{} ({}, {mode})", cluster.name, cluster.scheduler.title());
        for policy in &cluster.settings.policies {
            if let Some(why) = policies::fault_of_its_text(&cluster.settings, policy) {
                print_failure(&bad_policy(cluster, policy, &why));
                sound = false;
            }
        }
        if let Err(problem) = check(cluster).await {
            print_failure(&problem);
            sound = false;
        }
    }
    fleet.close().await;
    Ok(if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_failure(problem: &Problem) {
    println!("FAIL  {}\n      {}", problem.what, problem.next);
}

async fn check_open_work(places: &Places, fleet: &Fleet) -> bool {
    let read = async {
        let database = places.unchanged_database().await?;
        let problems = unconfigured::with_open_work(&database.pool, fleet).await;
        let ownerless = ownerless_policies(&database.pool, fleet).await;
        database.close().await;
        anyhow::Ok([problems?, ownerless?].concat())
    };
    match read.await {
        Ok(problems) if problems.is_empty() => {
            println!("ok    the database has no open work on a cluster that has left the configuration")
        }
        Ok(problems) => {
            problems.iter().for_each(print_failure);
            return false;
        }
        Err(why) if why.is::<crate::db::Unfit>() => {
            println!("FAIL  {why}");
            return false;
        }
        Err(why) => println!("skip  the database was not read: {why:#}"),
    }
    true
}

fn bad_policy(cluster: &Cluster, policy: &Policy, why: &str) -> Problem {
    Problem::new(format!("The policy {} of {} does nothing.", policy.name, cluster.name), why)
}

async fn ownerless_policies(pool: &sqlx::PgPool, fleet: &Fleet) -> sqlx::Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for cluster in &fleet.clusters {
        let settings = &cluster.settings;
        for policy in settings.policies.iter().filter(|policy| policies::fault_of_its_text(settings, policy).is_none())
        {
            let fault = policies::fault(&mut *pool.acquire().await?, settings, policy).await?;
            problems.extend(fault.map(|why| bad_policy(cluster, policy, &why)));
        }
    }
    Ok(problems)
}

async fn check(cluster: &Cluster) -> Result<(), Problem> {
    let reader = Direct::new(cluster);
    let cx = reader.context();
    reader.context().read(Read::on_head(":")).await.ended()?;
    let is_first_look = cluster.ssh.lacks_root() && !cluster.settings.allow_changes;
    match is_first_look {
        true => println!("ok    SSH reaches {}, with an ordinary account", cluster.head),
        false => check_host(cx, Place::Head).await?,
    }
    println!("ok    {} answers", words::shorten(&cluster.scheduler.version(cx).await?, 80));
    if !is_first_look && let Some(rights) = cluster.scheduler.rights(cx).await? {
        println!("ok    {rights}");
    }
    let survey = cluster.scheduler.survey(cx).await?;
    let nodes = words::count(survey.nodes.len(), "node");
    match survey.partial {
        true => println!("ok    it has {nodes}\nnote  a queue cannot be read, so its jobs are not seen"),
        false => println!("ok    it has {nodes} and {}", words::count(survey.jobs.len(), "job")),
    }
    if is_first_look {
        println!("{WITHOUT_ROOT}");
        return Ok(());
    }
    let hosts = survey
        .nodes
        .iter()
        .filter_map(|node| Some((node.name.clone(), node.host.as_ref().unwrap_or(&node.name).parse().ok()?)));
    reader.hosts.get_or_init(|| hosts.collect());
    match nodes_to_try(&survey).first() {
        Some(node) => check_host(cx, Place::Node(node.name.clone())).await,
        None => Ok(()),
    }
}

async fn check_host(cx: Context<'_>, place: Place) -> Result<(), Problem> {
    let answer = cx.read(Read::at(place, TOOLS)).await;
    let (text, host) = (answer.text()?, &answer.host);
    let mut lines = text.lines();
    if lines.next() != Some("0") {
        let next = "Evidence about jobs, and every change, need root: set `ssh.user = \"root\"` or `ssh.sudo = true`.";
        return Err(Problem::new(format!("SSH reaches {host}, but commands do not run as root there."), next));
    }
    match lines.collect::<Vec<_>>().join(", ") {
        missing if missing.is_empty() => println!("ok    SSH reaches {host}, and commands run as root"),
        missing => {
            return Err(Problem::new(format!("{host} lacks {missing}."), "Install util-linux and procps there."));
        }
    }
    Ok(())
}

pub(super) fn explained(problem: Problem) -> anyhow::Error {
    anyhow::anyhow!("{} {}", problem.what, problem.next)
}

/// Reads without storing.
pub(super) struct Direct<'a> {
    cluster: &'a Cluster,
    hosts: OnceLock<HashMap<String, Host>>,
}

impl<'a> Direct<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, hosts: OnceLock::new() }
    }

    pub fn context(&self) -> Context<'_> {
        let Cluster { scheduler, settings, head, .. } = self.cluster;
        Context { reader: self, scheduler: *scheduler, settings, head: head.as_str(), incident: None }
    }
}

#[async_trait]
impl Reader for Direct<'_> {
    async fn read(&self, read: Read) -> Answer {
        let host = match &read.place {
            Place::Head => Some(&self.cluster.head),
            Place::Node(name) if name == self.cluster.head.as_str() => Some(&self.cluster.head),
            Place::Node(name) => self.hosts.get().and_then(|hosts| hosts.get(name)),
        };
        let reply = match host {
            Some(host) => self.cluster.ssh.read(host, &read.script(), read.max_bytes).await,
            None => Reply::failed(Mishap::UnknownHost, ""),
        };
        Answer { evidence: EntryId(0), host: self.cluster.name_of(&read.place), command: read.command, reply }
    }
}
