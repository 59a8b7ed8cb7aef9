//! The command that changes a node or a job, which depends on the state that it is in.

use super::nodes::{boots_for_a_job, has_flag};
use crate::cluster::{Commands, Job, JobAction, JobId, Node, Problem, array::range_list, byline, shell};

pub fn drain(node: &Node, reason: &str) -> Result<Commands, Problem> {
    let name = &node.name;
    if boots_for_a_job(node) {
        let what =
            format!("{name} is being powered up for a job, and Slurm would end that job if it were drained now.");
        return Err(Problem::new(what, "Try again once the node has booted and the job has left CONFIGURING."));
    }
    let values = [format!("NodeName={name}"), "State=DRAIN".into(), format!("Reason={}", byline::reason_first(reason))];
    let command = shell::line("scontrol update", values);
    if node.state.in_service() {
        return Ok(Commands::on_head(shell::line("still_in_service", [name]), command));
    }
    let mut commands = on_same_node(node, command);
    commands.guard += &format!(" && {}", shell::line("no_job_awaits_boot", [name]));
    Ok(commands)
}

/// Never DOWN first, as many guides advise: that kills the node's jobs. One node at a time,
/// because on a list Slurm may fail and still change some.
pub fn resume(node: &Node) -> Result<Commands, Problem> {
    let (name, has) = (&node.name, |flag| has_flag(node, flag));
    if has("INVALID_REG") {
        let what = format!("{name} has less hardware than slurm.conf says, so Slurm refuses to resume it.");
        return Err(Problem::new(what, "Repair the node and restart slurmd, or correct slurm.conf."));
    }
    if has("REBOOT_ISSUED") || has("REBOOT") {
        let what =
            format!("Slurm has told {name} to reboot. If it were resumed now, it could take a job and then go down.");
        return Err(Problem::new(what, "Try again once it is back, or once Slurm's ResumeTimeout has passed."));
    }
    if !node.closed && !has("DOWN") {
        let what = format!("{name} is {}: neither drained nor down, so there is nothing to resume.", node.flags);
        return Err(Problem::new(what, "Slurm uses it again as soon as slurmd answers."));
    }
    // RESUME would also cancel a reboot that someone has asked for, and offer a node that is still shutting down.
    let only_the_drain = (has("REBOOT_REQUESTED") || has("POWERING_DOWN")) && !has("DOWN");
    let state = if only_the_drain { "State=UNDRAIN" } else { "State=RESUME" };
    // A reboot that begins meanwhile changes the reason, and so fails the guard.
    Ok(on_same_node(node, shell::line("scontrol update", [&format!("NodeName={name}"), state])))
}

pub fn change_job(job: &Job, action: JobAction) -> Result<Commands, Problem> {
    let id = job.id.as_str();
    if id.contains('+') {
        let what = format!("Job {id} is part of a heterogeneous job, and ending it can end the other parts.");
        return Err(Problem::new(what, "Store its evidence with “Look at jobs”, then end it by hand."));
    }
    let command = match action {
        JobAction::Cancel => "scancel",
        JobAction::Requeue => "scontrol requeue",
        JobAction::Hold if job.state.has_processes() => "scontrol requeuehold",
        JobAction::Hold => "scontrol hold",
        JobAction::Suspend => "scontrol suspend",
        JobAction::Continue if job.flags == "STOPPED" => "scancel --signal=CONT",
        JobAction::Continue => "scontrol resume",
        JobAction::Release => "scontrol release",
        JobAction::Force => return Err(Problem::new("Slurm cannot force a job out.", "Reboot its node.")),
    };
    let guard = match action {
        JobAction::Requeue | JobAction::Hold => format!("{} && {}", same_job(job), shell::line("not_ending", [id])),
        _ => same_job(job),
    };
    Ok(Commands::on_head(guard, shell::line(command, [id])))
}

pub fn on_tasks(tool: &'static str, array: &JobId, tasks: &[u64]) -> String {
    shell::line(tool, [if tasks.is_empty() { array.to_string() } else { format!("{array}_[{}]", range_list(tasks)) }])
}

pub fn same_job(job: &Job) -> String {
    let [submitted, started] = job.stamps();
    shell::line("same_job", [job.id.as_str(), &submitted, &started])
}

