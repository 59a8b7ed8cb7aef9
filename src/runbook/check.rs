//! Everything that can be known to be wrong with a runbook before it runs.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    Action, ParamKind, Runbook, Script, Step, catalogue, expression,
    format::ACTIONS,
    script::{self, Hosts},
    shelving::Shelf,
};
use crate::{
    cluster::{Operation, Scheduler, SiteScript, kind, words},
    scheduler,
};

const FORMAT: u32 = 1;
const RESERVED: [&str; 4] = ["params", "result", "item", "incident"];
pub(super) const WORD: &str = "^[a-z][a-z0-9_]{0,59}$";
/// No dot, so that no runbook can stand in for the operation that undoes a register entry.
pub(super) const RUNBOOK_ID: &str = "^[a-z0-9][a-z0-9_-]{0,59}$";
pub(super) const MAX_STEPS: usize = 100;
const MAX_STEPS_WITH_CHILDREN: usize = 2000;
const MAX_RUN_DEPTH: usize = 10;

static IS_WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(WORD).expect("the pattern is valid"));
static IS_ID: LazyLock<Regex> = LazyLock::new(|| Regex::new(RUNBOOK_ID).expect("the pattern is valid"));

/// What is wrong, and at which key of the runbook or of one step.
pub(super) struct Fault {
    pub step: Option<usize>,
    pub key: &'static str,
    message: String,
    /// It may be the fault of a runbook that this one runs.
    pub in_call: bool,
}

impl Fault {
    pub fn at(key: &'static str, message: impl Into<String>) -> Self {
        Self { step: None, key, message: message.into(), in_call: false }
    }

    pub fn in_step(self, position: usize) -> Self {
        Self { step: Some(position), ..self }
    }

    pub fn describe(&self, book: &Runbook) -> String {
        let step = self.step.map(|position| format!("step `{}`: ", words::shorten(&book.steps[position].id, 60)));
        format!("{}{}", step.unwrap_or_default(), self.message)
    }
}

fn at(key: &'static str) -> impl Fn(String) -> Fault {
    move |message| Fault::at(key, message)
}

fn require(holds: bool, key: &'static str, message: impl Into<String>) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(Fault::at(key, message)) }
}

/// What needs no scheduler and no other runbook.
pub(super) fn alone(book: &Runbook) -> Result<(), Fault> {
    require(book.format == FORMAT, "format", format!("this release reads format {FORMAT}, not {}", book.format))?;
    require(
        IS_ID.is_match(&book.id),
        "id",
        "an id has up to 60 lower-case letters, digits and dashes, such as `full-disk`",
    )?;
    require((1..=200).contains(&book.title.trim().chars().count()), "title", "a title has 1 to 200 characters")?;
    require(!book.steps.is_empty(), "steps", "it has no steps")?;
    require(book.steps.len() <= MAX_STEPS, "steps", format!("it has over {MAX_STEPS} steps; split it with `run`"))?;
    for name in book.scheduler.iter().flat_map(|names| names.split(',')).map(str::trim) {
        require(scheduler::names().contains(&name), "scheduler", unknown("scheduler", name, scheduler::names()))?;
    }
    for name in &book.kinds {
        let known = kind::WITH_RUNBOOKS;
        require(known.contains(&name.as_str()), "for", format!("`{name}` is none of {}", known.join(", ")))?;
    }
    require(
        book.reason.is_none() || !book.kinds.is_empty(),
        "reason",
        "`reason` needs `for`, such as `for: [drained]`",
    )?;
    if let Some(Err(why)) = book.reason_pattern() {
        return Err(Fault::at("reason", format!("this is no usable regular expression: {why}")));
    }
    for param in &book.params {
        let name = &param.name;
        require(IS_WORD.is_match(name), "params", format!("`{name}` must be a word in lower case; use _ for a dash"))?;
        let has_choices = (param.kind == ParamKind::Choice) != param.choices.is_empty();
        require(has_choices, "params", format!("`{name}`: the type `choice` and `choices` go together"))?;
        let is_known = param.kind.names_nodes() || matches!(param.kind, ParamKind::Job | ParamKind::Jobs);
        let message = format!("it starts by itself, so nobody can fill in `{name}`; make that optional");
        require(book.kinds.is_empty() || is_known || param.optional, "params", &message)?;
        let is_given = name == "nodes" && param.kind == ParamKind::Nodes;
        require(book.after.is_none() || is_given || param.optional, "params", message)?;
    }
    for (position, step) in book.steps.iter().enumerate() {
        work(step).map_err(|fault| fault.in_step(position))?;
    }
    Ok(())
}

