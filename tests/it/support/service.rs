use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use nix::sys::signal::{Signal, kill};
use nodetriage::for_tests::{Actor, Catalogue, Config, Database, Engine, Fleet, Role, SCHEDULERS, scheduler_names};
use sqlx::PgPool;

use super::{
    Case, Client, DATABASE_AWAY, Lab, Process, Value, Victim, containing,
    crasher::{self, Crasher},
    database, eventually, items, json, unexpected_errors,
};

pub const PASSWORD: &str = "correct horse battery";

/// The real binary, with a PostgreSQL of its own and one account named after each role. Dropping it
/// fails the test if it has logged an error that `expect_errors` has not named.
pub struct Service {
    pub folder: tempfile::TempDir,
    pub url: String,
    process: Process,
    crasher: Option<Crasher>,
    database: Option<Database>,
    tokens: Vec<String>,
    expected_errors: Mutex<Vec<&'static str>>,
}

pub fn nodetriage(folder: &Path) -> Command {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodetriage"));
    command.current_dir(folder).env_remove("DATABASE_URL").env("NODETRIAGE_DATA_DIR", folder);
    command.env("NODETRIAGE_CONFIG", folder.join("nodetriage.toml")).env("NODETRIAGE_LISTEN", "127.0.0.1:0");
    // The allocator would otherwise reserve 1 GiB at once, and a cap on growth would never bite.
    command.env("MIMALLOC_ARENA_RESERVE", "32MiB");
    command
}

impl Service {
    pub async fn on(lab: &Lab, settings: &str) -> Self {
        let mut service = Self::with_config(&lab.config(settings)).await;
        service.sweep().await;
        if let Some(victim) = Crasher::wanted() {
            service.attach_crasher(lab, victim).await;
        }
        service
    }

    /// Its cluster, `lab`, cannot be reached.
    pub async fn offline() -> Self {
        let config = "[clusters.lab]\nscheduler = 'slurm'\nhead = 'head'\nssh.config_file = 'no_ssh'\n";
        let service = Self::with_config(config).await;
        service.sweep().await;
        service
    }

    pub async fn with_config(config: &str) -> Self {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        fs::write(folder.path().join("no_ssh"), "ProxyCommand false\n").unwrap();
        fs::write(folder.path().join("nodetriage.toml"), config).unwrap();
        let tokens = database::copy_into(folder.path()).await;
        let process = Process::new(folder.path().into());
        let (url, expected_errors) = Default::default();
        let mut service = Self { folder, url, process, crasher: None, database: None, tokens, expected_errors };
        service.start_database().await;
        service.start().await;
        service
    }

    pub fn command(&self) -> Command {
        self.process.command()
    }

    pub fn process(&self) -> Process {
        self.process.clone()
    }

    /// After a stop, it listens where it did before.
    pub async fn start(&mut self) {
        self.url = self.process.start().await;
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    pub fn stop(&mut self, signal: Signal) {
        crasher::wait_for_calm();
        self.signal(signal);
        self.process.wait();
    }

    pub async fn attach_crasher(&mut self, lab: &Lab, victim: Victim) {
        if victim == Victim::Database {
            self.expect_errors(DATABASE_AWAY);
        }
        self.crasher = Some(Crasher::attach(self, lab, victim).await);
    }

    /// Checks the record against the hosts, and returns the strikes.
    pub fn finish_crasher(&mut self) -> Vec<String> {
        self.crasher.take().unwrap().finish().expect("the crasher has found a fault")
    }

    pub async fn start_database(&mut self) {
        self.database = Some(Database::open(None, self.folder.path()).await.unwrap());
    }

    pub async fn stop_database(&mut self) {
        self.expect_errors(DATABASE_AWAY);
        self.database.take().unwrap().close().await;
    }

    pub fn db(&self) -> &PgPool {
        &self.database.as_ref().unwrap().pool
    }

    pub async fn sql(&self, statements: &'static str) {
        let _calm = crasher::calm().await;
        sqlx::raw_sql(statements).execute(self.db()).await.unwrap();
    }

    pub async fn count(&self, query: &'static str) -> i64 {
        let _calm = crasher::calm().await;
        sqlx::query_scalar(query).fetch_one(self.db()).await.unwrap()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.file("log")).unwrap_or_default()
    }

