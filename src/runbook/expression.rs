//! The expressions in `when`, `with`, `until` and `each`. They yield data, never shell text.

use minijinja::{Environment, UndefinedBehavior, value::Serde};
use serde_json::Value;

use super::Step;
use crate::cluster::{Args, Problem};

const FUEL: u64 = 1_000_000;

/// `params`, and each earlier step's result under its id.
pub type Scope = serde_json::Map<String, Value>;

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment
}

/// The names that it uses. Fails if it is malformed.
pub(super) fn names(expression: &str) -> Result<Vec<String>, String> {
    let environment = environment();
    let compiled = environment.compile_expression(expression).map_err(|error| error.to_string())?;
    Ok(compiled.undeclared_variables(true).into_iter().collect())
}

pub(super) fn names_in_template(template: &str) -> Result<Vec<String>, String> {
    let environment = environment();
    let compiled = environment.template_from_str(template).map_err(|error| error.to_string())?;
    Ok(compiled.undeclared_variables(true).into_iter().collect())
}

/// For mail and titles. A template cannot see a shell's quoting, so none is ever made into a command.
pub fn render(template: &str, scope: &Scope) -> Result<String, Problem> {
    let text = environment().render_str(template, minijinja::Value::from(Serde(scope)));
    text.map_err(|error| {
        Problem::new(
            format!("The runbook's text could not be filled in: {error}."),
            "Skip this step, and write it yourself.",
        )
    })
}

fn evaluate(expression: &str, scope: &Scope) -> Result<minijinja::Value, Problem> {
    let environment = environment();
    let value = environment.compile_expression(expression).and_then(|e| e.eval(minijinja::Value::from(Serde(scope))));
    let why = match value {
        Ok(value) if !value.is_undefined() => return Ok(value),
        Ok(_) => "it has no value".into(),
        Err(error) => error.kind().to_string(),
    };
    let next = "It may rest on a step that failed or was skipped. Abandon the run and start it again.";
    Err(Problem::new(format!("The runbook's expression `{expression}` failed: {why}."), next))
}

pub fn value(expression: &str, scope: &Scope) -> Result<Value, Problem> {
    Ok(serde_json::to_value(evaluate(expression, scope)?).unwrap_or_default())
}

/// An absent condition holds.
pub fn holds(condition: Option<&str>, scope: &Scope) -> Result<bool, Problem> {
    condition.map_or(Ok(true), |condition| Ok(evaluate(condition, scope)?.is_true()))
}

/// The parameter `node` also serves as `nodes`, and `job` as `jobs`.
pub fn arguments<'a>(step: &Step, wanted: impl IntoIterator<Item = &'a str>, scope: &Scope) -> Result<Args, Problem> {
    let mut args = Args::default();
    for name in wanted {
        let param = |name: &str| scope.get("params")?.get(name).cloned();
        let value = match step.with.get(name) {
            Some(expression) => Some(value(expression, scope)?),
            None => param(name).or_else(|| Some(Value::Array(vec![param(name.strip_suffix('s')?)?]))),
        };
        args.0.insert(name.into(), value.unwrap_or_default());
    }
    Ok(args)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_result_that_is_missing_is_neither_true_nor_false() {
        let scope = json!({"jobs": {"ok": false}}).as_object().unwrap().clone();
        for condition in ["jobs.empty", "not jobs.empty", "jobs.kind != 'x'"] {
            assert!(holds(Some(condition), &scope).is_err(), "{condition}");
        }
        assert_eq!(holds(Some("jobs.ok and jobs.empty"), &scope), Ok(false));
    }
}
