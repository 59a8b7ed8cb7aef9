//! The question of an `ask` step, as it is stored while it waits.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use sqlx::PgConnection;

use super::{Run, StepRecord, StepStatus, Watch, tick::Tick};
use crate::{
    cluster::{Block, EntryId, IncidentId, Outcome, Problem, Row, Table, Time, words},
    incident::Category,
    runbook::{
        Ask, Choice,
        expression::{self, Scope},
    },
};

/// Fixes what is on offer, so that an answer is checked against what was shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    choices: Vec<String>,
    /// The nodes or jobs that have a tick each.
    pub subjects: Vec<String>,
    /// The sweep finds the trouble on none of them any more.
    pub recovered: bool,
    pub recommendation: Option<Recommendation>,
    /// When the oldest of the reads before it began. Absent if it cannot be read again.
    #[serde(skip)]
    pub read_at: Option<Time>,
    /// Why the latest try to read again has failed. The facts are then those of `read_at`.
    pub problem: Option<Problem>,
    /// The hash of the cause that its form suggested.
    suggested: Option<String>,
    #[serde(skip)]
    pub rows: Option<Table>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Recommendation {
    /// Absent where the facts support no choice.
    pub choice: Option<String>,
    pub grounds: String,
    pub category: Option<Category>,
}

impl Question {
    /// `earlier` are the run's steps so far.
    pub(super) fn waiting(run: &Run, record: &StepRecord, earlier: &[StepRecord]) -> Self {
        let has_ticks = run.parent_step_id.is_none() && run.rereadable_from(earlier, record.position) == Some(0);
        Self { subjects: if has_ticks { run.subjects() } else { Vec::new() }, ..Self::stored(record) }
    }

    /// The label of the choice that is recommended, if the run waits at a question.
    pub async fn recommended_in(
        db: &mut sqlx::PgConnection,
        run: crate::cluster::RunId,
    ) -> crate::error::Result<Option<String>> {
        let run = Run::get(db, run).await?;
        let Some(ask) = run.current_step().and_then(|step| step.ask.as_ref()) else { return Ok(None) };
        let (records, watch) = (run.steps(db).await?, Watch::of(db, run.id).await?);
        let advice = records.last().and_then(|last| Self::shown(&run, last, &records, &watch).recommendation?.choice);
        Ok(ask.choose.iter().find(|choice| Some(&choice.id) == advice.as_ref()).map(|choice| choice.label.clone()))
    }

    /// As `waiting`, for people to see.
    pub fn shown(run: &Run, record: &StepRecord, earlier: &[StepRecord], watch: &Watch) -> Self {
        let mut question = Self::waiting(run, record, earlier);
        // Facts that are known to be out of date support no choice.
        question.recommendation.take_if(|_| question.recovered || watch.is_outdated());
        let first_read = run.rereadable_from(earlier, record.position);
        question.read_at = earlier.iter().find(|read| Some(read.position) == first_read).map(|read| read.started_at);
        question
    }

    pub(super) fn stored(record: &StepRecord) -> Self {
        let Outcome { data, mut blocks, .. } = record.outcome();
        let rows = blocks.pop().and_then(|block| if let Block::Table(table) = block { Some(table) } else { None });
        Self { rows, ..serde_json::from_value(Value::Object(data)).unwrap_or_default() }
    }

    pub fn choices<'a>(&self, ask: &'a Ask) -> Vec<&'a Choice> {
        ask.choose.iter().filter(|choice| self.choices.contains(&choice.id)).collect()
    }

    pub fn row_keys(&self) -> impl Iterator<Item = &String> {
        self.rows.iter().flat_map(|table| &table.rows).flat_map(|row| &row.key)
    }

    pub(super) fn suggests(&self, cause: &str) -> bool {
        self.suggested.as_deref() == Some(&fingerprint(cause))
    }

    pub(super) fn unread(self, problem: Problem) -> Self {
        Self { problem: Some(problem), recommendation: None, ..self }
    }

    /// What an answer to a replaced version is checked against. It keeps no text that a purge would have to reach.
    pub(super) fn outline(&self) -> Self {
        let rows = Table::new("", &[], self.row_keys().map(|key| Row::default().keyed(key)));
        Self { rows: Some(rows), recommendation: None, problem: None, ..self.clone() }
    }

    pub(super) fn outcome(&self) -> Outcome {
        let data = json!(self).as_object().cloned().unwrap_or_default();
        Outcome { data, blocks: Vec::from_iter(self.rows.clone().map(Block::Table)), ..Outcome::found("") }
    }
}

/// A question holds copies of what was read. After a purge it keeps only its outline, and is read again if it waits.
pub async fn purge_questions(db: &mut PgConnection, incident: IncidentId, entry: EntryId) -> sqlx::Result<()> {
    for run in Run::of_incident(db, incident).await? {
        let records = run.steps(db).await?;
        let is_open = |last: &&StepRecord| matches!(last.status, StepStatus::Waiting | StepStatus::Abandoned);
        let asks = |last: &&StepRecord| run.runbook().steps[last.position as usize].ask.is_some();
        let Some(last) = records.last().filter(is_open).filter(asks) else { continue };
        if !records.iter().any(|record| record.outcome().evidence.contains(&entry)) {
            continue;
        }
        let problem = Problem::new("Its evidence was purged.", "Look again, or abandon the run.");
        last.replace_outcome(db, &Question::stored(last).outline().unread(problem).outcome()).await?;
        if last.status == StepStatus::Waiting && run.rereadable_from(&records, last.position).is_some() {
            run.wake_by(db, last.now).await?;
        }
    }
    Ok(())
}

/// A browser changes the line ends of a text that it sends back.
fn fingerprint(cause: &str) -> String {
    words::sha256(String::from_iter(cause.split_whitespace()).as_bytes())
}

