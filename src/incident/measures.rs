//! What the trends measure of one incident. The trends and the search run the same SQL, so a
//! figure and the list behind it cannot disagree. `docs/history.md` defines each in words.

use crate::{auth::SERVICE, cluster::kind};

#[derive(Clone, Copy, Debug, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Measure {
    FirstAction,
    Outage,
    LostWork,
}

impl Measure {
    /// A subquery about the current row of `incidents`. It has no rows if there is nothing to measure.
    pub(super) fn rows(self) -> String {
        match self {
            Self::FirstAction => format!(
                "SELECT at FROM entries WHERE incident_id = incidents.id AND opened_by = '{SERVICE}' AND actor <> '{SERVICE}'
                 ORDER BY position LIMIT 1"
            ),
            Self::Outage => format!(
                "SELECT subject AS node, began_at AS since, least(ended_at, resolved_at, now()) AS until FROM episodes
                 WHERE incident_id = incidents.id AND source = 'sweep' AND episodes.kind IN ('{}')
                 UNION ALL SELECT node, made_at, coalesce(closed_at, now()) FROM register
                 WHERE incident_id = incidents.id AND register.kind IN ('drain', 'fence')
                   AND closed_how IS DISTINCT FROM 'never made'",
                kind::OUT_OF_SERVICE.join("', '")
            ),
            // A job on several nodes is a loss of each of them.
            Self::LostWork => "SELECT min((loss->>'cores')::float8
                     * greatest(extract(epoch FROM sent_at - (loss->>'started')::timestamptz)::float8, 0) / 3600) AS hours
                 FROM changes, jsonb_array_elements(plan->'targets') target, jsonb_array_elements(target->'loss') loss
                 WHERE incident_id = incidents.id AND sent_at IS NOT NULL AND target->>'key' <> ALL(skipped)
                   AND (state = 'succeeded' OR read_back @> jsonb_build_array(jsonb_build_object('key', target->'key', 'reached', true)))
                   AND loss->>'started' IS NOT NULL AND NOT loss @> '{\"is_process\": true}'
                 GROUP BY loss->>'job', loss->>'started'"
                .into(),
        }
    }
}
