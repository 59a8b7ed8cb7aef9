//! Reports, their mails, and the meeting digest.

pub mod digest;
pub mod draft;
pub mod report;

use axum::{http::header, response::IntoResponse};

const EML: &str = "message/rfc822";

pub fn download(kind: &str, name: String, bytes: Vec<u8>) -> impl IntoResponse + use<> {
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(header::CONTENT_TYPE, kind.into()), (header::CONTENT_DISPOSITION, disposition)], bytes)
}
