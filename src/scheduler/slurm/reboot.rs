//! The fence is a maintenance reservation.

use super::Slurm;
use crate::cluster::{Commands, Fence, Job, Node, Place, Rebooting, Scheduler, shell};

/// The reasons that Slurm itself gives a node on which a job failed to start.
const FAILED_START: [&str; 2] = ["Prolog error", "batch job complete failure"];

fn sbatch(node: &Node, own: impl IntoIterator<Item = String>, options: &[String], last: String) -> Vec<String> {
    let usual = ["sbatch".into(), "--time=5".into(), format!("--partition={}", node.groups.join(","))];
    usual.into_iter().chain(options.iter().cloned()).chain(own).chain([last]).collect()
}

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

    fn submit_check(&self, node: &Node, options: &[String]) -> Vec<String> {
        sbatch(node, ["--test-only".into()], options, "--wrap=true".into())
    }

    fn submit(&self, node: &Node, fence: &Fence<'_>, name: &str, options: &[String]) -> Vec<String> {
        let own = [
            "--parsable".into(),
            "--no-requeue".into(),
            format!("--job-name={name}"),
            format!("--output={name}.out"),
            format!("--nodelist={}", node.name),
            format!("--reservation={}", fence.name),
        ];
        sbatch(node, own, options, format!("{name}.sh"))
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
