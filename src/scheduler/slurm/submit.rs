//! Which of a node's partitions will take a job of ours.

use super::{Slurm, ask, nodes::has_flag, reservations};
use crate::cluster::{Context, Node, Problem, Read, Rebooting, shell};

/// Slurm says this only of a job that has passed the checks of its account and its partition.
const NO_NODE_NOW: &str = "Requested node configuration is not available";

/// `sbatch` with these options, as the account if there is one.
pub fn sbatch(account: Option<&str>, options: impl IntoIterator<Item = String>) -> String {
    match account {
        Some(account) => shell::line("as_admin", [account.into(), "sbatch".into()].into_iter().chain(options)),
        None => shell::line("sbatch", options),
    }
}

/// The `--partition` with which Slurm accepts a job that has these options besides. It submits nothing.
///
/// All partitions together come first: without `EnforcePartLimits`, Slurm accepts a job for one in which it can never
/// run. With `ALL`, or with associations by partition, it refuses such a list, so then each is tried alone.
pub async fn partition(
    cx: Context<'_>,
    node: &Node,
    account: Option<&str>,
    options: &[String],
) -> Result<String, Problem> {
    let open = open_partitions(cx, node).await?;
    let together = (open.len() > 1).then(|| open.join(","));
    let mut refusals = Vec::new();
    for choice in together.iter().chain(&open) {
        let option = format!("--partition={choice}");
        let trial = ["--test-only".into(), format!("--nodelist={}", node.name), "--wrap=true".into()];
        let command = sbatch(account, [&option].into_iter().chain(options).cloned().chain(trial));
        let answer = cx.read(Read::on_head(command).using(Slurm.library())).await;
        answer.ended()?;
        let said = answer.reply.last_words();
        if answer.reply.exit_status == Some(0) || (said.contains(NO_NODE_NOW) && takes_no_job_now(cx, node).await?) {
            return Ok(option);
        }
        refusals.extend(open.contains(choice).then(|| format!("in {choice}, “{said}”")));
    }
    let who = account.unwrap_or("the SSH account");
    Err(Problem::new(
        format!("Slurm takes no job of {who} for {}: {}.", node.name, refusals.join("; ")),
        "Correct `reboot.account` or `reboot.submit_options`, or give the account access to one of these partitions.",
    ))
}

async fn takes_no_job_now(cx: Context<'_>, node: &Node) -> Result<bool, Problem> {
    if has_flag(node, "COMPLETING") || !node.state.in_service() {
        return Ok(true);
    }
    // The node's flags show a reservation late, or not at all.
    Ok(reservations::all(cx).await?.iter().any(|reservation| reservation.nodes.contains(&node.name)))
}

/// `sbatch --test-only` passes in a partition that is DOWN, where no job starts.
async fn open_partitions(cx: Context<'_>, node: &Node) -> Result<Vec<String>, Problem> {
    let name = &node.name;
    if node.groups.is_empty() {
        let what = format!("{name} is in no partition, so no job can test it.");
        return Err(Problem::new(what, "Add it to a partition, then try again."));
    }
    let text = ask(cx, Read::on_head("sinfo -a -h -o '%R %a'")).await?;
    let is_up = |group: &&String| text.lines().any(|line| line.split_once(' ') == Some((group.as_str(), "up")));
    let open: Vec<_> = node.groups.iter().filter(is_up).cloned().collect();
    if open.is_empty() {
        let what = format!("No partition of {name} is up ({}), so no job can test it.", node.groups.join(", "));
        return Err(Problem::new(what, "Set one of them UP, then try again."));
    }
    Ok(open)
}
