//! What no built-in operation can show: the gate's own refusal of a faulty one, and of a forbidden move.
#![expect(clippy::disallowed_methods, reason = "rows that only a test makes stay out of .sqlx/")]

use async_trait::async_trait;

use super::*;
use crate::{
    cluster::{Commands, Context, Effect, Loss, Need, Plan, ReadBack, Severity, Target},
    config::Config,
    db::Database,
    fleet::Fleet,
    incident::NewIncident,
    scheduler,
};

/// Loses job 7, and asks for the evidence of `evidence_of`.
struct Careless {
    effect: Effect,
    evidence_of: Option<&'static str>,
}

#[async_trait]
impl Change for Careless {
    fn name(&self) -> &'static str {
        "test.careless"
    }

    fn params(&self) -> &'static [&'static str] {
        &[]
    }

    fn effect(&self) -> Effect {
        self.effect
    }

    async fn plan(&self, _: Context<'_>, _: &Args) -> Result<Plan, Problem> {
        let text = String::new;
        let loss = Loss {
            job: "7".into(),
            name: text(),
            owner: text(),
            cores: 1,
            started: None,
            is_process: false,
            is_remains: false,
        };
        let need = |job: &str| Need { probe: text(), item: job.into(), subject: format!("job {job}"), label: text() };
        let target = Target::new("7", "Job 7", Commands::on_head("false".into(), "false".into()));
        let target = Target { loss: vec![loss], needs: Vec::from_iter(self.evidence_of.map(need)), ..target };
        Ok(Plan { targets: vec![target], ..Plan::default() })
    }

    async fn read_back(&self, _: Context<'_>, _: &Args, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        unreachable!("nothing is confirmed")
    }
}

async fn one_incident() -> (tempfile::TempDir, Database, IncidentId) {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let database = Database::open(None, folder.path()).await.unwrap();
    let (cluster, scheduler, kind, title, severity) = ("lab", "slurm", "task", "T", Severity::Low);
    let new = NewIncident { cluster, scheduler, kind, signature: None, title, severity, nodes: &[], jobs: &[] };
    let incident = Incident::open(&mut database.pool.acquire().await.unwrap(), new, "a").await.unwrap().id;
    (folder, database, incident)
}

async fn new_step(pool: &PgPool, incident: IncidentId) -> (RunId, StepId) {
    let query = sqlx::query_as(
        "WITH run AS (INSERT INTO runs (incident_id, book, params, started_by, background)
                      VALUES ($1, '{}', '{}', 'a', false) RETURNING id)
         INSERT INTO steps (run_id, position, status) SELECT id, 0, 'running' FROM run RETURNING run_id, id",
    );
    query.bind(incident).fetch_one(pool).await.unwrap()
}

#[tokio::test]
async fn a_loss_that_no_evidence_covers_is_never_proposed() {
    let (_folder, database, incident) = one_incident().await;
    let pool = &database.pool;
    let config = Config::from_text("[clusters.lab]\nscheduler = 'slurm'\nhead = 'head'", &scheduler::names()).unwrap();
    let fleet = Fleet::new(&config, scheduler::ALL).unwrap();

    let mut verdicts = Vec::new();
    for (effect, evidence_of) in [
        (Effect::Destroy, None),
        (Effect::Destroy, Some("77")),
        (Effect::Change, Some("7")),
        (Effect::Destroy, Some("7")),
    ] {
        let (run, step) = new_step(pool, incident).await;
        let passage = Passage {
            pool,
            cluster: &fleet.clusters[0],
            tenure: Tenure { incident, run, epoch: 0 },
            step,
            change: &Careless { effect, evidence_of },
            args: &Args::default(),
            advance: None,
            undoes: &[],
            warnings: &[],
        };
        verdicts.push(match passage.advance().await.unwrap() {
            Verdict::Failed(outcome) => outcome.summary,
            Verdict::NeedsPerson => "proposed".into(),
            _ => "something else".into(),
        });
    }
    database.close().await;
    let refused = "`test.careless` would destroy job 7 with no evidence or cause on record.";
    assert_eq!(verdicts, [refused, refused, refused, "proposed"]);
}

#[tokio::test]
async fn a_forbidden_move_leaves_the_stored_change_as_it_was() {
    use State::*;
    let (_folder, database, incident) = one_incident().await;
    let (_, step) = new_step(&database.pool, incident).await;
    let mut db = database.pool.acquire().await.unwrap();
    let query = sqlx::query(
        "INSERT INTO changes (incident_id, step_id, operation, args, effect, plan, nodes, unmet, plan_hash, confirmed_by)
         VALUES ($1, $2, '', '{}', 'change', $3, '{}', '[]', '', 'a')",
    );
    query.bind(incident).bind(step).bind(sqlx::types::Json(Plan::default())).execute(&mut *db).await.unwrap();
    // It is never read again, so it says `Proposed` throughout.
    let stale = ChangeRecord::of_step(&mut db, step).await.unwrap().unwrap();

    // The move, whether it is made, and then the stored state and whether it has a confirmation.
    let wanted = [
        (Sending, false, Proposed, true),
        (Confirmed, true, Confirmed, true),
        (Succeeded, false, Confirmed, true),
        (Proposed, true, Proposed, false),
        (Confirmed, true, Confirmed, false),
        (Sending, true, Sending, false),
        (Confirmed, false, Sending, false),
        (Proposed, false, Sending, false),
        (Failed, true, Failed, false),
        (Dismissed, false, Failed, false),
    ];
    let mut seen = Vec::new();
    for (to, ..) in wanted {
        let moved = stale.move_to(&mut db, to, None).await.is_ok();
        let stored = ChangeRecord::of_step(&mut db, step).await.unwrap().unwrap();
        seen.push((to, moved, stored.state, stored.confirmed_by.is_some()));
    }
    drop(db);
    database.close().await;
    assert_eq!(seen, wanted);
}
