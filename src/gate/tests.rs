//! What no built-in operation can show: the gate's own refusal of a faulty one.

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

#[tokio::test]
async fn a_loss_that_no_evidence_covers_is_never_proposed() {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let database = Database::open(None, folder.path()).await.unwrap();
    let pool = &database.pool;
    let config = Config::from_text("[clusters.lab]\nscheduler = 'slurm'\nhead = 'head'", &scheduler::names()).unwrap();
    let fleet = Fleet::new(&config, scheduler::ALL).unwrap();
    let (cluster, scheduler, kind, title, severity) = ("lab", "slurm", "task", "T", Severity::Low);
    let new = NewIncident { cluster, scheduler, kind, signature: None, title, severity, nodes: &[], jobs: &[] };
    let incident = Incident::open(&mut pool.acquire().await.unwrap(), new, "a").await.unwrap().id;

    let mut verdicts = Vec::new();
    for (effect, evidence_of) in [
        (Effect::Destroy, None),
        (Effect::Destroy, Some("77")),
        (Effect::Change, Some("7")),
        (Effect::Destroy, Some("7")),
    ] {
        let query = sqlx::query_as(
            "WITH run AS (INSERT INTO runs (incident_id, book, params, started_by, background)
                          VALUES ($1, '{}', '{}', 'a', false) RETURNING id)
             INSERT INTO steps (run_id, position, status) SELECT id, 0, 'running' FROM run RETURNING run_id, id",
        );
        let (run, step) = query.bind(incident).fetch_one(pool).await.unwrap();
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
