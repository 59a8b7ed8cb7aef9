//! Each cluster's nodes as last seen. Pages show this; no change is ever planned from it.

pub mod downtimes;
pub mod listing;
mod loads;
mod sweeps;

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde::{
    Deserialize,
    de::value::{Error as UnknownWord, StrDeserializer},
};
use sqlx::{PgConnection, PgPool, types::Json};
pub use sweeps::{ClaimedSweep, LastSweep, ask_for_first_sweeps, ask_for_sweep, ask_for_sweep_after_changes};

use crate::{
    cluster::{Job, Node, NodeState, Survey, hostlist, words},
    error::{Error, Result},
};

/// Those of `names` that are listed.
pub async fn states_of(
    db: &mut PgConnection,
    cluster: &str,
    names: &[String],
) -> sqlx::Result<HashMap<String, NodeState>> {
    let query = sqlx::query!(
        r#"SELECT name, coalesce(node->'state', to_jsonb('unknown'::text)) AS "state!: Json<NodeState>"
         FROM nodes WHERE cluster = $1 AND name IN (SELECT unnest($2::text[]))"#,
        cluster,
        names as _,
    );
    let rows = query.fetch_all(db).await?;
    Ok(rows.into_iter().map(|row| (row.name, row.state.0)).collect())
}

/// Every node's name and state, with `n9` before `n10`.
pub async fn states(db: &mut PgConnection, cluster: &str) -> sqlx::Result<Vec<(String, NodeState)>> {
    let query = sqlx::query!(
        r#"SELECT coalesce(node->>'state', '') AS "state!", array_agg(name) AS "names!"
         FROM nodes WHERE cluster = $1 GROUP BY 1"#,
        cluster,
    );
    let groups = query.map(|row| (row.state, row.names)).fetch_all(db).await?;
    let mut nodes = Vec::new();
    for (state, names) in groups {
        let state = NodeState::deserialize(StrDeserializer::<UnknownWord>::new(&state)).unwrap_or_default();
        nodes.extend(names.into_iter().map(|name| (name, state)));
    }
    nodes.sort_unstable_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
    Ok(nodes)
}

/// In the order of `names`.
pub async fn named(db: &mut PgConnection, cluster: &str, names: &[&str]) -> sqlx::Result<Vec<Node>> {
    let query = sqlx::query_scalar!(
        "SELECT node FROM nodes WHERE cluster = $1 AND name = ANY($2) ORDER BY array_position($2, name)",
        cluster,
        names as _,
    );
    let mut nodes = Vec::from_iter(query.fetch_all(&mut *db).await?.into_iter().map(|Json(node)| node));
    loads::fill_in(db, cluster, &mut nodes).await?;
    Ok(nodes)
}

pub async fn node(db: &mut PgConnection, cluster: &str, name: &str) -> Result<(Node, Vec<Job>)> {
    let query = sqlx::query!("SELECT node, jobs FROM nodes WHERE cluster = $1 AND name = $2", cluster, name);
    let mut row = query.fetch_optional(&mut *db).await?.ok_or(Error::NotFound("node"))?;
    loads::fill_in(db, cluster, std::slice::from_mut(&mut row.node.0)).await?;
    Ok((row.node.0, row.jobs.0))
}

/// Each job once, with those of its nodes that are among `names`.
pub async fn jobs_on(db: &mut PgConnection, cluster: &str, names: &[&str]) -> sqlx::Result<Vec<Job>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let query = sqlx::query!(
        "SELECT name, jobs FROM nodes WHERE cluster = $1 AND name IN (SELECT unnest($2::text[])) AND jobs <> '[]' ORDER BY name",
        cluster,
        names as _,
    );
    let rows = query.map(|row| (row.name, row.jobs)).fetch_all(db).await?;
    let mut all = indexmap::IndexMap::new();
    for (node, Json(jobs)) in rows {
        jobs.into_iter().for_each(|job| all.entry(job.id.clone()).or_insert(job).nodes.push(node.clone()));
    }
    Ok(all.into_values().collect())
}

