use async_trait::async_trait;

use super::{LIBRARY, setting};
use crate::{
    cluster::{Args, Block, Context, Outcome, Probe, Problem, Read, Row, Table, hostlist, in_parallel},
    node,
};

/// Whether slurmd answers on each node, with the end of its log.
pub struct Daemon;

#[async_trait]
impl Probe for Daemon {
    fn name(&self) -> &'static str {
        "slurm.daemon"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (all, mut outcome) = (args.nodes()?, Outcome::found(""));
        let nodes = node::sample(&all, &mut outcome);
        let reads = nodes.iter().map(|node| async move {
            let status = cx.read(Read::on_node(node, "scontrol show slurmd").using(LIBRARY));
            tokio::join!(status, cx.read(Read::on_node(node, "slurmd_log").using(include_str!("daemon.sh"))))
        });
        let (mut rows, mut logs, mut alive, mut dead) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (node, (status, log)) in nodes.iter().zip(in_parallel(reads).await) {
            let refused = status.reply.trouble.is_none() && status.reply.last_words().contains("Connection refused");
            match status.text() {
                Ok(text) if setting(&text, "Slurmd PID").is_some() => {
                    let values = ["Slurmd PID", "Version", "Actual CPUs", "Actual real memory", "Active Steps"];
                    let values = values.map(|name| setting(&text, name).unwrap_or("–").to_owned());
                    rows.push(Row::new([node.clone()].into_iter().chain(values)));
                    alive.push(node);
                }
                _ if refused => dead.push(node),
                Ok(_) => outcome.doubt(Problem::unreadable("scontrol show slurmd", "it names no process")),
                Err(problem) => outcome.doubt(problem),
            }
            if log.text().is_ok() {
                logs.push(Block::Excerpt { title: format!("slurmd's log on {node}"), evidence: log.evidence });
            }
        }
        let parts = [("slurmd answers on", &alive), ("slurmd is not running on", &dead)];
        let parts = parts.iter().filter(|(_, nodes)| !nodes.is_empty());
        let parts: Vec<_> = parts.map(|(what, nodes)| format!("{what} {}.", hostlist::fold(*nodes))).collect();
        outcome.summary = if parts.is_empty() { "slurmd could not be asked.".into() } else { parts.join(" ") };
        outcome.blocks.push(Block::Table(Table::new(
            "",
            &["Node", "PID", "Version", "CPUs", "Memory", "Job steps"],
            rows,
        )));
        outcome.blocks.extend(logs);
        Ok(outcome.with("alive", alive.len() == all.len()))
    }
}
