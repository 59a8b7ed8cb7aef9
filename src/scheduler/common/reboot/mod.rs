//! A safe reboot: no user's job may be the first on a node that has just booted.

mod back;
mod burn_in;
mod deferred;
mod dummy;
mod dummy_changes;
mod fence;
mod gpu_reset;
mod meanwhile;
mod online;
mod ready;
mod remaining;
mod restart;
mod state;

pub use state::need as state_need;

use crate::cluster::{
    Block, Context, Fence, JobFilter, Node,
    Operation::{self, Change, Probe},
    Place, Problem, Read,
    arguments::Nodes,
    hostlist, shell,
};
use crate::node::boot::Boot;

pub const OPERATIONS: &[Operation] = &[
    Probe(&ready::Ready),
    Probe(&state::Baseline),
    Probe(&state::Baselines),
    Probe(&back::Back),
    Probe(&back::AsBefore),
    Probe(&meanwhile::Boots),
    Probe(&meanwhile::Rebooted),
    Probe(&remaining::Remaining),
    Probe(&dummy::Name),
    Probe(&dummy::Watch),
    Probe(&deferred::List),
    Change(&fence::Raise),
    Change(&online::Online),
    Change(&online::Reopen),
    Change(&fence::Lift),
    Change(&restart::Reboot),
    Change(&restart::PowerCycle),
    Change(&gpu_reset::GpuReset),
    Change(&burn_in::Start),
    Probe(&burn_in::Watch),
    Change(&dummy_changes::Submit),
    Change(&dummy_changes::Start),
    Change(&dummy_changes::Clear),
    Change(&deferred::Release),
];

fn account(cx: Context<'_>) -> Result<&str, Problem> {
    cx.settings.reboot.account.as_deref().ok_or_else(|| {
        let next = "Set `reboot.account` in the cluster's configuration to an ordinary account that may submit jobs.";
        Problem::new("This cluster has no admin account for dummy jobs.", next)
    })
}

pub const FENCE_PREFIX: &str = "nodetriage_";

/// One name for each node, so that a second reboot finds the first one's fence and makes no twin.
fn fence_name(node: &str) -> String {
    format!("{FENCE_PREFIX}{}", node.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

fn fence_for<'a>(cx: Context<'a>, node: &'a str) -> Result<Fence<'a>, Problem> {
    Ok(Fence { node, name: fence_name(node), account: account(cx)? })
}

fn only_name(nodes: &Nodes) -> Result<&str, Problem> {
    match &nodes[..] {
        [name] => Ok(name),
        _ => Err(Problem::new("This step works on one node at a time.", "Abandon the run, and name one node.")),
    }
}

async fn node_named(cx: Context<'_>, name: &str) -> Result<Node, Problem> {
    let found = cx.scheduler.nodes(cx, &[name.into()]).await?.pop();
    found.ok_or_else(|| Problem::unreadable(cx.scheduler.title(), format!("it lacks {name}")))
}

fn no_answer(nodes: &[String]) -> Option<Block> {
    (!nodes.is_empty()).then(|| Block::Warning(format!("No answer over SSH from {}.", hostlist::fold(nodes))))
}

async fn ask(cx: Context<'_>, place: Place, command: String) -> Result<String, Problem> {
    cx.read(Read::at(place, command).using(cx.scheduler.rebooting().library())).await.text()
}

/// What `same_boot` compares, to tell that no job has come to the node.
pub async fn job_marks(cx: Context<'_>, node: &str) -> Result<String, Problem> {
    let marks = ask(cx, Place::Node(node.into()), "job_marks".into()).await?;
    Ok(marks.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Refuses unless the node is out of service and has no job. Returns its boot id, and a guard that it is still so.
async fn out_and_empty(cx: Context<'_>, name: &str) -> Result<(String, String), Problem> {
    let (node, boot) = (node_named(cx, name).await?, Boot::of(cx, name).await?);
    if !cx.scheduler.stays_out(&node) {
        let what = format!("{name} is in service, so a job could start there at any moment.");
        return Err(Problem::new(what, "Drain it again, then try again."));
    }
    cx.scheduler.rebooting().spare_other_nodes(cx, &[name.into()]).await?;
    // The marks first: a job that starts between the two reads then fails the guard.
    let marks = job_marks(cx, name).await?;
    if !marks.is_empty() || !cx.scheduler.jobs(cx, JobFilter::OnNodes(&[name.into()])).await?.is_empty() {
        return Err(Problem::new(format!("{name} is not empty."), "Wait for its jobs, or end them. Then try again."));
    }
    Ok((boot.id.clone(), shell::line("same_boot", [&boot.id, &marks])))
}

/// A guard for the head: the scheduler has put no job on the nodes, and none has begun to answer or to take jobs.
/// Read it before the jobs are listed, so that one that starts in between fails it.
pub async fn nothing_new_on(cx: Context<'_>, nodes: &[String]) -> Result<String, Problem> {
    let marks = ask(cx, Place::Head, shell::line("head_marks", nodes)).await?;
    let marks = Vec::from_iter(std::collections::BTreeSet::from_iter(marks.split_whitespace())).join(" ");
    Ok(shell::line("nothing_new", [&marks].into_iter().chain(nodes)))
}

/// Several commands as one, so that the gate's redirection and exit status apply to all.
pub fn all_of(commands: &[String]) -> String {
    match commands {
        [one] => one.clone(),
        several => format!("{{ {}; }}", several.join(" && ")),
    }
}
