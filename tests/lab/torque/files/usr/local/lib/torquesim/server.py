"""pbs_server: keeps the nodes, queues and jobs. It starts a job only when Maui or qrun says so."""

import pickle

from . import text
from .calls import Refusal
from .model import NEW, wants

NO_MAIL = "Not sending email: User does not want mail of this type."
KILLED = 256 + 15
# How long a node without a mom shows as new. The real time was not recorded.
NEW_FOR = 300


class Server:
    """`world` has the clock, the accounts, the resolver and the way to the moms."""

    KEPT = "settings", "nodes", "queues", "jobs", "rank"

    def __init__(self, world, host, home):
        self.world, self.host, self.home = world, host, home
        self.database = home / "server_priv/serverdb"
        self.nodes, self.queues, self.jobs, self.rank = {}, {}, {}, 1
        self.settings = {
            "scheduling": True,
            "acl_hosts": [host],
            "managers": [f"root@{host}"],
            "operators": [f"root@{host}"],
            "default_queue": "batch",
            "log_events": 2047,
            "mail_from": "adm",
            "node_check_rate": 150,
            "tcp_timeout": 300,
            "job_stat_rate": 300,
            "poll_jobs": True,
            "down_on_error": True,
            "mom_job_sync": True,
            "keep_completed": 300,
            "next_job_number": 0,
            "moab_array_compatible": True,
            "nppcu": 1,
            "timeout_for_job_delete": 120,
            "timeout_for_job_requeue": 120,
            "note_append_on_error": True,
        }
        if self.database.exists():
            vars(self).update(pickle.loads(self.database.read_bytes()))
        for node in self.nodes.values():
            node.heard = world.now()

    def save(self):
        self.database.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
        partial = self.database.with_suffix(".new")
        partial.write_bytes(pickle.dumps({name: vars(self)[name] for name in self.KEPT}))
        partial.replace(self.database)

    def listed(self, user, role):
        return user == "root" or bool({f"{user}@{self.host}", f"{user}@*"} & set(self.settings.get(role, [])))

    def is_manager(self, user):
        return self.listed(user, "managers")

    def is_operator(self, user):
        return self.is_manager(user) or self.listed(user, "operators")

    def full_id(self, given):
        return given if "." in given else f"{given}.{self.host}"

    def jobs_on(self, node):
        """The jobs that hold its cores. A suspended job has given them back, and only its mom still lists it."""
        return [job for job in self.jobs_of_mom(node) if job.state != "S"]

    def jobs_of_mom(self, node):
        return [job for job in self.jobs.values() if job.active and node.name in job.slots]

    def log(self, job, message):
        text.log(self.home / "server_logs", self.world.now(), f"08;PBS_Server;Job;{job.id};{message}")

    def account(self, job, kind, message):
        now = self.world.now()
        path = self.home / "server_priv/accounting" / text.stamp(now, "%Y%m%d")
        text.append(path, f"{text.stamp(now)};{kind};{job.id};{message}")

    def tick(self):
        now = self.world.now()
        for node in self.nodes.values():
            # Recorded: 260 s, at a rate of 150.
            if now - node.heard > self.settings["node_check_rate"] * 1.75:
                node.flags.add("down")
            if NEW in node.flags and now - node.created > NEW_FOR:
                node.flags = {"down"}
        for job in list(self.jobs.values()):
            if job.ended and now - job.ended > self.settings["keep_completed"]:
                self.dequeue(job)

    def enqueue(self, job):
        self.rank += 1
        job.rank, self.jobs[job.id] = self.rank, job
        job.wait()
        self.log(job, f"enqueuing into {job.queue}, state {2 if job.holds else 1} hop 1")
        self.account(job, "Q", f"queue={job.queue}")
        self.release_dependents()

    def dequeue(self, job):
        del self.jobs[job.id]
        self.log(job, f"dequeuing from {job.queue}, state COMPLETE")

    def purge(self, job):
        self.log(job, f"purging job {job.id} without checking MOM")
        self.dequeue(job)

    def tell_mom(self, job, *request):
        try:
            return self.world.ask_mom(self.nodes[next(iter(job.slots))].address, *request)
        except (OSError, KeyError):
            raise Refusal(224, "Server could not connect to MOM") from None

    def allocate(self, job, spec):
        slots, wanted = {}, wants(spec, self.nodes)
        for want in wanted:
            usable = [node for node in self.nodes.values() if not node.flags and node.name not in slots]
            free = {
                node.name: node.free_slots(self.jobs_on(node))[:want.cores]
                for node in usable
                if want.host in (None, node.name) and set(want.properties) <= set(node.properties)
            }
            fitting = [name for name in free if len(free[name]) == want.cores][:want.count]
            slots |= {name: free[name] for name in reversed(fitting)}
        needed = sum(want.count for want in wanted)
        if needed > len(self.nodes) or any(want.properties and not self.feasible(want) for want in wanted):
            raise Refusal(2, f"Unknown node in hostlist '{spec:.16}...' for job")
        if len(slots) < needed:
            raise Refusal(2, "Resource temporarily unavailable MSG=job allocation request exceeds currently available "
                             f"cluster nodes, {needed} requested, {len(slots)} available")
        return slots

    def feasible(self, want):
        nodes = [node for node in self.nodes.values() if want.host in (None, node.name) and node.np >= want.cores]
        return sum(set(want.properties) <= set(node.properties) for node in nodes) >= want.count

    def run(self, job, spec, user):
        if job.active:
            raise Refusal(170, "Request invalid for state of job MSG=job already running")
        if job.state != "Q":
            raise invalid_state(job)
        job.slots = self.allocate(job, spec)
        job.start_count += 1
        job.started = job.changed = int(self.world.now())
        self.log(job, f"Job Run at request of {user}@{self.host}")
        try:
            job.session = self.tell_mom(job, "start", self.order(job))
            if job.session is None:
                raise Refusal(15109 % 256, "cannot create tmpdir for job MSG=Mom rejected the job.")
        except Refusal:
            self.log(job, "unable to run job, MOM rejected/timeout")
            self.log(job, f"unable to run job, send to MOM '{self.nodes[next(iter(job.slots))].address}' failed")
            job.slots = {}
            raise
        job.state, job.exit_status = "R", None
        self.log(job, NO_MAIL)
        self.account(job, "S", self.summary(job))

    @staticmethod
    def order(job):
        names = "id name user group queue script arguments variables join output_path error_path start_count walltime"
        cores = [node for node, slots in job.slots.items() for _ in slots]
        return {name: getattr(job, name) for name in names.split()} | {"cores": cores}

    @staticmethod
    def summary(job):
        resources = "".join(f"Resource_List.{name}={value} " for name, value in job.resources.items())
        return (f"user={job.user} group={job.group} jobname={job.name} queue={job.queue} ctime={job.created} "
                f"qtime={job.created} etime={job.created} start_count={job.start_count} start={job.started} "
                f"owner={job.owner} exec_host={job.exec_host} {resources}")

    def complete(self, job, exit_status):
        job.state, job.exit_status, job.ended = "C", exit_status, self.world.now()
        job.changed = int(job.ended)
        if job.slots:
            used = job.used | {"walltime": text.clock(job.used.get("walltime", 0))}
            result = f"Exit_status={exit_status} " + " ".join(f"resources_used.{name}={used[name]}" for name in used)
            if exit_status >= 0:
                self.log(job, NO_MAIL)
            self.log(job, result)
            self.account(job, "E", f"{self.summary(job)}session={job.session} "
                                   f"total_execution_slots={sum(map(len, job.slots.values()))} "
                                   f"unique_node_count={len(job.slots)} end={job.changed} {result}")
        self.release_dependents()

    def release_dependents(self):
        for job in self.jobs.values():
            if job.depends and job.state == "H":
                kind, *ids = job.depends
                others = [self.jobs[id] for id in ids if id in self.jobs]
                if all(other.state == "C" and (kind == "afterany" or other.exit_status == 0) for other in others):
                    job.depends = None
                    job.holds.discard("s")
                    job.wait()

    def requeue(self, job, requester):
        self.tell_mom(job, "discard", job.id)
        self.account(job, "R", "")
        self.log(job, f"Job Rerun at request of {requester}")
        job.slots, job.used, job.session, job.exit_status = {}, {}, None, 0
        job.wait()

    def on_report(self, name, status, usage, obits):
        """From a mom. The answer is the jobs that it should have, each with its walltime."""
        def current(id, start_count):
            job = self.jobs.get(id)
            return job if job and job.active and job.start_count == start_count else None

        for id, start_count, used in usage:
            if job := current(id, start_count):
                job.used.update(used)
        for id, start_count, used, exit_status in obits:
            if job := current(id, start_count):
                job.used.update(used)
                self.complete(job, exit_status)
        node = self.nodes.get(name)
        if node and status:
            node.take_status(status, self.world.now())
        return {job.id: job.walltime for job in self.jobs_of_mom(node)} if node else {}

    def on_poll(self):
        """From Maui."""
        nodes = [
            {"name": node.name, "np": node.np, "properties": node.properties, "status": node.status,
             "states": node.states(self.jobs_on(node)), "used": node.np - len(node.free_slots(self.jobs_on(node)))}
            for node in self.nodes.values()
        ]
        names = "id user group queue state holds created started start_count rerunnable walltime".split()
        jobs = [
            {name: getattr(job, name) for name in names} | {
                "spec": job.resources.get("nodes", "1"), "memory": job.resources.get("mem"),
                "cores": {node: len(slots) for node, slots in job.slots.items()},
                "may_start": self.settings["scheduling"] and self.queues[job.queue].settings.get("started")}
            for job in self.jobs.values() if job.state != "C"
        ]
        return nodes, jobs, list(self.queues)

    def on_run(self, id, spec):
        """From Maui. The answer is what went wrong, if anything."""
        try:
            self.run(self.jobs[id], spec, "root")
        except KeyError:
            return "rc: 15001, msg: 'Unknown Job Id Error'"
        except Refusal as refusal:
            # A command's exit status is the low byte of Torque's error number.
            return f"rc: {15001 + (refusal.status - 15001) % 256}, msg: '{refusal}'"


def invalid_state(job):
    name = {"C": "COMPLETE", "Q": "QUEUED", "H": "HELD"}.get(job.state, "RUNNING")
    return Refusal(170, f"Request invalid for state of job MSG=invalid state for job - {name}")
