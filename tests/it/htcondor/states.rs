//! Each change in each state, on the real HTCondor.

use crate::{
    faults::table::{self, Ends::*, Row},
    support::*,
};

/// Parallel jobs may run here, and jobs keep the retirement time that they ask for.
const WORKER: &str = r#"DedicatedScheduler = "DedicatedScheduler@head.lab"
STARTD_ATTRS = $(STARTD_ATTRS) DedicatedScheduler
MAXJOBRETIREMENTTIME = ifThenElse(TARGET.Owner =?= "atlas002", 3600, 0)"#;

/// It has a slot on node02 and one on node03.
const PARALLEL: &str = "universe = parallel\nexecutable = /bin/sleep\narguments = 9999\nmachine_count = 2\n\
    request_cpus = 3\nrequest_memory = 100\nrequest_disk = 1M\nshould_transfer_files = YES\nqueue";

/// When the dedicated scheduler is matched to one slot twice, it loses its claims, and they stay idle.
const FREE_LOST_CLAIMS: &str = r#"condor_status -af Machine \
    -constraint 'State == "Claimed" && Activity == "Idle" && MyCurrentTime - EnteredCurrentActivity > 8' |
    xargs -r condor_vacate -fast >&2"#;

const SHOW: &str = r#"case $1 in
    [0-9]*) condor_q $1 -af '{"", "idle", "running", "removed", "done", "held", "output", "suspended"}[JobStatus]' ;;
    *) condor_status -constraint "Machine == \"$1.lab\"" -af 'ifThenElse(PartitionableSlot =?= true,
        strcat(NodetriageDrain =!= undefined ? "closed" : "open", Draining =?= true ? "+draining" : ""), Activity)' ;;
    esac"#;

/// The collector hears of a short condor_drain only after it has ended.
const DRAIN_HAS_ENDED: &str =
    "until condor_status node01.lab -af LastDrainStopTime | grep -q '^[1-9]'; do sleep 0.2; done";

/// Job 1.0 runs on node01, and job 2.0 is the parallel one.
#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("", "running", "suspend 1.0", Done, "suspended"),
    ("", "suspended", "requeue 1.0", Refused("vacates only a job that runs"), "suspended"),
    ("", "open Suspended", "drain node01", Done, "closed Suspended"),
    ("", "suspended", "continue 1.0", Done, "running"),
    ("", "closed Busy", "evict node01", Destroys, "closed"),
    ("", "idle", "hold 1.0", Destroys, "held"),
    (DRAIN_HAS_ENDED, "closed", "resume node01", Done, "open"),
    ("", "open Busy", "fence node02", Done, "open Busy"),
    ("", "open Busy", "evict node03", Destroys, "open+draining"),
];

/// Job 3.0 runs on node01, and has retirement time.
#[rustfmt::skip]
const RETIRING: &[Row] = &[
    ("", "open Busy", "evict node01", Destroys, "open+draining Retiring"),
    ("", "open+draining Retiring", "evict node01", Refused("already under a condor_drain"), "open+draining Retiring"),
    ("", "open+draining Retiring", "resume node01", Done, "open Busy"),
    ("condor_suspend 3.0", "suspended", "cancel 3.0", Destroys, ""),
    ("", "held", "release 1.0", Done, "running"),
];

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_change_does_what_its_plan_says_in_each_state() {
    let lab = Lab::with("htcondor");
    for node in ["node01", "node02", "node03"] {
        let settings = if node == "node01" { WORKER.lines().last().unwrap() } else { WORKER };
        lab.write(node, "/etc/condor/config.d/60-test.conf", settings);
        lab.sh(node, "condor_reconfig -startd");
    }
    lab.run(&["submit", "node01", "cms001"]);
    // The dedicated scheduler does not soon look again at workers that were not its own when the job came.
    lab.wait_for("head", "condor_status -af DedicatedScheduler | grep -c @", "2").await;
    lab.condor_submit(PARALLEL);
    lab.wait_for("head", &format!("{FREE_LOST_CLAIMS}; condor_q 2.0 -af JobStatus"), "2").await;
    let service = Service::on(&lab, &format!("sweep_every = '1h'\n{}", crate::reboot::ADMIN)).await;
    let case = table::incident(&service).await;
    table::check(&lab, &case, SHOW, ROWS).await;
    lab.run(&["submit", "node01", "atlas002"]);
    table::check(&lab, &case, SHOW, RETIRING).await;
}