impl Tick<'_> {
    pub(super) fn question(&self, ask: &Ask, suggested_cause: Option<&str>) -> Result<Question, Problem> {
        let steps = &self.run.runbook().steps;
        let is_source = |record: &&StepRecord| Some(&steps[record.position as usize].id) == ask.select.as_ref();
        let mut blocks = self.earlier.iter().find(is_source).into_iter().flat_map(|record| record.outcome().blocks);
        let rows = blocks.find_map(|block| match block {
            Block::Table(table) if table.rows.iter().any(|row| row.key.is_some()) => Some(table),
            _ => None,
        });
        let mut choices = Vec::new();
        for choice in &ask.choose {
            if (rows.is_some() || !choice.rows) && expression::holds(choice.when.as_deref(), &self.scope)? {
                choices.push(choice.id.clone());
            }
        }
        Ok(Question {
            recommendation: recommend(ask, &choices, &self.scope),
            suggested: suggested_cause.map(fingerprint),
            choices,
            rows,
            ..Question::default()
        })
    }
}

/// The first rule that holds speaks. One that cannot be evaluated ends the search, because the later ones count on
/// its not holding.
fn recommend(ask: &Ask, offered: &[String], scope: &Scope) -> Option<Recommendation> {
    for rule in &ask.recommend {
        if expression::holds(rule.when.as_deref(), scope).ok()? {
            return Some(Recommendation {
                choice: rule.choice.clone().filter(|choice| offered.contains(choice)),
                grounds: words::shorten(&expression::render(&rule.grounds, scope).ok()?, 1000),
                category: rule.category,
            });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runbook::Catalogue;

    /// `facts` replace results of a healthy node's.
    fn advice(runbook: &str, facts: Value) -> Option<Recommendation> {
        let mut scope = json!({
            "params": {"nodes": ["n1"]},
            "state": {"ok": true, "kind": "drained", "in_service": false, "silent": [], "unresumable": [], "summary": ""},
            "daemon": {"ok": true, "alive": true, "summary": ""},
            "settings": {"ok": true, "agrees": true, "summary": ""},
            "vitals": {"ok": true, "summary": ""},
            "health": {"ok": true, "action": "none", "gpu_resets": [], "to_reboot": [], "unfit": [], "summary": "", "advice": ""},
            "reason": {"ok": false},
            "check": {"ok": false},
            "memory": {"ok": true, "proposals": [], "lost_hardware": false, "summary": ""},
            "ladder": {"ok": true, "passing": ["n1"], "without_slurmd": [], "without_munge": [], "summary": ""},
        });
        for (step, results) in facts.as_object().unwrap() {
            results.as_object().unwrap().iter().for_each(|(name, value)| scope[step][name] = value.clone());
        }
        let book = Catalogue::with([]).unwrap().book("slurm", runbook).unwrap();
        let ask = book.runbook().steps.iter().find_map(|step| step.ask.as_ref()).unwrap();
        let offered: Vec<_> = ask.choose.iter().map(|choice| choice.id.clone()).collect();
        recommend(ask, &offered, scope.as_object().unwrap())
    }

    #[test]
    fn resume_is_recommended_only_for_a_node_that_is_known_to_be_fit() {
        let choice = |runbook, facts| advice(runbook, facts).unwrap().choice;
        for runbook in ["undrain", "low-memory", "not-responding", "out-of-service"] {
            assert_eq!(choice(runbook, json!({})).as_deref(), Some("resume"), "{runbook}");
            let off = json!({"daemon": {"ok": false}, "vitals": {"ok": false}, "ladder": {"passing": []}});
            for unfit in [off, json!({"state": {"unresumable": ["n1"]}}), json!({"state": {"ok": false}})] {
                assert_eq!(choice(runbook, unfit.clone()), None, "{runbook}: {unfit}");
            }
        }
        for runbook in ["undrain", "out-of-service"] {
            assert_eq!(choice(runbook, json!({"health": {"ok": false}})), None, "{runbook}");
            assert_eq!(choice(runbook, json!({"health": {"action": "repair"}})).as_deref(), Some("leave"), "{runbook}");
        }
        let dead = json!({"daemon": {"alive": false}, "ladder": {"passing": [], "without_slurmd": ["n1"]}});
        let chosen = ["undrain", "low-memory", "not-responding"].map(|runbook| choice(runbook, dead.clone()));
        assert_eq!(chosen, [None, None, Some("restart".into())]);
    }

    #[test]
    fn a_lost_module_is_hardware_and_a_tight_value_is_configuration() {
        for (lost, category) in [(true, Category::Hardware), (false, Category::Configuration)] {
            let facts = json!({"memory": {"proposals": [{"node": "n1"}], "lost_hardware": lost}});
            let advice = advice("low-memory", facts).unwrap();
            assert_eq!((advice.choice.as_deref(), advice.category), (Some("override"), Some(category)));
        }
    }

    #[test]
    fn a_rule_that_cannot_be_evaluated_lets_no_later_one_speak() {
        let rules = json!([{"when": "jobs.empty", "grounds": "a"}, {"choice": "go", "grounds": "b"}]);
        let ask: Ask = serde_json::from_value(json!({"recommend": rules})).unwrap();
        let choice = |jobs: Value, offered: &str| {
            recommend(&ask, &[offered.into()], json!({"jobs": jobs}).as_object().unwrap()).map(|advice| advice.choice)
        };
        assert_eq!(choice(json!({"empty": false}), "go"), Some(Some("go".into())));
        assert_eq!(choice(json!({"empty": false}), "stay"), Some(None));
        assert_eq!(choice(json!({}), "go"), None);
    }
}
