//! Each change in each state, on the real Slurm. The states that the lab cannot hold are in the unit
//! tests of `slurm/commands.rs`, and rest on Slurm's source.

use crate::{
    faults::table::{self, Ends::*, Row, overtaken},
    support::*,
};

/// The cloud nodes never come up. While /run/slow exists, a job that ends stays COMPLETING.
const SET_UP: &str = "
    printf '%s\n' ResumeProgram=/bin/true SuspendProgram=/bin/true ResumeTimeout=900 SuspendTimeout=900 \
        'NodeName=cloud[1-4] NodeAddr=127.1.0.[1-4] CPUs=4 RealMemory=15900 State=CLOUD' \
        'PartitionName=cloud Nodes=cloud[1-4] SuspendTime=900' EpilogSlurmctld=/usr/local/bin/slow >>/etc/slurm/slurm.conf
    # 22.05 hides a cloud node that is powered down.
    case $(sinfo -V) in *' 22.'*) echo PrivateData=cloud >>/etc/slurm/slurm.conf ;; esac
    lab-stop slurmctld; lab-start slurmctld";

/// To 22.05, a node whose only job is suspended is IDLE.
const SHOW: &str = r"case $1 in
    [0-9]*) squeue -h -t all -j $1 -o '%T %r' | sed 's/ None//; s/^PENDING .*[Hh]eld.*/HELD/; s/^PENDING .*/PENDING/' ;;
    *) scontrol show node $1 | sed -n 's/^   State=\([^ ]*\).*/\1/p' | sed 's/+CLOUD//; s/+NOT_RESPONDING//; s/+MAINT.*RESERVED//'
        squeue -h -w $1 -o %T ;;
    esac | xargs | sed '/SUSPENDED$/s/^IDLE/MIXED/'";

const BOOTING: &str = "MIXED+POWERING_UP CONFIGURING";

/// Job 1 runs on node01 and may not be requeued. Jobs 2 and 3 run on node02.
#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("", "MIXED RUNNING", "drain node01", Done, "MIXED+DRAIN RUNNING"),
    ("", "MIXED+DRAIN RUNNING", "resume node01", Done, "MIXED RUNNING"),
    ("", "RUNNING", "suspend 1", Done, "SUSPENDED"),
    ("", "MIXED SUSPENDED", "drain node01", Done, "MIXED+DRAIN SUSPENDED"),
    ("", "SUSPENDED", "extend 1", Done, "SUSPENDED"),
    ("", "SUSPENDED", "continue 1", Done, "RUNNING"),
    ("scancel -s STOP 1", "STOPPED", "continue 1", Done, "RUNNING"),

    ("sbatch -p cloud -w cloud1 --no-requeue -o /dev/null --wrap true", BOOTING, "drain cloud1", Refused("being powered up for a job"), BOOTING),
    ("", BOOTING, "fence cloud1", Done, BOOTING),
    ("", "IDLE+POWERED_DOWN", "drain cloud2", Overtaken("
        sbatch -p cloud -w cloud2 --no-requeue -o /dev/null --wrap true
        until scontrol show node cloud2 | grep -q State=MIXED; do sleep 0.1; done"), BOOTING),
    ("scontrol update NodeName=cloud[3-4] State=POWER_UP", "IDLE+POWERING_UP", "drain cloud3", Done, "IDLE+DRAIN+POWERING_UP"),
    ("scontrol update NodeName=cloud4 State=POWER_DOWN_FORCE", "IDLE+POWERING_DOWN", "drain cloud4", Done, "IDLE+DRAIN+POWERING_DOWN"),
    ("", "IDLE+DRAIN+POWERING_DOWN", "resume cloud4", Done, "IDLE+POWERING_DOWN"),

    ("echo DownNodes=node01 Reason=old >>/etc/slurm/slurm.conf", "IDLE", "set-memory node03", Refused("sets node01 DOWN"), "IDLE"),
    ("sed -i /^DownNodes/d /etc/slurm/slurm.conf", "MIXED RUNNING RUNNING", "set-memory node02", Done, "MIXED RUNNING RUNNING"),
    ("", BOOTING, "drain cloud1", Refused("being powered up for a job"), BOOTING),

    ("sbatch --begin=now+1hour -o /dev/null --wrap true", "PENDING", "hold 6", Destroys, "HELD"),
    ("", "HELD", "release 6", Done, "PENDING"),
    ("", "RUNNING", "hold 2", Destroys, "HELD"),
    ("scontrol suspend 1", "SUSPENDED", "cancel 1", Destroys, "CANCELLED"),
    ("touch /run/slow", "RUNNING", "requeue 3", Overtaken("scancel 3"), "COMPLETING"),
];

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_change_does_what_its_plan_says_in_each_state() {
    let lab = Lab::slurm();
    lab.write("head", "/usr/local/bin/slow", "#!/bin/sh\nwhile [ -e /run/slow ]; do sleep 0.2; done");
    lab.sh("head", SET_UP);
    lab.run(&["submit", "node01", "cms001", "--no-requeue"]);
    for owner in ["atlas002", "bio003"] {
        lab.run(&["submit", "node02", owner]);
    }
    let service = Service::on(&lab, &format!("sweep_every = '1h'\n{}", crate::reboot::ADMIN)).await;
    let case = table::incident(&service).await;
    table::check(&lab, &case, SHOW, ROWS).await;
    lab.sh("head", "rm /run/slow");
    lab.wait_for("head", "squeue -h -t all -j 3 -o %T", "CANCELLED").await;

    // The override above has left a saved slurm.conf. A controller that is slow to answer is not restarted for it.
    for (ping, why) in [
        ("echo 'Slurmctld(primary) at head is DOWN'; exit 1", "runs but does not answer"),
        ("echo 'scontrol: fatal: no configuration' >&2; exit 1", "no configuration"),
    ] {
        lab.intercept("head", "scontrol", &format!("[ $1 != ping ] || {{ {ping}; }}"));
        table::check(&lab, &case, "true", &[("", "", "restore slurm.conf", Refused(why), "")]).await;
    }
    lab.release("head", "scontrol");
    lab.run(&["stage", "controller-down"]);
    case.start("restore-conf", json!({})).await;
    let back = "lab-start slurmctld; until scontrol ping | grep -q UP; do sleep 0.1; done";
    assert_has(&overtaken(&lab, &case, "restore_conf", back).await["summary"], "Not touched");
}
