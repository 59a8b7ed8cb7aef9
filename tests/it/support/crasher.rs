//! Strikes a service once at each boundary of each changing step, beside a scenario that knows
//! nothing of it. The link is cut under every change as well.

use std::{
    cell::RefCell,
    fs,
    io::Write,
    mem::ManuallyDrop,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::JoinHandle,
    time::Duration,
};

use nix::sys::signal::Signal;
use nodetriage::for_tests::{Database, Role};
use sqlx::PgPool;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use super::{Boundary, Case, Client, Lab, Process, Service, Value, Waiter, database, eventually, json, witness};

/// Names a file. Every service on a lab then gets a crasher, which lists its strikes there.
pub const CRASH_LOG: &str = "NODETRIAGE_CRASH_LOG";
/// What those crashers strike: `service`, as usual, or `database`.
const VICTIM: &str = "NODETRIAGE_CRASH_VICTIM";

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Victim {
    Service,
    Database,
}

thread_local! {
    /// The scenario's requests take this for reading, so they never meet a strike half done.
    static CALM: RefCell<Option<Arc<RwLock<()>>>> = const { RefCell::new(None) };
}

pub fn is_attached() -> bool {
    CALM.with_borrow(Option::is_some)
}

pub(super) async fn calm() -> Option<OwnedRwLockReadGuard<()>> {
    let is_gone = |calm: &Option<Arc<_>>| calm.as_ref().is_some_and(|calm| Arc::strong_count(calm) == 1);
    assert!(!CALM.with_borrow(is_gone), "the crasher has found a fault");
    Some(CALM.with_borrow(Clone::clone)?.read_owned().await)
}