/// Finds the expressions and templates that are too much work whatever the data.
pub(super) fn work(step: &Step) -> Result<(), Fault> {
    expressions(step).try_for_each(|(key, text)| expression::try_expression(text).map_err(at(key)))?;
    templates(step).try_for_each(|(key, text)| expression::try_template(text).map_err(at(key)))
}

/// Each with the key under which it stands.
pub(super) fn expressions(step: &Step) -> impl Iterator<Item = (&'static str, &String)> {
    let choices = step.ask.iter().flat_map(|ask| &ask.choose).flat_map(|choice| &choice.when);
    [("when", &step.when), ("each", &step.each), ("at_once", &step.at_once), ("max_failures", &step.max_failures)]
        .into_iter()
        .filter_map(|(key, text)| Some((key, text.as_ref()?)))
        .chain(step.with.values().map(|text| ("with", text)))
        .chain(step.wait.iter().flat_map(|wait| wait.fail_if.iter().chain([&wait.until])).map(|text| ("wait", text)))
        .chain(rules(step).flat_map(|rule| &rule.when).map(|text| ("ask", text)))
        .chain(choices.map(|text| ("ask", text)))
        .chain(step.draft.iter().flat_map(|draft| &draft.to).map(|text| ("draft", text)))
}

pub(super) fn templates(step: &Step) -> impl Iterator<Item = (&'static str, &String)> {
    let drafts = step.draft.iter().flat_map(|draft| [("draft", &draft.subject), ("draft", &draft.body)]);
    let others =
        step.follow_up.iter().map(|text| ("follow_up", text)).chain(step.notify.iter().map(|text| ("notify", text)));
    drafts.chain(others).chain(rules(step).map(|rule| ("ask", &rule.grounds)))
}

fn rules(step: &Step) -> impl Iterator<Item = &super::format::Rule> {
    step.ask.iter().flat_map(|ask| &ask.recommend)
}

/// `others` are the runbooks that this scheduler has.
pub(super) fn check(book: &Runbook, scheduler: &dyn Scheduler, others: &Shelf) -> Result<(), Fault> {
    for id in book.after.iter().flat_map(|after| &after.abandoning) {
        require(others.contains_key(id), "after", unknown("runbook", id, others.keys().map(String::as_str)))?;
    }
    let mut budget = MAX_STEPS_WITH_CHILDREN;
    for (position, step) in book.steps.iter().enumerate() {
        let place = StepInBook { book, step, earlier: &book.steps[..position], scheduler, others };
        let checked = place.check().and_then(|()| descend(step, others, &mut vec![&book.id], &mut budget));
        checked.map_err(|fault| fault.in_step(position))?;
    }
    Ok(())
}

/// Follows a `run` step as far as it leads.
fn descend<'a>(step: &Step, others: &'a Shelf, path: &mut Vec<&'a str>, budget: &mut usize) -> Result<(), Fault> {
    let Some(child) = step.run.as_ref().and_then(|id| others.get(id)) else { return Ok(()) };
    let in_call = |message| Fault { in_call: true, ..Fault::at("run", message) };
    if path.contains(&child.id.as_str()) {
        let message = format!("`{}` runs itself: {} → {0}", child.id, path.join(" → "));
        return Err(Fault { in_call: path[0] != child.id, ..in_call(message) });
    }
    *budget = budget.checked_sub(child.steps.len()).filter(|_| path.len() < MAX_RUN_DEPTH).ok_or_else(|| {
        in_call(format!(
            "with all that it runs, it is over {MAX_STEPS_WITH_CHILDREN} steps or {MAX_RUN_DEPTH} runbooks deep"
        ))
    })?;
    path.push(&child.id);
    child.steps.iter().try_for_each(|step| descend(step, others, path, budget))?;
    path.pop();
    Ok(())
}

struct StepInBook<'a> {
    book: &'a Runbook,
    step: &'a Step,
    earlier: &'a [Step],
    scheduler: &'a dyn Scheduler,
    others: &'a Shelf,
}

