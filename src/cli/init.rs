//! `nodetriage init`: from the name of a head node to a read-only configuration.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anstream::println;
use anyhow::{Context as _, bail, ensure};
use askama::Template;
use chrono_tz::Tz;
use clap::builder::PossibleValuesParser;

use super::{
    Places, USUAL_CONFIG,
    check::{Direct, WITHOUT_ROOT, explained},
    host_keys::{HostKeys, node_hosts},
};
use crate::{
    cluster::{Context, Problem, Read, Scheduler, Survey, shell, words},
    config::{Config, Route},
    fleet::{Cluster, Fleet},
    scheduler,
    ssh::HostKey,
};

const ZONE: &str = "readlink /etc/localtime; cat /etc/timezone; timedatectl show -p Timezone --value; true";
/// How many nodes are tried to choose the route.
const SAMPLE: usize = 3;

#[derive(clap::Args)]
pub struct Init {
    /// The host on which the scheduler's commands run, as you name it to ssh
    #[arg(value_name = "[USER@]HEAD")]
    head: String,
    /// The cluster's name in pages and reports
    #[arg(long, default_value = "main")]
    name: String,
    /// The SSH account on all hosts [default: as ssh decides]
    #[arg(long)]
    user: Option<String>,
    /// Run everything through `sudo -n`
    #[arg(long)]
    sudo: bool,
    /// The private key
    #[arg(long, short, value_name = "FILE")]
    identity_file: Option<PathBuf>,
    /// Use this instead of your ssh_config and the system's
    #[arg(long, short = 'F', value_name = "FILE")]
    ssh_config: Option<PathBuf>,
    /// Keep the host keys here, instead of where ssh does
    #[arg(long, value_name = "FILE")]
    known_hosts_file: Option<PathBuf>,
    /// How nodes are reached [default: direct if that works, or else jump]
    #[arg(long, value_parser = PossibleValuesParser::new(<Route as strum::VariantNames>::VARIANTS))]
    route: Option<String>,
    /// A shell line that puts the scheduler's commands on the PATH, such as '. /opt/sge/default/common/settings.sh'
    #[arg(long, value_name = "LINE")]
    setup: Option<String>,
    /// Skip the detection
    #[arg(long, value_parser = PossibleValuesParser::new(scheduler::names()))]
    scheduler: Option<String>,
    #[command(flatten)]
    host_keys: HostKeys,
}

/// The file to be. Each connection is made from its text, so what was tried is what is written.
#[derive(Template)]
#[template(path = "nodetriage.toml", escape = "none")]
struct Draft {
    name: String,
    head: String,
    scheduler: &'static str,
    zone: Tz,
    setup: Option<String>,
    user: Option<String>,
    sudo: bool,
    route: String,
    /// By their keys in the `ssh` table.
    files: Vec<(&'static str, String)>,
}

impl Init {
    pub(super) async fn run(self, places: &Places) -> anyhow::Result<()> {
        let path = places.config.as_deref().unwrap_or(Path::new(USUAL_CONFIG[0]));
        ensure!(
            path.symlink_metadata().is_err(),
            "{} exists, and is left as it is. To write another file, give --config FILE",
            path.display()
        );
        let mut draft = self.draft()?;
        let explore = async |cluster: &Cluster| Ok((self.explore(cluster).await?, cluster.ssh.lacks_root()));
        let ((scheduler, zone, survey), lacks_root) = draft.with_cluster(explore).await?;
        (draft.scheduler, draft.zone) = (scheduler.name(), zone);
        if !lacks_root && self.route.is_none() && !draft.reaches_nodes(&survey).await? {
            draft.route = "jump".into();
            if draft.reaches_nodes(&survey).await? {
                println!("ok    the nodes are reached by a jump through the head");
            } else {
                draft.route = "direct".into();
                println!("note  no node answers, directly or by a jump; if only the head may log in, use `via-head`");
            }
        }
        File::create_new(path)
            .and_then(|mut file| writeln!(file, "{draft}"))
            .with_context(|| format!("cannot write {}", path.display()))?;
        println!("ok    wrote {}; the cluster is read-only", path.display());
        if lacks_root {
            println!("{WITHOUT_ROOT}");
        } else {
            let route = draft.route.parse()?;
            draft.with_cluster(async |cluster| self.host_keys.of_nodes(cluster, route, &survey).await).await?;
        }

        let config = places.config.as_ref().map(|path| format!(" --config {}", shell::quote(&path.to_string_lossy())));
        let config = config.unwrap_or_default();
        println!(
            "\nNext:\n  nodetriage check{config}\n  nodetriage user add NAME --role admin\n  nodetriage serve{config}"
        );
        Ok(())
    }

