//! The fence is a maintenance reservation.

use async_trait::async_trait;

use super::{Slurm, hosts, reservations, submit};
use crate::cluster::{Commands, Context, Fence, Job, Node, Place, Problem, Rebooting, Scheduler, shell};

/// The reasons that Slurm itself gives a node on which a job failed to start.
const FAILED_START: [&str; 2] = ["Prolog error", "batch job complete failure"];

/// The site's own options come later, and so win.
const USUAL: [&str; 2] = ["--time=5", "--nodes=1"];

#[async_trait]
impl Rebooting for Slurm {
    fn library(&self) -> &'static str {
        concat!(include_str!("slurm.sh"), include_str!("../common/reboot/reboot.sh"), include_str!("reboot.sh"))
    }

    fn daemon(&self) -> &'static str {
        "slurmd"
    }

    fn fence(&self, Fence { node, name, account }: &Fence<'_>) -> String {
        let values = [format!("ReservationName={name}"), format!("Nodes={node}"), format!("Users={account}")];
        shell::line("scontrol create reservation StartTime=now Duration=UNLIMITED Flags=MAINT,IGNORE_JOBS", values)
    }

    fn lift(&self, name: &str) -> String {
        shell::line("scontrol delete", [format!("ReservationName={name}")])
    }

    async fn ways_past(&self, cx: Context<'_>, fences: &[Fence<'_>]) -> Result<Vec<String>, Problem> {
        let (all, now) = (reservations::all(cx).await?, chrono::Utc::now());
        Ok(fences.iter().flat_map(|fence| reservations::past_the_fence(&all, fence, now)).collect())
    }

    async fn spare_other_nodes(&self, cx: Context<'_>, nodes: &[String]) -> Result<(), Problem> {
        hosts::spare_other_nodes(cx, nodes).await
    }

    async fn submit_options(&self, cx: Context<'_>, node: &Node, account: &str) -> Result<Vec<String>, Problem> {
        let site = &cx.settings.reboot.submit_options;
        let options: Vec<_> = USUAL.map(String::from).into_iter().chain(site.iter().cloned()).collect();
        let partition = submit::partition(cx, node, Some(account), &options).await?;
        Ok([partition].into_iter().chain(options).collect())
    }

    fn submit_check(&self, _: &Node, _: &[String]) -> Option<Vec<String>> {
        None
    }

    fn submit(&self, node: &Node, fence: &Fence<'_>, name: &str, options: &[String]) -> Vec<String> {
        let own = [
            "--parsable".into(),
            "--no-requeue".into(),
            format!("--job-name={name}"),
            format!("--output={name}.out"),
            format!("--nodelist={}", node.name),
            format!("--reservation={}", fence.name),
            format!("{name}.sh"),
        ];
        ["sbatch".into()].into_iter().chain(options.iter().cloned()).chain(own).collect()
    }

    fn output_place(&self, node: &str) -> Place {
        Place::Node(node.into())
    }

    fn start(&self, job: &Job, _: &str) -> String {
        shell::line("scontrol update", [&format!("JobId={}", job.id), "Priority=4000000000", "StartTime=now"])
    }

    fn reopen(&self, node: &Node) -> Option<Commands> {
        let failed = node.closed && FAILED_START.iter().any(|reason| node.reason_text().starts_with(reason));
        self.resume(node).ok().filter(|_| failed)
    }
}
