//! The service goes on after most errors, so a test would pass over one that only its log shows.

use super::Value;

/// What the service logs while PostgreSQL stops, is away, or starts.
pub const DATABASE_AWAY: &[&str] = &[
    "error communicating with database",
    "pool timed out",
    "terminating connection",
    "the database system is",
    "Status code: 503",
];

/// The errors in `log` that hold none of the `expected` texts.
pub fn unexpected_errors<'a>(log: &'a str, expected: &[&str]) -> Vec<&'a str> {
    log.lines().filter(|line| is_error(line) && !expected.iter().any(|text| line.contains(text))).collect()
}

/// Work that will be tried again is logged as a warning with its error. A panic is not JSON.
fn is_error(line: &str) -> bool {
    let Ok(entry) = serde_json::from_str::<Value>(line) else { return !line.is_empty() };
    entry["level"] == "ERROR" || (entry["level"] == "WARN" && !entry["error"].is_null())
}
