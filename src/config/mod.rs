//! The configuration file. `docs/configuration.md` is its manual.

mod checks;
mod file;
mod mail;
mod policies;
mod reboot;
mod runbooks;
mod sso;
mod values;

use std::{
    io::Read,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, ensure};
use lettre::message::Mailbox;
pub use mail::{Security, Smtp, USUAL_LIST};
pub use runbooks::Runbooks;
use serde::Deserialize;

use crate::cluster::{Host, Settings, health::Rules, words};

const MAX_BYTES: u64 = 1 << 20;
const MAX_RULES_BYTES: u64 = 256 << 10;

#[derive(Debug, Default)]
pub struct Config {
    pub site: Site,
    pub clusters: Vec<ClusterConfig>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Site {
    pub name: Option<String>,
    /// Where people reach the service.
    #[serde(deserialize_with = "values::web_address")]
    pub url: Option<url::Url>,
    #[serde(deserialize_with = "values::parsed")]
    pub mail_from: Option<Mailbox>,
    #[serde(deserialize_with = "values::parsed")]
    pub mail_to: Option<Mailbox>,
    /// Makes an address of a job owner's account name.
    pub mail_domain: Option<Host>,
    /// Whom a report's readers should write to.
    pub contact: Option<String>,
    #[serde(with = "humantime_serde")]
    pub keep_records_for: Option<std::time::Duration>,
    #[serde(skip)]
    pub lists: indexmap::IndexMap<String, Mailbox>,
    #[serde(skip)]
    pub smtp: Option<Smtp>,
    #[serde(skip)]
    pub report_template: Option<String>,
    #[serde(skip)]
    pub notices: mail::Notices,
    #[serde(skip)]
    pub runbooks: Runbooks,
    #[serde(skip)]
    pub sso: Option<sso::Sso>,
    #[serde(skip)]
    pub rules: Rules,
}

#[derive(Clone, Debug)]
pub struct ClusterConfig {
    pub name: String,
    pub scheduler: String,
    pub head: Host,
    pub setup: Option<String>,
    pub ssh: SshConfig,
    pub settings: Settings,
}

#[derive(Clone, Debug, Default)]
pub struct SshConfig {
    pub user: Option<String>,
    pub sudo: bool,
    pub route: Route,
    pub config_file: Option<PathBuf>,
    pub identity_file: Option<PathBuf>,
    pub known_hosts_file: Option<PathBuf>,
}

/// How the service reaches a compute node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Route {
    #[default]
    Direct,
    Jump,
    ViaHead,
}

/// What is wrong, and where in the text.
struct Mistake {
    span: Option<Range<usize>>,
    message: String,
}

impl Config {
    pub fn load(path: &Path, schedulers: &[&str]) -> anyhow::Result<Self> {
        let text = read_text(path, MAX_BYTES)?;
        let path = std::path::absolute(path)?;
        Self::parse(&text, path.parent().unwrap_or(&path), schedulers).map_err(|Mistake { span, message }| {
            let line = text[..span.map_or(0, |span| span.start)].matches('\n').count();
            let shown = words::shorten(text.lines().nth(line).unwrap_or_default(), 100);
            anyhow!("{}:{}: {message}\n    {shown}", path.display(), line + 1)
        })
    }

    /// For a text that is not in a file yet.
    pub fn from_text(text: &str, schedulers: &[&str]) -> anyhow::Result<Self> {
        Self::parse(text, Path::new("."), schedulers).map_err(|mistake| anyhow!(mistake.message))
    }

    fn parse(text: &str, folder: &Path, schedulers: &[&str]) -> Result<Self, Mistake> {
        let mut file: file::File = toml::from_str(text).map_err(|error| Mistake {
            span: error.span(),
            message: with_hint(error.message(), "docs/configuration.md"),
        })?;
        file.mail.add_to(&mut file.site, folder)?;
        file.notices.add_to(&mut file.site)?;
        file.site.runbooks = file.runbooks.check(folder)?;
        file.site.sso = file.sso.map(|sso| sso.check(folder)).transpose()?;
        let clusters = file.clusters.into_iter().map(|(name, cluster)| cluster.check(name, folder, schedulers));
        let mut clusters: Vec<_> = clusters.collect::<Result<_, _>>()?;
        file.site.rules = file.health.check(folder)?;
        for ClusterConfig { settings, .. } in &mut clusters {
            (settings.vouched, settings.rules) = (file.site.runbooks.vouched.clone(), file.site.rules.clone());
        }
        Ok(Self { site: file.site, clusters })
    }
}

/// The built-in rules, with the site's own from this file.
pub fn read_rules(path: &Path) -> anyhow::Result<Rules> {
    Rules::with_site(&read_text(path, MAX_RULES_BYTES)?).map_err(|why| anyhow!("{}: {why}", path.display()))
}