impl StepInBook<'_> {
    fn check(&self) -> Result<(), Fault> {
        let step = self.step;
        let plain = IS_WORD.is_match(&step.id) && !RESERVED.contains(&step.id.as_str());
        let message = format!("an id is a unique word in lower case, and none of {}", RESERVED.join(", "));
        require(plain && self.earlier_step(&step.id).is_err(), "id", message)?;
        require(step.actions().count() == 1, "id", format!("it needs exactly one of {}", ACTIONS.join(", ")))?;
        let repeats = step.run.is_some() || (step.draft.is_some() && step.at_once.is_none());
        let paired = (step.each.is_none() || repeats) && (step.at_once.is_none() || step.each.is_some());
        let is_rolling = step.run.is_some() && step.each.is_some();
        require(
            step.max_failures.is_none() || is_rolling,
            "max_failures",
            "`max_failures` goes with `run` and `each`",
        )?;
        require(paired, "each", "`each` goes with `run` or `draft`, and `at_once` with `run` and `each`")?;
        for (key, expression) in [
            ("when", &step.when),
            ("each", &step.each),
            ("at_once", &step.at_once),
            ("max_failures", &step.max_failures),
        ] {
            expression.iter().try_for_each(|expression| self.expression(expression, None)).map_err(at(key))?;
        }
        step.offer.iter().try_for_each(|id| self.runbook(id).map(drop)).map_err(at("offer"))?;
        step.retry_from.iter().try_for_each(|id| self.earlier_step(id).map(drop)).map_err(at("retry_from"))?;
        let accepted = self.action().map_err(|why| {
            let written = serde_json::json!(step);
            Fault::at(ACTIONS.into_iter().find(|key| !written[key].is_null()).unwrap_or("id"), why)
        })?;
        for (name, expression) in &step.with {
            if !accepted.contains(&name.as_str()) {
                return Err(Fault {
                    in_call: step.run.is_some(),
                    ..Fault::at("with", unknown("argument", name, accepted))
                });
            }
            self.expression(expression, step.each.as_ref().map(|_| "item")).map_err(at("with"))?;
        }
        let child = step.run.as_ref().and_then(|id| self.others.get(id));
        match child.iter().flat_map(|child| &child.params).find(|param| !param.optional && !self.gives(&param.name)) {
            Some(param) => {
                let message = format!("it gives no `{}` to the runbook that it runs", param.name);
                Err(Fault { in_call: true, ..Fault::at("run", message) })
            }
            None => Ok(()),
        }
    }

    fn gives(&self, name: &str) -> bool {
        let is_param = |name: &str| self.book.params.iter().any(|param| param.name == name);
        self.step.with.contains_key(name) || is_param(name) || name.strip_suffix('s').is_some_and(is_param)
    }

    fn script<'a>(&self, script: &'a Script) -> Result<Vec<&'a str>, String> {
        [&script.text].into_iter().chain(&script.check).try_for_each(|text| script_text(text))?;
        for name in &script.takes {
            if script::SUBJECTS.contains(&name.as_str()) {
                return Err(format!(
                    "leave `{name}` out of `takes`: a script always has $NT_NODE or $NT_NODES, and $NT_JOBS"
                ));
            }
            if !IS_WORD.is_match(name) || !self.gives(name) {
                return Err(format!("it takes `{name}`, which must be a parameter or a lower-case word in `with`"));
            }
        }
        let has_nodes =
            self.step.with.contains_key("nodes") || self.book.params.iter().any(|param| param.kind.names_nodes());
        if script.hosts == Hosts::Nodes && !has_nodes {
            return Err("it runs on nodes, so add `nodes: nodes` to `params`".into());
        }
        Ok(script.takes.iter().map(String::as_str).chain(["nodes", "jobs"]).collect())
    }

    /// Returns the names of the arguments that it takes.
    fn action(&self) -> Result<Vec<&str>, String> {
        match self.step.action() {
            Action::Probe(name) => self.operation(name, false),
            Action::Act(name) => self.operation(name, true),
            Action::Script(script) => self.script(script),
            Action::Wait(wait) => {
                wait.fail_if.iter().chain([&wait.until]).try_for_each(|text| self.expression(text, Some("result")))?;
                self.operation(&wait.probe, false)
            }
            Action::Run(id) => Ok(self.runbook(id)?.params.iter().map(|param| param.name.as_str()).collect()),
            Action::Undo(id) => {
                self.earlier_step(id)?.act.as_ref().map(|_| Vec::new()).ok_or(format!("`{id}` is not an act"))
            }
            Action::Ask(ask) => {
                let ids =
                    std::collections::HashSet::<_>::from_iter(ask.choose.iter().map(|choice| choice.id.to_lowercase()));
                if ids.len() < ask.choose.len() {
                    return Err("two choices have the same id".into());
                }
                for rule in &ask.recommend {
                    let ids = || ask.choose.iter().map(|choice| choice.id.as_str());
                    if let Some(id) = rule.choice.as_deref().filter(|id| !ids().any(|own| own == *id)) {
                        return Err(unknown("choice", id, ids()));
                    }
                    rule.when.iter().try_for_each(|when| self.expression(when, None))?;
                    self.names(expression::names_in_template(&rule.grounds)?, None)?;
                }
                ask.select.iter().try_for_each(|id| self.earlier_step(id).map(drop))?;
                ask.choose.iter().flat_map(|choice| &choice.when).try_for_each(|when| self.expression(when, None))?;
                Ok(Vec::new())
            }
            Action::Draft(draft) => {
                draft.to.iter().try_for_each(|to| self.expression(to, self.item()))?;
                self.template(&draft.subject).and(self.template(&draft.body))
            }
            Action::FollowUp(text) | Action::Notify(text) => self.template(text),
            Action::End(_) => Ok(Vec::new()),
        }
    }

    fn operation(&self, name: &str, changes: bool) -> Result<Vec<&str>, String> {
        let all = || catalogue::operations(self.scheduler);
        match (all().find(|operation| operation.name() == name), changes) {
            (None, _)
                if scheduler::ALL.iter().any(|&other| catalogue::operations(other).any(|own| own.name() == name)) =>
            {
                Err(format!("{} has no `{name}`. Say which `scheduler` the runbook is for", self.scheduler.title()))
            }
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
        let mut names = expression::names_in_template(template)?;
        names.retain(|name| name.split('.').next() != self.item());
        self.names(names, Some("incident")).map(|()| Vec::new())
    }

    fn item(&self) -> Option<&'static str> {
        self.step.each.as_ref().map(|_| "item")
    }

    fn expression(&self, expression: &str, extra: Option<&str>) -> Result<(), String> {
        self.names(
            expression::names(expression).map_err(|why| format!("`{}`: {why}", words::shorten(expression, 80)))?,
            extra,
        )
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

/// The operator must be able to see all that will run.
fn script_text(text: &str) -> Result<(), String> {
    static UNSEEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\p{Cc}\p{Cf}\p{Z}--[ \t\n]]").expect("the pattern is valid"));
    if text.trim().is_empty() || text.len() > script::MAX_BYTES {
        return Err("a script is not empty, and at most 32 KiB".into());
    }
    if let Some(found) = UNSEEN.find(text) {
        let (line, code) = (text[..found.start()].matches('\n').count() + 1, found.as_str().escape_unicode());
        return Err(format!("line {line} of its script has the invisible character {code}; type that line again"));
    }
    let other =
        || "a script's #! line may name sh or bash, without options; start other programs from the script".into();
    SiteScript::shell_for(text).map(drop).ok_or_else(other)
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
            ("{id: b, ask: {choose: [{id: go, label: A, advance: true}, {id: go, label: B}]}}", "the same id"),
            ("{id: b, ask: {choose: [{id: go, label: A}], recommend: [{choice: og, grounds: G}]}}", "no choice `og`"),
            ("{id: b, ask: {recommend: [{grounds: '{{ c.summary }}'}]}}", "no earlier step `c`"),
            ("{id: b, ask: {recommend: [{grounds: G, category: hardwear}]}}", "hardware"),
            ("{id: b, end: failed, retry_from: b}", "no earlier step `b`"),
            ("{id: b, wait: {probe: node.vitals, until: a.ok, fail_if: c.ok, deadline: 1m}}", "no earlier step `c`"),
            ("{id: b, undo: a}", "not an act"),
            ("{id: a, end: failed}", "unique"),
            ("{id: b, run: mine}", "runs itself"),
            ("{id: b, run: drain}", "gives no `reason`"),
            ("{id: b, probe: slurm.daemon}", "which `scheduler`"),
            ("{id: b, act: site.script}", "no operation `site.script`"),
            ("{id: b, probe: node.vitals, script: {where: head, text: x}}", "exactly one"),
            ("{id: b, script: {where: head, text: x, effect: read}}", "unknown field"),
            ("{id: b, script: {where: head, text: x, takes: [days]}}", "takes `days`"),
            ("{id: b, script: {where: head, text: 'rm\u{a0}-r x'}}", "invisible character \\u{a0}"),
            ("{id: b, script: {where: head, text: '#!/usr/bin/perl'}}", "sh or bash"),
            ("{id: b, title: \"\\0\", end: failed}", "NUL"),
        ] {
            let text = format!(
                "{{format: 1, id: mine, title: T, params: {{nodes: nodes}}, steps: [{{id: a, probe: node.vitals}}, {step}]}}"
            );
            let error = Catalogue::with([("mine.yaml".into(), text)]).err().unwrap();
            assert!(error.contains("mine.yaml") && error.contains(message), "{error}");
        }
    }
}
