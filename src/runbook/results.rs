//! What later steps can use of each kind of step, and the names in a runbook that are none of that.

use schemars::{JsonSchema, Schema};
use serde::Serialize;

use super::{
    Action, Runbook, Step, catalogue,
    check::{self, Fault},
    expression,
};
use crate::cluster::{IncidentId, Scheduler, Sent, schema_of};

#[derive(Serialize, JsonSchema)]
pub struct EveryStep {
    /// It is done, and its own `ok`, if it has one, is true.
    pub ok: bool,
    /// It is done or has failed, and was not passed over.
    pub ran: bool,
    /// Its sentence on the page.
    pub summary: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Answered<'a> {
    /// The id of the choice.
    pub choice: Option<&'a str>,
    /// The keys of the ticked rows.
    pub selected: &'a [String],
    /// The nodes or jobs that were unticked. `params` no longer has them.
    pub unticked: &'a [String],
    /// The cause, if it was recorded as it was prefilled.
    pub suggested_cause: Option<&'a str>,
    /// What was typed.
    pub note: Option<String>,
    /// Whose fault the incident is.
    pub fault: crate::incident::Fault,
}

#[derive(Serialize, JsonSchema)]
pub struct Exited {
    /// It exited 0 everywhere.
    pub passed: bool,
    /// The hosts where it did not.
    pub failed: Vec<String>,
}

/// `incident` in a template.
#[derive(Serialize, JsonSchema)]
pub struct IncidentInTemplate<'a> {
    pub id: IncidentId,
    pub title: &'a str,
    pub cluster: &'a str,
    pub cause: Option<&'a str>,
    pub owner: Option<&'a str>,
}

fn fields(schema: &Schema) -> Vec<String> {
    schema.get("properties").and_then(|all| all.as_object()).into_iter().flat_map(|all| all.keys().cloned()).collect()
}

/// Those beyond `EveryStep`.
fn own(step: &Step, scheduler: &dyn Scheduler) -> Option<Vec<String>> {
    let of = |name: &str| {
        Some(fields(&catalogue::operations(scheduler).find(|operation| operation.name() == name)?.schemas()?.results))
    };
    Some(match step.action() {
        Action::Probe(name) | Action::Act(name) => of(name)?,
        Action::Wait(wait) => of(&wait.probe)?,
        Action::Undo(_) => fields(&schema_of::<Sent>()),
        Action::Script(_) => [fields(&schema_of::<Exited>()), fields(&schema_of::<Sent>())].concat(),
        Action::Ask(_) => fields(&schema_of::<Answered>()),
        Action::Run(_) | Action::Draft(_) | Action::FollowUp(_) | Action::Notify(_) | Action::End(_) => Vec::new(),
    })
}

/// Each result that a sound runbook names and that no step can have.
pub(super) fn misspelt(book: &Runbook, scheduler: &dyn Scheduler) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (position, step) in book.steps.iter().enumerate() {
        let in_expressions = check::expressions(step).map(|(key, text)| (key, expression::names(text)));
        let in_templates = check::templates(step).map(|(key, text)| (key, expression::names_in_template(text)));
        let mut names: Vec<_> = (in_expressions.chain(in_templates))
            .flat_map(|(key, names)| names.unwrap_or_default().into_iter().map(move |name| (key, name)))
            .collect();
        names.sort();
        for (key, name) in names {
            let [source, result, ..] = name.split('.').collect::<Vec<_>>()[..] else { continue };
            let known = match source {
                "result" => own(step, scheduler),
                "incident" => Some(fields(&schema_of::<IncidentInTemplate>())),
                id => (book.steps[..position].iter().find(|earlier| earlier.id == id))
                    .and_then(|earlier| Some([own(earlier, scheduler)?, fields(&schema_of::<EveryStep>())].concat())),
            };
            let Some(known) = known.filter(|known| !known.iter().any(|own| own == result)) else { continue };
            let hint = crate::cluster::words::suggest(result, known.iter().map(String::as_str));
            let hint = hint.unwrap_or_else(|| match known.is_empty() {
                true => "It has none".into(),
                false => format!("It has `{}`", known.join("`, `")),
            });
            faults.push(Fault::at(key, format!("`{source}` has no result `{result}`. {hint}")).in_step(position));
        }
    }
    faults
}

#[cfg(test)]
mod tests {
    use super::{super::Catalogue, *};

    #[test]
    fn a_misspelt_result_is_named_and_its_runbook_stays_in_use() {
        let warnings = |step: &str| {
            let text = format!(
                "{{format: 1, id: mine, title: T, params: {{nodes: nodes}}, steps: [{{id: jobs, probe: scheduler.jobs_on}}, \
                 {{id: q, ask: {{note: N}}}}, {{id: up, act: scheduler.resume}}, {{id: sh, script: {{where: head, text: x}}}}, \
                 {{id: b, {step}}}]}}"
            );
            let catalogue = Catalogue::with([("mine.yaml".into(), text)]).unwrap();
            assert!(catalogue.book("slurm", "mine").is_ok());
            Vec::from_iter(catalogue.warnings().iter().map(ToString::to_string))
        };
        for (step, source, wrong, right) in [
            ("end: failed, when: jobs.ok and jobs.emtpy", "jobs", "emtpy", "empty"),
            ("end: failed, when: q.choise == 'a'", "q", "choise", "choice"),
            ("end: failed, when: up.send", "up", "send", "sent"),
            ("end: failed, when: sh.pased is defined", "sh", "pased", "passed"),
            ("probe: job.record, with: {jobs: jobs.id}", "jobs", "id", "ids"),
            ("wait: {probe: scheduler.jobs_on, until: result.emty, deadline: 1m}", "result", "emty", "empty"),
            ("notify: '{{ jobs.sumary }}'", "jobs", "sumary", "summary"),
            ("draft: {subject: S, body: '{{ incident.titel }}'}", "incident", "titel", "title"),
        ] {
            let wanted = format!("mine.yaml:1: step `b`: `{source}` has no result `{wrong}`. Did you mean `{right}`?");
            assert_eq!(warnings(step), [wanted]);
            assert_eq!(warnings(&step.replace(&format!("{source}.{wrong}"), &format!("{source}.{right}"))), [""; 0]);
        }
    }

    #[test]
    fn the_built_in_runbooks_name_only_results_that_exist() {
        for (scheduler, book) in Catalogue::with([]).unwrap().books() {
            let book = book.runbook();
            let faults = Vec::from_iter(misspelt(book, scheduler).iter().map(|fault| fault.describe(book)));
            assert_eq!(faults, [""; 0], "{}", book.id);
        }
    }
}
