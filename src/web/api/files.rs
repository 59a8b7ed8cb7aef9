//! Downloads. The pages link to the same handlers.

use axum::{
    Extension,
    body::Body,
    extract::{Path, State},
    response::IntoResponse,
};
use axum_extra::extract::Query;
use tokio_util::io::ReaderStream;

use crate::{
    auth::Actor,
    cluster::{DraftId, EntryId, IncidentId},
    error::Error,
    incident::timeline,
    report::{Choices, bundle},
    web::{
        App,
        download::{EML, download},
        error::Result,
    },
};

type By = Extension<Actor>;

pub async fn report_text(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Query(choices): Query<Choices>,
) -> Result<impl IntoResponse> {
    let text = app.report(id, &choices, &by).await?.1.letter.text;
    Ok(download("text/plain; charset=utf-8", format!("incident-{id}.txt"), text))
}

pub async fn report_markdown(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Query(choices): Query<Choices>,
) -> Result<impl IntoResponse> {
    let text = app.report(id, &choices, &by).await?.1.document.markdown();
    Ok(download("text/markdown; charset=utf-8", format!("incident-{id}.md"), text))
}

pub async fn report_eml(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Query(choices): Query<Choices>,
) -> Result<impl IntoResponse> {
    Ok(download(EML, format!("incident-{id}.eml"), app.report(id, &choices, &by).await?.1.letter.eml(&app.site)))
}

pub async fn vendor_case(
    State(app): State<App>,
    Path((id, node)): Path<(IncidentId, String)>,
) -> Result<impl IntoResponse> {
    // Only a node of the incident has a case, so its name is a plain one.
    let text = app.vendor_case(id, &node).await?;
    Ok(download("text/plain; charset=utf-8", format!("incident-{id}-{node}.txt"), text))
}

pub async fn draft(
    State(app): State<App>,
    by: By,
    Path((id, draft)): Path<(IncidentId, DraftId)>,
) -> Result<impl IntoResponse> {
    Ok(download(EML, format!("draft-{draft}.eml"), app.mail(id, draft, &by).await?.letter.eml(&app.site)))
}

pub async fn raw(State(app): State<App>, Path((id, entry)): Path<(IncidentId, EntryId)>) -> Result<impl IntoResponse> {
    let db = &mut *app.db().await?;
    let entry = timeline::entry(db, id, entry).await?;
    let bytes = timeline::bytes(db, entry.id).await?.ok_or(Error::NotFound("output"))?;
    Ok(download("application/octet-stream", format!("evidence-{}.txt", entry.id), bytes.stdout))
}

pub async fn bundle(State(app): State<App>, Path(id): Path<IncidentId>) -> Result<impl IntoResponse> {
    let file = tokio::fs::File::from_std(bundle::write(&app.pool, id).await?);
    let body = Body::from_stream(ReaderStream::with_capacity(file, 1 << 16));
    Ok(download("application/gzip", format!("incident-{id}.tar.gz"), body))
}
