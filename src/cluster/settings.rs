use std::{collections::BTreeMap, time::Duration};

use chrono_tz::Tz;

/// A cluster's policy. `docs/configuration.md` explains each value.
#[derive(Clone, Debug)]
pub struct Settings {
    pub allow_changes: bool,
    pub timezone: Tz,
    pub sweep_every: Duration,
    pub read_timeout: Duration,
    pub evidence_max_age: Duration,
    pub waivers_need_lead: bool,
    pub destroy_needs_approval: bool,
    pub max_nodes_per_step: usize,
    pub max_nodes_out: usize,
    pub steady_for: Duration,
    pub read_back_timeout: Duration,
    pub review_after: Duration,
    pub resolve_cleared_after: Duration,
    pub slurm_conf: ConfDelivery,
    pub checks: Checks,
    pub reboot: super::RebootSettings,
    pub vouched: super::Vouched,
    pub rules: super::health::Rules,
    /// Those that act come first.
    pub policies: Vec<super::policy::Policy>,
}

/// How the head's slurm.conf gets to the nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum ConfDelivery {
    #[default]
    Shared,
    Configless,
    Copied,
    /// Puppet or Ansible owns the file, and would undo an edit.
    Managed,
}

impl Settings {
    pub fn time(&self, time: Option<super::Time>) -> String {
        time.map_or("–".into(), |time| time.with_timezone(&self.timezone).format("%Y-%m-%d %H:%M %Z").to_string())
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            allow_changes: false,
            timezone: Tz::UTC,
            sweep_every: Duration::from_mins(2),
            read_timeout: Duration::from_secs(30),
            evidence_max_age: Duration::from_mins(15),
            waivers_need_lead: false,
            destroy_needs_approval: false,
            max_nodes_per_step: 32,
            max_nodes_out: 64,
            steady_for: Duration::from_secs(30),
            read_back_timeout: Duration::from_mins(3),
            review_after: Duration::from_hours(7 * 24),
            resolve_cleared_after: Duration::from_hours(24),
            slurm_conf: ConfDelivery::default(),
            checks: Checks::default(),
            reboot: super::RebootSettings::default(),
            vouched: super::Vouched::default(),
            rules: super::health::Rules::default(),
            policies: Vec::new(),
        }
    }
}

/// What counts as trouble on this cluster, and the site's limits for jobs.
#[derive(Clone, Debug)]
pub struct Checks {
    pub load_margin: Option<f64>,
    pub settle_for: Duration,
    pub long_job: Duration,
    pub sample_gap: Duration,
    pub scratch_folders: Vec<String>,
    pub first_user_uid: u32,
    pub access_node_cpu: Duration,
    pub queue_limits: BTreeMap<String, Duration>,
    pub max_running_per_user: Option<usize>,
    pub max_job_memory_mb: Option<u64>,
    pub many_slots: u64,
    pub many_jobs: usize,
    /// In lower case.
    pub ignore_schedds: Vec<String>,
    pub glideins: bool,
    pub health_check: Option<String>,
    pub ipmitool: Option<String>,
    pub round_every: Option<Duration>,
    /// 0 turns the reading of ended jobs off.
    pub black_hole_after: usize,
}

impl Checks {
    pub fn is_overload(&self, load: Option<f64>, cores: f64) -> bool {
        load.is_some_and(|load| load > cores + self.load_margin.unwrap_or((cores / 10.0).max(1.0)))
    }

    pub fn ignores_schedd(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.ignore_schedds.iter().any(|own| own.strip_prefix('*').map_or(*own == name, |end| name.ends_with(end)))
    }
}

impl Default for Checks {
    fn default() -> Self {
        Self {
            load_margin: None,
            settle_for: Duration::from_mins(5),
            long_job: Duration::from_hours(24),
            sample_gap: Duration::from_secs(15),
            scratch_folders: Vec::new(),
            first_user_uid: 1000,
            access_node_cpu: Duration::from_mins(15),
            queue_limits: BTreeMap::new(),
            max_running_per_user: None,
            max_job_memory_mb: None,
            many_slots: 16,
            many_jobs: 10,
            ignore_schedds: Vec::new(),
            glideins: false,
            health_check: None,
            ipmitool: None,
            round_every: None,
            black_hole_after: 20,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_margin_of_load_grows_with_the_cores() {
        let judge = |load_margin| {
            let checks = Checks { load_margin, ..Checks::default() };
            [(4.9, 4.0), (5.1, 4.0), (135.0, 128.0), (141.0, 128.0)]
                .map(|(load, cores)| checks.is_overload(Some(load), cores))
        };
        assert_eq!(judge(None), [false, true, false, true]);
        assert_eq!(judge(Some(1.0)), [false, true, true, true]);
    }
}