pub fn read_text(path: &Path, max_bytes: u64) -> anyhow::Result<String> {
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_string(&mut text))
        .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    ensure!(text.len() as u64 <= max_bytes, "{} is larger than {} KiB", path.display(), max_bytes >> 10);
    Ok(text)
}

/// serde quotes the unknown key first, and then the known ones.
pub fn with_hint(message: &str, manual: &str) -> String {
    let (key, rest) = message.split_once('`').and_then(|(_, rest)| rest.split_once('`')).unwrap_or_default();
    let known = rest.split([' ', ',', '`']).filter(|word| !["", "expected", "one", "of", "or"].contains(word));
    let hint = words::suggest(key, known).filter(|_| message.starts_with("unknown"));
    format!("{message}. {}", hint.unwrap_or(format!("See {manual}.")))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const CLUSTER: &str = "[clusters.a]\nscheduler = \"slurm\"\nhead = \"head\"\n";

    fn load(text: &str) -> anyhow::Result<Config> {
        let file = tempfile::NamedTempFile::with_suffix(".toml").unwrap();
        std::fs::write(&file, text).unwrap();
        Config::load(file.path(), &["slurm"])
    }

    #[test]
    fn a_new_cluster_is_read_only() {
        assert!(!load(CLUSTER).unwrap().clusters[0].settings.allow_changes);
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let text = "\u{feff}[clusters.a]\r\nscheduler = \" Slurm\"\r\nhead = \"head \"\r\nsweep_every = \"5 Min\"\r\n\
                    timezone = \"america/chicago\"\r\nssh.route = \"Via-Head\"\r\n";
        let cluster = load(text).unwrap().clusters.remove(0);
        assert_eq!((cluster.scheduler.as_str(), cluster.head.as_str()), ("slurm", "head"));
        assert_eq!(cluster.settings.sweep_every, Duration::from_mins(5));
        assert_eq!(cluster.settings.timezone, chrono_tz::America::Chicago);
        assert_eq!(cluster.ssh.route, Route::ViaHead);
    }

    #[test]
    fn mail_settings_that_cannot_work_are_refused() {
        for (tables, hint) in [
            ("[mail]\nhost = 'smtp:587'", "port"),
            ("[mail]\nhost = 'smtp'\nuser = 'me'", "go together"),
            ("[mail]\nhost = 'smtp'\nsecurity = 'None'\nuser = 'me'", "in the clear"),
            ("[mail]\nlists.a = 'a@x.org, b@x.org'", "one address"),
            ("[notices]\nmail = ['a@x.org']", "need `host`"),
            ("[notices]\nwebhooks = ['file:///x']", "https://"),
            ("[notices]\nkinds = ['all']", "one of incident"),
        ] {
            let message = load(&format!("site.mail_from = 'me@x.org'\n{tables}")).unwrap_err().to_string();
            assert!(message.contains(hint), "{message}");
        }
    }

    #[test]
    fn vouching_needs_a_whole_hash_and_a_known_effect() {
        let vouch = |hash: &str, effect| load(&format!("{CLUSTER}[runbooks.vouched]\n{hash} = '{effect}'"));
        let vouched = vouch(&"AB".repeat(32), " Read").unwrap().clusters.remove(0).settings.vouched;
        assert_eq!(vouched.0[&"ab".repeat(32)], crate::cluster::Effect::Read);
        assert!(vouch("abcd", "read").unwrap_err().to_string().contains(":5: give the script's whole SHA-256"));
        assert!(vouch(&"ab".repeat(32), "safe").unwrap_err().to_string().contains("\"read\" or \"change\""));
    }

    #[test]
    fn a_mistake_is_refused_with_its_line_and_a_hint() {
        for (line, hint) in [
            ("alow_changes = true", "Did you mean `allow_changes`?"),
            ("allow_changes = \"yes\"", "expected a boolean"),
            ("sweep_every = \"0s\"", "between 1s and"),
            ("sweep_every = 30", "such as \"30s\""),
            ("timezone = \"Mars\"", "such as \"America/Chicago\""),
            ("ssh.route = \"tunnel\"", "direct, jump, via-head"),
            ("ssh.user = \"a b\"", "not an account name"),
            ("ssh.identity_file = \"/no/such/key\"", "/no/such/key"),
            ("checks.scratch_folders = ['scratch']", "must start with /"),
            ("checks.load_margin = nan", "0 or more"),
            ("reboot.account = 'root'", "ordinary account"),
            ("reboot.power_cycle = 'ipmitool -H bmc7 power cycle'", "\"$1\""),
            ("reboot.dummy_script = 'dummy.sh'", "full path"),
            ("max_nodes_out = 0", "nonzero"),
        ] {
            let message = load(&format!("{CLUSTER}{line}\n")).unwrap_err().to_string();
            assert!(message.contains(".toml:4: ") && message.contains(hint), "{message}");
        }
        let message = load(&CLUSTER.replace("slurm", "slrum")).unwrap_err().to_string();
        assert!(message.contains(".toml:2: ") && message.contains("slurm"), "{message}");
    }
}
