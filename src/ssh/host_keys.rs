//! Looks at a host's key without logging in, and adds an accepted one to known_hosts.
//!
//! It runs `ssh` and not `ssh-keyscan`, which knows nothing of ports, aliases and jumps in ssh_config.

use std::{
    fs,
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    process::{Output, Stdio},
};

use anyhow::{Context, ensure};
use tokio::process::Command;

use super::{Ssh, pool::CONNECT_LIMIT, refusal};
use crate::cluster::{Host, Mishap, words};

pub enum HostKey {
    Known,
    New(NewKey),
    /// Not the key that known_hosts has, or one that it revokes.
    Changed,
    /// With what ssh said.
    Unreachable(String),
}

pub struct NewKey {
    pub host: Host,
    /// As `ssh-keygen -l` prints it.
    pub fingerprint: String,
    pub kind: String,
    line: String,
}

impl Ssh {
    pub async fn host_key(&self, host: &Host) -> anyhow::Result<HostKey> {
        let said = self.greet(host, &[]).await?;
        if said.contains("HAS CHANGED") || said.contains("REVOKED") {
            return Ok(HostKey::Changed);
        }
        // Then the refusal is a jump host's, and this host was never reached.
        let cut_short = said.contains("kex_exchange_identification") || said.contains("closed by UNKNOWN");
        match refusal(&said).filter(|_| !cut_short) {
            Some(Mishap::HostKey) => self.fetch_key(host).await,
            Some(Mishap::LoginRefused) => Ok(HostKey::Known),
            _ if said.is_empty() => Ok(HostKey::Known),
            _ => Ok(HostKey::Unreachable(words::shorten(&said, 300))),
        }
    }

    /// Returns the file that now holds the key.
    pub async fn trust(&self, key: &NewKey) -> anyhow::Result<PathBuf> {
        let path = self.known_hosts_file(&key.host).await?;
        let append = || {
            if let Some(folder) = path.parent() {
                fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            }
            let mut file = fs::File::options().append(true).create(true).open(&path)?;
            let unended = fs::read(&path)?.last().is_some_and(|last| *last != b'\n');
            file.write_all(format!("{}{}\n", if unended { "\n" } else { "" }, key.line).as_bytes())
        };
        append().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Options on the command line do not reach a jump host, whose key must still be known.
    async fn fetch_key(&self, host: &Host) -> anyhow::Result<HostKey> {
        let scratch = tempfile::NamedTempFile::new_in("/tmp")?;
        let file = format!("UserKnownHostsFile={}", scratch.path().display());
        let said = self.greet(host, &[&file, "StrictHostKeyChecking=accept-new", "CheckHostIP=no"]).await?;
        let Some(line) = fs::read_to_string(&scratch)?.lines().next().map(str::to_owned) else {
            return Ok(HostKey::Unreachable(words::shorten(&said, 300)));
        };
        let listed = words::text(&output(Command::new("ssh-keygen").arg("-lf").arg(scratch.path())).await?.stdout);
        let mut listed = listed.lines().next().unwrap_or_default().split(' ').map(str::to_owned);
        let (fingerprint, kind) = listed.nth(1).zip(listed.next_back()).context("ssh-keygen cannot read the key")?;
        Ok(HostKey::New(NewKey { host: host.clone(), fingerprint, kind, line }))
    }

    /// Offers no credential and forwards nothing, because the host is not trusted yet. Returns ssh's complaint.
    async fn greet(&self, host: &Host, options: &[&str]) -> anyhow::Result<String> {
        let mut ssh = self.bare()?;
        ssh.args(self.pool.jump_for(host).into_iter().flat_map(|head| ["-J", head]));
        let closed =
            ["PreferredAuthentications=none", "ForwardAgent=no", "ClearAllForwardings=yes", "UpdateHostKeys=no"];
        ssh.args(closed.iter().chain(options).flat_map(|option| ["-o", option])).args([host.as_str(), "true"]);
        match tokio::time::timeout(CONNECT_LIMIT, output(&mut ssh)).await {
            Ok(output) => output.map(|end| match words::text(&end.stderr) {
                _ if end.status.success() => String::new(),
                // As when the link breaks before ssh has sent its banner.
                said if said.trim().is_empty() => "ssh failed without a word".into(),
                said => said,
            }),
            Err(_) => Ok("it did not answer in time".into()),
        }
    }

    /// Where `ssh` itself would add this host's key.
    async fn known_hosts_file(&self, host: &Host) -> anyhow::Result<PathBuf> {
        if let Some(file) = &self.cluster.ssh.known_hosts_file {
            return Ok(file.clone());
        }
        let settings = words::text(&output(self.bare()?.args(["-G", host.as_str()])).await?.stdout);
        let files = settings.lines().find_map(|line| line.strip_prefix("userknownhostsfile ")).unwrap_or("none");
        // The list is not quoted, and a path may hold spaces.
        let first = files.split(" /").next().and_then(|first| first.split(" ~").next()).unwrap_or(files);
        ensure!(
            !matches!(first, "none" | "/dev/null"),
            "your ssh_config keeps no host keys for {host}; name a file with --known-hosts-file or ssh.known_hosts_file"
        );
        Ok(match (first.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => first.into(),
        })
    }

    fn bare(&self) -> std::io::Result<Command> {
        let mut ssh = Command::new("ssh");
        ssh.arg("-F").arg(self.pool.folder()?.config_file());
        Ok(ssh)
    }
}

async fn output(command: &mut Command) -> anyhow::Result<Output> {
    let ended = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    ended.context("cannot run OpenSSH's client; install it")
}
