//! Shows a failed request to its sender. A form comes back on its own page with all that was typed.

use std::sync::Arc;

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Json,
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{Method, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{access::is_api, api::openapi::Refusal, error::Failure, page::Page, sub_path::Root};

const MAX_FORM: usize = 1 << 20;
/// The fields that took effort to write.
const PROSE: &[&str] =
    &["body", "request", "note", "cause", "reason", "waiver", "takeover", "text", "title", "resolution"];

#[derive(Debug)]
pub struct Rejected {
    pub message: String,
    /// The last part of the path that the form was sent to.
    pub form: String,
    pub fields: Vec<(String, String)>,
}

/// The fields of a refused multipart form, which only its handler can read.
#[derive(Clone)]
pub struct Typed(pub Vec<(String, String)>);

impl Rejected {
    /// Shown apart as well, because the form itself may be gone by now.
    pub fn prose(&self) -> Vec<&(String, String)> {
        self.fields.iter().filter(|(name, value)| PROSE.contains(&name.as_str()) && !value.trim().is_empty()).collect()
    }
}

#[derive(Template, WebTemplate)]
#[template(path = "error.html")]
struct ErrorPage {
    page: Page,
    status: StatusCode,
}

pub async fn explain(State(root): State<Root>, request: Request, next: Next) -> Response {
    let (parts, mut body) = request.into_parts();
    let mut fields = Vec::new();
    let kind = parts.headers.get(header::CONTENT_TYPE).map(|kind| kind.as_bytes()).unwrap_or_default();
    if kind.starts_with(b"application/x-www-form-urlencoded") {
        let Ok(bytes) = to_bytes(body, MAX_FORM).await else {
            let message = "The form is larger than 1 MiB. Go back, and attach the long text as a file.";
            return show(root, &parts, Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message), fields, next).await;
        };
        fields =
            url::form_urlencoded::parse(&bytes).into_owned().filter(|(name, _)| !name.contains("password")).collect();
        body = bytes.into();
    }
    let mut response = next.clone().run(Request::from_parts(parts.clone(), body)).await;
    fields.extend(response.extensions_mut().remove().into_iter().flat_map(|Typed(typed)| typed));
    let status = response.status();
    let failure = match response.extensions().get::<Failure>() {
        Some(failure) => failure.clone(),
        // axum's own refusals are plain text.
        None if status.is_client_error() => {
            let said = to_bytes(response.into_body(), 4096).await.unwrap_or_default();
            Failure::new(
                status,
                if said.is_empty() { status.to_string() } else { String::from_utf8_lossy(&said).into() },
            )
        }
        None => return response,
    };
    show(root, &parts, failure, fields, next).await
}

async fn show(
    root: Root,
    parts: &Parts,
    Failure { status, message }: Failure,
    fields: Vec<(String, String)>,
    next: Next,
) -> Response {
    let mut path = parts.uri.path();
    if is_api(path) {
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        return (status, challenge, Json(Refusal { error: message })).into_response();
    }
    if status == StatusCode::UNAUTHORIZED && parts.method == Method::GET {
        let wanted: String = url::form_urlencoded::byte_serialize(parts.uri.to_string().as_bytes()).collect();
        return root.redirect(&format!("/login?next={wanted}")).into_response();
    }
    let rejected = Arc::new(Rejected { message, form: path.rsplit('/').next().unwrap_or_default().into(), fields });
    // A form's page is the nearest one at or above the path that it posts to.
    while parts.method == Method::POST && status.is_client_error() && !path.is_empty() && path.matches('/').count() < 8
    {
        let mut request = Request::from_parts(parts.clone(), Body::empty());
        *request.method_mut() = Method::GET;
        *request.uri_mut() = path.parse().unwrap_or_default();
        request.extensions_mut().insert(rejected.clone());
        let page = next.clone().run(request).await;
        if page.status() == StatusCode::OK
            && page.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
        {
            return (status, page).into_response();
        }
        path = path.rsplit_once('/').map_or("", |(parent, _)| parent);
    }
    (status, ErrorPage { page: Page::for_error(root, rejected), status }).into_response()
}