/// Turns a typed host list into the scheduler's names. Letter case and the domain may differ.
pub async fn resolve(db: &mut PgConnection, cluster: &str, typed: &str) -> Result<Vec<String>> {
    let known = sqlx::query!(
        r#"SELECT name, (node->'groups') || coalesce(node->'host_groups', '[]') AS "groups: Json<Vec<String>>"
           FROM nodes WHERE cluster = $1"#,
        cluster
    );
    let (known, groups): (Vec<_>, Vec<_>) =
        known.map(|row| (row.name, row.groups)).fetch_all(db).await?.into_iter().unzip();
    let (mut wanted, mut list) = (Vec::new(), String::new());
    for piece in typed.trim_start_matches('\u{feff}').split_inclusive(|c: char| c == ',' || c.is_whitespace()) {
        let word = piece.trim_end_matches(|c: char| c == ',' || c.is_whitespace());
        if word.eq_ignore_ascii_case("all") && known.iter().all(|name| name != word) {
            wanted.extend(known.iter().cloned());
        } else if let Some(group) = word.strip_prefix('@') {
            let has = |own: &Option<Json<Vec<String>>>| {
                own.iter().flat_map(|own| &own.0).any(|own| own.eq_ignore_ascii_case(group))
            };
            let members =
                Vec::from_iter(known.iter().zip(&groups).filter(|(_, own)| has(own)).map(|(name, _)| name.clone()));
            if members.is_empty() {
                let group = words::shorten(group, 80);
                return Err(Error::invalid(format!(
                    "The last sweep of {cluster} found no partition, queue or host group named {group}."
                )));
            }
            wanted.extend(members);
        } else {
            list += piece;
        }
    }
    wanted.extend(hostlist::expand(&list).map_err(|why| Error::invalid(format!("The nodes cannot be read: {why}.")))?);
    let short = |name: &str| crate::cluster::hostlist::short(name).to_lowercase();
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

/// Each stored node's digest. A node that the scheduler no longer lists has none.
pub struct Digests(HashMap<String, Option<i64>>);

impl Digests {
    /// They hold for the sweep that reads them after its claim: it is stored only if no other has begun since.
    pub async fn of(pool: &PgPool, cluster: &str) -> sqlx::Result<Self> {
        let query = sqlx::query!(
            r#"SELECT coalesce(array_agg(name), '{}') AS "names!",
                    coalesce(array_agg(digest), '{}') AS "digests!: Vec<Option<i64>>"
             FROM nodes WHERE cluster = $1"#,
            cluster,
        );
        let all = query.fetch_one(pool).await?;
        Ok(Self(all.names.into_iter().zip(all.digests).collect()))
    }
}

/// Sends only the rows that differ, so that sweeping a quiet cluster costs the database little.
pub async fn replace(
    db: &mut PgConnection,
    cluster: &str,
    survey: &Survey,
    stored: Digests,
    keeps_unlisted: bool,
) -> sqlx::Result<()> {
    let Digests(mut unseen) = stored;
    loads::store(db, cluster, &survey.nodes).await?;
    // A wide job's node list would be repeated on each of its nodes.
    let running = survey.jobs.iter().filter(|job| job.state.has_processes());
    let running = Vec::from_iter(running.map(|job| (&job.nodes, Job { nodes: Vec::new(), ..job.clone() })));
    let mut jobs_on: HashMap<&str, Vec<&Job>> = HashMap::new();
    for (nodes, job) in &running {
        nodes.iter().for_each(|node| jobs_on.entry(node).or_default().push(job));
    }
    for nodes in survey.nodes.chunks(500) {
        let (mut rows, mut jobs, mut digests) = (Vec::new(), Vec::new(), Vec::new());
        for node in nodes {
            let own_jobs = jobs_on.remove(&*node.name).unwrap_or_default();
            let digest = digest(node, &own_jobs);
            if unseen.remove(&node.name) != Some(Some(digest)) {
                rows.push(Json(Node { load: None, ..node.clone() }));
                jobs.push(Json(own_jobs));
                digests.push(digest);
            }
        }
        if rows.is_empty() {
            continue;
        }
        let query = sqlx::query!(
            "INSERT INTO nodes (cluster, name, node, jobs, digest)
             SELECT $1, node->>'name', t.* FROM unnest($2::jsonb[], $3::jsonb[], $4::bigint[]) AS t (node, jobs, digest)
             ON CONFLICT (cluster, name) DO UPDATE
             SET node = excluded.node, jobs = excluded.jobs, digest = excluded.digest, missing_since = NULL",
            cluster,
            rows as _,
            jobs as _,
            &digests,
        );
        query.execute(&mut *db).await?;
    }
    if unseen.is_empty() {
        return Ok(());
    }
    if !keeps_unlisted {
        let query = sqlx::query!(
            "DELETE FROM nodes WHERE cluster = $1 AND name IN (SELECT unnest($2::text[]))",
            cluster,
            Vec::from_iter(unseen.into_keys()) as _,
        );
        return query.execute(db).await.map(drop);
    }
    // Some schedulers drop a dead node from their list. It stays here for a day, so that it shows and SSH may try it.
    let query = sqlx::query!(
        "WITH forgotten AS (DELETE FROM nodes WHERE cluster = $1 AND missing_since < now() - interval '1 day')
         UPDATE nodes SET missing_since = now(), jobs = '[]', digest = NULL,
             node = node || jsonb_build_object('state', 'unknown', 'flags', 'no longer listed')
         WHERE cluster = $1 AND missing_since IS NULL AND name IN (SELECT unnest($2::text[]))",
        cluster,
        Vec::from_iter(unseen.into_keys()) as _,
    );
    query.execute(db).await.map(drop)
}

/// Another release may hash differently. That costs one rewrite.
fn digest(node: &Node, jobs: &[&Job]) -> i64 {
    // Every field is named, so that a new one cannot be forgotten.
    let Node {
        name,
        host,
        state,
        flags,
        closed,
        closures,
        reason,
        cores,
        cores_used,
        load: _,
        memory_mb,
        booted,
        groups,
        host_groups,
    } = node;
    let mut hasher = DefaultHasher::new();
    (name, host, state, flags, closed, closures, reason, cores, cores_used).hash(&mut hasher);
    (memory_mb, booted, groups, host_groups, jobs).hash(&mut hasher);
    hasher.finish() as i64
}
