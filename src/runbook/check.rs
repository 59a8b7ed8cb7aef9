//! Everything that can be known to be wrong with a runbook before it runs.

use std::collections::BTreeMap;

use super::{Action, Runbook, Step, catalogue, expression};
use crate::cluster::{Operation, Scheduler, words};

const FORMAT: u32 = 1;
const RESERVED: [&str; 4] = ["params", "result", "item", "incident"];

/// `others` are the runbooks that this scheduler has.
pub fn check(book: &Runbook, scheduler: &dyn Scheduler, others: &BTreeMap<String, Runbook>) -> Result<(), String> {
    if book.format != FORMAT {
        return Err(format!("this release reads format {FORMAT}, not {}", book.format));
    }
    if book.steps.is_empty() {
        return Err("it has no steps".into());
    }
    for (position, step) in book.steps.iter().enumerate() {
        let place = StepInBook { book, step, earlier: &book.steps[..position], scheduler, others };
        place.check().map_err(|why| format!("step `{}`: {why}", step.id))?;
    }
    no_recursion(book, others, &mut Vec::new())
}

fn no_recursion<'a>(
    book: &'a Runbook,
    others: &'a BTreeMap<String, Runbook>,
    path: &mut Vec<&'a str>,
) -> Result<(), String> {
    if path.contains(&book.id.as_str()) {
        return Err(format!("it runs itself: {} → {}", path.join(" → "), book.id));
    }
    path.push(&book.id);
    for child in book.steps.iter().filter_map(|step| others.get(step.run.as_ref()?)) {
        no_recursion(child, others, path)?;
    }
    path.pop();
    Ok(())
}

struct StepInBook<'a> {
    book: &'a Runbook,
    step: &'a Step,
    earlier: &'a [Step],
    scheduler: &'a dyn Scheduler,
    others: &'a BTreeMap<String, Runbook>,
}

