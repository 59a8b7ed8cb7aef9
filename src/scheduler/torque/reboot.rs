//! The fence is a Maui reservation without an end. It names the account and not its group: a group
//! such as `users` would fence nobody out.

use async_trait::async_trait;

use super::{Torque, ask, full_id, queue, reservations};
use crate::cluster::{Commands, Context, Deferred, Fence, Job, JobId, Node, Place, Problem, Read, Rebooting, shell};

#[async_trait]
impl Rebooting for Torque {
    fn library(&self) -> &'static str {
        concat!(include_str!("torque.sh"), include_str!("../common/reboot/reboot.sh"), include_str!("reboot.sh"))
    }

    fn daemon(&self) -> &'static str {
        "pbs_mom"
    }

    fn fence(&self, Fence { node, name, account }: &Fence<'_>) -> String {
        shell::line("setres -s +00:00 -d 0", ["-n", name, "-u", account, &reservations::exactly(node)])
    }

    fn lift(&self, name: &str) -> String {
        shell::line("releaseres", [name])
    }

    fn submit_check(&self, _: &Node, _: &[String]) -> Option<Vec<String>> {
        Some(["qstat", "-B"].map(String::from).into())
    }

    fn submit(&self, node: &Node, _: &Fence<'_>, name: &str, options: &[String]) -> Vec<String> {
        let (nodes, output, script) = (format!("nodes={}", node.name), format!("{name}.out"), format!("{name}.sh"));
        let usual = ["qsub", "-l", "walltime=00:05:00"].map(String::from);
        let own = ["-l", &nodes, "-N", name, "-j", "oe", "-o", &output, &script].map(String::from);
        usual.into_iter().chain(options.iter().cloned()).chain(own).collect()
    }

    fn output_place(&self, _: &str) -> Place {
        Place::Head
    }

    /// By name and one job at a time: to qrun, a number is a count of nodes.
    fn start(&self, job: &Job, node: &str) -> String {
        shell::line("qrun -H", [node, full_id(job)])
    }

    async fn check_access(&self, cx: Context<'_>, account: &str) -> Result<(), Problem> {
        let options = cx.settings.reboot.submit_options.windows(2);
        let queue = options.rev().find(|pair| pair[0] == "-q").map(|pair| pair[1].as_str());
        super::access::require_admitted(cx, account, queue).await
    }

    /// Torque puts it back in the queue, and shows nothing but the count of its starts.
    async fn has_failed_to_start(&self, cx: Context<'_>, job: &Job) -> Result<bool, Problem> {
        let entries = queue::named(cx, std::slice::from_ref(&job.id)).await?;
        let tried = |entry: &queue::Entry| {
            entry.job.state == job.state && entry.record.get("start_count").parse().is_ok_and(|count: u32| count > 0)
        };
        Ok(entries.iter().any(tried))
    }

    async fn deferred(&self, cx: Context<'_>) -> Result<Vec<Deferred>, Problem> {
        Ok(for_want_of_nodes(&ask(cx, Read::on_head("deferred_jobs").using(include_str!("reboot.sh"))).await?))
    }

    fn release(&self, job: &JobId) -> Option<Commands> {
        let number = queue::number(job);
        Some(Commands::on_head(shell::line("is_deferred", [&number]), shell::line("releasehold -a", [&number])))
    }
}

/// `releasehold -a` lifts every hold, so a job that has any other is left out.
fn for_want_of_nodes(checked: &str) -> Vec<Deferred> {
    let job = |text: &str| {
        text.lines()
            .find(|line| line.split_whitespace().eq(["Holds:", "Defer", "(hold", "reason:", "NoResources)"]))?;
        let hosts = text.split_once("\nHostList:").map_or("", |(_, rest)| rest);
        let hosts = hosts.lines().skip(1).take_while(|line| line.starts_with(' ')).flat_map(|line| line.split('['));
        Some(Deferred {
            id: queue::own_id(text.lines().next()?).ok()?,
            owner: text.split_whitespace().find_map(|word| word.strip_prefix("user:"))?.into(),
            wants: hosts.filter_map(|host| Some(host.split_once(':')?.0.into())).collect(),
        })
    };
    checked.split("\nchecking job ").skip(1).filter_map(job).collect()
}

#[cfg(test)]
mod tests {
    use super::{super::recorded, *};
    use crate::cluster::damage;

    #[test]
    fn only_a_job_that_lacked_its_node_is_offered() {
        let text = ["offline/09-checkjob-deferred", "safe-reboot/14-checkjob-first", "inspect/17-checkjob-idle"]
            .map(recorded)
            .concat();
        let [job] = &for_want_of_nodes(&text)[..] else { panic!() };
        assert_eq!((job.id.as_str(), job.owner.as_str(), job.wants.join(",")), ("4717", "carol", "node001".into()));
        assert!(for_want_of_nodes(&text.replace("Holds:    Defer", "Holds:    User Defer")).is_empty());
    }

    #[test]
    fn the_tasks_of_an_array_are_offered_and_released_by_mauis_name_for_them() {
        let stand_ins = format!(
            "qstat() {{ :; }}; showq() {{ printf %s {}; }}; checkjob() {{ printf %s {} | sed \"s/136.1./$1/\"; }}",
            shell::quote(&recorded("real-run/07-showq-b-deferred-array-tasks")),
            shell::quote(&recorded("real-run/08-checkjob-deferred-array-task"))
        );
        let script = format!("{}{stand_ins}; deferred_jobs", include_str!("reboot.sh"));
        let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        let jobs = for_want_of_nodes(&String::from_utf8(printed).unwrap());
        assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.id.as_str())), ["136-1", "136-2", "137"]);
        assert_eq!(Torque.release(&jobs[0].id).unwrap().guard, "is_deferred '136[1]'");
    }

    #[test]
    fn a_fence_that_took_a_second_node_shows_it() {
        let stand_ins = format!(
            "showres() {{ printf %s {}; }}; diagnose() {{ printf %s {}; }}; fences physics",
            shell::quote(&recorded("reservations/05-showres-n")),
            shell::quote(&recorded("reservations/06-diagnose-r"))
        );
        let script = format!("{}{stand_ins}", include_str!("reboot.sh"));
        let printed = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap(), "physics.0|node002,node003|GROUP==physics\n");
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[recorded("offline/09-checkjob-deferred")], for_want_of_nodes);
    }
}
