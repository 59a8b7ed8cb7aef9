//! A `run` step: it starts other runbooks and waits for them.

use serde_json::Value;

use super::{
    Run, RunStatus,
    run::runs,
    start,
    tick::{Next, Stop, Tick},
};
use crate::{
    auth::SERVICE,
    cluster::{Args, Outcome, Problem, words},
    runbook::{Book, expression},
};

const MAX_ITEMS: usize = 20_000;
const MAX_PARAMS_BYTES: usize = 16 << 20;
/// Each child stores its own copy of the runbook.
const MAX_AT_ONCE: u64 = 256;

impl Tick<'_> {
    /// No further child starts after one has failed, or while one at any depth is paused at a failed step.
    pub(super) async fn tend_children(&self, runbook: &str) -> Result<(), Stop> {
        let book = self.run.book.child(runbook);
        let all = self.children_params(&book)?;
        let at_once = self.step.at_once.as_ref().map(|count| expression::value(count, &self.scope)).transpose()?;
        let at_once = at_once.and_then(|count| count.as_u64()).unwrap_or(1).clamp(1, MAX_AT_ONCE) as usize;

        let (mut db, incident) = self.run.tenure().begin(self.pool).await?;
        let query = runs!("SELECT" * "FROM runs WHERE parent_step_id = $1 ORDER BY id", self.record.id.0);
        let children: Vec<Run> = query.fetch_all(&mut *db).await?;
        // A retry of the step does not repeat what an earlier try finished.
        let query = sqlx::query_scalar!(
            "SELECT runs.params FROM runs JOIN steps ON steps.id = parent_step_id
             WHERE run_id = $1 AND steps.position = $2 AND runs.status = 'succeeded'",
            self.run.id.0,
            self.run.position,
        );
        let done: Vec<sqlx::types::Json<Args>> = query.fetch_all(&mut *db).await?;
        let begun =
            |params: &&Args| done.iter().chain(children.iter().map(|child| &child.params)).any(|own| own.0 == **params);
        let mut unfinished = children.iter().filter(|child| child.ended_at.is_none()).count();
        let failed = children.iter().any(|child| child.ended_at.is_some() && child.status != RunStatus::Succeeded);
        let query = sqlx::query_scalar!(
            r#"WITH RECURSIVE below (id, status) AS (
                 SELECT id, status FROM runs WHERE parent_step_id = $1 AND ended_at IS NULL
                 UNION SELECT runs.id, runs.status FROM below JOIN steps ON run_id = below.id JOIN runs ON parent_step_id = steps.id)
             SELECT EXISTS (SELECT FROM below WHERE status = 'paused') AS "paused!""#,
            self.record.id.0,
        );
        let paused: bool = query.fetch_one(&mut *db).await?;
        if !failed && !paused {
            for params in all.iter().filter(|params| !begun(params)).take(at_once.saturating_sub(unfinished)) {
                start::insert(&mut db, incident.id, Some(self.record.id), &book, params, SERVICE).await?;
                unfinished += 1;
            }
        }
        let title = &book.runbook().title;
        // The list may have shrunk since an earlier try.
        let finished = all.iter().filter(|params| done.iter().any(|own| own.0 == **params));
        let tally = if all.len() == 1 {
            String::new()
        } else {
            format!(" ({} of {} done)", finished.count(), words::count(all.len(), "run"))
        };
        let next = match (unfinished, failed) {
            (1.., _) => Next::Children,
            (0, false) => Next::Done(Some(Outcome::found(format!("“{title}” has finished{tally}.")))),
            (0, true) => {
                Next::Failed(Some(Problem::new(format!("“{title}” failed{tally}."), "Look at its steps.").into()))
            }
        };
        self.apply(&mut db, next).await?;
        Ok(db.commit().await?)
    }

    pub(super) fn children_params(&self, book: &Book) -> Result<Vec<Args>, Problem> {
        let names = || book.runbook().params.iter().map(|param| param.name.as_str());
        let Some(each) = &self.step.each else {
            return Ok(vec![expression::arguments(self.step, names(), &self.scope)?]);
        };
        let Value::Array(items) = expression::value(each, &self.scope)? else {
            return Err(Problem::new(format!("`{each}` is not a list."), "Correct `each` in the runbook."));
        };
        if items.len() > MAX_ITEMS {
            return Err(Problem::new(format!("`{each}` has over {MAX_ITEMS} items."), "Work on fewer at a time."));
        }
        let (mut scope, mut bytes) = (self.scope.clone(), 0);
        let params = items.into_iter().map(|item| {
            scope.insert("item".into(), item);
            let params = expression::arguments(self.step, names(), &scope)?;
            bytes += serde_json::json!(params).to_string().len();
            let too_large =
                || Problem::new("The runs' parameters come to over 16 MiB.", "Correct `with` in the runbook.");
            (bytes <= MAX_PARAMS_BYTES).then_some(params).ok_or_else(too_large)
        });
        params.collect()
    }
}
