//! A node with Debian's kernel, systemd, cgroup v2 and pam_slurm_adopt.

use super::{evidence_of, strays};
use crate::support::*;

/// The emulated processor is slow, and slower still beside other labs.
pub const PATIENT: &str = "read_timeout = '2min'\nreboot.account = 'triage'";

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_cgroup_tells_whose_a_process_is_and_our_adopted_login_is_nobodys() {
    let lab = Lab::virtual_machine();
    let submit = |user: &str, script: &str| {
        lab.sh("head", &format!("cd /home/{user}; runuser -u {user} -- sbatch --parsable --wrap '{script}'"))
    };
    let job = submit("cms001", "echo begun; (setsid sleep 7001 &); exec sleep 7002");
    submit("triage", "exec sleep 7003");
    lab.wait_for("node01", "pgrep -cf '^sleep 700'", "3").await;
    assert_eq!(lab.sh("node01", "ps -o ppid= -p $(pgrep -f '^sleep 7001')"), "1");
    let service = Service::on(&lab, &format!("{PATIENT}\nssh.user = 'triage'\nssh.sudo = true")).await;

    let stored = evidence_of(&service, &job).await;
    assert_has(&stored, "begun\n");
    assert_has(&stored, "/step_extern/user/task_special");
    let trees =
        "SELECT count(*) FROM readings, jsonb_path_query(facts, '$.trees[*].tree.first[*][1].command') AS command
                 WHERE command #>> '{}' LIKE 'sleep 700_'";
    assert_eq!(service.count(trees).await, 2);

    // As after a slurmstepd that was killed: the cgroup of a job that Slurm has forgotten.
    let left = lab.sh(
        "node01",
        "cd /sys/fs/cgroup/system.slice/*slurmstepd.scope; mkdir job_99
         setsid setpriv --reuid 2003 sleep 7004 <&- >&- 2>&- &
         echo $! | tee job_99/cgroup.procs",
    );
    let (pids, summary) = strays(&service, "node01").await;
    assert_eq!(pids, [left]);
    assert_has(summary, "1 process of bio003 left over");
}
