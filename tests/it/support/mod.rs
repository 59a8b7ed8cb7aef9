mod boundaries;
mod browser;
mod case;
mod client;
mod crasher;
mod database;
mod lab;
mod log;
mod mail;
mod process;
mod schema;
mod service;
mod witness;

use std::time::{Duration, Instant};

pub use boundaries::{Boundary, Waiter};
pub use browser::Browser;
pub use case::Case;
pub use client::{Client, Reply};
pub use crasher::{CRASH_LOG, Victim, is_attached as crasher_is_attached};
pub use database::crash as crash_database;
pub use lab::Lab;
pub use log::{DATABASE_AWAY, unexpected_errors};
pub use mail::{MailServer, parse_mail};
pub use process::Process;
pub use schema::Schema;
pub use serde_json::{Value, json};
pub use service::{PASSWORD, Service, nodetriage};

/// Generous, because many labs share few cores. Nothing waits this long unless it is broken.
const PATIENCE: Duration = Duration::from_mins(5);

/// Tries until `attempt` succeeds. Its last error explains a failure.
pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T, String>) -> T {
    let (start, patience) = (Instant::now(), PATIENCE * if crasher::is_attached() { 8 } else { 1 });
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(seen) => assert!(start.elapsed() < patience, "waited in vain until {what}; last seen: {seen}"),
        }
        tokio::time::sleep((start.elapsed() / 3).clamp(Duration::from_millis(50), Duration::from_millis(500))).await;
    }
}

pub fn containing(text: String, wanted: &str) -> Result<String, String> {
    if text.contains(wanted) { Ok(text) } else { Err(text) }
}

#[track_caller]
pub fn assert_has(text: impl ToString, wanted: &str) {
    let text = text.to_string();
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
