use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};

pub const EML: &str = "message/rfc822";

pub fn download(kind: &str, name: String, body: impl Into<Body>) -> Response {
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(header::CONTENT_TYPE, kind.into()), (header::CONTENT_DISPOSITION, disposition)], body.into()).into_response()
}
