"""pbs_mom: runs a node's jobs, and reports to pbs_server."""

import marshal
import signal

from . import text

KILL_DELAY = 2
OVER_WALLTIME = -11


class Mom:
    """`machine` has the clock and the processes. A job is the server's order, and what became of it."""

    def __init__(self, machine, name, home):
        self.machine, self.name, self.home = machine, name, home
        self.folder = home / "mom_priv/jobs"
        self.folder.mkdir(parents=True, exist_ok=True)
        saved = [marshal.loads(path.read_bytes()) for path in sorted(self.folder.glob("*.JB"))]
        self.jobs = {job["id"]: job | {"adopted": True} for job in saved}
        self.assigned = {}

    def log(self, level, kind, subject, message):
        record = f"{level:02};   pbs_mom.{self.machine.pid};{kind};{subject};{message}"
        text.log(self.home / "mom_logs", self.machine.now(), record)

    def save(self, job):
        partial = self.folder / f"{job['id']}.new"
        partial.write_bytes(marshal.dumps(job))
        partial.replace(self.folder / f"{job['id']}.JB")

    def remove(self, id):
        self.machine.clean_up(self.jobs.pop(id))
        for suffix in "JB", "SC":
            (self.folder / f"{id}.{suffix}").unlink(missing_ok=True)
        self.log(128, "Job", id, "removed job script")

    def reject(self, id, folder):
        cause = f"cannot create temp dir '{folder}', job id {id}"
        self.log(1, "Svr", "pbs_mom", "LOG_ERROR::Input/output error (5) in TMakeTmpDir, Input/output error")
        self.log(1, "Svr", "pbs_mom", "LOG_ERROR::cannot create tmpdir for job (15109) in TMakeTmpDir, "
                                      f"Unable to make job transient directory: {folder}")
        self.log(1, "Svr", "pbs_mom", f"LOG_ERROR::start_exec, {cause}")
        self.log(1, "Job", "start_exec", cause)
        self.log(1, "Job", "exec_bail", f"bailing on job {id} code -1")
        self.log(8, "Req", "send_sisters", f"sending ABORT to sisters for job {id}")
        self.log(128, "Job", id, "obit sent to server")
        self.log(1, "Job", id, "server rejected job obit - unexpected job state")
        self.log(128, "Job", id, "removed job script")

    def on_start(self, job):
        """The answer is the job's session, or None if its directory cannot be made."""
        id = job["id"]
        self.on_discard(id)
        job["tmpdir"] = f"/var/tmp/jobs/{id}"
        if not self.machine.make_tmpdir(job):
            return self.reject(id, job["tmpdir"])
        job["started"] = self.machine.now()
        job["session"] = self.machine.launch(job, self.folder / f"{id}.SC")
        self.jobs[id] = job
        self.save(job)
        self.log(1, "Job", "TMomFinalizeJob3", f"job {id} started, pid = {job['session']}")
        return job["session"]

    def on_signal(self, id, number):
        if id in self.jobs:
            self.machine.signal(self.jobs[id], number)

    def on_terminate(self, id):
        if id in self.jobs:
            self.jobs[id].setdefault("kill_at", self.machine.now() + KILL_DELAY)
            self.on_signal(id, signal.SIGTERM)
            self.on_signal(id, signal.SIGCONT)

    def on_discard(self, id):
        if id in self.jobs:
            self.on_signal(id, signal.SIGKILL)
            self.remove(id)

    def enforce_limits(self, job):
        now, limit = self.machine.now(), job["walltime"]
        if now >= job.get("kill_at", text.FOREVER):
            self.machine.signal(job, signal.SIGKILL)
        elif limit and now - job["started"] > limit and "kill_at" not in job:
            job["verdict"] = OVER_WALLTIME
            self.log(8, "Job", job["id"], f"walltime {int(now - job['started'])} exceeded limit {limit}")
            self.on_terminate(job["id"])

    def notice_end(self, job):
        exit_status = self.machine.exit_status(job)
        if exit_status is None:
            return
        if job.get("adopted"):
            self.log(8, "Job", "scan_non_child_tasks",
                     f"found exited session {job['session']} for task 1 in job {job['id']}")
        self.log(8, "Job", job["id"], "job was terminated")
        self.machine.signal(job, signal.SIGKILL)
        self.machine.deliver_output(job)
        used, walltime = job.get("used", {}), int(self.machine.now() - job["started"])
        # In another order than while it runs.
        used = {"cput": used.get("cput", 0), "vmem": used.get("vmem", "0kb"), "walltime": walltime,
                "mem": used.get("mem", "0kb"), "energy_used": 0}
        job["obit"] = job["id"], job["start_count"], used, job.get("verdict", exit_status)
        self.save(job)

    def status(self, jobs):
        sessions = [str(job["session"]) for job in jobs]
        facts = self.machine.facts()
        status = {"opsys": "linux", "uname": facts.pop("uname")}
        status |= {"sessions": " ".join(sessions)} if sessions else {}
        status |= {"nsessions": len(sessions), "nusers": len({job["user"] for job in jobs})} | facts
        health = self.machine.health()
        status |= {"message": health.replace("\n", " ")} if health.startswith("ERROR") else {}
        # `state` says free whatever the server thinks.
        return status | {"gres": "", "netload": 0, "state": "free", "varattr": " ", "cpuclock": "Fixed",
                         "version": self.machine.version, "rectime": int(self.machine.now()),
                         "jobs": " ".join(self.jobs | self.assigned)}

    def report(self, with_status):
        """Ends are reported at once and the status only now and then, which is why it lags."""
        for job in self.jobs.values():
            if "obit" not in job:
                self.notice_end(job)
        obits = [job["obit"] for job in self.jobs.values() if "obit" in job]
        running = [job for job in self.jobs.values() if "obit" not in job] if with_status else []
        for job in running:
            cput, mem, vmem = self.machine.usage(job)
            job["used"] = {"cput": cput, "energy_used": 0, "mem": f"{mem}kb", "vmem": f"{vmem}kb",
                           "walltime": int(self.machine.now() - job["started"])}
        usage = [(job["id"], job["start_count"], job["used"]) for job in running]
        return self.name, self.status(running) if with_status else None, usage, obits

    def reported(self, report, assigned):
        """Limits are enforced only here, just after the server has said what they are."""
        _, status, _, obits = report
        self.assigned = assigned
        for id, start_count, *_ in obits:
            if self.jobs.get(id, {}).get("start_count") == start_count:
                self.log(128, "Job", id, "obit sent to server")
                self.remove(id)
        for id, job in self.jobs.items():
            job["walltime"] = assigned.get(id, job["walltime"])
            if status and "obit" not in job:
                self.enforce_limits(job)
