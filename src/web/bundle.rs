use axum::{
    body::Body,
    extract::{Path, State},
    response::IntoResponse,
};
use tokio_util::io::ReaderStream;

use super::{App, error::Result};
use crate::report::bundle;

pub async fn download(State(app): State<App>, Path(id): Path<i64>) -> Result<impl IntoResponse> {
    let file = tokio::fs::File::from_std(bundle::write(&app.pool, id).await?);
    let body = Body::from_stream(ReaderStream::with_capacity(file, 1 << 16));
    Ok(super::download::download("application/gzip", format!("incident-{id}.tar.gz"), body))
}
