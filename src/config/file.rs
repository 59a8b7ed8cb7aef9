//! The file as it is written, and the checks that need more than one value's text.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use toml::Spanned;

use super::{
    ClusterConfig, Mistake, Route, Site, SshConfig,
    values::{self, Span, Zone},
};
use crate::cluster::{ConfDelivery, Host, Settings, health::Rules};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    #[serde(default)]
    pub site: Site,
    #[serde(default)]
    pub mail: super::mail::WrittenMail,
    #[serde(default)]
    pub notices: super::mail::WrittenNotices,
    pub sso: Option<super::sso::Written>,
    #[serde(default)]
    pub runbooks: super::runbooks::Written,
    #[serde(default)]
    pub health: Health,
    #[serde(default)]
    pub clusters: BTreeMap<Spanned<String>, Cluster>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Health {
    rules: Option<Spanned<String>>,
}

impl Health {
    pub fn check(self, folder: &Path) -> Result<Rules, Mistake> {
        let Some(path) = self.rules else { return Ok(Rules::default()) };
        super::read_rules(&folder.join(path.get_ref().trim())).map_err(|why| mistake(&path, format!("{why:#}")))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    scheduler: Spanned<String>,
    head: Host,
    setup: Option<String>,
    #[serde(default)]
    ssh: Ssh,
    #[serde(default)]
    checks: super::checks::Written,
    #[serde(default)]
    reboot: super::reboot::Written,
    #[serde(default)]
    policies: BTreeMap<Spanned<String>, super::policies::Written>,
    #[serde(default)]
    allow_changes: bool,
    #[serde(default)]
    waivers_need_lead: bool,
    #[serde(default)]
    destroy_needs_approval: bool,
    #[serde(default, deserialize_with = "values::choice")]
    slurm_conf: ConfDelivery,
    timezone: Option<Zone>,
    sweep_every: Option<Span>,
    read_timeout: Option<Span>,
    evidence_max_age: Option<Span>,
    steady_for: Option<Span>,
    read_back_timeout: Option<Span>,
    review_after: Option<Span>,
    resolve_cleared_after: Option<Span>,
    max_nodes_per_step: Option<NonZeroUsize>,
    max_nodes_out: Option<NonZeroUsize>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Ssh {
    user: Option<Spanned<String>>,
    sudo: bool,
    #[serde(deserialize_with = "values::choice")]
    route: Route,
    config_file: Option<Spanned<PathBuf>>,
    identity_file: Option<Spanned<PathBuf>>,
    known_hosts_file: Option<Spanned<PathBuf>>,
}

impl Cluster {
    pub fn check(self, name: Spanned<String>, folder: &Path, schedulers: &[&str]) -> Result<ClusterConfig, Mistake> {
        if !is_plain(name.get_ref()) {
            return Err(mistake(&name, "a cluster's name may hold letters, digits, dots, dashes and underscores"));
        }
        let scheduler = self.scheduler.get_ref().trim().to_lowercase();
        if !schedulers.contains(&scheduler.as_str()) {
            return Err(mistake(&self.scheduler, format!("unknown scheduler; use one of {}", schedulers.join(", "))));
        }
        let (usual, ssh) = (Settings::default(), self.ssh.check(folder)?);
        let settings = Settings {
            slurm_conf: self.slurm_conf,
            checks: self.checks.check()?,
            policies: super::policies::check(self.policies)?,
            reboot: self.reboot.check(ssh.user.as_deref())?,
            allow_changes: self.allow_changes,
            waivers_need_lead: self.waivers_need_lead,
            destroy_needs_approval: self.destroy_needs_approval,
            timezone: self.timezone.map_or(usual.timezone, |zone| zone.0),
            sweep_every: self.sweep_every.map_or(usual.sweep_every, |span| span.0),
            read_timeout: self.read_timeout.map_or(usual.read_timeout, |span| span.0),
            evidence_max_age: self.evidence_max_age.map_or(usual.evidence_max_age, |span| span.0),
            steady_for: self.steady_for.map_or(usual.steady_for, |span| span.0),
            read_back_timeout: self.read_back_timeout.map_or(usual.read_back_timeout, |span| span.0),
            resolve_cleared_after: self.resolve_cleared_after.map_or(usual.resolve_cleared_after, |span| span.0),
            review_after: self.review_after.map_or(usual.review_after, |span| span.0),
            max_nodes_per_step: self.max_nodes_per_step.map_or(usual.max_nodes_per_step, usize::from),
            max_nodes_out: self.max_nodes_out.map_or(usual.max_nodes_out, usize::from),
            ..usual
        };
        Ok(ClusterConfig { name: name.into_inner(), scheduler, head: self.head, setup: self.setup, ssh, settings })
    }
}

impl Ssh {
    fn check(self, folder: &Path) -> Result<SshConfig, Mistake> {
        let existing = |path: Option<Spanned<PathBuf>>| path.map(|path| existing_file(&path, folder)).transpose();
        Ok(SshConfig {
            user: self.user.as_ref().map(account).transpose()?,
            sudo: self.sudo,
            route: self.route,
            config_file: existing(self.config_file)?,
            identity_file: existing(self.identity_file)?,
            known_hosts_file: existing(self.known_hosts_file)?,
        })
    }
}

pub fn account(written: &Spanned<String>) -> Result<String, Mistake> {
    let name = written.get_ref().trim();
    if is_plain(&name.replace('@', "")) {
        Ok(name.into())
    } else {
        Err(mistake(written, "this is not an account name"))
    }
}

/// Without the name, the command would reach the same machine whichever node was meant.
pub fn naming_the_node(command: &Spanned<String>) -> Result<String, Mistake> {
    match ["$1", "${1"].iter().any(|name| command.get_ref().contains(name)) {
        true => Ok(command.get_ref().trim().into()),
        false => Err(mistake(command, "the command must use \"$1\", which stands for the node's name")),
    }
}

pub fn existing_file(written: &Spanned<PathBuf>, folder: &Path) -> Result<PathBuf, Mistake> {
    let path = match (written.get_ref().strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(written.get_ref()),
    };
    // The path goes into an ssh_config, where these have a meaning even inside quotes.
    if path.to_string_lossy().contains(['"', '%', '$', '*', '?', '[', '\\', '\n']) {
        return Err(mistake(written, "ssh cannot take a path that holds any of \" % $ * ? [ \\"));
    }
    match std::fs::File::open(&path) {
        Ok(_) => Ok(path),
        Err(error) => Err(mistake(written, format!("cannot read {}: {error}", path.display()))),
    }
}

pub fn is_plain(name: &str) -> bool {
    name.parse::<Host>().is_ok_and(|plain| plain.as_str() == name)
}

pub fn mistake<T>(at: &Spanned<T>, message: impl Into<String>) -> Mistake {
    Mistake { span: Some(at.span()), message: message.into() }
}
