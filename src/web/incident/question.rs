//! The form of a question.

use std::collections::{HashMap, HashSet};

use crate::{
    cluster::{Block, Row, Table, words},
    engine::{Question, Run, StepRecord, Watch},
    incident::{Category, Incident},
    runbook::{Ask, Choice},
    web::page::Page,
};

pub struct QuestionForm {
    pub ask: Ask,
    pub choices: Vec<Choice>,
    pub question: Question,
    /// A row for each node or job, if there are several to tick.
    pub ticks: Option<Table>,
    pub is_outdated: bool,
    pub is_reading: bool,
    /// What this person has entered: into a form that was refused, or before a fresh look.
    entered: Option<HashMap<String, Vec<String>>>,
    unticked: HashSet<String>,
}

impl QuestionForm {
    pub fn of(page: &Page, run: &Run, ask: &Ask, records: &[StepRecord], record: &StepRecord, watch: &Watch) -> Self {
        let question = Question::shown(run, record, records, watch);
        let refused = page.rejected.as_ref().filter(|rejected| ["answer", "look-again"].contains(&&*rejected.form));
        let unsent = page.actor.as_ref().and_then(|actor| watch.unsent(&actor.name));
        let fields = refused.map(|refused| entered(&refused.fields)).or(unsent.map(|unsent| unsent.fields.clone()));
        let entered = fields.map(|fields| {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            fields.into_iter().for_each(|(name, value)| by_name.entry(name).or_default().push(value));
            by_name
        });
        let unticked: HashSet<_> = entered.iter().flat_map(|all| all.get("unticked")).flatten().cloned().collect();
        let has_ticks = question.subjects.len() > 1 || question.subjects.iter().any(|name| unticked.contains(name));
        Self {
            ask: ask.clone(),
            choices: question.choices(ask).into_iter().cloned().collect(),
            ticks: has_ticks.then(|| ticks(&question.subjects, records)),
            is_outdated: watch.is_outdated() && question.read_at.is_some(),
            is_reading: run.is_due(record),
            unticked,
            entered,
            question,
        }
    }

    fn all(&self, field: &str) -> &[String] {
        self.entered.as_ref().and_then(|entered| entered.get(field)).map_or(&[], Vec::as_slice)
    }

    pub fn value(&self, field: &str, usual: impl ToString) -> String {
        self.all(field).first().cloned().unwrap_or_else(|| usual.to_string())
    }

    /// The id of the choice that the facts support, or nothing.
    pub fn recommended(&self) -> &str {
        self.question.recommendation.as_ref().and_then(|advice| advice.choice.as_deref()).unwrap_or_default()
    }

    pub fn recommended_label(&self) -> Option<&str> {
        self.choices.iter().find(|choice| choice.id == self.recommended()).map(|choice| choice.label.as_str())
    }

    pub fn category(&self, incident: &Incident) -> Category {
        let recommended = self.question.recommendation.as_ref().and_then(|advice| advice.category);
        incident.cause_category.or(recommended).unwrap_or(Category::Other)
    }

    pub fn is_ticked(&self, subject: &str) -> bool {
        !self.unticked.contains(subject)
    }

    pub fn is_selected(&self, row: &Row) -> bool {
        match self.entered {
            Some(_) => row.key.as_ref().is_some_and(|key| self.all("selected").contains(key)),
            None => self.ask.preselect && row.marked,
        }
    }

    pub fn asks_until(&self) -> bool {
        !self.question.recovered && self.choices.iter().any(|choice| choice.until)
    }
}

/// What a person has made of the form. A field that is still as it was prefilled is left out, so that it follows the facts.
pub fn entered(fields: &[(String, String)]) -> Vec<(String, String)> {
    let all = |wanted: &str| Vec::from_iter(fields.iter().filter(|(name, _)| name == wanted).map(|(_, value)| value));
    let is_own = |(name, value): &&(String, String)| match name.as_str() {
        "choice" | "cause" | "category" | "fault" => all(&format!("usual_{name}")) != [value],
        other => ["selected", "note", "until"].contains(&other),
    };
    let ticked = HashSet::<_>::from_iter(all("subjects").into_iter().map(String::as_str));
    let unticked = all("shown").into_iter().flat_map(|shown| shown.split(' ')).filter(|name| !ticked.contains(name));
    let own = fields.iter().filter(is_own).map(|(name, value)| (name.as_str(), value.as_str()));
    let own = own.chain(unticked.map(|name| ("unticked", name)));
    own.map(|(name, value)| (name.into(), words::text(value.as_bytes()))).collect()
}

/// Borrows the rows of the first table that has one for each.
fn ticks(subjects: &[String], records: &[StepRecord]) -> Table {
    let wanted = HashSet::<_>::from_iter(subjects);
    let own = records.iter().flat_map(|record| record.outcome().blocks).find_map(|block| {
        let Block::Table(mut table) = block else { return None };
        table.rows.retain(|row| row.key.as_ref().is_some_and(|key| wanted.contains(key)));
        (table.rows.len() == subjects.len()).then_some(table)
    });
    own.unwrap_or_else(|| Table::new("", &["Name"], subjects.iter().map(|name| Row::new([name.clone()]).keyed(name))))
}
