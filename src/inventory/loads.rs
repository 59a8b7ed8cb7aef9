//! The nodes' loads, which change at every sweep and so are kept apart from their states.

use std::collections::HashMap;

use sqlx::PgConnection;

use crate::cluster::Node;

pub(super) async fn store(db: &mut PgConnection, cluster: &str, nodes: &[Node]) -> sqlx::Result<()> {
    let (names, loads): (Vec<_>, Vec<_>) = nodes.iter().filter_map(|node| Some((&*node.name, node.load?))).unzip();
    let query = sqlx::query!(
        "INSERT INTO node_loads VALUES ($1, $2, $3) ON CONFLICT (cluster) DO UPDATE SET (names, loads) = (excluded.names, excluded.loads)",
        cluster,
        &names as _,
        &loads,
    );
    query.execute(db).await.map(drop)
}

pub(super) async fn fill_in(db: &mut PgConnection, cluster: &str, nodes: &mut [Node]) -> sqlx::Result<()> {
    let query = sqlx::query!("SELECT names, loads FROM node_loads WHERE cluster = $1", cluster);
    if let Some(all) = query.fetch_optional(db).await? {
        let all = HashMap::<_, _>::from_iter(all.names.into_iter().zip(all.loads));
        nodes.iter_mut().for_each(|node| node.load = all.get(&node.name).copied());
    }
    Ok(())
}
