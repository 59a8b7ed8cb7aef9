use async_trait::async_trait;
use chrono::TimeDelta;

use crate::cluster::{Args, Block, Context, Outcome, Probe, Problem, Read, Row, Table, in_parallel, words};

/// Uptime, load and memory, as the node itself sees them.
pub struct Vitals;

#[async_trait]
impl Probe for Vitals {
    fn name(&self) -> &'static str {
        "node.vitals"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (nodes, mut outcome) = (args.nodes()?, Outcome::found(""));
        let nodes = super::sample(&nodes, &mut outcome);
        let reads = nodes.iter().map(|node| cx.read(Read::on_node(node, "vitals").using(include_str!("vitals.sh"))));
        let mut rows = Vec::new();
        for (node, answer) in nodes.iter().zip(in_parallel(reads).await) {
            match answer
                .text()
                .and_then(|text| row(node, &text).ok_or(Problem::unreadable("vitals", "figures are missing")))
            {
                Ok(row) => rows.push(row),
                Err(problem) => outcome.doubt(problem),
            }
        }
        outcome.summary = format!("{} of {} answered over SSH.", rows.len(), words::count(nodes.len(), "node"));
        Ok(outcome.show(Block::Table(Table::new("", &["Node", "Up for", "Load", "Memory", "Available"], rows))))
    }
}

fn row(node: &str, text: &str) -> Option<Row> {
    let figure = |label: &str| {
        text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse::<f64>().ok()
    };
    Some(Row::new([
        node.into(),
        words::span(TimeDelta::try_seconds(figure("Uptime:")? as i64)?),
        format!("{:.2}", figure("Load:")?),
        words::megabytes(figure("MemTotal:")? as u64 / 1024),
        words::megabytes(figure("MemAvailable:")? as u64 / 1024),
    ]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&["Uptime: 9.5 1\nLoad: 0.5\nMemTotal: 4096 kB\nMemAvailable: 2048 kB\n"], |text| {
            row("n", text)
        });
    }
}
