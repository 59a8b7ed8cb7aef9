//! The `nodetriage` program. It offers no Rust API.

mod auth;
mod blocking;
mod cli;
mod cluster;
mod config;
mod db;
mod engine;
mod error;
mod evidence;
mod fleet;
mod gate;
mod health;
mod incident;
mod input;
mod inventory;
mod node;
mod notice;
mod outbox;
mod outcomes;
mod paste;
mod policies;
mod register;
mod report;
mod runbook;
mod scheduler;
mod service;
mod ssh;
mod standing;
mod sweep;
mod web;

#[doc(hidden)]
pub use cli::run;

/// What the tests in `tests/it` reach past the program's own interfaces.
#[doc(hidden)]
pub mod for_tests {
    pub use crate::{
        auth::{Actor, Role, accounts::add as add_account, tokens::issue as issue_token},
        cluster::{Host, IncidentId, Mishap, Place, Reply, hostlist::expand as expand_hostlist},
        config::Config,
        db::Database,
        engine::Engine,
        fleet::Fleet,
        incident::timeline::entries as timeline_entries,
        runbook::Catalogue,
        scheduler::{ALL as SCHEDULERS, names as scheduler_names},
        ssh::{AttemptId, Progress, Ssh},
        web::routes,
    };
}
