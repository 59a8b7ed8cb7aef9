//! The checks on a person's answer to a question.

use std::collections::HashSet;

use chrono::{NaiveDate, Utc};
use serde::Deserialize;
use sqlx::PgConnection;

use super::{Question, Run, StepRecord, StepStatus, line::Line, watch::Watch};
use crate::{
    auth::Actor,
    cluster::{Outcome, hostlist, words},
    error::{Error, Result},
    fleet::Cluster,
    gate::Advance,
    incident::{Cause, Incident},
    input,
    runbook::{Ask, Choice, expression, results::Answered},
};

#[derive(Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[schemars(rename = "Answer")]
pub struct Decision {
    pub choice: String,
    /// Those of the question's `subjects` that it is for. Without it, all of them.
    pub subjects: Option<Vec<String>>,
    pub selected: Vec<String>,
    pub note: String,
    /// A date, for a choice that has `until`.
    pub until: Option<String>,
    #[serde(flatten)]
    pub cause: Cause,
}

/// The question as the person saw it, and as it is now.
struct Versions {
    seen: Question,
    now: Question,
}

/// The present question's subjects, separated by what the answer makes of them.
#[derive(Debug, Default, PartialEq)]
struct Ticks {
    ticked: Vec<String>,
    unticked: Vec<String>,
    unseen: Vec<String>,
}

impl Versions {
    fn choice<'a>(&self, ask: &'a Ask, typed: &str, scope: &expression::Scope) -> Result<Option<&'a Choice>> {
        let offered = self.now.choices(ask);
        let mut known = offered.iter().copied().chain(self.seen.choices(ask));
        match known.find(|choice| choice.id.eq_ignore_ascii_case(typed.trim())) {
            Some(choice) if expression::holds(choice.when.as_deref(), scope) == Ok(true) => Ok(Some(choice)),
            Some(_) => {
                let grounds = self.now.recommendation.as_ref().map_or("", |advice| &advice.grounds);
                let refusal =
                    format!("The facts have changed, and that choice no longer fits. Choose again. {grounds}");
                Err(Error::conflict(refusal.trim_end()))
            }
            None if offered.is_empty() => Ok(None),
            None => {
                let ids: Vec<_> = offered.iter().map(|choice| choice.id.as_str()).collect();
                Err(Error::invalid(format!("Choose what to do: {}.", ids.join(", "))))
            }
        }
    }

    /// A row that has gone since may stay selected. The plan then says that it is left out.
    fn check_rows(&self, ask: &Ask, choice: Option<&Choice>, selected: &[String]) -> Result<()> {
        let keys: HashSet<_> = self.seen.row_keys().chain(self.now.row_keys()).collect();
        if !selected.iter().all(|key| keys.contains(key)) {
            return Err(Error::invalid("Only rows of the table can be selected."));
        }
        match (choice.map(|choice| choice.rows), selected.is_empty()) {
            (Some(true), true) => Err(Error::invalid("That choice acts on the selected rows. Select at least one.")),
            (Some(false), false) if !ask.preselect => {
                Err(Error::invalid("That choice acts on no rows. Clear the selection, or choose another."))
            }
            _ => Ok(()),
        }
    }

    fn ticks(&self, typed: Option<&[String]>) -> Result<Ticks> {
        let [seen, now] = [&self.seen, &self.now].map(|question| HashSet::<_>::from_iter(&question.subjects));
        if now.is_empty() && !seen.is_empty() {
            return Err(Error::conflict("The question has changed since you saw it. Read it, and answer again."));
        }
        let meant = typed.map_or(seen.clone(), HashSet::from_iter);
        if let Some(stray) = meant.iter().find(|name| !seen.contains(*name) && !now.contains(*name)) {
            return Err(Error::invalid(format!("This question is not about {}.", words::shorten(stray, 80))));
        }
        let mut ticks = Ticks::default();
        for name in &self.now.subjects {
            match (meant.contains(name), seen.contains(name)) {
                (true, _) => ticks.ticked.push(name.clone()),
                (false, true) => ticks.unticked.push(name.clone()),
                (false, false) => ticks.unseen.push(name.clone()),
            }
        }
        match (ticks.ticked.is_empty() && !now.is_empty(), meant.is_empty()) {
            (false, _) => Ok(ticks),
            (true, true) => Err(Error::invalid("Tick at least one node or job.")),
            (true, false) => Err(Error::conflict(
                "Those that you answered for have recovered, and the question is about others. Read it, and answer again.",
            )),
        }
    }
}