fn on_same_node(node: &Node, command: String) -> Commands {
    let booted = node.booted.map(|time| time.timestamp().to_string()).unwrap_or_default();
    let reason = node.reason.as_ref().map_or(String::new(), |reason| {
        let stamp = reason.by.as_ref().zip(reason.at).map(|(by, at)| format!(" [{by}@{}]", at.timestamp()));
        format!("{}{}", reason.text.split('\n').next().unwrap_or_default(), stamp.unwrap_or_default())
    });
    let guard = shell::line("same_node", [&node.name, &booted, &reason.replace(|c| !matches!(c, ' '..='~'), "")]);
    Commands { booted: node.booted, ..Commands::on_head(guard, command) }
}

#[cfg(test)]
mod tests {
    use super::{
        super::{LIBRARY, nodes::tests::with_state},
        *,
    };

    /// The lab cannot hold a node in most of these states, and does not run 20.11, whose spellings
    /// these include. The rows follow `update_node` in Slurm's source.
    #[test]
    fn a_drain_is_refused_in_the_plan_and_in_its_guard_only_while_a_job_waits_for_the_boot() {
        let guard_passes = |flags: &str, configuring: &str| {
            let stand_ins =
                format!("scontrol() {{ echo '   State={flags} Weight=1'; }}; squeue() {{ echo {configuring}; }}");
            let script = format!("{LIBRARY}{stand_ins}; {}", drain(&with_state("IDLE"), "fan").unwrap().guard);
            std::process::Command::new("sh").args(["-c", &script]).output().unwrap().status.success()
        };
        for (flags, safe) in [
            ("MIXED+CLOUD+NOT_RESPONDING+POWERING_UP", false),
            ("ALLOCATED+CLOUD+POWERED_DOWN", false),
            ("ALLOCATED#+CLOUD", false),
            ("MIXED+POWER", false),
            ("IDLE+CLOUD+NOT_RESPONDING+POWERING_UP", true),
            ("IDLE+POWERED_DOWN", true),
            ("IDLE+POWERING_DOWN", true),
            ("MIXED+POWER_DOWN", true),
            ("ALLOCATED+REBOOT_REQUESTED", true),
        ] {
            assert_eq!([drain(&with_state(flags), "fan").is_ok(), guard_passes(flags, "7")], [safe; 2], "{flags}");
        }
        assert_eq!([guard_passes("ALLOCATED$", "7"), guard_passes("ALLOCATED$", "")], [false, true]);
        assert!(["DOWN*", "IDLE+DRAIN", "MIXED+FAIL", ""].iter().all(|flags| !guard_passes(flags, "")));
    }

    #[test]
    fn a_boot_time_that_moves_by_seconds_is_no_reboot_in_the_plan_or_in_its_guard() {
        use crate::cluster::{Plan, Target, Time};
        let commands = |seconds: Option<i64>| {
            let booted = seconds.and_then(|seconds| Time::from_timestamp(seconds, 0));
            resume(&Node { booted, reason: None, ..with_state("IDLE+DRAIN") }).unwrap()
        };
        let plan = |booted| Plan { targets: vec![Target::new("n", "n", commands(booted))], ..Plan::default() };
        for (shown, now, is_same) in [
            (Some(9000), Some(9000), true),
            (Some(9000), Some(9003), true),
            (Some(9000), Some(8997), true),
            (Some(9000), Some(9004), false),
            (Some(9000), Some(8996), false),
            (Some(9000), None, false),
            (None, Some(9000), false),
            (None, None, true),
        ] {
            let printed = now.map_or("None".into(), |seconds| seconds.to_string());
            let stand_in = format!("scontrol() {{ echo '   BootTime={printed} SlurmdStartTime=9010'; }}");
            let script = format!("{LIBRARY}{stand_in}; {}", commands(shown).guard);
            let passes = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().status.success();
            assert_eq!([plan(now).is_within(&plan(shown)), passes], [is_same; 2], "{shown:?} {now:?}");
        }
    }

    #[test]
    fn a_resume_lifts_no_more_than_it_must_and_waits_for_a_reboot_that_slurm_has_begun() {
        for (flags, state) in [
            ("IDLE+DRAIN", Some("RESUME")),
            ("DOWN+NOT_RESPONDING", Some("RESUME")),
            ("MIXED+DRAIN+REBOOT_REQUESTED", Some("UNDRAIN")),
            ("IDLE+DRAIN+POWERING_DOWN", Some("UNDRAIN")),
            ("DOWN+DRAIN+REBOOT_ISSUED", None),
            ("REBOOT*+DRAIN", None),
            ("IDLE+DRAIN+INVALID_REG", None),
        ] {
            let command = resume(&with_state(flags)).ok().map(|commands| commands.command);
            assert_eq!(command, state.map(|state| format!("scontrol update NodeName=node01 State={state}")), "{flags}");
        }
    }
}
