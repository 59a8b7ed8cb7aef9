//! A `DATABASE_URL` that the service cannot work with is refused before anything is migrated.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use crate::support::*;

/// The real pgbouncer, on a socket in `folder`, before the private server in `data_dir`.
struct Pooler(Child);

impl Pooler {
    async fn start(folder: &Path, data_dir: &Path, round_robin: u8) -> Self {
        fs::create_dir(folder).unwrap();
        fs::set_permissions(folder, fs::Permissions::from_mode(0o777)).unwrap();
        let databases = ["session", "transaction", "statement"].map(|mode| {
            format!("{mode} = host={}/postgres dbname=empty user=nodetriage pool_mode={mode}\n", data_dir.display())
        });
        let (databases, at) = (databases.concat(), folder.display());
        let settings = format!("unix_socket_dir = {at}\nauth_type = any\nserver_round_robin = {round_robin}\n");
        fs::write(folder.join("ini"), format!("[databases]\n{databases}[pgbouncer]\n{settings}")).unwrap();
        let mut command = Command::new("/usr/sbin/pgbouncer");
        if nix::unistd::geteuid().is_root() {
            let owner = std::os::unix::fs::MetadataExt::uid(&data_dir.join("postgres").metadata().unwrap());
            std::os::unix::process::CommandExt::uid(&mut command, owner);
        }
        let pooler = Self(command.arg(folder.join("ini")).stderr(Stdio::null()).spawn().unwrap());
        let listens = async || fs::metadata(folder.join(".s.PGSQL.6432")).map_err(|error| error.to_string());
        eventually("pgbouncer listens", listens).await;
        pooler
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn run(folder: &Path, url: &str, args: &[&str]) -> (bool, String) {
    let output = nodetriage(folder).env("DATABASE_URL", url).args(args).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[tokio::test]
#[ignore = "needs pgbouncer"]
async fn a_pooler_is_refused_unless_it_keeps_sessions() {
    let service = Service::with_config("").await;
    service.sql("CREATE DATABASE empty").await;
    let folder = service.folder.path();
    let url =
        |pooler: &Path, mode: &str| format!("postgres://nodetriage@localhost:6432/{mode}?host={}", pooler.display());
    let migrated = async || {
        let options = (*service.db().connect_options()).clone().database("empty");
        let query = sqlx::query_scalar::<_, bool>("SELECT to_regclass('_sqlx_migrations') IS NOT NULL");
        query.fetch_one(&sqlx::PgPool::connect_with(options).await.unwrap()).await.unwrap()
    };
    for round_robin in [0, 1] {
        let at = folder.join(format!("pooler{round_robin}"));
        let _pooler = Pooler::start(&at, folder, round_robin).await;
        for mode in ["transaction", "statement"] {
            assert_has(run(folder, &url(&at, mode), &["check"]).1, "FAIL  DATABASE_URL leads to a pooler");
            let (served, said) = run(folder, &url(&at, mode), &["serve"]);
            assert!(!served && said.contains("pool_mode = session"), "{said}");
        }
    }
    assert!(!migrated().await);

    let at = folder.join("pooler");
    let _pooler = Pooler::start(&at, folder, 0).await;
    for _ in 0..2 {
        let (listed, said) = run(folder, &url(&at, "session"), &["user", "list"]);
        assert!(listed, "{said}");
    }
    assert!(migrated().await);
}

#[test]
fn data_of_a_release_that_is_too_old_is_named_and_left_alone() {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    fs::write(folder.path().join("nodetriage.toml"), "").unwrap();
    fs::create_dir(folder.path().join("postgres")).unwrap();
    fs::write(folder.path().join("postgres/PG_VERSION"), "12\n").unwrap();
    for (command, start) in [("check", "FAIL  The database in"), ("serve", "nodetriage: The database in")] {
        let (succeeded, said) = run(folder.path(), "", &[command]);
        assert!(!succeeded && said.contains(start) && said.contains("PostgreSQL 12, and 13 or later"), "{said}");
    }
    assert_eq!(fs::read_dir(folder.path().join("postgres")).unwrap().count(), 1);
}
