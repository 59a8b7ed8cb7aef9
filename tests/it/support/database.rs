//! Each service gets a copy of one prepared database, since `initdb`, the migrations and hashing
//! passwords cost more than most tests.

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use nodetriage::for_tests::{Database, Role, add_account, issue_token};
use strum::VariantArray;
use tokio::sync::OnceCell;

use super::PASSWORD;

/// Only a crash of the machine would show the difference.
const SETTINGS: &str = "fsync = off\nfull_page_writes = off\n";

/// In memory, so that nothing outlives the tests.
struct Template {
    archive: Vec<u8>,
    tokens: Vec<String>,
}

/// Puts a database with one account for each role in `data_dir`, and returns their tokens.
pub async fn copy_into(data_dir: &Path) -> Vec<String> {
    static TEMPLATE: OnceCell<Template> = OnceCell::const_new();
    let template = TEMPLATE.get_or_init(prepare).await;
    let mut tar = Command::new("tar").args(["-xf", "-"]).current_dir(data_dir).stdin(Stdio::piped()).spawn().unwrap();
    tar.stdin.take().unwrap().write_all(&template.archive).unwrap();
    assert!(tar.wait().unwrap().success());
    template.tokens.clone()
}

async fn prepare() -> Template {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    let database = Database::open(None, folder.path()).await.unwrap();
    let mut tokens = Vec::new();
    for role in Role::VARIANTS {
        let db = &mut *database.pool.acquire().await.unwrap();
        add_account(db, &role.to_string(), *role, PASSWORD, "test").await.unwrap();
        tokens.push(issue_token(db, &role.to_string(), "test", "test").await.unwrap());
    }
    database.close().await;
    fs::write(folder.path().join("postgres/postgresql.auto.conf"), SETTINGS).unwrap();
    let tar = Command::new("tar").args(["-cf", "-", "postgres"]).current_dir(&folder).output().unwrap();
    assert!(tar.status.success(), "{}", String::from_utf8_lossy(&tar.stderr));
    Template { archive: tar.stdout, tokens }
}

/// Stops PostgreSQL dead, so that its next start must recover from the log.
pub async fn crash(data_dir: &Path) {
    let (file, pid) = (data_dir.join("postgres/postmaster.pid"), postmaster(data_dir).unwrap());
    kill(pid, Signal::SIGQUIT).unwrap();
    let gone = async || if postmaster(data_dir) == Some(pid) { Err(file.display().to_string()) } else { Ok(()) };
    super::eventually("PostgreSQL has ended", gone).await;
}

pub fn postmaster(data_dir: &Path) -> Option<Pid> {
    let text = fs::read_to_string(data_dir.join("postgres/postmaster.pid")).ok()?;
    text.lines().next()?.parse().ok().map(Pid::from_raw)
}
