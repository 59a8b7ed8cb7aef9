use async_trait::async_trait;
use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{
    Block, Context, Notes, Problem, Read, Row, Shown, Table, TypedProbe, View, arguments::OnNodes, in_parallel, words,
};

/// Uptime, load and memory, as the node itself sees them.
pub struct Vitals;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    asked: usize,
    answers: Vec<Figures>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Figures {
    node: String,
    uptime_seconds: u32,
    load: f64,
    memory_mb: u64,
    available_mb: u64,
}

#[async_trait]
impl TypedProbe for Vitals {
    type Input = OnNodes;
    type Output = Facts;
    type Results = ();

    fn name(&self) -> &'static str {
        "node.vitals"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Facts, Problem> {
        let nodes = notes.sample(&input.nodes);
        let reads = nodes.iter().map(|node| cx.read(Read::on_node(node, "vitals").using(include_str!("vitals.sh"))));
        let mut answers = Vec::new();
        for (node, answer) in nodes.iter().zip(in_parallel(reads).await) {
            match answer
                .text()
                .and_then(|text| parse(node, &text).ok_or(Problem::unreadable("vitals", "figures are missing")))
            {
                Ok(figures) => answers.push(figures),
                Err(problem) => notes.doubt(problem),
            }
        }
        Ok(Facts { asked: nodes.len(), answers })
    }

    fn results(&self, _: &Facts, _: View<'_>) {}

    fn render(&self, facts: &Facts, _: View<'_>) -> Shown {
        let table = Table::new("", &["Node", "Up for", "Load", "Memory", "Available"], facts.answers.iter().map(row));
        Shown::new(format!("{} of {} answered over SSH.", facts.answers.len(), words::count(facts.asked, "node")))
            .show(Block::Table(table))
    }
}

fn parse(node: &str, text: &str) -> Option<Figures> {
    let figure = |label: &str| {
        text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse::<f64>().ok()
    };
    Some(Figures {
        node: node.into(),
        uptime_seconds: figure("Uptime:")? as u32,
        load: figure("Load:")?,
        memory_mb: figure("MemTotal:")? as u64 / 1024,
        available_mb: figure("MemAvailable:")? as u64 / 1024,
    })
}

fn row(figures: &Figures) -> Row {
    Row::new([
        figures.node.clone(),
        words::span(TimeDelta::seconds(figures.uptime_seconds.into())),
        format!("{:.2}", figures.load),
        words::megabytes(figures.memory_mb),
        words::megabytes(figures.available_mb),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&["Uptime: 9.5 1\nLoad: 0.5\nMemTotal: 4096 kB\nMemAvailable: 2048 kB\n"], |text| {
            parse("n", text).as_ref().map(row)
        });
    }
}
