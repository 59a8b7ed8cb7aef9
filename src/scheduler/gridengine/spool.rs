//! What execd has noted on a node about its live jobs.

use std::collections::{BTreeMap, HashMap};

use super::ask;
use crate::cluster::{Context, Job, JobFiles, Problem, Read, UserPath, shell};

/// A host's effective configuration.
pub struct Configuration(HashMap<String, String>);

impl Configuration {
    pub async fn of(cx: Context<'_>, host: &str) -> Result<Self, Problem> {
        Ok(Self::parse(&ask(cx, Read::on_head(shell::line("configuration", [host]))).await?))
    }

    /// The first line for a name wins.
    pub fn parse(text: &str) -> Self {
        let settings = text.lines().rev().filter_map(|line| line.split_once(' '));
        Self(settings.map(|(name, value)| (name.into(), value.trim().into())).collect())
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// execd names its folder after the host without its domain.
    pub fn spool(&self, host: &str) -> String {
        format!("{}/{}", self.get("execd_spool_dir"), crate::cluster::hostlist::short(host))
    }

    pub fn is_job_gid(&self, gid: u32) -> bool {
        self.get("gid_range").split(',').any(|range| {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            low.trim().parse().is_ok_and(|low: u32| low <= gid)
                && high.trim().parse().is_ok_and(|high: u32| gid <= high)
        })
    }
}

/// One shepherd: a job, or one task of a parallel job.
#[derive(Debug, Default)]
pub struct Active {
    /// Such as `7.1`; a plain job is task 1.
    pub job: String,
    pub shepherd: u32,
    pub is_task: bool,
    settings: HashMap<String, String>,
}

impl Active {
    pub fn get(&self, name: &str) -> &str {
        self.settings.get(name).map_or("", String::as_str)
    }

    pub fn is_for(&self, job: &Job) -> bool {
        job.local_id.as_ref() == Some(&self.job)
    }

    /// A path that names a folder gets Grid Engine's usual file name.
    pub fn files(&self, job: &Job, node: &str, folders: &[&str]) -> JobFiles {
        let streams = [("stdout", "stdout_path", 'o'), ("stderr", "stderr_path", 'e')];
        let output = |(label, setting, letter)| {
            let path = self.get(setting);
            let name = if folders.contains(&path) {
                format!("/{}.{letter}{}", self.get("job_name"), job.id)
            } else {
                String::new()
            };
            (label, UserPath::on_node(node, &job.owner, format!("{}{name}", self.absolute(path))))
        };
        let outputs =
            streams.into_iter().take(if self.get("merge_stderr") == "1" { 1 } else { 2 }).map(output).collect();
        let sandbox = Some(self.get("tmpdir")).filter(|folder| !folder.is_empty());
        JobFiles { outputs, sandbox: sandbox.map(|folder| UserPath::on_node(node, &job.owner, folder)) }
    }

    pub fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') { path.into() } else { format!("{}/{path}", self.get("cwd")) }
    }
}

pub async fn active_jobs(cx: Context<'_>, node: &str, configuration: &Configuration) -> Result<Vec<Active>, Problem> {
    Ok(parse(&ask(cx, Read::on_node(node, shell::line("active_jobs", [configuration.spool(node)]))).await?))
}

pub fn parse(text: &str) -> Vec<Active> {
    let mut active = BTreeMap::<&str, Active>::new();
    for (path, line) in text.lines().filter_map(|line| line.split_once(':')) {
        let Some((folder, file)) = path.trim_start_matches("./").rsplit_once('/') else { continue };
        let job = folder.split('/').next().unwrap_or(folder).into();
        let entry = active.entry(folder).or_insert(Active { job, is_task: folder.contains('/'), ..Active::default() });
        match (file, line.split_once('=')) {
            ("pid", _) => entry.shepherd = line.parse().unwrap_or_default(),
            ("config", Some((name, value))) => drop(entry.settings.entry(name.into()).or_insert(value.into())),
            _ => {}
        }
    }
    active.into_values().collect()
}

pub async fn files(cx: Context<'_>, job: &Job) -> Result<JobFiles, Problem> {
    for node in &job.nodes {
        let active = active_jobs(cx, node, &Configuration::of(cx, node).await?).await?;
        let Some(active) = active.iter().find(|active| active.is_for(job) && !active.is_task) else { continue };
        let mut folders = Vec::new();
        for path in [active.get("stdout_path"), active.get("stderr_path")] {
            let folder = active.absolute(path);
            let test = shell::line("unless_stuck", [&folder, "as_user", &job.owner, "test", "-d", &folder]);
            let answer = cx.read(Read::on_node(node, test).using(crate::node::files::LIBRARY)).await;
            answer.whole()?;
            folders.extend((answer.reply.exit_status == Some(0)).then_some(path));
        }
        return Ok(active.files(job, node, &folders));
    }
    Err(Problem::new(
        format!("No node of job {} has a note of it.", job.id),
        "It may be starting or ending. Check again.",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[damage::fixture("gridengine/reused-gid-spool.txt")], parse);
        damage::never_panics(&["gid_range 20000-20100,7\n"], |text| Configuration::parse(text).is_job_gid(7));
        damage::never_panics(&["job_number: 6\nowner: rick\n"], super::super::record);
    }
}
