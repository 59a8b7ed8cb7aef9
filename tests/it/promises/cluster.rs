//! One lab for several checks in turn, and what an admin would type on each scheduler.

use crate::support::*;

/// Each check works on node02. In a script, `$1` is the job or the reason.
pub struct Scheduler {
    name: &'static str,
    pub kill_tool: &'static str,
    pub queue_tool: &'static str,
    pub node_tool: &'static str,
    /// The host, the tool that drains there, and a pattern for its arguments when it does.
    pub drain_tool: (&'static str, &'static str, &'static str),
    /// Part of a job's full record.
    pub record: &'static str,
    pub drained_kind: &'static str,
    pub keeps_reasons: bool,
    /// Prints nothing unless the job runs.
    started_at: &'static str,
    restart: &'static str,
    /// Prints the ids of those that have not ended.
    jobs: &'static str,
    /// Prints nothing while the node takes jobs.
    drained_for: &'static str,
    drain: &'static str,
    resume: &'static str,
}

pub const SLURM: Scheduler = Scheduler {
    name: "slurm",
    kill_tool: "scancel",
    queue_tool: "squeue",
    node_tool: "scontrol",
    drain_tool: ("head", "scontrol", "update*"),
    record: "JobName=cms-reco",
    drained_kind: "drained",
    keeps_reasons: true,
    started_at: "squeue -h -t running -j $1 -o %S",
    // Not at once: slurmd refuses a job that starts again within a second or so of being killed.
    restart: "scontrol requeue $1; until [ $(squeue -h -j $1 -o %T) = PENDING ]; do sleep 0.2; done
              scontrol update JobId=$1 StartTime=now+4",
    jobs: "squeue -h -o %i",
    drained_for: "sinfo -h -t drain -n node02 -o %E",
    drain: r#"scontrol update NodeName=node02 State=DRAIN Reason="$1""#,
    // It counts as not responding until slurmd has answered.
    resume: "scontrol update NodeName=node02 State=RESUME
             until [ $(sinfo -h -n node02 -o %T) = idle ]; do sleep 0.2; done",
};

pub const HTCONDOR: Scheduler = Scheduler {
    name: "htcondor",
    kill_tool: "condor_rm",
    queue_tool: "condor_q",
    node_tool: "condor_status",
    drain_tool: ("node02", "pkill", "*condor_startd"),
    record: r#""JobBatchName": "cms-reco""#,
    drained_kind: "drained",
    keeps_reasons: true,
    started_at: "condor_q $1 -af JobStatus JobCurrentStartDate | sed -n 's/^2 //p'",
    restart: "condor_vacate_job -fast $1",
    jobs: "condor_q -allusers -af:j Owner | cut -d' ' -f1",
    drained_for: "condor_status -constraint 'Machine == \"node02.lab\" && PartitionableSlot' \
                  -af 'NodetriageDrain ?: (Draining =?= true ? DrainReason : \"\")'",
    // A second drain is refused while the first stands.
    drain: r#"condor_drain -cancel node02.lab || true; condor_drain -reason "$1" node02.lab"#,
    resume: "condor_drain -cancel node02.lab || true
             ssh node02 'rm -f /etc/condor/config.d/zz-nodetriage-*; /usr/sbin/condor_reconfig -startd'",
};

pub const GRID_ENGINE: Scheduler = Scheduler {
    name: "gridengine",
    kill_tool: "qdel",
    queue_tool: "qstat",
    node_tool: "qstat",
    drain_tool: ("head", "qmod", "-d*"),
    record: "sge_o_log_name:",
    drained_kind: "drained",
    keeps_reasons: false,
    started_at: "qstat -u '*' | awk -v job=$1 '$1 == job && $5 ~ /^R?r$/ { print $7 }'",
    restart: "qmod -f -rj $1",
    jobs: "qstat -u '*' | awk 'NR > 2 { print $1 }'",
    drained_for: "qstat -f -qs d -s z -q all.q@node02",
    drain: "qmod -d all.q@node02",
    resume: "qmod -e all.q@node02",
};

pub const TORQUE_SIMULATOR: Scheduler = Scheduler {
    name: "torque",
    kill_tool: "qdel",
    queue_tool: "qstat",
    node_tool: "pbsnodes",
    drain_tool: ("head", "pbsnodes", "-o*"),
    record: "<Job_Name>cms-reco<",
    drained_kind: "offline",
    keeps_reasons: true,
    started_at: r"qstat -f -x $1 | sed -n 's/.*<job_state>R<.*<start_time>\([0-9]*\).*/\1/p'",
    restart: "qrerun $1",
    jobs: "qstat | awk '$5 ~ /^[QRHSE]$/ && NR > 2 { print $1 }'",
    drained_for: "pbsnodes -l -n | sed -n '/^node02 .*offline/p'",
    drain: r#"pbsnodes -o -N "$1" node02"#,
    resume: "pbsnodes -c -N '' node02",
};

/// Makes one test for each scheduler, which runs these checks in turn on one lab.
macro_rules! on_each_scheduler {
    ($($check:ident),+ $(,)?) => {
        async fn check_all(scheduler: &'static cluster::Scheduler) {
            let cluster = Cluster::up(scheduler);
            $(
                println!("{}", stringify!($check));
                cluster.reset().await;
                Box::pin($check(&cluster)).await;
            )+
        }
        on_each_scheduler!(on_slurm: SLURM);
        on_each_scheduler!(on_htcondor: HTCONDOR);
        on_each_scheduler!(on_grid_engine: GRID_ENGINE);
        on_each_scheduler!(on_the_torque_simulator: TORQUE_SIMULATOR);
    };
    ($test:ident: $scheduler:ident) => {
        #[tokio::test]
        #[ignore = "needs the lab"]
        async fn $test() {
            check_all(&cluster::$scheduler).await;
        }
    };
}
pub(super) use on_each_scheduler;

pub struct Cluster {
    pub lab: Lab,
    pub scheduler: &'static Scheduler,
}

impl Cluster {
    pub fn up(scheduler: &'static Scheduler) -> Self {
        Self { lab: Lab::with(scheduler.name), scheduler }
    }

