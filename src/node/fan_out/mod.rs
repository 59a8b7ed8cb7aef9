//! One question to many nodes, with equal answers folded together.

mod questions;

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use questions::Question;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{
    Answer, Block, Context, Notes, Problem, Reply, Row, Shown, Table, TypedProbe, View,
    arguments::{Nodes, Text},
    health::Rules,
    hostlist, words,
};

pub struct FanOut;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    nodes: Nodes,
    /// [The question](operating.md#asking-many-nodes).
    probe: Text,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Groups {
    question: String,
    /// The nodes that gave each gist.
    answers: BTreeMap<String, Vec<String>>,
    failures: Vec<(Problem, Vec<String>)>,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// All have answered, and in the same way.
    alike: bool,
    /// The nodes of which nothing is known.
    unanswered: Vec<String>,
}

/// After so long without an answer, the page shows those that have come.
const LULL: std::time::Duration = std::time::Duration::from_millis(200);

#[async_trait]
impl TypedProbe for FanOut {
    type Input = Input;
    type Output = Groups;
    type Results = Results;

    fn name(&self) -> &'static str {
        "node.fan_out"
    }

    async fn read(&self, cx: Context<'_>, Input { nodes, probe }: Input, notes: &mut Notes) -> Result<Groups, Problem> {
        let question = Question::named(&probe)?;
        // Through a jump host there are few turns, and a dead node keeps its own for ten seconds.
        let (mut in_order, dead) = (Vec::from_iter(nodes.iter()), cx.reader.seem_dead(&nodes).await);
        in_order.sort_by_key(|node| dead.contains(*node));
        let reads: Vec<_> =
            in_order.into_iter().map(|node| crate::ssh::in_bulk(cx.read(question.on(node, cx.settings)))).collect();
        // In any order, so that a dead node holds up only its own turn.
        let mut answers = stream::iter(reads).buffer_unordered(crate::ssh::MAX_DIRECT_HANDSHAKES);
        let mut groups = Groups { question: probe.0, ..Groups::default() };
        cx.reader.progress(0, nodes.len());
        for done in 1..=nodes.len() {
            let mut next = tokio::time::timeout(LULL, answers.next()).await.ok();
            if next.is_none() {
                cx.reader.so_far(done - 1, nodes.len(), groups.shown().blocks);
                next = Some(answers.next().await);
            }
            let Some(answer) = next.flatten() else { break };
            groups.add(question, answer, &cx.settings.rules);
            cx.reader.progress(done, nodes.len());
        }
        groups.failures.sort_by(|(a, _), (b, _)| a.what.cmp(&b.what));
        if !groups.failures.is_empty() {
            notes.partial();
        }
        Ok(groups)
    }

    fn results(&self, groups: &Groups, _: View<'_>) -> Results {
        Results { alike: groups.failures.is_empty() && groups.answers.len() == 1, unanswered: groups.unanswered() }
    }

    fn render(&self, groups: &Groups, _: View<'_>) -> Shown {
        groups.shown()
    }
}

impl Groups {
    fn add(&mut self, question: &Question, answer: Answer, rules: &Rules) {
        match gist(question, &answer, rules) {
            Ok(gist) => self.answers.entry(gist).or_default().push(answer.host),
            Err(problem) => match self.failures.iter_mut().find(|(known, _)| *known == problem) {
                Some((_, nodes)) => nodes.push(answer.host),
                None => self.failures.push((problem, vec![answer.host])),
            },
        }
    }

    fn unanswered(&self) -> Vec<String> {
        self.failures.iter().flat_map(|(_, nodes)| nodes).cloned().collect()
    }

