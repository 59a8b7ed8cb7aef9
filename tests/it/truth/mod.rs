//! What the pages, notices and mails say is so.

mod htcondor_jobs;
mod leftovers;
mod letters;
mod life_cycle;
mod mended_memory;
mod prolog_proof;
mod questions;
mod reboot_endings;
mod slurmd_restart;
mod troubles;
mod typos;
