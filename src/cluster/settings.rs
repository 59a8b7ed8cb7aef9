use std::time::Duration;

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
    pub max_nodes_per_step: usize,
    pub max_nodes_out: usize,
    pub steady_for: Duration,
    pub read_back_timeout: Duration,
    pub review_after: Duration,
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
            max_nodes_per_step: 32,
            max_nodes_out: 64,
            steady_for: Duration::from_secs(30),
            read_back_timeout: Duration::from_mins(3),
            review_after: Duration::from_hours(7 * 24),
        }
    }
}
