"""qstat."""

import time

from .calls import Refusal, not_simulated, unauthorized
from .model import Job, state_count, wants
from .text import clock, wrapped, xml

NONE = "-- "
SHORT_HEADER = """\
Job ID                    Name             User            Time Use S Queue
------------------------- ---------------- --------------- -------- - -----"""
WIDE_HEADER = """\
                                                                                  Req'd       Req'd       Elap
Job ID                  Username    Queue    Jobname          SessID  NDS   TSK   Memory      Time    S   Time
----------------------- ----------- -------- ---------------- ------ ----- ------ --------- --------- - ---------"""
SERVER_HEADER = """\
Server             Max   Tot   Que   Run   Hld   Wat   Trn   Ext   Com Status
----------------   ---   ---   ---   ---   ---   ---   ---   ---   --- ----------"""


def short_row(job):
    name = job.name if len(job.name) <= 16 else "..." + job.name[-13:]
    used = clock(job.used["cput"]) if job.used else "0"
    return f"{job.id:26} {name:16} {job.user:15} {used:>8} {job.state} {job.queue:15}"


def wide_row(server, job):
    asked = job.resources.get
    tasks = sum(want.count * want.cores for want in wants(asked("nodes", "1"), server.nodes))
    elapsed = clock(server.world.now() - job.started) if job.active else NONE
    return (f"{job.id:23.23} {job.user:11.11} {job.queue:8.8} {job.name:16.16} {job.session or NONE:>6} "
            f"{asked('nodect', NONE):>5} {tasks:>6} {asked('mem', NONE):>9} {asked('walltime', NONE):>9} "
            f"{job.state} {elapsed:>9}")


def in_full(call, title, attributes):
    call.say(title, *(wrapped(name, value) for name, value in attributes.items()), "")


def visible_jobs(server, call, ids):
    def may_see(job):
        return job.user == call.user or server.is_operator(call.user) or server.settings.get("query_other_jobs")

    if not ids:
        return list(filter(may_see, server.jobs.values()))
    jobs = []
    for id in map(server.full_id, ids):
        if id not in server.jobs:
            call.complain(153, f"qstat: Unknown Job Id Error {id}")
        elif not may_see(server.jobs[id]):
            call.complain(159, f"qstat: {unauthorized()} {id}")
        else:
            jobs.append(server.jobs[id])
    return jobs


def folded(jobs):
    groups = {}
    for job in jobs:
        groups.setdefault(job.number, []).append(job)
    return [Job.array(group) if group[0].array_range else group[0] for group in groups.values()]


def show_queues(server, call, names):
    for name in names or server.queues:
        if name not in server.queues:
            raise Refusal(172, f"Unknown queue MSG=cannot locate queue {name}")
        in_full(call, f"Queue: {name}", server.queues[name].attributes(server.jobs.values()))


def show_server(server, call):
    counts = dict(pair.split(":") for pair in state_count(server.jobs.values()).split())
    columns = [counts[name] for name in "Queued Running Held Waiting Transit Exiting Complete".split()]
    row = "".join(f" {count:>5}" for count in [0, len(server.jobs), *columns])
    call.say(SERVER_HEADER, f"{server.host:16}{row} Active")


def qstat(server, call):
    given, names = call.options("fxn1u:QBrat")
    if "-Q" in given and "-f" not in given:
        raise not_simulated("-Q without -f")
    if "-Q" in given:
        return show_queues(server, call, names)
    if "-B" in given:
        return show_server(server, call)
    # An array's number is unknown. With its brackets, Torque lists every job.
    names = [] if any("[]" in name for name in names) else names
    jobs, now = visible_jobs(server, call, names), server.world.now()
    jobs = jobs if names or "-t" in given else folded(jobs)
    jobs = [job for job in jobs if job.user in given.get("-u", job.user).split(",")]
    jobs = [job for job in jobs if job.active or "-r" not in given]
    if "-x" in given:
        if jobs or not names:
            records = "".join(xml("Job", {"Job_Id": job.id} | job.attributes(now)) for job in jobs)
            call.say('<?xml version="1.0"?>', f"<Data>{records}</Data>")
    elif "-f" in given:
        for job in jobs:
            in_full(call, f"Job Id: {job.id}", job.attributes(now, time.ctime))
    elif jobs and given.keys() & {"-n", "-u", "-r", "-a"}:
        call.say("", f"{server.host}: ", WIDE_HEADER)
        for job in jobs:
            hosts = ("" if "-1" in given else "\n") + f"   {job.exec_host or ' -- '}"
            call.say(wide_row(server, job) + (hosts if "-n" in given else ""))
    elif jobs:
        call.say(SHORT_HEADER, *map(short_row, jobs))
