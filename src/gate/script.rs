//! The script that carries out a plan on one host, and what it prints.

use crate::cluster::{Place, Plan, shell};

/// Standard output has one line for each command and nothing else, so no tool can forge a result.
pub fn render(plan: &Plan, place: &Place, library: &str) -> String {
    let targets = plan.calls_at(place).into_iter().map(|call| {
        let (guard, command, keys) = (call.guard, call.command, shell::line("", call.keys));
        format!("if {guard} >&2; then\n    {command} >&2\n    echo ran $?{keys}\nelse\n    echo skipped{keys}\nfi\n")
    });
    let own = plan.script.as_ref().map(|script| script.definition() + "\n").unwrap_or_default();
    format!("{library}\n{own}{}", targets.collect::<String>())
}

#[derive(Default)]
pub(super) struct Results {
    pub skipped: Vec<String>,
    pub errored: Vec<String>,
}

pub(super) fn results(output: &str) -> Results {
    let mut results = Results::default();
    for line in output.lines() {
        match &line.split(' ').collect::<Vec<_>>()[..] {
            ["skipped", keys @ ..] => results.skipped.extend(keys.iter().map(|&key| key.into())),
            ["ran", status, keys @ ..] if *status != "0" => results.errored.extend(keys.iter().map(|&key| key.into())),
            _ => {}
        }
    }
    results
}
