use super::*;

/// Chicago's clocks went back at 07:00 UTC on Sunday 2 November 2025. So the week of 27 October
/// runs from 05:00 UTC on that Monday to 06:00 UTC on the next, and has 169 hours.
const HISTORY: &str = r#"
    SELECT incident(1, 'drained', '2025-10-27 04:59Z', '2025-10-27 05:59Z', '{n1}'),
           incident(2, 'drained', '2025-10-27 05:00Z', '2025-10-27 08:00Z', '{n1,n2}'),
           -- From 00:30 to 03:30 on the clock, which is four hours.
           incident(3, 'not-responding', '2025-11-02 05:30Z', '2025-11-02 09:30Z', '{n3}'),
           -- Still Sunday, though with the offset of the summer it would be Monday.
           incident(4, 'high-load', '2025-11-03 05:30Z', '2025-11-03 15:30Z', '{n1}'),
           incident(5, 'high-load', '2025-11-03 06:00Z', NULL, '{n2}'),
           incident(6, 'task', '2025-11-04 12:00Z', '2025-11-04 13:00Z', '{n3}'),
           incident(7, 'follow-up', '2025-11-05 12:00Z', '2025-11-05 18:00Z', '{n3}'),
           incident(8, 'drained', '2025-11-10 06:00Z', NULL, '{n3}'),
           incident(9, 'node', '2025-10-28 12:00Z', '2025-10-28 12:30Z', '{n1}');
    UPDATE incidents SET opened_by = 'lead', cluster = 'other' WHERE id = 9;
    UPDATE incidents SET fault = CASE WHEN id <= 3 THEN 'ours' ELSE 'not-ours' END WHERE id <= 4;
    SELECT entry(2, '2025-10-27 05:01Z', 'nodetriage', 'finding', 'x'), entry(2, '2025-10-27 05:10Z', 'lead', 'note', 'x'),
           entry(2, '2025-10-27 07:00Z', 'lead', 'note', 'x'), entry(3, '2025-11-02 07:30Z', 'lead', 'note', 'x'),
           entry(5, '2025-11-03 06:45Z', 'lead', 'run', 'x'), entry(6, '2025-11-04 12:01Z', 'lead', 'note', 'x'),
           entry(9, '2025-10-28 12:00Z', 'lead', 'status', 'x');
    INSERT INTO episodes (incident_id, kind, subject, symptom, began_at, ended_at) VALUES
        (1, 'drained', 'n1', '', '2025-10-27 04:59Z', '2025-10-27 05:29Z'),
        (2, 'drained', 'n1', '', '2025-10-27 05:00Z', '2025-10-27 06:29Z'),
        (2, 'drained', 'n2', '', '2025-10-27 06:00Z', NULL),
        (3, 'not-responding', 'n3', '', '2025-11-02 05:30Z', NULL),
        (4, 'high-load', 'n1', '', '2025-11-03 05:30Z', NULL);
    SELECT change(3, '2025-11-02 09:00Z', 'succeeded', '[
               {"key": "a", "loss": [{"job": "1", "owner": "cms001", "cores": 8, "started": "2025-11-02T00:00:00-05:00"}]},
               {"key": "b", "loss": [{"job": "1", "owner": "cms001", "cores": 8, "started": "2025-11-02T00:00:00-05:00"}]},
               {"key": "gone", "loss": [{"job": "2", "owner": "cms001", "cores": 99, "started": "2025-11-01T00:00:00Z"}]},
               {"key": "waiting", "loss": [{"job": "3", "owner": "cms001", "cores": 99, "started": null}]}]'),
           change(4, '2025-11-03 06:00Z', 'succeeded',
               '[{"key": "a", "loss": [{"job": "4", "owner": "bio003", "cores": 1, "started": "2025-11-01T00:00:00Z", "is_process": true}]}]'),
           change(5, '2025-11-03 08:00Z', 'failed', '[
               {"key": "ended", "loss": [{"job": "5", "owner": "cms001", "cores": 2, "started": "2025-11-03T06:30:00Z"}]},
               {"key": "alive", "loss": [{"job": "6", "owner": "cms001", "cores": 99, "started": "2025-11-01T00:00:00Z"}]}]'),
           change(6, '2025-11-04 12:30Z', 'succeeded',
               '[{"key": "a", "loss": [{"job": "7", "owner": "bio003", "cores": 2, "started": "2025-11-04T10:30:00Z"}]}]'),
           change(7, '2025-11-05 12:00Z', 'succeeded', '[]'),
           change(2, NULL, 'proposed', '[{"key": "a", "loss": [{"job": "8", "owner": "bio003", "cores": 99, "started": "2025-10-01T00:00:00Z"}]}]');
    UPDATE changes SET skipped = '{gone}',
        read_back = '[{"key": "ended", "reached": true, "seen": ""}, {"key": "alive", "reached": false, "seen": ""}]';
    INSERT INTO register (incident_id, change_id, cluster, node, subject, kind, why, earlier, undo, undo_args, owner, review_at,
                          made_at, closed_at, closed_how)
    SELECT incident, (SELECT min(id) FROM changes), 'lab', node, node, kind, '', '', '', '{}', '', now(), made::timestamptz, closed::timestamptz, how
    FROM (VALUES (3, 'n3', 'fence', '2025-11-02 09:00Z', '2025-11-02 10:00Z', 'undone'),
                 (5, 'n2', 'drain', '2025-11-03 07:00Z', '2025-11-03 08:00Z', 'never made'),
                 (5, 'n2', 'memory-override', '2025-11-03 07:00Z', '2025-11-03 08:00Z', 'undone'),
                 (6, 'n3', 'drain', '2025-11-04 12:00Z', '2025-11-04 13:00Z', 'undone'),
                 (7, 'n3', 'drain', '2025-11-05 12:00Z', '2025-11-05 17:00Z', 'undone')) AS made (incident, node, kind, made, closed, how);