    fn draft(&self) -> anyhow::Result<Draft> {
        let (user, head) = match self.head.trim().rsplit_once('@') {
            Some((user, head)) => (Some(user.to_owned()), head),
            None => (None, self.head.trim()),
        };
        ensure!(user.is_none() || self.user.is_none() || user == self.user, "USER@HEAD and --user name two accounts");
        if let Some(file) = self.known_hosts_file.as_ref().filter(|file| !file.exists()) {
            File::create_new(file).with_context(|| format!("cannot create {}", file.display()))?;
        }
        let mut files = Vec::new();
        for (key, file) in [
            ("config_file", &self.ssh_config),
            ("identity_file", &self.identity_file),
            ("known_hosts_file", &self.known_hosts_file),
        ] {
            if let Some(file) = file {
                files.push((key, std::path::absolute(file)?.to_string_lossy().into_owned()));
            }
        }
        Ok(Draft {
            name: self.name.trim().into(),
            head: head.into(),
            scheduler: scheduler::ALL[0].name(),
            zone: Tz::UTC,
            setup: self.setup.clone(),
            user: user.or(self.user.clone()),
            sudo: self.sudo,
            route: self.route.clone().unwrap_or("direct".into()),
            files,
        })
    }

    async fn explore(&self, cluster: &Cluster) -> anyhow::Result<(&'static dyn Scheduler, Tz, Survey)> {
        self.host_keys.of_head(cluster).await?;
        let reader = Direct::new(cluster);
        let zone = zone(&reader.context().read(Read::on_head(ZONE)).await.text().map_err(explained)?);
        let (scheduler, survey) = self.detect(reader.context()).await?;
        match zone {
            Some(zone) => println!("ok    its time zone is {zone}"),
            None => println!("note  its time zone is not known, so UTC stands in the file"),
        }
        Ok((scheduler, zone.unwrap_or(Tz::UTC), survey))
    }

    /// Asks each for its nodes, because a command's name does not tell: three of them may have a `qstat`.
    async fn detect(&self, cx: Context<'_>) -> anyhow::Result<(&'static dyn Scheduler, Survey)> {
        let (mut found, mut failures) = (Vec::new(), String::new());
        for &scheduler in scheduler::ALL {
            if self.scheduler.as_ref().is_some_and(|named| named != scheduler.name()) {
                continue;
            }
            let cx = Context { scheduler, ..cx };
            match async { Ok::<_, Problem>((scheduler.version(cx).await?, scheduler.survey(cx).await?)) }.await {
                Ok((version, survey)) => {
                    let version = words::shorten(&version, 80);
                    println!("ok    {version} answers, with {}", words::count(survey.nodes.len(), "node"));
                    found.push((scheduler, survey));
                }
                Err(problem) if self.scheduler.is_some() => {
                    println!("FAIL  {}\n      {}", problem.what, problem.next);
                    found.push((scheduler, Survey::default()));
                }
                Err(problem) => failures += &format!("\n  {}: {}", scheduler.title(), problem.what),
            }
        }
        ensure!(found.len() < 2, "several schedulers answer on {}; choose one with --scheduler", cx.head);
        let Some(found) = found.pop() else {
            bail!(
                "no scheduler answers on {}.{failures}\nIf its commands are not on the PATH there, give --setup. \
                 If it is down, name it with --scheduler.",
                cx.head
            )
        };
        Ok(found)
    }
}

impl Draft {
    async fn with_cluster<T>(&self, work: impl AsyncFnOnce(&Cluster) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let fleet = Fleet::new(&Config::from_text(&self.to_string(), &scheduler::names())?, scheduler::ALL)?;
        let result = work(&fleet.clusters[0]).await;
        fleet.close().await;
        result
    }

    /// True also if there are none.
    async fn reaches_nodes(&self, survey: &Survey) -> anyhow::Result<bool> {
        self.with_cluster(async |cluster| {
            let hosts = node_hosts(survey, &cluster.head);
            let asked = hosts.iter().take(SAMPLE).map(|host| cluster.ssh.host_key(host));
            let keys = futures_util::future::try_join_all(asked).await?;
            Ok(keys.is_empty() || keys.iter().any(|key| !matches!(key, HostKey::Unreachable(_))))
        })
        .await
    }
}

fn quoted(text: &str) -> toml::Value {
    text.into()
}

fn zone(answers: &str) -> Option<Tz> {
    let names = answers.lines().filter_map(|line| line.trim().rsplit("zoneinfo/").next());
    names.filter_map(|name| name.trim_start_matches("posix/").parse().ok()).next()
}
