//! What the pages, notices and mails say is so.

mod htcondor_jobs;
mod leftovers;
mod life_cycle;
mod mended_memory;
mod prolog_proof;
mod reboot_endings;
mod troubles;
