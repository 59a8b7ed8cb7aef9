use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LIBRARY, setting};
use crate::cluster::{
    Answer, Block, Claim, Context, EntryId, Notes, Problem, Process, Read, Row, Shown, Snapshot, Table, TypedProbe,
    View, arguments::OnNodes, hostlist, in_parallel, shell,
};

/// How `slurmd_status` exits where no slurmd runs.
const NO_PROCESS: i32 = 3;

/// Whether it runs as an account of Slurm or munge. Their uids are often among the users'.
pub fn is_own(node: &Snapshot, process: &Process) -> bool {
    match node.no_commands {
        None => ["munge", "slurm"].contains(&process.user.as_str()),
        // The accounts' names come with the command lines.
        Some(_) => process.name == "munged",
    }
}

pub fn claims(node: &Snapshot) -> impl Iterator<Item = (u32, Claim)> {
    let own = node.processes.iter().filter(|process| is_own(node, process));
    own.map(|process| (process.pid, Claim::System("An account of Slurm or munge".into())))
}

/// A read with the functions of `daemon.sh`. It names the node, since a host may have another name, or several slurmds.
pub fn read_on(node: &str, command: &str) -> Read {
    let name = shell::line("export", [format!("SLURMD_NODENAME={node}")]);
    Read::on_node(node, command).using(&name).using(LIBRARY).using(include_str!("daemon.sh"))
}

/// Whether slurmd answers on each node, with the end of its log.
pub struct Daemon;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    /// Those that were not visited count too.
    asked: usize,
    answering: Vec<Status>,
    dead: Vec<String>,
    logs: Vec<(String, EntryId)>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Status {
    node: String,
    pid: u32,
    version: Option<String>,
    cpus: Option<u32>,
    memory_mb: Option<u64>,
    /// Their ids, as slurmd lists them.
    steps: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// slurmd answers on every node.
    alive: bool,
    /// The nodes that answer SSH, and on which slurmd is not running.
    dead: Vec<String>,
}

#[async_trait]
impl TypedProbe for Daemon {
    type Input = OnNodes;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "slurm.daemon"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Facts, Problem> {
        let nodes = notes.sample(&input.nodes);
        let reads = nodes.iter().map(|node| async move {
            tokio::join!(cx.read(read_on(node, "slurmd_status")), cx.read(read_on(node, "slurmd_log 200")))
        });
        let mut facts = Facts { asked: input.nodes.len(), ..Facts::default() };
        for (node, (answer, log)) in nodes.iter().zip(in_parallel(reads).await) {
            match status(node, &answer) {
                Ok(Some(status)) => facts.answering.push(status),
                Ok(None) => facts.dead.push(node.clone()),
                Err(problem) => notes.doubt(problem),
            }
            facts.logs.extend(log.text().is_ok().then(|| (node.clone(), log.evidence)));
        }
        Ok(facts)
    }

    fn results(&self, facts: &Facts, _: View<'_>) -> Results {
        Results { alive: facts.answering.len() == facts.asked, dead: facts.dead.clone() }
    }

    fn render(&self, facts: &Facts, _: View<'_>) -> Shown {
        let parts = [
            ("slurmd answers on", hostlist::fold(facts.answering.iter().map(|status| &status.node))),
            ("slurmd is not running on", hostlist::fold(&facts.dead)),
        ];
        let parts = parts.iter().filter(|(_, nodes)| !nodes.is_empty());
        let parts: Vec<_> = parts.map(|(what, nodes)| format!("{what} {nodes}.")).collect();
        let columns = ["Node", "PID", "Version", "CPUs", "Memory", "Job steps"];
        let logs = facts
            .logs
            .iter()
            .map(|(node, log)| Block::Excerpt { title: format!("slurmd's log on {node}"), evidence: *log });
        Shown::new(if parts.is_empty() { "slurmd could not be asked.".into() } else { parts.join(" ") })
            .show(Block::Table(Table::new("", &columns, facts.answering.iter().map(row))))
            .show_all(logs)
    }
}

/// `None` if nothing listens on slurmd's port.
fn status(node: &str, answer: &Answer) -> Result<Option<Status>, Problem> {
    answer.ended()?;
    if answer.reply.exit_status == Some(NO_PROCESS) {
        return Ok(None);
    }
    let read = answer
        .text()
        .and_then(|text| parse(node, &text).ok_or(Problem::unreadable("scontrol show slurmd", "it names no process")));
    match read {
        Err(_) if answer.reply.last_words().contains("Connection refused") => Ok(None),
        read => read.map(Some),
    }
}

fn parse(node: &str, text: &str) -> Option<Status> {
    let number = |name| setting(text, name)?.split(' ').next()?.parse::<u64>().ok();
    Some(Status {
        node: node.into(),
        pid: number("Slurmd PID")?.try_into().ok()?,
        version: setting(text, "Version").map(Into::into),
        cpus: number("Actual CPUs").and_then(|cpus| cpus.try_into().ok()),
        memory_mb: number("Actual real memory"),
        steps: setting(text, "Active Steps").map(Into::into),
    })
}

fn row(status: &Status) -> Row {
    let rest = [
        status.version.clone(),
        status.cpus.map(|cpus| cpus.to_string()),
        status.memory_mb.map(|mb| format!("{mb} MB")),
        status.steps.clone(),
    ];
    Row::new([status.node.clone(), status.pid.to_string()].into_iter().chain(rest.map(|own| own.unwrap_or("–".into()))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    const STATUS: &str = "Active Steps             = NONE\nActual CPUs              = 4\n\
        Actual real memory       = 16000 MB\nSlurmd PID               = 49\nVersion                  = 24.11.5\n";

    #[test]
    fn an_answer_without_a_process_is_no_status() {
        assert_eq!(row(&parse("n", STATUS).unwrap()).cells, ["n", "49", "24.11.5", "4", "16000 MB", "NONE"]);
        assert!(parse("n", &STATUS[..60]).is_none());
        damage::never_panics(&[STATUS], |text| parse("n", text).as_ref().map(row));
    }
}
