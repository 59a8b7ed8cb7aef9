//! Reports, their mails, and the meeting digest.

pub mod digest;
pub mod draft;
pub mod report;
