//! `nodetriage host-keys`, and the same step of `init`. A key is accepted only by a person's answer, or
//! because its fingerprint was named.

use std::{
    collections::BTreeSet,
    io::{IsTerminal, Write},
    process::ExitCode,
};

use anstream::println;
use anyhow::{bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::check::{Direct, explained};
use crate::{
    cluster::{Host, Node, NodeState, Survey, hostlist, words},
    config::{ClusterConfig, Config, Route},
    fleet::{Cluster, Fleet},
    scheduler,
    ssh::{HostKey, NewKey},
};

/// A jump host drops handshakes above 10 at once.
const AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct HostKeys {
    /// Accept the host keys with these fingerprints without asking; repeat it, or use commas
    #[arg(long, value_name = "SHA256:…", value_delimiter = ',', value_parser = fingerprint)]
    fingerprint: Vec<String>,
}

impl HostKeys {
    pub async fn run(self, config: &Config) -> anyhow::Result<ExitCode> {
        ensure!(!config.clusters.is_empty(), "no cluster is configured; start with `nodetriage init HEAD`");
        let fleet = Fleet::new(config, scheduler::ALL)?;
        let mut complete = true;
        for (cluster, written) in fleet.clusters.iter().zip(&config.clusters) {
            complete &= self.of_cluster(cluster, written).await.unwrap_or_else(|error| {
                println!("FAIL  {}: {error:#}", cluster.name);
                false
            });
        }
        fleet.close().await;
        Ok(if complete { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn of_cluster(&self, cluster: &Cluster, written: &ClusterConfig) -> anyhow::Result<bool> {
        self.of_head(cluster).await?;
        let survey = cluster.scheduler.survey(Direct::new(cluster).context()).await.map_err(explained)?;
        self.of_nodes(cluster, written.ssh.route, &survey).await
    }

    pub(super) async fn of_head(&self, cluster: &Cluster) -> anyhow::Result<()> {
        let head = &cluster.head;
        match cluster.ssh.host_key(head).await? {
            HostKey::Known => println!("ok    ssh already knows the host key of {head}"),
            HostKey::Changed => bail!(changed(head)),
            HostKey::Unreachable(said) => bail!("{head} cannot be reached ({said}). Try `ssh {head}` first."),
            HostKey::New(key) => ensure!(
                self.accept(cluster, &[key]).await?,
                "the host key of {head} is not accepted. If it is right, run this again and answer yes, or name it \
                 with --fingerprint."
            ),
        }
        Ok(())
    }

    /// Whether every node's key is now known.
    pub(super) async fn of_nodes(&self, cluster: &Cluster, route: Route, survey: &Survey) -> anyhow::Result<bool> {
        if route == Route::ViaHead {
            println!("note  the nodes' keys are those that root knows on {}; add missing ones there", cluster.head);
            return Ok(true);
        }
        let hosts = node_hosts(survey, &cluster.head);
        println!("      asking {} for host keys", words::count(hosts.len(), "node"));
        let keys: Vec<_> =
            stream::iter(&hosts).map(|host| cluster.ssh.host_key(host)).buffered(AT_ONCE).try_collect().await?;
        let (mut new, mut known, mut unreachable) = (Vec::new(), 0, Vec::new());
        for (host, key) in hosts.iter().zip(keys) {
            match key {
                HostKey::Known => known += 1,
                HostKey::New(key) => new.push(key),
                HostKey::Changed => println!("FAIL  {}", changed(host)),
                HostKey::Unreachable(said) => unreachable.push((host.as_str(), said)),
            }
        }
        if let Some((_, said)) = unreachable.first() {
            println!("FAIL  {} cannot be reached ({said})", hostlist::fold(unreachable.iter().map(|(host, _)| host)));
        }
        if let off @ 1.. = survey.nodes.len() - nodes_to_try(survey).len() {
            println!("note  not asked, because the scheduler has powered them down: {}", words::count(off, "node"));
        }
        if known > 0 {
            println!("ok    ssh already knows the host keys of {}", words::count(known, "node"));
        }
        let complete = self.accept(cluster, &new).await? && known + new.len() == hosts.len();
        if !complete {
            println!(
                "note  A node whose key is not known is swept, but gives no evidence. To add keys later, run\n      \
                 `nodetriage host-keys` on a terminal, or with --fingerprint."
            );
        }
        Ok(complete)
    }

    /// Whether all were accepted.
    async fn accept(&self, cluster: &Cluster, keys: &[NewKey]) -> anyhow::Result<bool> {
        let (mut accepted, others): (Vec<_>, Vec<_>) =
            keys.iter().partition(|key| self.fingerprint.contains(&key.fingerprint));
        for key in keys {
            println!("new   {} {} {}", key.host, key.fingerprint, key.kind);
        }
        if !others.is_empty() {
            println!(
                "      Compare with `ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub`, or its like, on the host."
            );
            if agrees(&format!("Accept {}?", words::count(others.len(), "host key")))? {
                accepted.extend(others);
            }
        }
        let mut files = BTreeSet::new();
        for key in &accepted {
            files.insert(cluster.ssh.trust(key).await?.display().to_string());
        }
        if !files.is_empty() {
            println!(
                "ok    added {} to {}",
                words::count(accepted.len(), "host key"),
                Vec::from_iter(files).join(", ")
            );
        }
        Ok(accepted.len() == keys.len())
    }
}

/// Those that are not switched off to save power, and first those in service.
pub(super) fn nodes_to_try(survey: &Survey) -> Vec<&Node> {
    let mut nodes = Vec::from_iter(survey.nodes.iter().filter(|node| node.state != NodeState::Off));
    nodes.sort_by_key(|node| !node.state.in_service());
    nodes
}

pub(super) fn node_hosts(survey: &Survey, head: &Host) -> Vec<Host> {
    let hosts =
        nodes_to_try(survey).into_iter().filter_map(|node| node.host.as_ref().unwrap_or(&node.name).parse().ok());
    hosts.filter(|host| host != head).collect::<indexmap::IndexSet<Host>>().into_iter().collect()
}

/// Only on a terminal: `yes |` has compared nothing.
fn agrees(question: &str) -> std::io::Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Ok(false);
    }
    print!("      {question} [yes/no] ");
    std::io::stdout().flush()?;
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn changed(host: &Host) -> String {
    format!(
        "the host key of {host} has changed or is revoked. If the host was reinstalled, remove the old key with \
         `ssh-keygen -R`, and try again."
    )
}

/// Also takes a whole line of `ssh-keygen -l`.
fn fingerprint(typed: &str) -> Result<String, &'static str> {
    let digests = typed.split([' ', ':']).map(|word| word.trim().trim_end_matches(['=', '.']));
    let mut digests = digests.filter(|word| word.len() == 43);
    let digest = digests.next().ok_or("a fingerprint is SHA256: and 43 characters, as `ssh-keygen -l` prints it")?;
    Ok(format!("SHA256:{digest}"))
}
