//! Each cluster's nodes as last seen. Pages show this; no change is ever planned from it.

use std::collections::HashMap;

use sqlx::{PgConnection, types::Json};

use crate::{
    cluster::{Job, Node, Survey, hostlist, words},
    error::{Error, Result},
};

pub async fn nodes(db: &mut PgConnection, cluster: &str) -> sqlx::Result<Vec<Node>> {
    let query = sqlx::query_scalar("SELECT node FROM nodes WHERE cluster = $1 ORDER BY length(name), name");
    Ok(query.bind(cluster).fetch_all(db).await?.into_iter().map(|Json(node)| node).collect())
}

pub async fn node(db: &mut PgConnection, cluster: &str, name: &str) -> Result<(Node, Vec<Job>)> {
    let query = sqlx::query_as("SELECT node, jobs FROM nodes WHERE cluster = $1 AND name = $2");
    let (Json(node), Json(jobs)) =
        query.bind(cluster).bind(name).fetch_optional(db).await?.ok_or(Error::NotFound("node"))?;
    Ok((node, jobs))
}

/// Turns a typed host list into the scheduler's names. Letter case and the domain may differ.
pub async fn resolve(db: &mut PgConnection, cluster: &str, typed: &str) -> Result<Vec<String>> {
    let wanted = hostlist::expand(typed.trim_start_matches('\u{feff}'))
        .map_err(|why| Error::invalid(format!("The nodes cannot be read: {why}.")))?;
    let known: Vec<String> =
        sqlx::query_scalar("SELECT name FROM nodes WHERE cluster = $1").bind(cluster).fetch_all(db).await?;
    let short = |name: &str| name.split('.').next().unwrap_or(name).to_lowercase();
    let mut by_short_name: HashMap<_, Vec<_>> = HashMap::new();
    for name in &known {
        by_short_name.entry(short(name)).or_default().push(name);
    }
    let mut names = std::collections::BTreeSet::new();
    for name in wanted {
        let alike = by_short_name.get(&short(&name)).map_or(&[][..], Vec::as_slice);
        let same = alike.iter().find(|known| ***known == name);
        // Two different domains are two different hosts.
        let near = |known: &&&String| known.eq_ignore_ascii_case(&name) || !known.contains('.') || !name.contains('.');
        match (same, &alike.iter().filter(near).collect::<Vec<_>>()[..]) {
            (Some(known), _) | (None, &[known]) => names.insert((*known).clone()),
            (None, []) => {
                let name = words::shorten(&name, 80);
                return Err(Error::invalid(format!("The last sweep of {cluster} found no node named {name}.")));
            }
            (None, several) => {
                return Err(Error::invalid(format!("{name} could be any of {}.", hostlist::fold(several))));
            }
        };
    }
    Ok(names.into_iter().collect())
}

/// Writes only the rows that differ, so that sweeping a quiet cluster costs the database little.
pub async fn replace(db: &mut PgConnection, cluster: &str, survey: &Survey) -> sqlx::Result<()> {
    let mut jobs_on: HashMap<&str, Vec<&Job>> = HashMap::new();
    for job in survey.jobs.iter().filter(|job| job.state.has_processes()) {
        job.nodes.iter().for_each(|node| jobs_on.entry(node).or_default().push(job));
    }
    for nodes in survey.nodes.chunks(500) {
        // A wide job's node list would be repeated on each of its nodes.
        let brief = |job: &&Job| Job { nodes: Vec::new(), ..(*job).clone() };
        let jobs = |node: &Node| Json(jobs_on.get(&*node.name).into_iter().flatten().map(brief).collect::<Vec<_>>());
        sqlx::query(
            "INSERT INTO nodes SELECT $1, node->>'name', node, jobs FROM unnest($2::jsonb[], $3::jsonb[]) AS t (node, jobs)
             ON CONFLICT (cluster, name) DO UPDATE SET node = excluded.node, jobs = excluded.jobs, missing_since = NULL
             WHERE (nodes.node, nodes.jobs) <> (excluded.node, excluded.jobs)",
        )
        .bind(cluster)
        .bind(nodes.iter().map(Json).collect::<Vec<_>>())
        .bind(nodes.iter().map(jobs).collect::<Vec<_>>())
        .execute(&mut *db)
        .await?;
    }
    // HTCondor drops a dead node from its list. It stays here for a day, so that it shows and SSH may try it.
    sqlx::query(
        "WITH forgotten AS (DELETE FROM nodes WHERE cluster = $1 AND missing_since < now() - interval '1 day')
         UPDATE nodes SET missing_since = now(), jobs = '[]',
             node = node || jsonb_build_object('state', 'unknown', 'flags', 'no longer listed')
         WHERE cluster = $1 AND missing_since IS NULL AND NOT EXISTS (SELECT FROM unnest($2::text[]) kept WHERE kept = name)",
    )
.bind(cluster)
    .bind(survey.nodes.iter().map(|node| &*node.name).collect::<Vec<_>>())
    .execute(db)
    .await
    .map(drop)
}

/// Brings the cluster's next sweep forward to now.
pub async fn ask_for_sweep(db: &mut PgConnection, cluster: &str) -> sqlx::Result<()> {
    sqlx::query("UPDATE sweeps SET due_at = now() WHERE cluster = $1").bind(cluster).execute(db).await.map(drop)
}
