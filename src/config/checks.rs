//! The `checks` table of a cluster.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::{
    Mistake,
    file::{mistake, naming_the_node},
    values::Span,
};
use crate::cluster::Checks;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Written {
    load_margin: Option<Spanned<f64>>,
    settle_for: Option<Span>,
    long_job: Option<Span>,
    sample_gap: Option<Span>,
    scratch_folders: Vec<Spanned<String>>,
    first_user_uid: Option<u32>,
    access_node_cpu: Option<Span>,
    queue_limits: BTreeMap<String, Span>,
    max_running_per_user: Option<usize>,
    max_job_memory_mb: Option<u64>,
    many_slots: Option<u64>,
    many_jobs: Option<usize>,
    ignore_schedds: Vec<Spanned<String>>,
    glideins: bool,
    health_check: Option<String>,
    ipmitool: Option<Spanned<String>>,
    round_every: Option<Span>,
    black_hole_after: Option<usize>,
}

impl Written {
    pub fn check(self) -> Result<Checks, Mistake> {
        if let Some(folder) = self.scratch_folders.iter().find(|folder| !folder.get_ref().trim().starts_with('/')) {
            return Err(mistake(folder, "a scratch folder must start with /"));
        }
        if let Some(margin) =
            self.load_margin.as_ref().filter(|margin| !(0.0..f64::INFINITY).contains(margin.get_ref()))
        {
            return Err(mistake(margin, "the margin must be a number, 0 or more"));
        }
        let is_odd = |name: &&Spanned<String>| name.get_ref().trim().trim_start_matches('*').contains(['*', ' ', ',']);
        if let Some(name) = self.ignore_schedds.iter().find(is_odd) {
            return Err(mistake(name, "give one schedd's name, or * and the end of several names"));
        }
        let usual = Checks::default();
        Ok(Checks {
            load_margin: self.load_margin.map(Spanned::into_inner),
            settle_for: self.settle_for.map_or(usual.settle_for, |span| span.0),
            long_job: self.long_job.map_or(usual.long_job, |span| span.0),
            sample_gap: self.sample_gap.map_or(usual.sample_gap, |span| span.0),
            scratch_folders: self.scratch_folders.iter().map(|folder| folder.get_ref().trim().into()).collect(),
            first_user_uid: self.first_user_uid.unwrap_or(usual.first_user_uid),
            access_node_cpu: self.access_node_cpu.map_or(usual.access_node_cpu, |span| span.0),
            queue_limits: self.queue_limits.into_iter().map(|(name, span)| (name.to_lowercase(), span.0)).collect(),
            max_running_per_user: self.max_running_per_user,
            max_job_memory_mb: self.max_job_memory_mb,
            many_slots: self.many_slots.unwrap_or(usual.many_slots),
            many_jobs: self.many_jobs.unwrap_or(usual.many_jobs),
            ignore_schedds: self.ignore_schedds.iter().map(|name| name.get_ref().trim().to_lowercase()).collect(),
            glideins: self.glideins,
            health_check: self
                .health_check
                .map(|command| command.trim().to_owned())
                .filter(|command| !command.is_empty()),
            ipmitool: self.ipmitool.as_ref().map(naming_the_node).transpose()?,
            black_hole_after: self.black_hole_after.unwrap_or(usual.black_hole_after),
            round_every: self.round_every.map(|span| span.0),
        })
    }
}
