//! Tests of the whole service. Those marked `ignore` need the lab or a browser: `make test` runs them.

mod accounts;
mod approval;
mod browser;
mod bundle;
mod command_line;
mod fan_out;
mod faults;
mod gridengine;
mod history;
mod htcondor;
mod incidents;
mod lab;
mod layers;
mod mail;
mod promises;
mod reboot;
mod reboot_failures;
mod review;
mod routes;
mod runs;
mod slurm_memory;
mod slurm_repairs;
mod ssh;
mod support;
mod sweep;
mod tasks;
