use sqlx::{PgConnection, QueryBuilder};

use super::Incident;
use crate::error::{Error, Result};

pub const PAGE_SIZE: usize = 50;

/// As typed in a URL. A blank field does not filter.
#[derive(Clone, Debug, Default, serde::Deserialize, serde::Serialize)]
#[serde(default)]
pub struct Filter {
    pub status: String,
    pub cluster: String,
    pub kind: String,
    pub node: String,
    /// Paging by id is stable while new incidents open.
    pub before: Option<i64>,
}

/// One page, newest first, and the value of `before` for the next.
pub async fn search(db: &mut PgConnection, filter: &Filter) -> Result<(Vec<Incident>, Option<i64>)> {
    let mut query = QueryBuilder::new("SELECT * FROM incidents WHERE ");
    query.push(match filter.status.trim().to_lowercase().as_str() {
        "" | "all" => "true",
        "open" => "resolved_at IS NULL",
        "known" => "resolved_at IS NULL AND known_until >= (now() AT TIME ZONE 'UTC')::date",
        "flagged" => "flagged",
        "resolved" => "resolved_at IS NOT NULL",
        _ => return Err(Error::invalid("The status must be open, known, flagged, resolved or all.")),
    });
    for (test, value) in [("lower(cluster) = lower(", &filter.cluster), ("kind = lower(", &filter.kind)] {
        if let Some(value) = crate::input::optional_line("filter", value)? {
            query.push(" AND ").push(test).push_bind(value).push(")");
        }
    }
    if let Some(node) = crate::input::optional_line("node", &filter.node)? {
        query.push(" AND nodes && ").push_bind(vec![node.to_lowercase(), node]);
    }
    if let Some(before) = filter.before {
        query.push(" AND id < ").push_bind(before);
    }
    query.push(" ORDER BY id DESC LIMIT ").push(PAGE_SIZE + 1);
    let mut incidents: Vec<Incident> = query.build_query_as().fetch_all(db).await?;
    let next = (incidents.len() > PAGE_SIZE).then(|| incidents[PAGE_SIZE - 1].id);
    incidents.truncate(PAGE_SIZE);
    Ok((incidents, next))
}
