use async_trait::async_trait;

use crate::cluster::{Args, Block, Context, Outcome, Probe, Problem, Read, in_parallel, words};

/// Without a kept journal, the syslog file holds both boots.
const COMMAND: &str = "journalctl --no-pager -b -1 -n 300 2>/dev/null | grep -v '^-- ' || tail -n 3000 /var/log/messages || tail -n 3000 /var/log/syslog";

/// The end of the log from before a reboot.
pub struct PreviousBoot;

#[async_trait]
impl Probe for PreviousBoot {
    fn name(&self) -> &'static str {
        "node.previous_boot"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (nodes, mut outcome, mut stored) = (args.nodes()?, Outcome::found(""), 0);
        let nodes = super::sample(&nodes, &mut outcome);
        for (node, answer) in
            nodes.iter().zip(in_parallel(nodes.iter().map(|node| cx.read(Read::on_node(node, COMMAND)))).await)
        {
            match (answer.whole(), answer.reply.exit_status) {
                (Err(problem), _) => outcome.doubt(problem),
                (_, Some(0)) => {
                    stored += 1;
                    outcome
                        .blocks
                        .push(Block::Excerpt { title: format!("The log of {node}"), evidence: answer.evidence });
                }
                _ => outcome.doubt(Problem::new(
                    format!("{node} keeps no log of its previous boot."),
                    "Look at its BMC, or at the site's log server.",
                )),
            }
        }
        outcome.summary = format!("Stored the previous boot's log of {}.", words::count(stored, "node"));
        Ok(outcome)
    }
}
