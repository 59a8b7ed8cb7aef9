//! Each change in each state, on the real Grid Engine.

use crate::{
    faults::table::{self, Ends::*, Row},
    support::*,
};

/// A checkpointing environment that moves a job when it is suspended.
const SET_UP: &str = "
    printf '%s\n' 'ckpt_name move' 'interface userdefined' 'ckpt_command none' 'migr_command none' \
        'restart_command none' 'clean_command none' 'ckpt_dir /tmp' 'signal none' 'when x' >/tmp/move
    qconf -Ackpt /tmp/move; qconf -mattr queue ckpt_list move all.q";

const SHOW: &str = r#"case $1 in
    [0-9]*) qstat -u '*' | awk -v job=$1 '$1 == job { print $5 }' ;;
    *) qstat -f -u '*' -s rs -q "*@$1" | awk '/^all.q/ { print $6 ? $6 : "open" } /^ +[0-9]/ { print $5 }' ;;
    esac"#;

/// Job 1 runs on node01. On node02, job 2 has that environment and job 3 may be rerun.
#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("", "open r", "drain node01", Done, "d r"),
    ("", "r", "suspend 1", Done, "s"),
    ("", "d s", "resume node01", Done, "open s"),
    ("", "open s", "fence node01", Done, "open s"),
    ("", "s", "continue 1", Done, "r"),
    ("qmod -sq all.q@node01", "S", "continue 1", Refused("suspended by its queue"), "S"),
    ("", "s S", "drain node01", Done, "ds S"),
    ("", "S", "cancel 1", Destroys, ""),
    ("", "r", "suspend 2", Refused("checkpointing environment that ends it"), "r"),
    ("", "r", "hold 3", Refused("cannot hold a job that runs"), "r"),
    ("qmod -d all.q@node02", "r", "requeue 3", Destroys, "Rq"),
    ("", "Rq", "hold 3", Destroys, "hRq"),
    ("", "hRq", "release 3", Done, "Rq"),
];

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_change_does_what_its_plan_says_in_each_state() {
    let lab = Lab::with("gridengine");
    lab.sh("head", SET_UP);
    lab.run(&["submit", "node01", "cms001"]);
    lab.run(&["submit", "node02", "atlas002", "-ckpt", "move"]);
    lab.run(&["submit", "node02", "bio003", "-r", "y"]);
    let service = Service::on(&lab, &format!("sweep_every = '1h'\n{}", crate::reboot::ADMIN)).await;
    table::check(&lab, &table::incident(&service).await, SHOW, ROWS).await;

    // An older job says nothing about whether the cause of an error is gone.
    lab.run(&["submit", "node03", "cms001"]);
    let failed = lab.run(&["stage", "queue-error", "node03"]);
    lab.sh("head", &format!("qdel {failed}"));
    let runbook = "{format: 1, id: own, title: T, scheduler: gridengine, params: {nodes: nodes}, \
                   steps: [{id: clear, act: gridengine.clear_error}]}";
    let cleared = service.task_from_file(runbook, "node03").await.carry_out("clear").await;
    assert_has(&cleared["summary"], "nothing shows yet that a job can start there");
}