impl StepInBook<'_> {
    fn check(&self) -> Result<(), String> {
        let step = self.step;
        let plain = step.id.starts_with(|c: char| c.is_ascii_lowercase())
            && step.id.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        if !plain || RESERVED.contains(&step.id.as_str()) || self.earlier_step(&step.id).is_ok() {
            return Err(format!("an id is a unique word in lower case, and none of {}", RESERVED.join(", ")));
        }
        if step.actions().count() != 1 {
            return Err(
                "it needs exactly one of probe, ask, wait, act, undo, run, draft, follow_up, notify and end".into()
            );
        }
        if (step.each.is_some() && step.run.is_none()) || (step.at_once.is_some() && step.each.is_none()) {
            return Err("`each` goes with `run`, and `at_once` with `each`".into());
        }
        for expression in [&step.when, &step.each, &step.at_once].into_iter().flatten() {
            self.expression(expression, None)?;
        }
        step.offer.iter().try_for_each(|id| self.runbook(id).map(drop))?;
        let accepted = self.action()?;
        for (name, expression) in &step.with {
            if !accepted.contains(&name.as_str()) {
                return Err(unknown("argument", name, accepted));
            }
            self.expression(expression, step.each.as_ref().map(|_| "item"))?;
        }
        Ok(())
    }

    /// Returns the names of the arguments that it takes.
    fn action(&self) -> Result<Vec<&str>, String> {
        match self.step.action() {
            Action::Probe(name) => self.operation(name, false),
            Action::Act(name) => self.operation(name, true),
            Action::Wait(wait) => self.expression(&wait.until, Some("result")).and(self.operation(&wait.probe, false)),
            Action::Run(id) => Ok(self.runbook(id)?.params.iter().map(|param| param.name.as_str()).collect()),
            Action::Undo(id) => {
                self.earlier_step(id)?.act.as_ref().map(|_| Vec::new()).ok_or(format!("`{id}` is not an act"))
            }
            Action::Ask(ask) => {
                ask.select.iter().try_for_each(|id| self.earlier_step(id).map(drop))?;
                ask.choose.iter().flat_map(|choice| &choice.when).try_for_each(|when| self.expression(when, None))?;
                Ok(Vec::new())
            }
            Action::Draft(draft) => {
                draft.to.iter().try_for_each(|to| self.expression(to, None))?;
                self.template(&draft.subject).and(self.template(&draft.body))
            }
            Action::FollowUp(text) | Action::Notify(text) => self.template(text),
            Action::End(_) => Ok(Vec::new()),
        }
    }

    fn operation(&self, name: &str, changes: bool) -> Result<Vec<&str>, String> {
        let all = || catalogue::operations(self.scheduler);
        match (all().find(|operation| operation.name() == name), changes) {
            (None, _) => Err(unknown("operation", name, all().map(Operation::name))),
            (Some(Operation::Change(_)), false) => Err(format!("`{name}` changes things, so it can only be an `act`")),
            (Some(Operation::Probe(_)), true) => Err(format!("`{name}` only reads, so it is a `probe`")),
            (Some(operation), _) => Ok(operation.params().to_vec()),
        }
    }

    fn runbook(&self, id: &str) -> Result<&Runbook, String> {
        self.others.get(id).ok_or_else(|| unknown("runbook", id, self.others.keys().map(String::as_str)))
    }

    fn earlier_step(&self, id: &str) -> Result<&Step, String> {
        let found = self.earlier.iter().find(|step| step.id == id);
        found.ok_or_else(|| unknown("earlier step", id, self.earlier.iter().map(|step| step.id.as_str())))
    }

    fn template(&self, template: &str) -> Result<Vec<&str>, String> {
        self.names(expression::names_in_template(template)?, Some("incident")).map(|()| Vec::new())
    }

    fn expression(&self, expression: &str, extra: Option<&str>) -> Result<(), String> {
        self.names(expression::names(expression).map_err(|why| format!("`{expression}`: {why}"))?, extra)
    }

    fn names(&self, names: Vec<String>, extra: Option<&str>) -> Result<(), String> {
        let params = || self.book.params.iter().map(|param| param.name.as_str());
        for name in names {
            match name.split('.').collect::<Vec<_>>()[..] {
                ["params", name, ..] if !params().any(|known| known == name) => {
                    return Err(unknown("parameter", name, params()));
                }
                [first, ..] if first != "params" && Some(first) != extra => drop(self.earlier_step(first)?),
                _ => {}
            }
        }
        Ok(())
    }
}

fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    format!("there is no {what} `{name}`. {}", words::suggest(name, known).unwrap_or_default()).trim_end().into()
}

#[cfg(test)]
mod tests {
    use super::super::Catalogue;

    #[test]
    fn mistakes_are_named() {
        for (step, message) in [
            ("{id: b, probe: scheduler.end_jobs}", "can only be an `act`"),
            ("{id: b, wait: {probe: scheduler.drain, until: result.ok, deadline: 1m}}", "can only be an `act`"),
            ("{id: b, act: scheduler.end_jobs, effect: read}", "unknown field"),
            ("{id: b, probe: scheduler.job_on}", "Did you mean `scheduler.jobs_on`?"),
            ("{id: b, probe: node.vitals, end: failed}", "exactly one"),
            ("{id: b, probe: node.vitals, with: {node: params.nodes}}", "no argument `node`"),
            ("{id: b, end: failed, when: later.ok}", "no earlier step `later`"),
            ("{id: b, end: failed, when: params.node}", "no parameter `node`"),
            ("{id: b, undo: a}", "not an act"),
            ("{id: a, end: failed}", "unique"),
            ("{id: b, run: mine}", "runs itself"),
        ] {
            let text = format!(
                "{{format: 1, id: mine, title: T, params: {{nodes: nodes}}, steps: [{{id: a, probe: node.vitals}}, {step}]}}"
            );
            let error = Catalogue::with([("mine.yaml".into(), text)]).err().unwrap();
            assert!(error.contains("mine.yaml") && error.contains(message), "{error}");
        }
    }
}
