"""Maui: learns of nodes and jobs by polling pbs_server, and tells it which jobs to start."""

import pickle
from types import SimpleNamespace

from . import text
from .model import wants
from .text import FOREVER

DEFER_TIME = 3600
CHECKPOINT_INTERVAL = 300
NO_LIMIT = 100 * text.DAY - 1


def megabytes(size):
    size = size.lower().removesuffix("b")
    return int(size.rstrip("kmgt")) * 1024 ** ("kmgt".find(size[-1]) + 1) // 1024**2


class Node:
    def __init__(self, now):
        self.state, self.since, self.first_seen, self.active_time = None, now, now, 0

    def update(self, seen, now, elapsed):
        vars(self).update(seen)
        flagged = {"down": "Down", "offline": "Drained", "job-exclusive": "Busy"}
        state = flagged.get(self.states[0], "Running" if self.used else "Idle")
        # Only Drained was recorded with an age.
        if state != self.state or state != "Drained":
            self.state, self.since = state, now
        self.active_time += elapsed if self.used else 0
        self.memory = megabytes(self.status.get("physmem", "0kb"))
        self.usable = state not in ("Down", "Drained")


class Job:
    def __init__(self):
        self.deferral = self.planned = None
        self.bypass, self.partition = 0, "ALL"

    def update(self, seen, hosts):
        vars(self).update(seen)
        self.number = self.id.partition(".")[0]
        self.wants = wants(self.spec, hosts)
        self.tasks = sum(want.count * want.cores for want in self.wants)
        self.hosts = {want.host: want.cores for want in self.wants if want.host}
        self.limit = self.walltime or NO_LIMIT
        self.megabytes = megabytes(self.memory) if self.memory else 0
        if self.active:
            self.deferral = None

    @property
    def active(self):
        return self.state in "RS"

    @property
    def label(self):
        return "Deferred" if self.deferral else {"R": "Running", "S": "Suspended", "H": "Hold"}.get(self.state, "Idle")


class Maui:
    """Every time that it prints is relative to `now`, the time of its last round."""

    def __init__(self, world, home):
        self.world, self.home = world, home
        self.config = (home / "maui.cfg").read_text()
        self.admins = [name for line in self.config.splitlines() if line.startswith("ADMIN1") for name in line.split()[1:]]
        self.nodes, self.jobs, self.known, self.queues = {}, {}, {}, []
        self.now = self.checkpointed = int(world.now())
        self.stopping = False
        saved = home / "maui.ck"
        self.reservations = pickle.loads(saved.read_bytes()) if saved.exists() else {}

    def checkpoint(self):
        (self.home / "maui.ck").write_bytes(pickle.dumps(self.reservations))
        self.checkpointed = self.now

    def log(self, message):
        text.append(self.home / "log/maui.log", f"{text.stamp(self.now, '%m/%d %H:%M:%S')} {message}")

    def tick(self):
        before, self.now = self.now, int(self.world.now())
        self.reservations = {name: each for name, each in self.reservations.items() if each.end > self.now}
        if self.now - self.checkpointed >= CHECKPOINT_INTERVAL:
            self.checkpoint()
        try:
            self.poll(self.now - before)
            self.schedule()
        except OSError:
            # It then shows a cluster without jobs, and no error.
            self.jobs = {}

    def poll(self, elapsed):
        nodes, jobs, self.queues = self.world.ask_server("poll")
        self.nodes = {seen["name"]: self.nodes.get(seen["name"]) or Node(self.now) for seen in nodes}
        for seen in nodes:
            self.nodes[seen["name"]].update(seen, self.now, elapsed)
        self.jobs = {}
        for seen in jobs:
            job = self.known.pop(seen["id"].partition(".")[0], None) or Job()
            job.update(seen, self.nodes)
            self.jobs[job.number] = job
        for gone in self.known.values():
            self.log_end(gone)
        self.known = dict(self.jobs)

    def log_end(self, job):
        """The same words, whatever the exit status."""
        if job.active:
            waited, ran = job.started - job.created, self.now - job.started
            self.log(f"INFO:     job '{job.number}' changed states from Running to Completed")
            self.log(f"INFO:     job '{job.number:>18}' completed.  QueueTime: {waited:6}  RunTime: {ran:6}  "
                     f"Accuracy: {100 * ran / job.limit:5.2f}  XFactor: {(waited + ran) / job.limit:5.2f}")
        self.log(f"MJobRemove({job.number})")

    def jobs_on(self, node):
        return [job for job in self.jobs.values() if job.state == "R" and node.name in job.cores]

    def rejection(self, job, want, node, start):
        """Why the node cannot give this part of the job its cores at that time."""
        if want.host not in (None, node.name):
            return "HostList"
        if not set(want.properties) <= set(node.properties):
            return "Features"
        if want.cores > node.np or job.megabytes > node.memory:
            return "CPU"
        if not node.usable:
            return "State"
        others = [other for other in self.jobs_on(node) if start == self.now or other.started + other.limit > start]
        free = node.np - sum(other.cores[node.name] for other in others)
        if free < want.cores:
            return "CPU" if free else "State"
        if any(each.keeps_out(job, node, start) for each in self.reservations.values()):
            return "ReserveTime"

    def place(self, job, start):
        cores = {}
        # MINRESOURCE takes the smallest nodes, and the last of equals.
        nodes = sorted(reversed(self.nodes.values()), key=lambda node: node.np)
        for want in job.wants:
            fitting = [node for node in nodes if node.name not in cores and not self.rejection(job, want, node, start)]
            if len(fitting) < want.count:
                return None
            cores |= {node.name: want.cores for node in fitting[:want.count]}
        return cores

    def earliest_start(self, job):
        ends = {other.started + other.limit for other in self.jobs.values() if other.active}
        ends |= {each.end for each in self.reservations.values()} | {FOREVER}
        return next((end for end in sorted(ends) if self.place(job, end)), None)

    def defer(self, job, reason, message):
        job.deferral = SimpleNamespace(reason=reason, message=message, since=self.now)
        self.log(f"ALERT:    job '{job.number}' cannot run (deferring job for {DEFER_TIME} seconds)")

    def start(self, job, cores):
        job.partition = "DEFAULT"
        failure = self.world.ask_server("run", job.id, "+".join(f"{node}:ppn={cores[node]}" for node in cores))
        if failure:
            return self.defer(job, "RMFailure", f"cannot start job - RM failure, {failure}")
        job.state, job.cores, job.started, job.start_count = "R", cores, self.now, job.start_count + 1
        self.log(f"INFO:     job '{job.number}' successfully started")
        self.log(f"INFO:     starting job '{job.number}'")

    def schedule(self):
        waiting = []
        for job in self.jobs.values():
            job.planned = None
            if job.deferral and self.now - job.deferral.since >= DEFER_TIME:
                job.deferral = None
            if job.label != "Idle" or not job.may_start:
                continue
            if cores := self.place(job, self.now):
                self.start(job, cores)
                for passed in waiting:
                    passed.bypass += passed.planned != FOREVER
                continue
            # Only the first job that must wait is planned for, so only that one can turn out impossible.
            if not waiting:
                job.planned = self.earliest_start(job)
                if job.planned is None:
                    reason = f"cannot create reservation for job '{job.number}' (intital reservation attempt)\n"
                    self.defer(job, "NoResources", reason)
                    continue
                if job.hosts:
                    job.partition = "DEFAULT"
            waiting.append(job)
