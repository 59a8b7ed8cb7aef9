//! Raw evidence: showing it, attaching more, and purging it.

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension, Form,
    extract::{Multipart, Path, State, multipart::MultipartError},
    response::Redirect,
};

use super::{
    App,
    bodies::{Pasted, Reason},
    error::{Failure, Result},
    format,
    page::Page,
};
use crate::{
    auth::{Actor, Role},
    cluster::{EntryId, IncidentId, Settings, words},
    error::Error,
    incident::{
        Incident,
        timeline::{self, Entry},
    },
};

pub const MAX_UPLOAD: usize = 10 << 20;
const MAX_SHOWN: usize = 512 << 10;

#[derive(Template, WebTemplate)]
#[template(path = "evidence.html")]
pub struct EvidencePage {
    page: Page,
    settings: Settings,
    entry: Entry,
    /// Each part's title and text. `None` once purged.
    parts: Option<Vec<(&'static str, String)>>,
}

pub async fn show(
    State(app): State<App>,
    page: Page,
    Path((id, entry)): Path<(IncidentId, EntryId)>,
) -> Result<EvidencePage> {
    let db = &mut *app.db().await?;
    let settings = app.settings(&Incident::get(db, id).await?.cluster);
    let entry = timeline::entry(db, id, entry).await?;
    let parts = timeline::bytes(db, entry.id).await?.map(|bytes| {
        let parts = [("Output", bytes.stdout), ("Standard error", bytes.stderr), ("The whole script", bytes.script)];
        let text = |bytes: &[u8]| match bytes.split_at_checked(MAX_SHOWN) {
            Some((shown, rest)) => {
                format!("{}\n[… {} more bytes are in the download …]", words::text(shown), rest.len())
            }
            None => words::text(bytes),
        };
        parts.iter().filter(|(_, bytes)| !bytes.is_empty()).map(|(title, bytes)| (*title, text(bytes))).collect()
    });
    Ok(EvidencePage { page, settings, entry, parts })
}

pub async fn paste(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Path(id): Path<IncidentId>,
    Form(pasted): Form<Pasted>,
) -> Result<Redirect> {
    app.attach_text(id, &pasted.title, pasted.text, &by).await?;
    Ok(app.root.back_to(id))
}

pub async fn upload(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Path(id): Path<IncidentId>,
    mut form: Multipart,
) -> Result<Redirect> {
    let refused =
        |error: MultipartError| Failure::new(error.status(), "The file did not arrive whole. The limit is 10 MiB.");
    let file = form.next_field().await.map_err(refused)?.ok_or(Error::invalid("Choose a file."))?;
    let title = format!("File {}", words::shorten(file.file_name().unwrap_or_default(), 200));
    app.attach(id, &title, file.bytes().await.map_err(refused)?.into(), &by).await?;
    Ok(app.root.back_to(id))
}

pub async fn purge(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Path((id, entry)): Path<(IncidentId, EntryId)>,
    Form(typed): Form<Reason>,
) -> Result<Redirect> {
    app.purge(id, entry, &typed.reason, &by).await?;
    Ok(app.root.back_to(id))
}
