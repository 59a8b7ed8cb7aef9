//! Each change in each state, on the simulator. What it does with a suspended job follows a recording
//! of the real Torque. What `qsig`, `qhold`, `qrls` and `qrerun` do rests on Torque's source alone.

use crate::{
    faults::table::{self, Ends::*, Row},
    support::*,
};

const SHOW: &str = r"case $1 in
    [0-9]*) qstat -f $1 | sed -n 's/^ *job_state = //p' ;;
    *) pbsnodes $1 | sed -n 's/^ *state = //p; s/^ *jobs = .*/busy/p' ;;
    esac";

/// Job 1 runs on node01 and job 2 on node02.
#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("", "free busy", "drain node01", Done, "offline busy"),
    ("", "offline busy", "delete node01", Refused("still runs 1 job"), "offline busy"),
    ("", "R", "suspend 1", Done, "S"),
    ("", "offline", "delete node01", Refused("still runs 1 job"), "offline"),
    ("", "offline", "resume node01", Done, "free"),
    ("", "S", "continue 1", Done, "R"),
    ("", "free busy", "fence node01", Done, "free busy"),
    ("", "R", "extend 1", Done, "R"),
    ("", "R", "hold 1", Destroys, "H"),
    ("", "H", "release 1", Done, "Q"),
    ("", "Q", "hold 1", Destroys, "H"),
    ("qmgr -c 'delete node node04'; qmgr -c 'create node node04'", "down,offline,MOM-list-not-sent", "drain node04", Refused("until its pbs_mom first reports"), "down,offline,MOM-list-not-sent"),
    ("pbsnodes -o node03", "offline", "delete node03", Overtaken("
        pbsnodes -c node03; job=$(echo sleep 9999 | runuser -u bio003 -- qsub -l nodes=node03)
        until qsig -s suspend $job; do sleep 0.1; done; pbsnodes -o node03"), "offline"),
    ("qsig -s suspend 2", "S", "cancel 2", Destroys, "C"),
];

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_change_does_what_its_plan_says_in_each_state() {
    let lab = Lab::with("torque");
    lab.sh("head", "qmgr -c 'set server next_job_number = 1'; qmgr -c 'create node node04'");
    lab.run(&["submit", "node01", "cms001"]);
    lab.run(&["submit", "node02", "atlas002"]);
    let service = Service::on(&lab, &format!("sweep_every = '1h'\n{}", crate::reboot::ADMIN)).await;
    table::check(&lab, &table::incident(&service).await, SHOW, ROWS).await;

    // The suspended job on node03 is no leftover, and its node is not empty.
    let strays = service.task("stray-processes", json!({"nodes": "node03"})).await;
    assert_has(&strays.step("processes", "done").await["summary"], "Every process belongs to a live job");
    let node = service.open(json!({"nodes": "node03"})).await;
    assert_has(&node.step("jobs", "done").await["summary"], "1 job on node03");
}
