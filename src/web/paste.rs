//! Paste and diagnose. Nothing is stored until an incident is opened: the page carries the bytes along.

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension,
    extract::{Multipart, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};

use super::{
    App,
    error::{Failure, Result},
    format,
    page::Page,
    rejected::Typed,
};
use crate::{
    auth::Actor,
    cluster::words,
    engine::PasteOpening,
    paste::{self, Paste},
};

/// Room for the largest paste in hexadecimal, and for one that is too large to come back in its form.
pub const MAX_FORM: usize = 3 * paste::MAX_BYTES;
const MAX_LISTED: usize = 100;

#[derive(Template, WebTemplate)]
#[template(path = "paste.html")]
pub struct PastePage {
    page: Page,
    text: String,
    /// With its exact bytes in hexadecimal, as a browser changes the line breaks in a form.
    read: Option<(Paste, String)>,
    clusters: Vec<String>,
}

impl PastePage {
    fn new(app: &App, page: Page, text: String, read: Option<(Paste, String)>) -> Self {
        Self { page, text, read, clusters: app.fleet.names() }
    }

    /// The parts of a sentence, each with whether it is a command.
    fn parts<'a>(&self, text: &'a str) -> Vec<(&'a str, bool)> {
        text.split('`').zip([false, true].into_iter().cycle()).collect()
    }
}

/// Empty, unless one of its forms was just refused.
pub async fn show(State(app): State<App>, page: Page) -> PastePage {
    let kept = page.value("incident", "kept", "");
    let (read, bytes) = paste::read_apart(hex::decode(&kept).unwrap_or_default(), &app.site.rules).await;
    let text = page.value("paste", "output", paste::decode(&bytes));
    PastePage::new(&app, page, text, read.ok().map(|read| (read, kept)))
}

pub async fn read(State(app): State<App>, page: Page, form: Multipart) -> Result<Response> {
    let form = Fields::of(form).await?;
    // The box still holds the last paste when a file is chosen.
    let bytes = if form.bytes("file").is_empty() { form.bytes("output") } else { form.bytes("file") };
    let (read, bytes) = paste::read_apart(bytes.into(), &app.site.rules).await;
    Ok(match read {
        Ok(read) => PastePage::new(&app, page, paste::decode(&bytes), Some((read, hex::encode(bytes)))).into_response(),
        Err(why) => {
            let typed = if form.bytes("output").trim_ascii().is_empty() { &bytes } else { form.bytes("output") };
            (Extension(Typed(vec![("output".into(), paste::decode(typed))])), Failure::from(why)).into_response()
        }
    })
}

pub async fn open(State(app): State<App>, Extension(by): Extension<Actor>, form: Multipart) -> Result<Response> {
    let form = Fields::of(form).await?;
    let names = ["cluster", "finding", "title", "note", "kept"];
    let values = names.map(|name| words::text(form.bytes(name)));
    let [cluster, finding, title, note, kept] = &values;
    let typed = PasteOpening { cluster, finding, title, note, rules: &app.site.rules };
    Ok(match app.open_from_paste(hex::decode(kept).unwrap_or_default(), typed, &by).await {
        Ok(id) => app.root.back_to(id).into_response(),
        Err(why) => {
            let typed = Typed(names.into_iter().map(str::to_owned).zip(values).collect());
            (Extension(typed), Failure::from(why)).into_response()
        }
    })
}

struct Fields(Vec<(String, axum::body::Bytes)>);

impl Fields {
    async fn of(mut form: Multipart) -> Result<Self> {
        let refused = |error: axum::extract::multipart::MultipartError| match error.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => Failure::new(status, paste::too_large().to_string()),
            status => Failure::new(status, "The form did not arrive whole. Go back, and send it again."),
        };
        let mut fields = Vec::new();
        while let Some(field) = form.next_field().await.map_err(refused)? {
            fields.push((field.name().unwrap_or_default().into(), field.bytes().await.map_err(refused)?));
        }
        Ok(Self(fields))
    }

    fn bytes(&self, name: &str) -> &[u8] {
        self.0.iter().find(|(own, _)| own == name).map_or(&[], |(_, bytes)| bytes)
    }
}
