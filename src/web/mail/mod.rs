//! Reports, their mails, and the meeting digest.

pub mod digest;
pub mod draft;
pub mod report;

use super::download::download;

const EML: &str = "message/rfc822";
