//! A user's job that has passed a node's prolog since it last failed.
//!
//! RUNNING proves nothing: Slurm says that while the prolog is still at work. A step of the job on
//! the node does, and so does a batch script that has completed there.

use std::collections::HashSet;

use super::{
    super::{queue, time},
    log::{self, Failures},
};
use crate::cluster::{Context, Node, Problem, Read, Reason, Time, shell};

const FIELDS: [&str; 6] = ["JobArrayID", "JobID", "State", "StartTime", "BatchFlag", "BatchHost"];

/// The id of one such job.
pub async fn passed_job(cx: Context<'_>, node: &Node) -> Result<Option<String>, Problem> {
    // The steps before the log, so that no failure that came before one of them is missed.
    let steps = cx.read(Read::on_node(&node.name, "job_steps").using(log::LIBRARY)).await.text()?;
    let rows = queue::rows(cx, shell::line("squeue_on", [&node.name]) + " -a -h -t RUNNING,COMPLETED", FIELDS).await?;
    let failures = Failures::parse(&log::read(cx, &node.name).await.text()?);
    Ok(last_failure(cx, node, &failures).await?.and_then(|failed| first_passed(&node.name, failed, &steps, rows)))
}

/// It lingers after a resume, until a job starts.
pub fn prolog_error(node: &Node) -> Option<&Reason> {
    node.reason.as_ref().filter(|reason| reason.text.starts_with("Prolog error"))
}

/// The latest of all signs, as the node's clock may lag. Slurm submits a job anew when it requeues it.
async fn last_failure(cx: Context<'_>, node: &Node, failures: &Failures) -> Result<Option<Time>, Problem> {
    let mut signs = vec![failures.last_at, prolog_error(node).and_then(|reason| reason.at)];
    if let Some(last) = failures.jobs.last() {
        let rows = queue::rows(cx, queue::by_ids(std::slice::from_ref(last)), ["JobID", "SubmitTime"]).await?;
        signs.extend(rows.iter().filter(|[number, _]| number == last.as_str()).map(|[_, submitted]| time(submitted)));
    }
    Ok(signs.into_iter().flatten().max())
}

fn first_passed(node: &str, failed: Time, steps: &str, rows: Vec<[String; 6]>) -> Option<String> {
    let steps = steps.lines().filter_map(|line| line.split_once("slurmstepd: [")?.1.split_once('.'));
    // The extern step can start before the prolog.
    let stepping: HashSet<_> = steps.filter(|(_, step)| !step.starts_with("extern")).map(|(job, _)| job).collect();
    let passed = rows.into_iter().filter(|[_, number, state, started, batch, host]| {
        let has_completed = state == "COMPLETED" && batch != "0" && host == node;
        time(started).is_some_and(|started| started > failed) && (has_completed || stepping.contains(number.as_str()))
    });
    passed.min_by_key(|[_, number, ..]| number.parse::<u64>().ok()).map(|[id, ..]| id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_job_that_began_after_the_failure_and_got_past_the_prolog_is_proof() {
        let steps = "90 slurmstepd: [7.batch]\n91 slurmstepd: [8.extern]\n92 slurmstepd: [9.0]\n";
        for (row, is_proof) in [
            ("7 7 RUNNING 101 1 n1", true),
            ("3_1 9 RUNNING 101 0 n2", true),
            ("5 5 COMPLETED 101 1 n1", true),
            ("7 7 RUNNING 100 1 n1", false),
            ("6 6 RUNNING 101 1 n1", false),
            ("8 8 RUNNING 101 1 n1", false),
            ("5 5 COMPLETED 101 1 n2", false),
            ("5 5 COMPLETED 101 0 n1", false),
        ] {
            let fields = Vec::from_iter(row.split(' ').map(str::to_owned)).try_into().unwrap();
            assert_eq!(first_passed("n1", time("100").unwrap(), steps, vec![fields]).is_some(), is_proof, "{row}");
        }
    }
}
