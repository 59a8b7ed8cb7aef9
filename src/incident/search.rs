//! Finding incidents, at a cost that follows the page and not the size of the history.
//!
//! No statement here is kept prepared: which index serves best depends on the values.

use sqlx::{PgConnection, Postgres, QueryBuilder};

use super::{Filter, Incident, words::Words};
use crate::{
    auth::Role,
    cluster::IncidentId,
    error::{Error, Result},
};

pub const PAGE_SIZE: usize = 50;
const MAX_COUNTED: usize = 500;
const MAX_EXPORT: usize = 10_000;
/// If the other filters leave fewer incidents than this, the words are looked for in just those.
const FEW: usize = 300;

/// One page, newest first, and the value of `before` for the next.
pub async fn search(db: &mut PgConnection, filter: &Filter, role: Role) -> Result<(Vec<Incident>, Option<IncidentId>)> {
    let mut incidents = newest(db, filter, role, PAGE_SIZE + 1).await?;
    let next = (incidents.len() > PAGE_SIZE).then(|| incidents[PAGE_SIZE - 1].id);
    incidents.truncate(PAGE_SIZE);
    Ok((incidents, next))
}

/// The number of matches, as far as that is quick to count. With words it is not.
pub async fn total(db: &mut PgConnection, filter: &Filter) -> Result<Option<String>> {
    if !filter.q.trim().is_empty() {
        return Ok(None);
    }
    let mut query = filter.select("id")?;
    query.push(" LIMIT ").push(MAX_COUNTED + 1);
    let found = query.build().persistent(false).fetch_all(db).await?.len();
    Ok(Some(if found > MAX_COUNTED { format!("more than {MAX_COUNTED}") } else { found.to_string() }))
}

/// Every match, each with the owners of its jobs.
pub async fn export(db: &mut PgConnection, filter: &Filter, role: Role) -> Result<Vec<(Incident, Vec<String>)>> {
    let incidents = newest(db, filter, role, MAX_EXPORT + 1).await?;
    if incidents.len() > MAX_EXPORT {
        return Err(Error::invalid(format!("An export holds at most {MAX_EXPORT} incidents. Narrow the dates.")));
    }
    let owners = sqlx::query_scalar!(
        r#"SELECT ARRAY(SELECT name FROM subjects WHERE incident_id = id AND what = 'owner' ORDER BY name) AS "owners!"
         FROM unnest($1::bigint[]) WITH ORDINALITY AS asked (id, place) ORDER BY place"#,
        &Vec::from_iter(incidents.iter().map(|incident| incident.id.0)),
    );
    let owners = owners.fetch_all(db).await?;
    Ok(incidents.into_iter().zip(owners).collect())
}

/// The clusters that have incidents, configured or not. It takes one step of the index for each.
pub async fn clusters(db: &mut PgConnection) -> sqlx::Result<Vec<String>> {
    let query = sqlx::query_scalar!(
        r#"WITH RECURSIVE found (name) AS (
             SELECT '' UNION ALL
             SELECT (SELECT cluster FROM incidents WHERE lower(cluster) > lower(name) ORDER BY lower(cluster) LIMIT 1)
             FROM found WHERE name IS NOT NULL)
         SELECT name AS "name!" FROM found WHERE name <> ''"#,
    );
    query.fetch_all(db).await
}

async fn newest(db: &mut PgConnection, filter: &Filter, role: Role, limit: usize) -> Result<Vec<Incident>> {
    let Some(mut words) = Words::read(db, &filter.q, role).await? else {
        return Ok(page(filter, limit)?.build_query_as().persistent(false).fetch_all(db).await?);
    };
    let mut query = filter.select("id")?;
    query.push(" AND id < ").push_bind(filter.before.unwrap_or(IncidentId::MAX)).push(" LIMIT ").push(FEW);
    let ids: Vec<IncidentId> = query.build_query_scalar().persistent(false).fetch_all(&mut *db).await?;
    if ids.len() < FEW {
        let ids = words.among(db, ids).await?;
        return among(db, filter, &ids, limit).await;
    }
    let top = sqlx::query_scalar!(
        r#"SELECT max(id) AS "top: IncidentId" FROM incidents WHERE id < $1"#,
        filter.before.unwrap_or(IncidentId::MAX).0
    );
    let mut found = Vec::new();
    for window in Words::windows(top.fetch_one(&mut *db).await?) {
        let ids = words.within(db, window).await?;
        if let Some(ids) = words.all_if_rare(db).await? {
            return among(db, filter, &ids, limit).await;
        }
        found.extend(among(db, filter, &ids, limit - found.len()).await?);
        if found.len() == limit {
            break;
        }
    }
    Ok(found)
}

/// With dates, the order is that of their index. Otherwise old dates would be reached only by
/// passing over all that came after.
fn page(filter: &Filter, limit: usize) -> Result<QueryBuilder<Postgres>> {
    let (mut query, dated) = (filter.select("*")?, filter.days()? != (None, None));
    match filter.before {
        Some(id) if dated => {
            query.push(" AND (opened_at, id) < ((SELECT opened_at FROM incidents WHERE id = ").push_bind(id);
            query.push("), ").push_bind(id).push(")");
        }
        Some(id) => _ = query.push(" AND id < ").push_bind(id),
        None => {}
    }
    query.push(if dated { " ORDER BY opened_at DESC, id DESC LIMIT " } else { " ORDER BY id DESC LIMIT " }).push(limit);
    Ok(query)
}

async fn among(db: &mut PgConnection, filter: &Filter, ids: &[IncidentId], limit: usize) -> Result<Vec<Incident>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let mut query = filter.select("*")?;
    query.push(" AND id = ANY(").push_bind(ids).push(") AND id < ").push_bind(filter.before.unwrap_or(IncidentId::MAX));
    Ok(query.push(" ORDER BY id DESC LIMIT ").push(limit).build_query_as().persistent(false).fetch_all(db).await?)
}
