//! A PostgreSQL of the service's own, run from the installed binaries. It listens only on a
//! socket in a folder that no other account can enter.

use std::{
    fs::{self, File},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, ensure};
use nix::unistd::{User, geteuid};
use sqlx::postgres::PgConnectOptions;
use tokio::process::Command;

use super::{Unfit, binaries};

const USER: &str = "nodetriage";
/// The kernel's limit on a socket's path, less the socket's name.
const MAX_FOLDER_BYTES: usize = 107 - "/.s.PGSQL.5432".len();

pub struct PrivateServer {
    folder: PathBuf,
    binaries: PathBuf,
    /// PostgreSQL refuses to run as root.
    account: Option<User>,
    /// Every process that uses the server holds a shared lock, and the last to leave stops it.
    users: File,
}

impl PrivateServer {
    pub fn exists(data_dir: &Path) -> bool {
        data_dir.join("postgres/PG_VERSION").exists()
    }

    /// Whether the installed PostgreSQL, if there is one, could make a database.
    pub fn check_binaries(data_dir: &Path) -> Result<(), Unfit> {
        binaries::find(&data_dir.join("postgres")).map(drop)
    }

    pub async fn open(data_dir: &Path) -> anyhow::Result<Self> {
        fs::create_dir_all(data_dir).with_context(|| format!("cannot create {}", data_dir.display()))?;
        let folder = data_dir.canonicalize()?.join("postgres");
        ensure!(
            folder.as_os_str().len() <= MAX_FOLDER_BYTES && !folder.to_string_lossy().contains([',', '"']),
            "PostgreSQL cannot put its socket in {}: choose a shorter, plainer --data-dir",
            folder.display()
        );
        let users = File::create(data_dir.join("postgres.users"))?;
        users.lock_shared()?;
        let binaries = binaries::find(&folder)?.context("install the PostgreSQL server, or set DATABASE_URL")?;
        let server = Self { binaries, account: account(&folder)?, folder, users };
        server.start().await?;
        Ok(server)
    }

    pub fn connect_options(&self) -> PgConnectOptions {
        PgConnectOptions::new_without_pgpass().socket(&self.folder).port(5432).username(USER).database("postgres")
    }

    pub async fn start(&self) -> anyhow::Result<()> {
        let starting = File::create(self.folder.with_extension("starting"))?;
        let _starting = tokio::task::spawn_blocking(move || starting.lock().map(|()| starting)).await??;
        if !self.folder.join("PG_VERSION").exists() {
            self.create().await?;
        }
        if self.run("pg_ctl", &["status"]).await.is_ok() {
            return Ok(());
        }
        let log = self.folder.join("server.log").to_string_lossy().into_owned();
        let folder = crate::cluster::shell::quote(&self.folder.to_string_lossy());
        // Nothing rotates that log, so a healthy server must leave it alone. Red Hat's default would move it.
        let options =
            format!("-p 5432 -c listen_addresses='' -c log_checkpoints=off -c logging_collector=off -k {folder}");
        let started = self.run("pg_ctl", &["start", "--wait", "--log", &log, "-o", &options]).await;
        started.with_context(|| format!("the private PostgreSQL did not start; see {log}"))
    }

    pub async fn leave(self) -> anyhow::Result<()> {
        self.users.unlock()?;
        match self.users.try_lock() {
            Ok(()) => self.run("pg_ctl", &["stop", "--wait", "--mode", "fast"]).await,
            Err(_) => Ok(()),
        }
    }

    async fn create(&self) -> anyhow::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        if let Some(account) = &self.account {
            nix::unistd::chown(&self.folder, Some(account.uid), Some(account.gid))?;
        }
        let created = self.run("initdb", &["--auth=trust", "--encoding=UTF8", "--no-locale", "--username", USER]).await;
        created.with_context(|| match &self.account {
            Some(account) => format!(
                "cannot create a database in {}. PostgreSQL runs as the account {}, which must be able to reach \
                 that folder: choose another --data-dir",
                self.folder.display(),
                account.name
            ),
            None => format!("cannot create a database in {}", self.folder.display()),
        })
    }

    async fn run(&self, program: &str, args: &[&str]) -> anyhow::Result<()> {
        let mut command = Command::new(self.binaries.join(program));
        command.args(args).env_clear().env("PGDATA", &self.folder).current_dir("/").stdin(Stdio::null());
        if let Some(account) = &self.account {
            command.uid(account.uid.as_raw()).gid(account.gid.as_raw());
        }
        let output = command.output().await.with_context(|| format!("cannot run {program}"))?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }
}

fn account(folder: &Path) -> anyhow::Result<Option<User>> {
    if !geteuid().is_root() {
        return Ok(None);
    }
    let owner = folder.metadata().ok().filter(|folder| folder.uid() != 0).map(|folder| folder.uid());
    let account = match owner {
        Some(uid) => User::from_uid(uid.into())?,
        None => User::from_name("nodetriage")?.or(User::from_name("postgres")?),
    };
    account.map(Some).context("PostgreSQL cannot run as root: create an account named nodetriage, or set DATABASE_URL")
}
