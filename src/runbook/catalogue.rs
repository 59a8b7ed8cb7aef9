use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Action, LeftOut, Runbook, Source, Step, Warning,
    format::After,
    shelving::{Shelves, shelve},
};
use crate::{
    cluster::{Change, Effect, Operation, Probe, Problem, Scheduler, Vouched},
    error::{Error, Result},
    node, scheduler,
};

/// Each scheduler's runbooks, and the site's files that could not be used.
pub struct Catalogue {
    pub(super) shelves: Shelves,
    pub(super) left_out: Vec<LeftOut>,
    pub(super) warnings: Vec<Warning>,
}

/// A runbook with all that it can start: what a run keeps, so that no upgrade changes it midway.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Book {
    main: String,
    runbooks: BTreeMap<String, Runbook>,
}

impl Catalogue {
    /// The built-in runbooks, and `files` (name and text), which replace any with the same id.
    pub fn with(files: impl IntoIterator<Item = (String, String)>) -> Result<Self, String> {
        let sources = files.into_iter().map(|(name, text)| Source { name, text: Ok(text) });
        let catalogue = shelve(sources.collect(), |_| Ok(()))?;
        catalogue.left_out.first().map(LeftOut::to_string).map_or(Ok(catalogue), Err)
    }

    /// As `with`, but each file is tried in another process first, and a bad one is only left out.
    pub fn from_sources(sources: Vec<Source>) -> Result<Self, String> {
        shelve(sources, super::trial::apart)
    }

    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Those that a person would start.
    pub fn runbooks(&self, scheduler: &str) -> impl Iterator<Item = &Runbook> {
        self.with_parts(scheduler).filter(|runbook| !runbook.part)
    }

    fn with_parts(&self, scheduler: &str) -> impl Iterator<Item = &Runbook> {
        self.shelves.get(scheduler).into_iter().flat_map(BTreeMap::values)
    }

    pub fn book(&self, scheduler: &str, id: &str) -> Result<Book> {
        let mut runbooks = BTreeMap::new();
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            let runbook = self.shelves.get(scheduler).and_then(|all| all.get(id)).ok_or(Error::NotFound("runbook"))?;
            if runbooks.insert(id.to_owned(), runbook.clone()).is_none() {
                pending.extend(runbook.steps.iter().filter_map(|step| step.run.as_deref()));
            }
        }
        Ok(Book { main: id.into(), runbooks })
    }

    /// Puts the site's runbooks that `params` name in the place of the book's hooks.
    pub fn with_hooks(
        &self,
        mut book: Book,
        scheduler: &str,
        params: &crate::cluster::Args,
        vouched: &Vouched,
    ) -> Result<Book> {
        for (param, hook) in book.runbook().hooks.clone() {
            let Some(id) = params.list(&param).ok().and_then(|ids| ids.into_iter().next()) else { continue };
            let refused = |why: &str| Error::invalid(format!("`{}` {why}.", crate::cluster::words::shorten(&id, 60)));
            let own = self
                .with_parts(scheduler)
                .find(|own| own.id.eq_ignore_ascii_case(id.trim()) && own.site_file.is_some());
            let own = own.ok_or_else(|| refused("is none of the site's runbooks"))?;
            if own.params.iter().any(|param| !param.optional && !param.kind.names_nodes()) {
                return Err(refused("needs more than a node"));
            }
            if own.steps.iter().any(|step| step.script.is_none() && step.probe.is_none() && step.wait.is_none()) {
                return Err(refused("has steps other than scripts, probes and waits"));
            }
            if own.steps.iter().any(|step| step.is_judged(vouched)) {
                return Err(refused(
                    "has a script without a `check` that is approved as `read`, so a person would have to judge each node",
                ));
            }
            book.runbooks.insert(hook.clone(), Runbook { id: hook, ..own.clone() });
        }
        Ok(book)
    }

    /// Every runbook once for each scheduler that it suits.
    pub fn books(&self) -> impl Iterator<Item = (&'static dyn Scheduler, Book)> {
        scheduler::ALL.iter().flat_map(move |&scheduler| {
            self.with_parts(scheduler.name())
                .filter_map(move |book| Some((scheduler, self.book(scheduler.name(), &book.id).ok()?)))
        })
    }

    pub fn for_kind(&self, scheduler: &str, kind: &str) -> Option<Book> {
        self.book(scheduler, &self.for_finding(scheduler, kind, "")?.id).ok()
    }

    pub fn after_abandoning(&self, scheduler: &str, id: &str) -> Vec<Book> {
        self.after(scheduler, |after| after.abandoning.iter().any(|own| own == id))
    }

    pub fn after_undoing(&self, scheduler: &str, kind: &str) -> Vec<Book> {
        self.after(scheduler, |after| after.undoing.iter().any(|own| own.kind() == kind))
    }

    fn after(&self, scheduler: &str, fits: impl Fn(&After) -> bool) -> Vec<Book> {
        let fitting = self.with_parts(scheduler).filter(|runbook| runbook.after.as_ref().is_some_and(&fits));
        fitting.filter_map(|runbook| self.book(scheduler, &runbook.id).ok()).collect()
    }

    /// One that names the drain reason comes first, then the site's, then the scheduler's own, then the first by id.
    pub fn for_finding(&self, scheduler: &str, kind: &str, reason: &str) -> Option<&Runbook> {
        let fits = |runbook: &&Runbook| {
            runbook.kinds.iter().any(|own| own == kind)
                && runbook.reason_pattern().is_none_or(|pattern| pattern.is_ok_and(|pattern| pattern.is_match(reason)))
        };
        let rank =
            |runbook: &&Runbook| (runbook.reason.is_none(), runbook.site_file.is_none(), runbook.scheduler.is_none());
        self.with_parts(scheduler).filter(fits).min_by_key(rank)
    }
}