    /// Leaves no job, no drain and no intercepted tool of the check before.
    pub async fn reset(&self) {
        for host in ["head", "node02"] {
            self.lab.release_all(host);
            self.lab.sh(host, "rm -f /run/changes /run/broken");
        }
        // A job that the check has cancelled may go at any moment.
        self.on_head(
            &format!("for job in $({}); do {} $job || true; done", self.scheduler.jobs, self.scheduler.kill_tool),
            "",
        );
        self.until_no_job_is_left().await;
        if !self.drained_for().is_empty() {
            self.resume().await;
        }
    }

    /// A service with no history. It sweeps only when it is asked to, or after a change, and outwaits a held tool.
    pub async fn service(&self, settings: &str) -> Service {
        Service::on(&self.lab, &format!("sweep_every = '1h'\nread_timeout = '2m'\n{settings}")).await
    }

    /// Returns a job that may be requeued, once it runs. Grid Engine says so only after its processes have started.
    pub async fn submit(&self, user: &str) -> String {
        let rerunnable: &[&str] = if self.lab.scheduler == "gridengine" { &["-r", "y"] } else { &[] };
        let job = self.lab.run(&[&["submit", "node02", user], rerunnable].concat());
        until("the job runs", || self.started_at(&job), |start| !start.is_empty()).await;
        job
    }

    /// A running job, and an incident that waits for the confirmation to cancel it. `changes` lists the kills.
    pub async fn about_to_cancel(&self, settings: &str) -> (Service, Case, String) {
        let job = self.submit("cms001").await;
        self.lab.intercept("head", self.scheduler.kill_tool, r#"echo "${0##*/} $*" >>/run/changes"#);
        let service = self.service(settings).await;
        let case = service.task("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
        case.step("end_jobs", "waiting").await;
        (service, case, job)
    }

    /// Confirms the step, and returns when its plan has been checked for the last time and is being put on `host`.
    pub async fn confirm_and_hold(&self, case: &Case, step: &str, host: &str) {
        self.lab.hold(host, "find");
        case.confirm(step).await;
        self.lab.wait_until_held(host, "find").await;
    }

    pub fn started_at(&self, job: &str) -> String {
        self.on_head(self.scheduler.started_at, job)
    }

    pub fn runs(&self, job: &str) -> bool {
        !self.started_at(job).is_empty()
    }

    /// Returns when the job runs again, with another start time.
    pub async fn restart(&self, job: &str) {
        let started_at = || self.started_at(job);
        let (first, second) = (started_at(), self.lab.sh("head", "date +%s"));
        self.lab.wait_for("head", &format!("[ $(date +%s) -gt {second} ] && echo later"), "later").await;
        let workers = self.lab.sh("node02", "pgrep -d, -f ^event-loop");
        self.on_head(self.scheduler.restart, job);
        until("the job runs again", started_at, |now| !now.is_empty() && now != first).await;
        self.lab.wait_for("node02", &format!("! ps -p {workers} && pgrep -f ^event-loop && echo new"), "new").await;
    }

    /// Returns when it has left the queue.
    pub async fn cancel(&self, job: &str) {
        self.on_head(&format!("{} $1", self.scheduler.kill_tool), job);
        until("the job is gone", || self.jobs(), |jobs| !jobs.lines().any(|listed| listed == job)).await;
    }

    fn jobs(&self) -> String {
        self.on_head(self.scheduler.jobs, "")
    }

    pub async fn until_no_job_is_left(&self) {
        until("the queue is empty", || self.jobs(), str::is_empty).await;
        self.lab.wait_for("node02", "pgrep -f ^event-loop || echo none", "none").await;
    }

    pub fn drained_for(&self) -> String {
        self.on_head(self.scheduler.drained_for, "")
    }

    pub async fn drain(&self, reason: &str) {
        self.on_head(self.scheduler.drain, reason);
        let shows = |seen: &str| if self.scheduler.keeps_reasons { seen.contains(reason) } else { !seen.is_empty() };
        until("node02 is drained", || self.drained_for(), shows).await;
    }

    pub async fn resume(&self) {
        self.on_head(self.scheduler.resume, "");
        until("node02 takes jobs", || self.drained_for(), str::is_empty).await;
    }

    #[track_caller]
    fn on_head(&self, script: &str, argument: &str) -> String {
        self.lab.sh("head", &format!("set -- '{argument}'\n{script}"))
    }
}

async fn until(what: &str, look: impl Fn() -> String, wanted: impl Fn(&str) -> bool) {
    eventually(what, async || Some(look()).filter(|seen| !wanted(seen)).map_or(Ok(()), Err)).await;
}