    fn shown(&self) -> Shown {
        let (answered, unanswered) = (self.answers.values().map(Vec::len).sum::<usize>(), self.unanswered());
        let asked = words::count(answered + unanswered.len(), "node");
        let mut summary = match self.answers.len() {
            0 => format!("0 of {asked} answered."),
            1 => format!("{answered} of {asked} answered, all alike."),
            kinds => format!("{answered} of {asked} answered, in {kinds} different ways."),
        };
        if !unanswered.is_empty() {
            summary += &format!(" Nothing is known of {}.", words::shorten(&hostlist::fold(&unanswered), 200));
        }
        let (title, private) = Question::named(&self.question).map_or(("", true), |own| (own.title, own.private));
        let answers = rows(self.answers.iter().map(|(gist, nodes)| (nodes, vec![words::shorten(gist, 1000)])));
        let answers = Table { private, ..Table::new(title, &["Nodes", "Count", "Answer"], answers) };
        let failures = rows(self.failures.iter().map(|(why, nodes)| (nodes, vec![why.what.clone(), why.next.clone()])));
        let failures = failures.map(|row| row.marked(true));
        Shown::new(summary).show(Block::Table(answers)).show(Block::Table(Table::new(
            "Could not tell",
            &["Nodes", "Count", "Why", "What to do"],
            failures,
        )))
    }
}

/// A problem here names no node, so that equal failures fold too.
fn gist(question: &Question, answer: &Answer, rules: &Rules) -> Result<String, Problem> {
    let next = "Look at the raw output.";
    if let Some(problem) = (Reply { trouble: answer.reply.trouble, ..Reply::default() }).problem("the node") {
        let mut what = problem.what;
        what.get_mut(..1).map(str::make_ascii_uppercase);
        return Err(Problem { what, ..problem });
    }
    match answer.reply.exit_status {
        Some(0) => question.gist(&words::text(&answer.reply.stdout), rules),
        Some(127) => Err(Problem::new("The command is not installed.", "Install it, or add its folder in `setup`.")),
        status => Err(Problem::new(format!("The command failed with status {}.", status.unwrap_or_default()), next)),
    }
}

/// The largest group comes first.
fn rows<'a>(groups: impl Iterator<Item = (&'a Vec<String>, Vec<String>)>) -> impl Iterator<Item = Row> {
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by_key(|(nodes, _)| std::cmp::Reverse(nodes.len()));
    let row = |(nodes, cells): (&Vec<_>, _)| [hostlist::fold(nodes), nodes.len().to_string()].into_iter().chain(cells);
    groups.into_iter().map(row).map(Row::new)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Mishap;

    #[test]
    fn equal_answers_and_equal_failures_fold_but_never_into_each_other() {
        let printed = |text: &str, status| Reply { stdout: text.into(), exit_status: Some(status), ..Reply::default() };
        let replies = [
            printed("21.00 3 3 1/9 7\n", 0),
            printed("0.10 0 0 1/9 7\n", 0),
            printed("0.93 1 1 2/9 8\n", 0),
            Reply::failed(Mishap::Unreachable, "ssh: connect to host n4"),
            Reply::failed(Mishap::Unreachable, "ssh: connect to host n5"),
            Reply { trouble: Some(Mishap::CutOff), ..printed("0.10 0 0 1/9 7\n", 0) },
            printed("0.10 0 0 1/9 7\n", 1),
            printed("", 0),
        ];
        let (mut groups, load) = (Groups::default(), Question::named("load").unwrap());
        for (number, reply) in (1..).zip(replies) {
            groups.add(
                load,
                Answer {
                    evidence: crate::cluster::EntryId(number),
                    host: format!("n{number}"),
                    command: String::new(),
                    reply,
                },
                &Rules::default(),
            );
        }
        let outcome = groups.shown();
        assert_eq!(outcome.summary, "3 of 8 nodes answered, in 2 different ways. Nothing is known of n[4-8].");
        let [Block::Table(answers), Block::Table(failures)] = &outcome.blocks[..] else { panic!("{outcome:?}") };
        let lines = |table: &Table| Vec::from_iter(table.rows.iter().map(|row| row.cells[..3].join(" ")));
        assert_eq!(lines(answers), ["n[2-3] 2 below 1", "n1 1 16 to 32"]);
        assert_eq!((lines(failures).len(), &*lines(failures)[0]), (4, "n[4-5] 2 The node cannot be reached over SSH."));
    }
}