impl Book {
    /// One change, whose arguments are the run's parameters.
    pub fn undoing(operation: &str, title: String) -> Self {
        let step = Step { id: "undo".into(), title: title.clone(), act: Some(operation.into()), ..Step::default() };
        let runbook = Runbook { format: 1, id: "undo".into(), title, steps: vec![step], ..Runbook::default() };
        Self { main: runbook.id.clone(), runbooks: [(runbook.id.clone(), runbook)].into() }
    }

    /// The same, with a last step that runs `next`.
    pub fn then(mut self, next: Self) -> Self {
        let mut main = self.runbook().clone();
        let (id, title) = (format!("after_{}", main.steps.len()), next.runbook().title.clone());
        main.steps.push(Step { id, title, run: Some(next.main), ..Step::default() });
        self.runbooks.extend(next.runbooks);
        self.runbooks.insert(self.main.clone(), main);
        self
    }

    pub fn runbook(&self) -> &Runbook {
        &self.runbooks[&self.main]
    }

    /// The scripts of the site's runbooks that stand in for its hooks.
    pub fn hook_scripts(&self) -> impl Iterator<Item = &super::Script> {
        let hooks = self.runbook().hooks.values().filter_map(|hook| self.runbooks.get(hook));
        hooks.flat_map(|hook| &hook.steps).filter_map(|step| step.script.as_ref())
    }

    /// `id` must be named by one of this book's `run` steps.
    pub fn child(&self, id: &str) -> Self {
        Self { main: id.into(), runbooks: self.runbooks.clone() }
    }

    /// It comes from the operation or the configuration, so a file cannot lower it.
    pub fn effect_of(&self, step: &Step, scheduler: &dyn Scheduler, vouched: &Vouched) -> Effect {
        match step.action() {
            Action::Act(name) => change(scheduler, name).map_or(Effect::Destroy, |change| change.effect()),
            Action::Script(script) => script.effect(vouched),
            Action::Undo(_) => Effect::Change,
            Action::Run(id) => self.worst_of(&self.runbooks[id], scheduler, vouched),
            Action::Probe(_)
            | Action::Ask(_)
            | Action::Wait(_)
            | Action::Draft(_)
            | Action::FollowUp(_)
            | Action::Notify(_)
            | Action::End(_) => Effect::Read,
        }
    }

    pub fn effect(&self, scheduler: &dyn Scheduler, vouched: &Vouched) -> Effect {
        self.worst_of(self.runbook(), scheduler, vouched)
    }

    fn worst_of(&self, runbook: &Runbook, scheduler: &dyn Scheduler, vouched: &Vouched) -> Effect {
        runbook.steps.iter().map(|step| self.effect_of(step, scheduler, vouched)).max().unwrap_or(Effect::Read)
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