"#;

/// Worked out by hand. For the weeks of 20 October, 27 October and 3 November, and for all three:
/// the value, and in brackets the incidents that its link lists.
const FIGURES: [&str; 14] = [
    "kinds drained: 1 [1] | 1 [2] | - | 2 [1, 2]",
    "kinds high-load: - | 1 [4] | 1 [5] | 2 [4, 5]",
    "kinds follow-up: - | - | 1 [7] | 1 [7]",
    "kinds node: - | 1 [9] | - | 1 [9]",
    "kinds not-responding: - | 1 [3] | - | 1 [3]",
    "faults ours: 1 [1] | 2 [2, 3] | - | 3 [1, 2, 3]",
    "faults not-ours: - | 1 [4] | - | 1 [4]",
    "faults unknown: - | 1 [9] | 2 [5, 7] | 3 [5, 7, 9]",
    // 10 and 120 minutes; 45.
    "first-action median: - | 65 [2, 3] | 45 [5] | 45 [2, 3, 5]",
    // 1 hour; 3, 4, 10 and 0.5; 6.
    "resolve median: 1 [1] | 3.5 [2, 3, 4, 9] | 6 [7] | 3.5 [1, 2, 3, 4, 7, 9]",
    // Half an hour; one more of n1, two of n2, four of n3 and half an hour more of its fence; five.
    "node-hours total: 0.5 [1] | 7.5 [2, 3] | 5 [7] | 13 [1, 2, 3, 7]",
    // 8 cores from midnight to 03:00 on the clock, which is four hours; 2 cores for an hour and a half; a task's 4.
    "core-hours total: - | 32 [3] | 7 [5, 6] | 39 [3, 5, 6]",
    "nodes: n1 3 [1, 2, 4] | n2 2 [2, 5]",
    "submitters: cms001 2 [3, 5]",
];

#[tokio::test]
async fn figures_match_a_known_history_across_a_change_of_the_clocks() {
    let service = without_clusters().await;
    load(&service, HISTORY).await;
    let (api, period) = (service.api(Role::Viewer), "trends?from=2025-10-22&to=2025-11-09&zone=America/Chicago");
    let trends = api.get(&format!("/api/v1/{period}")).await.expect(200).json();
    assert_eq!(trends["weeks"], json!(["2025-10-22", "2025-10-27", "2025-11-03"]));
    let page = service.signed_in(Role::Viewer).await.get(&format!("/{period}")).await.expect(200).text();
    assert!(!page.contains("ample data"));

    let describe = async |figure: &Value| {
        let Some(link) = figure["link"].as_str() else { return "-".to_owned() };
        let mut ids = found(&api, link.strip_prefix("/incidents?").unwrap()).await;
        ids.sort_unstable();
        let value = figure["value"].as_f64().unwrap();
        let cell = format!("href=\"{}\"[^>]*>{value}</a>", regex::escape(link));
        assert!(regex::Regex::new(&cell).unwrap().is_match(&page.replace("&#38;", "&")), "{cell}");
        assert_eq!(figure["incidents"], ids.len());
        format!("{value} {ids:?}")
    };
    let mut lines = Vec::new();
    for chart in items(&trends["weekly"]) {
        for series in items(&chart["series"]) {
            let mut cells = Vec::new();
            for figure in items(&series["weeks"]).iter().chain([&series["whole"]]) {
                cells.push(describe(figure).await);
            }
            lines.push(format!("{} {}: {}", chart["id"], series["name"], cells.join(" | ")).replace('"', ""));
        }
    }
    for ranking in items(&trends["rankings"]) {
        let mut cells = Vec::new();
        for row in items(&ranking["rows"]) {
            cells.push(format!("{} {}", row["name"], describe(&row["figure"]).await));
        }
        lines.push(format!("{}: {}", ranking["id"], cells.join(" | ")).replace('"', ""));
    }
    assert_eq!(lines, FIGURES);
    assert_has(api.get("/api/v1/trends?from=2020-01-01").await.expect(422).text(), "at most 53 weeks");
}

#[tokio::test]
async fn days_are_those_of_the_cluster() {
    let config =
        "[clusters.lab]\nscheduler = 'slurm'\nhead = 'head'\nssh.config_file = 'no_ssh'\ntimezone = 'Asia/Tokyo'\n";
    let service = Service::with_config(config).await;
    load(&service, "SELECT incident(100, 'node', '2025-03-01 20:00Z')").await;
    let api = service.api(Role::Viewer);
    assert_eq!(found(&api, "from=2025-03-02&to=2025-03-02").await, [100]);
    assert_eq!(api.get("/api/v1/trends").await.json()["zone"], "Asia/Tokyo");
}
