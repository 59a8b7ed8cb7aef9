//! The fence is a clause of START in the worker's configuration. Nothing else outlasts a reboot.

use super::{HtCondor, queue};
use crate::cluster::{Fence, Job, Node, Place, Rebooting, shell};

impl Rebooting for HtCondor {
    fn library(&self) -> &'static str {
        concat!(include_str!("htcondor.sh"), include_str!("../common/reboot/reboot.sh"), include_str!("reboot.sh"))
    }

    fn daemon(&self) -> &'static str {
        "condor_startd"
    }

    fn fence_place(&self, node: &str) -> Place {
        Place::Node(node.into())
    }

    fn fence(&self, fence: &Fence<'_>) -> String {
        shell::line("fence", [&fence.name, fence.account])
    }

    fn lift(&self, _: &str) -> String {
        "remove_own_file fence".into()
    }

    fn submit_check(&self, _: &Node, _: &[String]) -> Option<Vec<String>> {
        Some(["condor_ping", "-type", "schedd", "WRITE"].map(String::from).into())
    }

    fn submit(&self, node: &Node, _: &Fence<'_>, name: &str, options: &[String]) -> Vec<String> {
        let usual = ["condor_submit", "-terse", "should_transfer_files=YES", "request_memory=64", "request_disk=1M"];
        let own = [
            format!("batch_name={name}"),
            format!("executable={name}.sh"),
            format!("output={name}.out"),
            format!("requirements=Machine == {}", serde_json::json!(node.name)),
            // A job that fails to start would otherwise be tried again unseen.
            "periodic_hold=JobStatus == 1 && NumShadowStarts > 0".into(),
        ];
        let last = ["/dev/null", "-queue", "1"].map(String::from);
        usual.map(String::from).into_iter().chain(options.iter().cloned()).chain(own).chain(last).collect()
    }

    fn output_place(&self, _: &str) -> Place {
        Place::Head
    }

    fn start(&self, job: &Job, _: &str) -> String {
        format!("{{ {} && condor_reschedule; }}", shell::line("condor_prio -p 1000000", [queue::split(&job.id).0]))
    }
}