/// For code that cannot await.
pub(super) fn wait_for_calm() {
    while CALM.with_borrow(|calm| calm.as_ref().is_some_and(|calm| calm.try_read().is_err())) {
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A thread of its own, because a scenario blocks on the lab.
pub struct Crasher {
    done: Arc<AtomicBool>,
    thread: JoinHandle<Vec<String>>,
}

impl Crasher {
    pub(super) fn wanted() -> Option<Victim> {
        std::env::var_os(CRASH_LOG)?;
        Some(std::env::var(VICTIM).map_or(Victim::Service, |victim| victim.parse().unwrap()))
    }

    pub(super) async fn attach(service: &Service, lab: &Lab, victim: Victim) -> Self {
        Boundary::install_all(service.db()).await;
        lab.witness_changes(true);
        let (done, calm) = (Arc::new(AtomicBool::new(false)), Arc::new(RwLock::new(())));
        CALM.set(Some(calm.clone()));
        let (folder, process, api) = (service.folder.path().to_owned(), service.process(), service.api(Role::Operator));
        // The scenario's own takes the lab down.
        let lab = ManuallyDrop::new(Lab { name: lab.name.clone(), scheduler: lab.scheduler });
        let stop = done.clone();
        let work = async move || {
            let database = Database::open(None, &folder).await.unwrap();
            let mut strikes = Strikes { database, folder, process, api, lab, victim, calm, made: Vec::new() };
            while !stop.load(Ordering::Relaxed) {
                strikes.attend().await;
            }
            strikes.audit().await
        };
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { done, thread: std::thread::spawn(move || runtime().block_on(work())) }
    }

    /// Checks the record against the hosts. Returns each strike as "runbook step boundary".
    pub(super) fn finish(self) -> std::thread::Result<Vec<String>> {
        self.done.store(true, Ordering::Relaxed);
        CALM.set(None);
        self.thread.join()
    }
}

struct Strikes {
    database: Database,
    folder: PathBuf,
    process: Process,
    api: Client,
    lab: ManuallyDrop<Lab>,
    victim: Victim,
    calm: Arc<RwLock<()>>,
    made: Vec<String>,
}

#[derive(sqlx::FromRow)]
struct Spot {
    incident_id: i64,
    run_id: i64,
    step_id: i64,
    position: i32,
    runbook: String,
    step: String,
    on_fail: String,
    waiver_reason: Option<String>,
}

impl Strikes {
    fn db(&self) -> &PgPool {
        &self.database.pool
    }

    async fn attend(&mut self) {
        let Some(waiter) = Waiter::any(self.db()).await else {
            return tokio::time::sleep(Duration::from_millis(100)).await;
        };
        if waiter.boundary == Boundary::AfterIntent {
            witness::assert_evidence_came_first(self.db(), waiter.change).await;
        }
        let spot = self.spot(waiter.change).await;
        let strike = format!("{} {} {}", spot.runbook, spot.step, waiter.boundary);
        if self.made.contains(&strike) {
            return waiter.pass(self.db()).await;
        }
        // A request that waits for the held transaction would never end. That strike is left out.
        let Ok(_alone) = tokio::time::timeout(Duration::from_secs(10), self.calm.clone().write_owned()).await else {
            return waiter.pass(self.db()).await;
        };
        self.strike().await;
        let case = Case { id: spot.incident_id, api: self.api.clone() };
        let note = json!({"note": format!("Struck: {strike}")});
        eventually("a note is taken", async || match case.post("/notes", note.clone()).await {
            reply if reply.status < 300 => Ok(()),
            reply => Err(reply.text()),
        })
        .await;
        // A dead database takes the intent with it.
        if (waiter.boundary, self.victim) == (Boundary::AfterIntent, Victim::Service) {
            self.try_again(&case, &spot).await;
        } else {
            self.set_leases("0").await;
        }
        self.made.push(strike);
    }

    async fn spot(&self, change: i64) -> Spot {
        let query = sqlx::query_as(
            "SELECT changes.incident_id, run_id, step_id, steps.position, book->>'main' AS runbook,
                    step->>'id' AS step, step->>'on_fail' AS on_fail, waiver_reason
             FROM changes JOIN steps ON steps.id = step_id JOIN runs ON runs.id = run_id,
                  LATERAL (SELECT book->'runbooks'->(book->>'main')->'steps'->steps.position AS step) frozen
             WHERE changes.id = $1",
        );
        query.bind(change).fetch_one(self.db()).await.unwrap()
    }

    /// Afterwards all is up again, and the interrupted work waits for its lease to end.
    async fn strike(&self) {
        match self.victim {
            Victim::Service => {
                self.process.stop(Signal::SIGKILL);
                self.pass_all().await;
                self.set_leases("1 hour").await;
                self.process.start().await;
            }
            Victim::Database => {
                database::crash(&self.folder).await;
                self.database.revive().await.unwrap();
                self.set_leases("1 hour").await;
            }
        }
    }

    async fn pass_all(&self) {
        while let Some(waiter) = Waiter::any(self.db()).await {
            waiter.pass(self.db()).await;
        }
    }

    async fn set_leases(&self, left: &str) {
        let query = sqlx::query("UPDATE runs SET lease_until = now() + $1::interval WHERE lease_until IS NOT NULL");
        query.bind(left).execute(self.db()).await.unwrap();
    }

    /// The intent is stored and was never fired. The service must say so, and an operator confirms anew.
    async fn try_again(&self, case: &Case, spot: &Spot) {
        let since = sqlx::query_scalar("SELECT coalesce(max(id), 0) FROM notices").fetch_one(self.db());
        let since: i64 = since.await.unwrap();
        // A step that may fail would otherwise take the scenario down another path.
        self.set_on_fail(spot, "pause").await;
        self.set_leases("0").await;
        let settled = async |after: i64| {
            let wanted = |step: &Value| step["id"].as_i64() > Some(after) && step["status"] != "running";
            case.step_where(&spot.step, wanted).await
        };
        let failed = settled(spot.step_id - 1).await;
        super::assert_has(&failed["summary"], "It never ran");
        self.set_on_fail(spot, &spot.on_fail).await;
        case.act(&failed, "retry", json!({})).await.expect(204);
        let again = settled(spot.step_id).await;
        if again["status"] == "waiting" {
            case.try_confirm(&again, json!({"waiver": spot.waiver_reason.as_deref().unwrap_or("")})).await.expect(204);
        }
        // The scenario may count its notices, and these were for the operator of this strike.
        let heard = sqlx::query("DELETE FROM notices WHERE id > $1 AND kind = 'stopped'");
        heard.bind(since).execute(self.db()).await.unwrap();
    }

    async fn set_on_fail(&self, spot: &Spot, to: &str) {
        let query = sqlx::query(
            "UPDATE runs SET book = jsonb_set(book, ARRAY['runbooks', book->>'main', 'steps', $2::text, 'on_fail'], to_jsonb($3))
             WHERE id = $1",
        );
        query.bind(spot.run_id).bind(spot.position.to_string()).bind(to).execute(self.db()).await.unwrap();
    }

    async fn audit(self) -> Vec<String> {
        Boundary::remove_all(self.db()).await;
        self.pass_all().await;
        if !self.made.is_empty() {
            self.lab.assert_record_agrees(self.db()).await;
            let notes =
                sqlx::query_scalar("SELECT substr(summary, 9) FROM entries WHERE summary LIKE 'Struck: %' ORDER BY id");
            let notes: Vec<String> = notes.fetch_all(self.db()).await.unwrap();
            assert_eq!(notes, self.made, "an acknowledged note is lost");
            let verified = self.process.command().arg("verify").output().unwrap();
            assert!(verified.status.success(), "{verified:?}");
        }
        if let Some(log) = std::env::var_os(CRASH_LOG) {
            let line = |strike| format!("{} {} {strike}\n", self.victim, self.lab.scheduler);
            let mut log = fs::File::options().append(true).create(true).open(log).unwrap();
            log.write_all(self.made.iter().map(line).collect::<String>().as_bytes()).unwrap();
        }
        self.database.close().await;
        self.made
    }
}
