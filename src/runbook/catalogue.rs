use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Action, Runbook, Step, check::check};
use crate::{
    cluster::{Change, Effect, Operation, Probe, Problem, Scheduler},
    error::{Error, Result},
    node, scheduler,
};

#[derive(rust_embed::Embed)]
#[folder = "runbooks"]
struct BuiltIn;

/// Each scheduler's runbooks, by id.
pub struct Catalogue(BTreeMap<&'static str, BTreeMap<String, Runbook>>);

/// A runbook with all that it can start: what a run keeps, so that no upgrade changes it midway.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Book {
    main: String,
    runbooks: BTreeMap<String, Runbook>,
}

impl Catalogue {
    /// The built-in runbooks, and `files` (name and text), which replace any with the same id.
    pub fn with(files: impl IntoIterator<Item = (String, String)>) -> Result<Self, String> {
        let built_in = BuiltIn::iter().filter_map(|name| Some((name.to_string(), BuiltIn::get(&name)?.data)));
        let built_in = built_in.map(|(name, bytes)| (name, String::from_utf8_lossy(&bytes).into_owned()));
        let mut books = Vec::new();
        for (name, text) in built_in.chain(files) {
            books.push((serde_saphyr::from_str::<Runbook>(&text).map_err(|why| format!("{name}: {why}"))?, name));
        }
        let mut catalogue = BTreeMap::new();
        for &scheduler in scheduler::ALL {
            let suits = || books.iter().filter(|(book, _)| book.suits(scheduler.name()));
            let by_id: BTreeMap<_, _> = suits().map(|(book, _)| (book.id.clone(), book.clone())).collect();
            for (book, name) in suits() {
                check(book, scheduler, &by_id).map_err(|why| format!("{name}: {why}"))?;
            }
            catalogue.insert(scheduler.name(), by_id);
        }
        Ok(Self(catalogue))
    }

    /// Those that a person would start.
    pub fn runbooks(&self, scheduler: &str) -> impl Iterator<Item = &Runbook> {
        self.with_parts(scheduler).filter(|runbook| !runbook.part)
    }

    fn with_parts(&self, scheduler: &str) -> impl Iterator<Item = &Runbook> {
        self.0.get(scheduler).into_iter().flat_map(BTreeMap::values)
    }

    pub fn book(&self, scheduler: &str, id: &str) -> Result<Book> {
        let mut runbooks = BTreeMap::new();
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            let runbook = self.0.get(scheduler).and_then(|all| all.get(id)).ok_or(Error::NotFound("runbook"))?;
            if runbooks.insert(id.to_owned(), runbook.clone()).is_none() {
                pending.extend(runbook.steps.iter().filter_map(|step| step.run.as_deref()));
            }
        }
        Ok(Book { main: id.into(), runbooks })
    }

    /// Every runbook once for each scheduler that it suits.
    pub fn books(&self) -> impl Iterator<Item = (&'static dyn Scheduler, Book)> {
        scheduler::ALL.iter().flat_map(move |&scheduler| {
            self.with_parts(scheduler.name())
                .filter_map(move |book| Some((scheduler, self.book(scheduler.name(), &book.id).ok()?)))
        })
    }

    /// The scheduler's own runbook comes before one that suits all.
    pub fn for_kind(&self, scheduler: &str, kind: &str) -> Option<Book> {
        let suited = self.with_parts(scheduler).filter(|runbook| runbook.kinds.iter().any(|own| own == kind));
        let runbook = suited.max_by_key(|runbook| runbook.scheduler.is_some())?;
        self.book(scheduler, &runbook.id).ok()
    }
}

impl Book {
    /// One change, whose arguments are the run's parameters.
    pub fn undoing(operation: &str, title: String) -> Self {
        let step = Step { id: "undo".into(), title: title.clone(), act: Some(operation.into()), ..Step::default() };
        let runbook = Runbook { format: 1, id: "undo".into(), title, steps: vec![step], ..Runbook::default() };
        Self { main: runbook.id.clone(), runbooks: [(runbook.id.clone(), runbook)].into() }
    }

    pub fn runbook(&self) -> &Runbook {
        &self.runbooks[&self.main]
    }

    /// `id` must be named by one of this book's `run` steps.
    pub fn child(&self, id: &str) -> Self {
        Self { main: id.into(), runbooks: self.runbooks.clone() }
    }

    /// It comes from the operation, so a file cannot lower it.
    pub fn effect_of(&self, step: &Step, scheduler: &dyn Scheduler) -> Effect {
        match step.action() {
            Action::Act(name) => change(scheduler, name).map_or(Effect::Destroy, |change| change.effect()),
            Action::Undo(_) => Effect::Change,
            Action::Run(id) => self.child(id).effect(scheduler),
            Action::Probe(_)
            | Action::Ask(_)
            | Action::Wait(_)
            | Action::Draft(_)
            | Action::FollowUp(_)
            | Action::Notify(_)
            | Action::End(_) => Effect::Read,
        }
    }

    pub fn effect(&self, scheduler: &dyn Scheduler) -> Effect {
        self.runbook().steps.iter().map(|step| self.effect_of(step, scheduler)).max().unwrap_or(Effect::Read)
    }
}

pub(super) fn operations(scheduler: &dyn Scheduler) -> impl Iterator<Item = Operation> {
    let tasks = scheduler.tasks().map_or(&[][..], |_| scheduler::common::tasks::OPERATIONS);
    [
        scheduler.operations(),
        scheduler::common::OPERATIONS,
        tasks,
        scheduler::common::reboot::OPERATIONS,
        node::OPERATIONS,
    ]
    .into_iter()
    .flatten()
    .copied()
}

pub fn probe(scheduler: &dyn Scheduler, name: &str) -> Result<&'static dyn Probe, Problem> {
    match operations(scheduler).find(|operation| operation.name() == name) {
        Some(Operation::Probe(probe)) => Ok(probe),
        _ => Err(missing(scheduler, name)),
    }
}

pub fn change(scheduler: &dyn Scheduler, name: &str) -> Result<&'static dyn Change, Problem> {
    match operations(scheduler).find(|operation| operation.name() == name) {
        Some(Operation::Change(change)) => Ok(change),
        _ => Err(missing(scheduler, name)),
    }
}

fn missing(scheduler: &dyn Scheduler, name: &str) -> Problem {
    let what = format!("{} has no operation `{name}`.", scheduler.title());
    Problem::new(what, "The cluster's scheduler may have changed since the run began. Abandon the run.")
}
