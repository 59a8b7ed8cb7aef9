//! The fence is a resource quota of no slots for everyone else. Unlike the host's `user_lists`, it
//! replaces nothing that would have to be remembered and put back.

use super::GridEngine;
use crate::cluster::{Commands, Fence, Job, Node, NodeState, Place, Rebooting, shell};

fn qsub(node: &Node, options: &[String], own: &[&str]) -> Vec<String> {
    let usual = ["qsub".into(), "-l".into(), format!("h={},h_rt=300", node.name)];
    usual.into_iter().chain(options.iter().cloned()).chain(own.iter().map(|&word| word.into())).collect()
}

impl Rebooting for GridEngine {
    fn library(&self) -> &'static str {
        concat!(include_str!("gridengine.sh"), include_str!("../common/reboot/reboot.sh"), include_str!("reboot.sh"))
    }

    fn daemon(&self) -> &'static str {
        "sge_execd"
    }

    fn fence(&self, Fence { node, name, account }: &Fence<'_>) -> String {
        shell::line("add_quota", [name, &format!("users *,!{account} hosts {node} to slots=0")])
    }

    fn lift(&self, name: &str) -> String {
        shell::line("qconf -drqs", [name])
    }

    fn submit_check(&self, node: &Node, options: &[String]) -> Option<Vec<String>> {
        Some(qsub(node, options, &["-w", "v", "-b", "y", "true"]))
    }

    fn submit(&self, node: &Node, _: &Fence<'_>, name: &str, options: &[String]) -> Vec<String> {
        let (output, script) = (format!("{name}.out"), format!("{name}.sh"));
        qsub(node, options, &["-terse", "-S", "/bin/sh", "-cwd", "-j", "y", "-N", name, "-o", &output, &script])
    }

    fn output_place(&self, node: &str) -> Place {
        Place::Node(node.into())
    }

    fn start(&self, job: &Job, _: &str) -> String {
        format!("{{ {} && qconf -tsm; }}", shell::line("qalter -p 1024", [job.id.as_str()]))
    }

    fn reopen(&self, node: &Node) -> Option<Commands> {
        let all = format!("*@{}", node.name);
        let clear = || Commands::on_head(shell::line("has_state", [&all, "E"]), shell::line("qmod -cq", [&all]));
        (node.state == NodeState::Down && !node.closed).then(clear)
    }
}
