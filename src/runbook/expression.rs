//! The expressions in `when`, `with`, `until` and `each`. They yield data, never shell text.

use minijinja::{Environment, ErrorKind, UndefinedBehavior, value::Serde};
use serde_json::Value;

use super::Step;
use crate::cluster::{Args, Problem, words};

/// About one for each instruction, and for each 64 bytes that are made.
const FUEL: u64 = 1_000_000;
/// Without any data, nothing sound needs more.
const TRIAL_FUEL: u64 = 10_000;
const MAX_RECURSION: usize = 50;
const MAX_EXPRESSION: usize = 1000;
const MAX_TEMPLATE: usize = 16 << 10;
const MAX_RESULT: usize = 1 << 20;

/// `params`, and each earlier step's result under its id.
pub type Scope = serde_json::Map<String, Value>;

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(MAX_RECURSION);
    // With `namespace`, a loop can nest a list so deep that dropping it overflows the stack.
    ["namespace", "debug"].into_iter().for_each(|name| environment.remove_global(name));
    environment
}

/// minijinja follows a chain such as `a + a + …` by recursion, and a stack that overflows would end the service.
fn with_room<T: Send>(text: &str, work: impl Fn() -> T + Sync) -> T {
    if text.len() < 200 {
        return work();
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(128 << 20).spawn_scoped(scope, &work);
        thread.map_or_else(|_| work(), |thread| thread.join().unwrap_or_else(|why| std::panic::resume_unwind(why)))
    })
}

/// Fuel pays for making a list that holds itself many times over, but not for writing it out.
#[derive(Default)]
struct Capped(Vec<u8>);

impl std::io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_RESULT {
            return Err(std::io::Error::other("too large"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn as_json(value: &minijinja::Value) -> Option<Value> {
    let mut json = Capped::default();
    serde_json::to_writer(&mut json, value).ok()?;
    serde_json::from_slice(&json.0).ok()
}

fn fill_in(environment: &Environment<'_>, template: &str, scope: &Scope) -> Result<String, minijinja::Error> {
    with_room(template, || {
        let mut text = Capped::default();
        environment.template_from_str(template)?.render_captured_to(minijinja::Value::from(Serde(scope)), &mut text)?;
        Ok(words::text(&text.0))
    })
}

fn compute(
    environment: &Environment<'_>,
    expression: &str,
    scope: &Scope,
) -> Result<minijinja::Value, minijinja::Error> {
    with_room(expression, || environment.compile_expression(expression)?.eval(minijinja::Value::from(Serde(scope))))
}

/// PostgreSQL cannot store one.
pub(super) fn has_nul(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\0'),
        Value::Array(items) => items.iter().any(has_nul),
        Value::Object(fields) => fields.iter().any(|(name, value)| name.contains('\0') || has_nul(value)),
        _ => false,
    }
}

pub(super) const TOO_MUCH: &str =
    "this is too much work: it loops or calls itself too often, or makes too large a text or list";

/// Runs it without data. Only a limit counts as a failure.
fn trial(run: impl FnOnce(&Environment<'static>) -> Result<(), minijinja::Error>) -> Result<(), String> {
    let mut environment = environment();
    environment.set_undefined_behavior(UndefinedBehavior::Chainable);
    environment.set_fuel(Some(TRIAL_FUEL));
    let is_limit = |error: &minijinja::Error| {
        matches!(error.kind(), ErrorKind::OutOfFuel | ErrorKind::WriteFailure)
            || error
                .detail()
                .is_some_and(|said| ["recursion", "too large", "too many"].iter().any(|sign| said.contains(sign)))
    };
    if run(&environment).is_err_and(|error| is_limit(&error)) { Err(TOO_MUCH.into()) } else { Ok(()) }
}

pub(super) fn try_expression(expression: &str) -> Result<(), String> {
    if expression.chars().count() > MAX_EXPRESSION {
        return Err(format!("an expression has at most {MAX_EXPRESSION} characters"));
    }
    trial(|environment| {
        let value = compute(environment, expression, &Scope::new())?;
        as_json(&value).map(drop).ok_or(ErrorKind::WriteFailure.into())
    })
}

pub(super) fn try_template(template: &str) -> Result<(), String> {
    if template.len() > MAX_TEMPLATE {
        return Err("a template is at most 16 KiB".into());
    }
    trial(|environment| fill_in(environment, template, &Scope::new()).map(drop))
}

/// The names that it uses. Fails if it is malformed.
pub(super) fn names(expression: &str) -> Result<Vec<String>, String> {
    with_room(expression, || {
        let environment = environment();
        let compiled = environment.compile_expression(expression).map_err(|error| error.to_string())?;
        Ok(compiled.undeclared_variables(true).into_iter().collect())
    })
}

pub(super) fn names_in_template(template: &str) -> Result<Vec<String>, String> {
    with_room(template, || {
        let environment = environment();
        let compiled = environment.template_from_str(template).map_err(|error| error.to_string())?;
        Ok(compiled.undeclared_variables(true).into_iter().collect())
    })
}

/// For mail and titles. A template cannot see a shell's quoting, so none is ever made into a command.
pub fn render(template: &str, scope: &Scope) -> Result<String, Problem> {
    fill_in(&environment(), template, scope).map_err(|error| {
        Problem::new(
            format!("The runbook's text could not be filled in: {error}."),
            "Skip this step, and write it yourself.",
        )
    })
}

fn evaluate(expression: &str, scope: &Scope) -> Result<minijinja::Value, Problem> {
    let why = match compute(&environment(), expression, scope) {
        Ok(value) if !value.is_undefined() => return Ok(value),
        Ok(_) => "it has no value".into(),
        Err(error) => error.kind().to_string(),
    };
    let next = "It may rest on a step that failed or was skipped. Abandon the run and start it again.";
    Err(Problem::new(format!("The runbook's expression `{expression}` failed: {why}."), next))
}

pub fn value(expression: &str, scope: &Scope) -> Result<Value, Problem> {
    as_json(&evaluate(expression, scope)?).filter(|value| !has_nul(value)).ok_or_else(|| {
        let what =
            format!("The runbook's expression `{expression}` gives over 1 MiB, or something that cannot be stored.");
        Problem::new(what, "Correct the runbook.")
    })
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

    #[test]
    fn work_that_grows_with_the_data_meets_a_limit_too() {
        let scope = json!({"n": 1000, "all": vec![0; 1000]}).as_object().unwrap().clone();
        for expression in ["'x' * n * n * n", "[[[1] * n] * n] * n", "'x' * n * 2000", "'\\u0000'"] {
            assert!(value(expression, &scope).is_err(), "{expression}");
        }
        for template in [
            "{% for a in all %}{% for b in all %}{% for c in all %}{% endfor %}{% endfor %}{% endfor %}",
            "{{ [[[1] * n] * n] * n }}",
            "{% macro m(k) %}{{ m(k - 1) if k }}{% endmacro %}{{ m(n) }}",
        ] {
            assert!(render(template, &scope).is_err(), "{template}");
        }
        assert_eq!(render(&format!("{{{{ {}0 }}}}", "n+".repeat(2000)), &scope).unwrap(), "2000000");
    }
}
