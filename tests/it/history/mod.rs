//! Search, export, trends and repeats, on histories written straight into the database.

mod repeats;
mod search;
mod trends;

use nodetriage::for_tests::{IncidentId, Role, timeline_entries};

use crate::support::*;

/// Holds no incident, and opens none.
async fn without_clusters() -> Service {
    Service::with_config("").await
}

async fn load(service: &Service, history: &str) {
    let statements = format!("{}{history}", include_str!("writing.sql"));
    sqlx::raw_sql(sqlx::AssertSqlSafe(statements)).execute(service.db()).await.unwrap();
}

/// The ids on all pages of a search.
async fn found(api: &Client, query: &str) -> Vec<i64> {
    let (mut ids, mut next) = (Vec::new(), Some(format!("/api/v1/incidents?{query}")));
    while let Some(path) = next {
        let page = api.get(&path).await.expect(200).json();
        ids.extend(items(&page["incidents"]).iter().map(|incident| incident["id"].as_i64().unwrap()));
        next = page["next"].as_str().map(str::to_owned);
    }
    ids
}

#[tokio::test]
async fn the_demo_history_has_whole_chains_and_is_marked_as_sample_data() {
    let service = without_clusters().await;
    sqlx::raw_sql(include_str!("../../../scripts/demo-history.sql")).execute(service.db()).await.unwrap();
    let (api, browser) = (service.api(Role::Viewer), service.signed_in(Role::Viewer).await);
    let all = api.get("/api/v1/incidents.json").await.json();
    assert!(items(&all["incidents"]).len() > 100);
    for incident in items(&all["incidents"]) {
        assert_has(&incident["title"], "[Sample]");
        let db = &mut service.db().acquire().await.unwrap();
        let entries = timeline_entries(db, IncidentId(incident["id"].as_i64().unwrap())).await.unwrap();
        let head = entries.iter().fold(String::new(), |previous, entry| {
            assert_eq!(entry.hash, entry.hash_after(&previous));
            entry.hash.clone()
        });
        assert_eq!(incident["chain_head"], head);
    }
    let flagged = found(&api, "status=flagged").await;
    assert_eq!(flagged.len(), 3);
    assert_has(browser.get(&format!("/incidents/{}", flagged[0])).await.expect(200).text(), "Seen before");
    assert_has(api.get(&format!("/api/v1/incidents/{}/report.txt", flagged[0])).await.expect(200).text(), "[Sample]");
    assert_eq!(browser.get("/trends").await.expect(200).text().matches("with sample data").count(), 8);
}

#[tokio::test]
async fn an_upgrade_indexes_what_the_database_holds() {
    let mut service = without_clusters().await;
    service.stop(nix::sys::signal::Signal::SIGTERM);
    let mut connection = service.db().acquire().await.unwrap();
    let db = &mut *connection;
    sqlx::raw_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public").execute(&mut *db).await.unwrap();
    sqlx::migrate!().run_to(4, &mut *db).await.unwrap();
    assert_eq!(service.count("SELECT max(version) FROM _sqlx_migrations").await, 4);
    load(
        &service,
        r#"SELECT incident(1, 'drained', '2025-10-21 12:00Z', '2025-10-21 15:00Z', '{N1}', '{7}'), incident(2, 'held-jobs', '2025-10-22 12:00Z');
           UPDATE incidents SET title = 'Fan failure', cause = 'dust' WHERE id = 1;
           UPDATE incidents SET signature = 'cms001 an input file is missing' WHERE id = 2;
           SELECT entry(1, now(), 'lead', 'note', 'Called the vendor'), entry(1, now(), 'nodetriage', 'evidence', '', '\xff00'::bytea || 'thermal trip');
           INSERT INTO findings VALUES (1, 'drained N1', 'N1', 's');
           INSERT INTO readings (incident_id, probe, at, evidence, outcome) VALUES (1, 'job.record', now(), '{}',
               '{"blocks": [{"table": {"columns": ["Job", "Owner"], "rows": [{"cells": ["7", "atlas002"]}]}}]}');
           SELECT change(2, now(), 'succeeded', '[{"key": "8", "loss": [{"job": "8", "owner": "bio003"}]}]');"#,
    )
    .await;

    service.start().await;
    nodetriage::for_tests::add_account(db, "operator", Role::Operator, PASSWORD, "test").await.unwrap();
    let token = nodetriage::for_tests::issue_token(db, "operator", "test", "test").await.unwrap();
    let api = Client::new(&service.url, Some(&token));
    for query in ["q=fan+dust", "q=vendor", "q=thermal", "node=n1", "job=7", "job_owner=atlas002"] {
        assert_eq!(found(&api, query).await, [1], "{query}");
    }
    for query in ["job_owner=cms001", "job_owner=bio003"] {
        assert_eq!(found(&api, query).await, [2], "{query}");
    }
    let trends = api.get("/api/v1/trends?to=2025-10-31").await.json();
    assert_eq!(trends["weekly"][4]["series"][0]["whole"]["value"], 3.0);
}
