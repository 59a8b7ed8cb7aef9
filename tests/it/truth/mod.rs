//! What the pages, notices and mails say is so.

mod htcondor_jobs;
mod reboot_endings;
