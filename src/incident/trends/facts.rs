//! What is known of each incident in a period.

use std::collections::HashMap;

use sqlx::{PgConnection, types::Json};

use crate::{
    cluster::Time,
    error::{Error, Result},
    incident::{Fault, Filter, measures::Measure},
};

const MAX_INCIDENTS: usize = 20_000;

#[derive(sqlx::FromRow)]
pub struct Facts {
    pub cluster: String,
    pub kind: String,
    pub fault: Fault,
    pub sample: bool,
    pub opened_at: Time,
    pub acted_at: Option<Time>,
    pub resolved_at: Option<Time>,
    pub nodes: Vec<String>,
    pub job_owners: Vec<String>,
    pub core_hours: Option<f64>,
    #[sqlx(skip)]
    pub node_hours: Option<f64>,
    /// Each node, with the start and the end.
    outages: Option<Json<Vec<(String, Time, Time)>>>,
}

pub async fn load(db: &mut PgConnection, filter: &Filter) -> Result<Vec<Facts>> {
    let mut count = filter.select("id")?;
    count.push(" OFFSET ").push(MAX_INCIDENTS).push(" LIMIT 1");
    if count.build().persistent(false).fetch_optional(&mut *db).await?.is_some() {
        return Err(Error::invalid(format!(
            "Trends cover at most {MAX_INCIDENTS} incidents. Choose a shorter period."
        )));
    }
    let mut query = filter.select(&format!(
        "cluster, kind, fault, sample, opened_at, resolved_at, ({}) AS acted_at,
         ARRAY(SELECT name FROM subjects WHERE incident_id = id AND what = 'node') AS nodes,
         ARRAY(SELECT name FROM subjects WHERE incident_id = id AND what = 'owner') AS job_owners,
         (SELECT sum(hours) FROM ({}) lost) AS core_hours,
         (SELECT jsonb_agg(jsonb_build_array(node, since, until)) FROM ({}) outage) AS outages",
        Measure::FirstAction.rows(),
        Measure::LostWork.rows(),
        Measure::Outage.rows(),
    ))?;
    let mut facts: Vec<Facts> =
        query.push(" ORDER BY opened_at, id").build_query_as().persistent(false).fetch_all(db).await?;
    count_node_hours(&mut facts);
    Ok(facts)
}

/// A node can be out for several reasons at once. Such hours go to the outage that began first.
fn count_node_hours(facts: &mut [Facts]) {
    let mut outages = Vec::new();
    for (index, incident) in facts.iter_mut().enumerate() {
        let own = incident.outages.take().into_iter().flat_map(|outages| outages.0);
        outages.extend(own.map(|(node, since, until)| (since, index, until, node)));
    }
    outages.sort();
    let mut counted_until = HashMap::new();
    for (since, index, until, node) in outages {
        let counted = counted_until.entry((facts[index].cluster.clone(), node)).or_insert(since);
        let hours = (until - since.max(*counted)).as_seconds_f64().max(0.0) / 3600.0;
        *facts[index].node_hours.get_or_insert(0.0) += hours;
        *counted = until.max(*counted);
    }
}
