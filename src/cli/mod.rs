//! The command line. It prints with anstream's `println`, which does not panic at `| head`.

mod check;
mod client;
mod host_keys;
mod init;
mod manual;
mod read;
mod runbook;
mod serve;
mod set_memory;
mod unconfigured;
mod user;
mod verify;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::{config::Config, db::Database, scheduler};

const USUAL_CONFIG: [&str; 2] = ["nodetriage.toml", "/etc/nodetriage/nodetriage.toml"];

/// Finds sick nodes and jobs on batch clusters, records the evidence, and guides the repair.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(flatten)]
    places: Places,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct Places {
    /// The configuration [default: nodetriage.toml here, or else in /etc/nodetriage]
    #[arg(long, global = true, env = "NODETRIAGE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the private PostgreSQL lives when DATABASE_URL is not set
    /// [default: ~/.local/share/nodetriage, or /var/lib/nodetriage for root]
    #[arg(long, global = true, env = "NODETRIAGE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Look at a cluster, and write a read-only configuration for it
    Init(Box<init::Init>),
    /// Show the host keys that ssh does not know yet, and accept them
    HostKeys(host_keys::HostKeys),
    /// Run the web service, the sweeps and the runbooks
    Serve(serve::Serve),
    /// Try the configuration, and each cluster's SSH, sudo and scheduler; name open work on a cluster that has left it
    Check,
    /// Recognise saved command output and say what is wrong in it; needs no set-up
    Read(read::Read),
    /// Check a site's own runbooks, or print their schema
    #[command(subcommand)]
    Runbook(runbook::Command),
    /// Print a slurm.conf with another RealMemory for one node; changes no file
    SetMemory(set_memory::SetMemory),
    /// Manage accounts and API tokens
    #[command(subcommand)]
    User(user::Command),
    /// Check an evidence bundle, or the database, against the hash chain
    Verify(verify::Verify),
    #[command(flatten)]
    Client(client::Command),
    /// Print the completions for a shell
    Completions(manual::Completions),
    /// Write the man pages into a folder
    Man(manual::Man),
}

pub async fn run() -> anyhow::Result<ExitCode> {
    let Cli { places, command } = Cli::parse();
    match command {
        Command::Init(command) => command.run(&places).await?,
        Command::HostKeys(command) => return command.run(&places.config()?).await,
        Command::Serve(serve) => serve.run(&places).await?,
        Command::Check => return check::run(&places).await,
        Command::Read(command) => command.run()?,
        Command::Runbook(command) => return command.run(&places),
        Command::SetMemory(command) => command.run().await?,
        Command::User(command) => command.run(&places).await?,
        Command::Verify(command) => return command.run(&places).await,
        Command::Client(command) => return command.run().await,
        Command::Completions(command) => command.run(Cli::command())?,
        Command::Man(command) => command.run(Cli::command())?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Places {
    fn config(&self) -> anyhow::Result<Config> {
        let path = self.config.clone().or_else(|| USUAL_CONFIG.iter().map(PathBuf::from).find(|path| path.exists()));
        path.map_or_else(|| Ok(Config::default()), |path| Config::load(&path, &scheduler::names()))
    }

    async fn database(&self) -> anyhow::Result<Database> {
        Database::open(database_url().as_deref(), &self.data_dir()?).await
    }

    async fn unchanged_database(&self) -> anyhow::Result<Database> {
        Database::open_unchanged(database_url().as_deref(), &self.data_dir()?).await
    }

    fn data_dir(&self) -> anyhow::Result<PathBuf> {
        let usual = match nix::unistd::geteuid().is_root() {
            true => Some(PathBuf::from("/var/lib/nodetriage")),
            false => std::env::home_dir().map(|home| home.join(".local/share/nodetriage")),
        };
        self.data_dir.clone().or(usual).context("this account has no home folder; give --data-dir")
    }
}

fn database_url() -> Option<String> {
    std::env::var("DATABASE_URL").ok()
}
