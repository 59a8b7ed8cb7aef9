use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{
    Block, Context, EntryId, Notes, Problem, Read, Shown, TypedProbe, View, arguments::OnNodes, in_parallel, words,
};

/// Without a kept journal, the syslog file holds both boots.
const COMMAND: &str = "journalctl --no-pager -b -1 -n 300 2>/dev/null | grep -v '^-- ' || tail -n 3000 /var/log/messages || tail -n 3000 /var/log/syslog";

/// The end of the log from before a reboot.
pub struct PreviousBoot;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Log {
    node: String,
    evidence: EntryId,
}

#[async_trait]
impl TypedProbe for PreviousBoot {
    type Input = OnNodes;
    type Output = Vec<Log>;
    type Results = ();

    fn name(&self) -> &'static str {
        "node.previous_boot"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Vec<Log>, Problem> {
        let (nodes, mut logs) = (notes.sample(&input.nodes), Vec::new());
        for (node, answer) in
            nodes.iter().zip(in_parallel(nodes.iter().map(|node| cx.read(Read::on_node(node, COMMAND)))).await)
        {
            match (answer.whole(), answer.reply.exit_status) {
                (Err(problem), _) => notes.doubt(problem),
                (_, Some(0)) => logs.push(Log { node: node.clone(), evidence: answer.evidence }),
                _ => notes.doubt(Problem::new(
                    format!("{node} keeps no log of its previous boot."),
                    "Look at its BMC, or at the site's log server.",
                )),
            }
        }
        Ok(logs)
    }

    fn results(&self, _: &Vec<Log>, _: View<'_>) {}

    fn render(&self, logs: &Vec<Log>, _: View<'_>) -> Shown {
        let excerpt = |log: &Log| Block::Excerpt { title: format!("The log of {}", log.node), evidence: log.evidence };
        Shown::new(format!("Stored the previous boot's log of {}.", words::count(logs.len(), "node")))
            .show_all(logs.iter().map(excerpt))
    }
}
