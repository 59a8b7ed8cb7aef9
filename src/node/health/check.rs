//! The site's own health check, run again.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{
    Block, Context, EntryId, Notes, Problem, Read, Row, Shown, Table, TypedProbe, View, arguments::OnNodes, hostlist,
    in_parallel, pasted::pattern, shell, words,
};

pub struct HealthCheck;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Checked {
    node: String,
    /// What it said, if it failed.
    failure: Option<String>,
    output: EntryId,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The nodes on which it has passed.
    passing: Vec<String>,
    /// Those on which it has failed or could not be run.
    others: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    checked: Vec<Checked>,
    unasked: Vec<(String, Problem)>,
}

/// A health script of Torque or HTCondor exits 0, and tells a failure in its output.
fn failure(status: Option<i32>, output: &str) -> Option<String> {
    let complaint =
        output.lines().find(|line| pattern!(r"(?i)^\s*(ERROR\b|NODE_IS_HEALTHY\s*=\s*false)").is_match(line));
    let why = output.lines().find(|line| line.starts_with("NODE_STATUS")).filter(|_| complaint.is_some()).or(complaint);
    let last = || output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it has printed nothing");
    why.or((status != Some(0)).then(last)).map(|line| words::shorten(line, 300))
}

#[async_trait]
impl TypedProbe for HealthCheck {
    type Input = OnNodes;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "node.health_check"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, _: &mut Notes) -> Result<Facts, Problem> {
        let command = cx.settings.checks.health_check.as_ref().ok_or_else(|| {
            Problem::new(
                "This cluster has no health check.",
                "Set `checks.health_check` to a command that changes nothing.",
            )
        })?;
        let command = shell::line("sh -c", [command]) + " </dev/null 2>&1";
        let reads = input.nodes.iter().map(|node| crate::ssh::in_bulk(cx.read(Read::on_node(node, &command))));
        let mut facts = Facts { checked: Vec::new(), unasked: Vec::new() };
        // One that gives no answer has not passed. It is no doubt, since the others may still go back.
        for (node, answer) in input.nodes.iter().zip(in_parallel(reads).await) {
            match answer.whole() {
                Ok(text) => {
                    let failure = failure(answer.reply.exit_status, &text);
                    facts.checked.push(Checked { node: node.clone(), failure, output: answer.evidence });
                }
                Err(problem) => facts.unasked.push((node.clone(), problem)),
            }
        }
        Ok(facts)
    }

    fn found(&self, facts: &Facts) -> bool {
        !facts.unasked.is_empty() || !facts.nodes(false).is_empty()
    }

    fn results(&self, facts: &Facts, _: View<'_>) -> Results {
        let unasked = facts.unasked.iter().map(|(node, _)| node.clone());
        Results { passing: facts.nodes(true), others: facts.nodes(false).into_iter().chain(unasked).collect() }
    }

    fn render(&self, facts: &Facts, _: View<'_>) -> Shown {
        let unasked = Vec::from_iter(facts.unasked.iter().map(|(node, _)| node.clone()));
        let clauses =
            [("passes on", facts.nodes(true)), ("fails on", facts.nodes(false)), ("gave no answer on", unasked)];
        let clauses = clauses.iter().filter(|(_, nodes)| !nodes.is_empty());
        let clauses = clauses.map(|(verb, nodes)| format!("{verb} {}", words::shorten(&hostlist::fold(nodes), 200)));
        let mut by_result = indexmap::IndexMap::<_, Vec<_>>::new();
        facts.checked.iter().for_each(|one| by_result.entry(one.failure.as_ref()).or_default().push(&one.node));
        facts.unasked.iter().for_each(|(node, problem)| by_result.entry(Some(&problem.what)).or_default().push(node));
        let rows = by_result.iter().map(|(failure, nodes)| {
            Row::new([hostlist::fold(nodes), failure.cloned().unwrap_or("passes".into())]).marked(failure.is_some())
        });
        let failed = facts.checked.iter().filter(|one| one.failure.is_some()).take(3);
        Shown::new(format!("The health check {}.", Vec::from_iter(clauses).join(", and ")))
            .show(Block::Table(Table::new("", &["Nodes", "Result"], rows)))
            .show_all(
                failed.map(|one| Block::Excerpt { title: format!("Its output on {}", one.node), evidence: one.output }),
            )
    }
}

impl Facts {
    fn nodes(&self, have_passed: bool) -> Vec<String> {
        self.checked.iter().filter(|one| one.failure.is_none() == have_passed).map(|one| one.node.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_schedulers_way_to_fail_is_known() {
        for (status, output, wanted) in [
            (0, "Running check: no errors\nNODE_IS_HEALTHY = True\nNODE_STATUS = \"fine\"", None),
            (1, "x\nERROR:  nhc:  Health check failed\ny", Some("ERROR: nhc: Health check failed")),
            (0, "ERROR scratch is full", Some("ERROR scratch is full")),
            (0, "NODE_IS_HEALTHY = False\nNODE_STATUS = \"no CVMFS\"", Some("NODE_STATUS = \"no CVMFS\"")),
            (127, "sh: nhc: not found\n", Some("sh: nhc: not found")),
        ] {
            assert_eq!(failure(Some(status), output).as_deref(), wanted);
        }
    }
}