    /// Lets the service log errors that hold one of these texts.
    pub fn expect_errors(&self, texts: &[&'static str]) {
        self.expected_errors.lock().unwrap().extend(texts);
    }

    pub fn token(&self, role: Role) -> &str {
        &self.tokens[role as usize]
    }

    pub fn api(&self, role: Role) -> Client {
        Client::new(&self.url, Some(&self.tokens[role as usize]))
    }

    pub async fn signed_in(&self, role: Role) -> Client {
        let client = Client::new(&self.url, None);
        client.form("/login", &[("name", &role.to_string()), ("password", PASSWORD)]).await.expect(303);
        client
    }

    /// Returns once a sweep that began after this call is stored.
    pub async fn sweep(&self) {
        self.sweep_once().await;
        // The lab's controller gives up after four seconds without CPU.
        if self.count("SELECT count(*) FROM sweeps WHERE problem::text LIKE '%Socket timed out%'").await > 0 {
            self.sweep_once().await;
        }
    }

    async fn sweep_once(&self) {
        // One statement: a sweep that began between two would be taken for ours, and ours would come later.
        let ask = "WITH due AS (UPDATE sweeps SET due_at = now() RETURNING epoch) SELECT max(epoch) FROM due";
        let before = self.count(ask).await;
        eventually("a sweep is stored", async || {
            let stored =
                self.count("SELECT coalesce(max(epoch - (lease_until IS NOT NULL)::int), 0) FROM sweeps").await;
            if stored > before { Ok(()) } else { Err(self.log()) }
        })
        .await;
    }

    /// The texts of the notices of this kind, oldest first.
    pub async fn notices(&self, kind: &str) -> Vec<String> {
        let query = sqlx::query_scalar("SELECT text FROM notices WHERE kind = $1 ORDER BY id");
        query.bind(kind).fetch_all(self.db()).await.unwrap()
    }

    /// Waits for a notice of this kind that holds `wanted`.
    pub async fn notice(&self, kind: &str, wanted: &str) -> String {
        let all = async || containing(self.notices(kind).await.join("\n"), wanted);
        eventually(&format!("a notice says {wanted}"), all).await
    }

    pub async fn incidents(&self) -> Vec<Value> {
        // A crasher cuts links, and so now and then a sweep. So does a controller that is starved of CPU.
        let is_by_chance = |one: &Value| self.crasher.is_some() || one.to_string().contains("Socket timed out");
        let is_own = |incident: &Value| incident["kind"] != "sweep-failed" || !is_by_chance(incident);
        self.all_open().await.into_iter().filter(is_own).collect()
    }

    async fn all_open(&self) -> Vec<Value> {
        items(&self.api(Role::Viewer).get("/api/v1/incidents?status=open").await.json()["incidents"]).to_vec()
    }

    pub fn case(&self, id: &Value) -> Case {
        Case { id: id.as_i64().unwrap(), api: self.api(Role::Operator) }
    }

    /// Waits for a sweep to open an incident of this kind.
    pub async fn found(&self, kind: &str) -> Case {
        eventually(&format!("a {kind} incident opens"), async || {
            let incidents = self.all_open().await;
            let found = incidents.iter().find(|incident| incident["kind"] == kind);
            found.map(|incident| self.case(&incident["id"])).ok_or_else(|| format!("{incidents:?}"))
        })
        .await
    }

    pub async fn open(&self, what: Value) -> Case {
        let mut typed = json!({"cluster": "lab"});
        typed.as_object_mut().unwrap().extend(what.as_object().unwrap().clone());
        self.case(&self.api(Role::Operator).post("/api/v1/incidents", typed).await.expect(201).json()["incident"])
    }

    pub async fn task(&self, runbook: &str, params: Value) -> Case {
        let start = json!({"runbook": runbook, "params": params});
        self.case(
            &self.api(Role::Operator).post("/api/v1/clusters/lab/runs", start).await.expect(201).json()["incident"],
        )
    }

    /// Starts a runbook that the running service does not have: it works from the run's own copy.
    pub async fn task_from_file(&self, text: &str, nodes: &str) -> Case {
        let config = Config::load(&self.file("nodetriage.toml"), &scheduler_names()).unwrap();
        let catalogue = Catalogue::with([("own.yaml".into(), text.into())]).unwrap();
        let engine = Engine { pool: self.db().clone(), fleet: Fleet::new(&config, SCHEDULERS).unwrap(), catalogue };
        let by = Actor { name: "operator".into(), role: Role::Operator };
        let (incident, _) =
            engine.start_task("lab", "own", &[("nodes".into(), nodes.into())].into(), &by).await.unwrap();
        self.case(&json!(incident))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let faulted = self.crasher.take().is_some_and(|crasher| crasher.finish().is_err());
        self.process.end();
        if std::thread::panicking() || faulted {
            eprintln!("the service's log:\n{}", self.log());
        }
        if let Some(pid) = database::postmaster(self.folder.path()) {
            let _ = kill(pid, Signal::SIGQUIT);
        }
        if !std::thread::panicking() {
            assert!(!faulted, "the crasher has found a fault");
            let log = self.log();
            let errors = unexpected_errors(&log, self.expected_errors.get_mut().unwrap()).join("\n");
            assert!(errors.is_empty(), "the service has logged errors that the test did not expect:\n{errors}");
        }
    }
}
