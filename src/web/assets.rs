use axum::{
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
};

use super::{App, error::Result};
use crate::error::Error;

#[derive(rust_embed::Embed)]
#[folder = "static"]
struct Static;

pub async fn file(Path(name): Path<String>, request: HeaderMap) -> Result<impl IntoResponse> {
    let file = Static::get(&name).ok_or(Error::NotFound("file"))?;
    let tag = format!("\"{}\"", hex::encode(file.metadata.sha256_hash()));
    let unchanged = request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == *tag);
    let headers = [
        (header::CONTENT_TYPE, file.metadata.mimetype().into()),
        (header::ETAG, tag),
        (header::CACHE_CONTROL, "no-cache".into()),
    ];
    Ok(if unchanged {
        (StatusCode::NOT_MODIFIED, headers, Default::default())
    } else {
        (StatusCode::OK, headers, file.data)
    })
}

pub async fn health(State(app): State<App>) -> (StatusCode, String) {
    if app.db().await.is_err() {
        return (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n".into());
    }
    match app.fleet.clusters.iter().try_for_each(|cluster| cluster.ssh.has_room_to_log_in()) {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    }
}
