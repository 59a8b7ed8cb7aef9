//! What the hosts have really run, and whether the record agrees.

use sqlx::PgPool;

use super::Lab;

/// In `/home`, which all hosts share and which outlasts a reboot.
const LOG: &str = "/home/.ran";
/// Ends this host's SSH sessions, and leaves the daemon.
const CUT_LINKS: &str = "for link in $(pgrep -P \"$(cat /run/sshd.pid)\"); do kill -KILL $(pgrep -P $link) $link; done";

impl Lab {
    /// From now on, each host notes the attempt of every change that begins there.
    pub fn witness_changes(&self, cut_link: bool) {
        let cut = if cut_link { CUT_LINKS } else { ":" };
        let script = format!("[ \"$1\" != ./script ] || {{ echo \"${{PWD##*-}}\" >>{LOG}; {cut}; }} 2>/dev/null");
        for host in ["head", "node01", "node02", "node03"] {
            // A scenario may have switched one off.
            if self.try_run(&["exec", host, "true"]).status.success() {
                self.intercept(host, "sh", &script);
            }
        }
    }

    pub fn witnessed(&self) -> Vec<String> {
        self.sh("head", &format!("touch {LOG}; cat {LOG}")).lines().map(str::to_owned).collect()
    }

    /// Every run has an intent, none happened twice, and each verdict is true.
    pub async fn assert_record_agrees(&self, db: &PgPool) {
        let query = sqlx::query_scalar(
            "WITH ran AS (SELECT id, count(*) AS times FROM unnest($1::text[]) id GROUP BY id)
             SELECT CASE WHEN change_id IS NULL THEN format('%s ran without an intent', id)
                         ELSE format('%s of change %s ran %s times, and is %s', id, change_id, coalesce(times, 0), progress) END
             FROM ran FULL JOIN attempts USING (id)
             WHERE change_id IS NULL OR times > 1 OR (progress = 'never-ran' AND times > 0) OR (progress = 'done' AND times IS NULL)
             UNION SELECT format('change %s ran twice on %s', change_id, place)
             FROM ran JOIN attempts USING (id) GROUP BY change_id, place HAVING count(*) > 1",
        );
        let flaws: Vec<String> = query.bind(self.witnessed()).fetch_all(db).await.unwrap();
        assert!(flaws.is_empty(), "{flaws:#?}");
    }
}

/// Call while the change's intent is being committed: all that this sees was committed before it.
pub async fn assert_evidence_came_first(db: &PgPool, change: i64) {
    let query = sqlx::query_scalar(
        "SELECT format('the evidence %s', need) FROM changes, jsonb_path_query(plan, '$.targets[*].needs[*]') need
         WHERE id = $1 AND NOT (waiver_reason IS NOT NULL AND unmet @> jsonb_build_array(need)) AND NOT EXISTS (
             SELECT FROM coverage JOIN readings ON readings.id = reading_id JOIN entry_bytes ON entry_id = ANY(evidence)
             WHERE coverage.incident_id = changes.incident_id AND problem IS NULL
               AND (coverage.probe, subject) = (need->>'probe', need->>'subject'))
         UNION SELECT 'a cause' FROM changes JOIN incidents ON incidents.id = incident_id
         WHERE changes.id = $1 AND effect = 'destroy' AND cause IS NULL AND plan->>'reason' IS NULL
         UNION SELECT 'a confirmation' FROM changes WHERE id = $1 AND NOT EXISTS (
             SELECT FROM entries WHERE incident_id = changes.incident_id AND kind = 'confirmation'
               AND strpos(summary, left(plan_hash, 12)) > 0)",
    );
    let missing: Vec<String> = query.bind(change).fetch_all(db).await.unwrap();
    assert!(missing.is_empty(), "change {change} is being sent without {missing:#?}");
}
