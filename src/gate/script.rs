//! The script that carries out a plan on one host, and what it prints.

use crate::cluster::{Place, Plan, shell};

/// Standard output has one line for each target and nothing else, so no tool can forge a result.
pub fn render(plan: &Plan, place: &Place, library: &str) -> String {
    let targets = plan.targets.iter().filter(|target| target.commands.place == *place).map(|target| {
        let (guard, command, key) = (&target.commands.guard, &target.commands.command, shell::quote(&target.key));
        format!("if {guard} >&2; then\n    {command} >&2\n    echo ran $? {key}\nelse\n    echo skipped {key}\nfi\n")
    });
    format!("{library}\n{}", targets.collect::<String>())
}

#[derive(Default)]
pub(super) struct Results {
    pub skipped: Vec<String>,
    pub errored: Vec<String>,
}

pub(super) fn results(output: &str) -> Results {
    let mut results = Results::default();
    for line in output.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["skipped", key] => results.skipped.push(key.into()),
            ["ran", status, key] if status != "0" => results.errored.push(key.into()),
            _ => {}
        }
    }
    results
}