/// `record` is the question that waits, and `answered` the version of it that the person had.
pub(super) async fn accept(
    db: &mut PgConnection,
    cluster: &Cluster,
    incident: &mut Incident,
    (run, record, answered): (&Run, &StepRecord, &StepRecord),
    by: &Actor,
    answer: &Decision,
) -> Result<()> {
    let step = run.current_step();
    let (step, ask) =
        step.and_then(|step| Some((step, step.ask.as_ref()?))).ok_or(Error::conflict("This step asks nothing."))?;
    let records = run.steps(db).await?;
    let now = Question::waiting(run, record, &records);
    let versions =
        Versions { seen: if answered.id == record.id { now.clone() } else { Question::stored(answered) }, now };
    let choice = versions.choice(ask, &answer.choice, &run.scope(&records))?;
    versions.check_rows(ask, choice, &answer.selected)?;
    let ticks = versions.ticks(answer.subjects.as_deref())?;
    let until = answer.until.as_deref().filter(|_| choice.is_some_and(|choice| choice.until));
    let until = until.filter(|_| !versions.now.recovered).map(last_day).transpose()?;
    let note = input::optional_text("note", &answer.note)?;
    if ask.cause {
        let recommended = versions.now.recommendation.as_ref().and_then(|advice| advice.category);
        let category = incident.cause_category.or(recommended).map(|category| category.to_string());
        let (cause, typed) = (incident.cause.clone(), answer.cause.clone());
        let typed = Cause { cause: typed.cause.or(cause), category: typed.category.or(category), ..typed };
        incident.record_cause(db, by, &typed).await?;
    }

    let is_narrowed = ticks.ticked.len() < versions.now.subjects.len();
    let run = &if is_narrowed { run.with_subjects(&ticks.ticked) } else { run.clone() };
    let mut parts = Vec::from_iter(choice.map(|choice| choice.label.clone()));
    if let Some(choice) = choice.filter(|choice| choice.advance) {
        let scripts =
            Vec::from_iter(run.book.hook_scripts().map(|script| cluster.settings.vouched.script(&script.text).sha256));
        // A script that nobody has vouched for needs a cause, and the reason for planned work is one.
        if let Some(reason) = run.params.list("reason").ok().filter(|_| !scripts.is_empty() && incident.cause.is_none())
        {
            incident.record_cause(db, by, &Cause { cause: reason.into_iter().next(), ..Cause::default() }).await?;
        }
        run.set_advance(
            db,
            Some(Advance::new(&by.name, cluster, run.nodes()).with_scripts(scripts).only_for(choice.only.clone())),
        )
        .await?;
        if choice.only.is_empty() {
            parts =
                vec![format!("Confirmed in advance for {}, as far as no job is lost.", hostlist::fold(run.nodes()))];
        }
    }
    parts.extend(is_narrowed.then(|| format!("Only for {}.", words::shorten(&hostlist::fold(&ticks.ticked), 500))));
    parts.extend(until.map(|day| format!("Until {day}.")));
    parts.extend(selection(&versions.now, &answer.selected).filter(|_| choice.is_none_or(|choice| choice.rows)));
    parts.extend(note.clone());
    let results = Answered {
        choice: choice.map(|choice| choice.id.as_str()),
        selected: &answer.selected,
        unticked: &ticks.unticked,
        suggested_cause: incident.cause.as_deref().filter(|cause| versions.seen.suggests(cause)),
        note,
        fault: incident.fault,
    };
    let outcome = Outcome::found(if parts.is_empty() { "Done.".into() } else { parts.join(" ") }).giving(results);

    // A step that is still running has its answer, and waits for the reading of the ticked ones.
    let status = if is_narrowed { StepStatus::Running } else { StepStatus::Done };
    record.set(db, status, Some(&outcome), Some(&by.name)).await?;
    run.tell(db, &by.name, format!("{}: {}", step.title, outcome.summary)).await?;
    let covered = if versions.now.subjects.is_empty() { run.subjects() } else { ticks.ticked };
    let is_about_the_trouble = run.leads() || run.runbook().kinds.contains(&incident.kind);
    if until.is_some() || (is_about_the_trouble && !versions.now.subjects.is_empty()) {
        Line::note_answer(db, incident, run, (&covered, &ticks.unseen), until, by).await?;
    }
    Watch::new(run.id, None).store(db).await?;
    run.store_params(db).await?;
    let woken = if is_narrowed { run.wake(db).await } else { run.go_on(db).await };
    Ok(woken?)
}

fn last_day(typed: &str) -> Result<NaiveDate> {
    if typed.trim().is_empty() {
        return Err(Error::invalid("Say until when it is to stay as it is."));
    }
    let day = input::date(typed)?;
    (day >= Utc::now().date_naive()).then_some(day).ok_or(Error::invalid("That day has passed. Say until when."))
}

fn selection(question: &Question, selected: &[String]) -> Option<String> {
    let rows = question.rows.iter().flat_map(|table| &table.rows);
    let rows: std::collections::HashMap<_, _> = rows.filter_map(|row| Some((row.key.as_ref()?, &row.cells))).collect();
    let name = |key: &String| rows.get(key).map_or(key.clone(), |cells| cells[..2.min(cells.len())].join(" "));
    let names: Vec<_> = selected.iter().map(name).collect();
    (!names.is_empty()).then(|| format!("Selected: {}.", words::shorten(&names.join(", "), 500)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Vec<String> {
        text.split_whitespace().map(Into::into).collect()
    }

    fn ticks(seen: &str, now: &str, typed: Option<&str>) -> Result<[String; 3]> {
        let about = |subjects: &str| serde_json::from_value(serde_json::json!({"subjects": names(subjects)})).unwrap();
        let ticks = Versions { seen: about(seen), now: about(now) }.ticks(typed.map(names).as_deref())?;
        Ok([ticks.ticked, ticks.unticked, ticks.unseen].map(|list| list.join(" ")))
    }

    #[test]
    fn an_answer_covers_only_those_that_were_seen_and_are_still_in_trouble() {
        assert_eq!(ticks("a b", "a b", None).unwrap(), ["a b", "", ""]);
        assert_eq!(ticks("a b", "b c", None).unwrap(), ["b", "", "c"]);
        assert_eq!(ticks("a b", "a b c", Some("a")).unwrap(), ["a", "b", "c"]);
        assert_eq!(ticks("", "", None).unwrap(), ["", "", ""]);
        assert!(matches!(ticks("a", "", None), Err(Error::Conflict(_))));
        assert!(matches!(ticks("a", "b", None), Err(Error::Conflict(_))));
        assert!(matches!(ticks("a", "a", Some("")), Err(Error::Invalid(_))));
        assert!(matches!(ticks("a", "a", Some("a z")), Err(Error::Invalid(_))));
    }
}
