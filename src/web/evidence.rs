//! Raw evidence: showing it, attaching more, and purging it.

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension, Form,
    extract::{Multipart, Path, State, multipart::MultipartError},
    response::{IntoResponse, Redirect},
};
use serde::Deserialize;

use super::{
    App,
    download::download,
    error::{Failure, Result},
    format,
    incident::forms::Reason,
    page::Page,
};
use crate::{
    auth::{Actor, Role},
    cluster::{Settings, words},
    error::Error,
    evidence,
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

pub async fn show(State(app): State<App>, page: Page, Path((id, entry)): Path<(i64, i64)>) -> Result<EvidencePage> {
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

pub async fn raw(State(app): State<App>, Path((id, entry)): Path<(i64, i64)>) -> Result<impl IntoResponse> {
    let db = &mut *app.db().await?;
    let entry = timeline::entry(db, id, entry).await?;
    let bytes = timeline::bytes(db, entry.id).await?.ok_or(Error::NotFound("output"))?;
    Ok(download("application/octet-stream", format!("evidence-{}.txt", entry.id), bytes.stdout))
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["text"]))]
pub struct Pasted {
    title: String,
    text: String,
}

impl Pasted {
    pub async fn apply(self, app: &App, id: i64, by: &Actor) -> crate::error::Result<()> {
        let title = if self.title.trim().is_empty() { "Pasted text" } else { &self.title };
        attach(app, id, by, title, self.text.into()).await
    }
}

pub async fn paste(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Path(id): Path<i64>,
    Form(pasted): Form<Pasted>,
) -> Result<Redirect> {
    pasted.apply(&app, id, &by).await?;
    Ok(app.root.back_to(id))
}

pub async fn upload(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Path(id): Path<i64>,
    mut form: Multipart,
) -> Result<Redirect> {
    let refused =
        |error: MultipartError| Failure::new(error.status(), "The file did not arrive whole. The limit is 10 MiB.");
    let file = form.next_field().await.map_err(refused)?.ok_or(Error::invalid("Choose a file."))?;
    let title = format!("File {}", words::shorten(file.file_name().unwrap_or_default(), 200));
    attach(&app, id, &by, &title, file.bytes().await.map_err(refused)?.into()).await?;
    Ok(app.root.back_to(id))
}

async fn attach(app: &App, id: i64, by: &Actor, title: &str, content: Vec<u8>) -> crate::error::Result<()> {
    let mut db = app.pool.begin().await?;
    timeline::attach(&mut db, id, by, title, content).await?;
    Ok(db.commit().await?)
}

pub async fn purge(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Path((id, entry)): Path<(i64, i64)>,
    Form(typed): Form<Reason>,
) -> Result<Redirect> {
    let mut db = app.pool.begin().await?;
    let incident = Incident::lock(&mut db, id).await?;
    crate::report::Mail::prepare_purge(&mut db, id, entry, &app.site).await?;
    evidence::purge(&mut db, &incident, entry, &by, &typed.reason).await?;
    db.commit().await?;
    Ok(app.root.back_to(id))
}
