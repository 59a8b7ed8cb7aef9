//! What leaves the site: reports, letters, the digest and notices.

pub mod bundle;
mod digest;
mod document;
mod drafts;
mod events;
mod excerpts;
mod incident;
mod mail;
pub mod metrics;
pub mod morning;
pub mod notices;
mod redact;
mod story;
mod text;
pub mod vendor;

pub use digest::{Digest, Period};
pub use document::{Document, Part};
pub use drafts::{Edit, Mail};
pub use incident::{Choices, Report, usual_request};
pub use mail::Letter;
use redact::Redactor;

use crate::cluster::IncidentId;
pub use redact::Removed;

fn link(site: &crate::config::Site, incident: IncidentId) -> Option<String> {
    site.url.as_ref().map(|url| format!("{}/incidents/{incident}", url.as_str().trim_end_matches('/')))
}
