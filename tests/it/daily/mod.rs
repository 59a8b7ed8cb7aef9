//! Daily use: the pages of a large cluster, the terminal, and one's own tokens.

pub mod crawl;
mod pages;
mod terminal;
mod tokens;

use crate::support::*;

/// 600 nodes, of which 14 are drained for six reasons, and 40 open incidents. It is written by SQL, and no sweep reaches it.
async fn large_cluster() -> Service {
    let service = Service::offline().await;
    service
        .sql(
            r#"INSERT INTO nodes SELECT 'lab', name, jsonb_build_object(
                   'name', name, 'cores', 64, 'cores_used', 64, 'groups', ARRAY[CASE WHEN n <= 40 THEN 'gpu' ELSE 'batch' END],
                   'state', CASE WHEN n % 42 = 0 THEN 'drained' ELSE 'busy' END,
                   'flags', CASE WHEN n = 7 THEN 'IDLE+RESERVED' ELSE 'ALLOCATED' END,
                   'reason', jsonb_build_object('text', 'ticket ' || n / 42 % 6 || ': the fan of the second power supply', 'by', 'kim')),
                   jsonb_build_array(jsonb_build_object('id', (9000 + n)::text, 'owner', 'user' || n % 50, 'name', 'analysis',
                       'state', 'running', 'flags', 'RUNNING', 'nodes', '[]'::jsonb, 'cores', 64))
               FROM generate_series(1, 600) n, concat('n', lpad(n::text, 3, '0')) name;
               UPDATE sweeps SET succeeded_at = now(), problem = NULL, due_at = now() + interval '1 day'"#,
        )
        .await;
    for number in 1..=40 {
        service
            .open(json!({"nodes": format!("n{:03}", number * 14), "title": format!("The fan {number} stands still")}))
            .await;
    }
    service
}
