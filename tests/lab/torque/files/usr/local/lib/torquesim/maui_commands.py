"""Maui's commands about jobs, nodes and itself."""

from collections import Counter
from functools import wraps

from .calls import not_simulated
from .maui import megabytes
from .text import date, plural, span

REJECTIONS = "Features", "CPU", "State", "ReserveTime", "HostList"
WAITING_HEADER = "JOBNAME            USERNAME      STATE  PROC     WCLIMIT            QUEUETIME"


def fail(call, *lines):
    call.complain(1, f"ERROR:    '{call.name}' failed", *lines, "")


def for_admins(command):
    @wraps(command)
    def checked(maui, call):
        if call.user not in maui.admins:
            return fail(call, f"ERROR:    user '{call.user}' is not authorized to execute command '{call.name}'")
        command(maui, call)
    return checked


def find_job(maui, call, names):
    name = " ".join(names)
    job = maui.jobs.get(name.partition(".")[0])
    if not job:
        fail(call, f"ERROR:  cannot locate job '{name}'")
    return job


def size(megabytes):
    return f"{megabytes // 1024}G" if megabytes >= 10 * 1024 else f"{megabytes}M"


def brackets(items):
    return "".join(f"[{item}]" for item in items) or "[NONE]"


def host_list(cores):
    return brackets(f"{node}:{count}" for node, count in cores.items())


def window(maui, start, duration):
    return f"{span(start - maui.now)} -> {span(start + duration - maui.now)}"


def say_request(maui, call, job):
    queued = (job.started if job.active else maui.now) - job.created
    eligible = job.deferral.since - job.created if job.deferral else queued
    call.say(
        "", "", f"checking job {job.number}", "",
        "State: " + ("Idle  EState: Deferred" if job.deferral else job.label),
        f"Creds:  user:{job.user}  group:{job.group}  class:{job.queue}  qos:DEFAULT",
        f"WallTime: {span(maui.now - job.started if job.active else 0)} of {span(job.limit)}",
        f"SubmitTime: {date(job.created)}",
        f"  (Time Queued  Total: {span(queued)}  Eligible: {span(eligible)})", "")
    if job.active:
        call.say(f"StartTime: {date(job.started)}")
    elif job.started:
        call.say(f"StartDate: {span(job.started + 1 - maui.now)}  {date(job.started + 1)}")
    call.say(
        f"Total Tasks: {job.tasks}", "",
        f"Req[0]  TaskCount: {job.tasks}  Partition: {'DEFAULT' if job.active else job.partition}",
        "Network: [NONE]  Memory >= 0  Disk >= 0  Swap >= 0",
        f"Opsys: [NONE]  Arch: [NONE]  Features: {brackets(job.wants[0].properties)}")
    if job.megabytes:
        call.say(f"Dedicated Resources Per Task: PROCS: 1  MEM: {size(job.megabytes // job.tasks)}")
    if job.active:
        call.say(f"NodeCount: {len(job.cores)}", "Allocated Nodes:", host_list(job.cores))
    call.say(
        "", "", "IWD: [NONE]  Executable:  [NONE]",
        f"Bypass: {job.bypass}  StartCount: {job.start_count}", "PartitionMask: [ALL]",
        "Flags:      " + " HOSTLIST" * bool(job.hosts) + " RESTARTABLE" * job.rerunnable,
        f"HostList: \n  {host_list(job.hosts)}" if job.hosts else "")


def say_obstacles(maui, call, job):
    if job.deferral:
        return call.say(f"cannot select job {job.number} for partition DEFAULT (job hold active)", "")
    if job.state == "H":
        return call.say(f"cannot select job {job.number} for partition DEFAULT (non-idle state 'Hold')", "")
    if maui.place(job, maui.now):
        return call.say(f"job can run in partition DEFAULT ({job.tasks} procs required)", "")
    want = job.wants[0]
    reasons = Counter(maui.rejection(job, want, node, maui.now) for node in maui.nodes.values())
    idle = sum(node.np for node in maui.nodes.values() if node.state in ("Idle", "Running"))
    found = reasons[None] * want.cores
    call.say(
        f"job cannot run in partition DEFAULT (idle procs do not meet requirements : {found} of {job.tasks} procs found)",
        f"idle procs: {idle:3}  feasible procs: {found:3}", "",
        "Rejection Reasons: " + brackets(f"{name:13}: {reasons[name]:4}" for name in REJECTIONS if reasons[name]), "")


def checkjob(maui, call):
    job = find_job(maui, call, call.options("v")[1])
    if not job:
        return
    if call.user not in (job.user, *maui.admins):
        return fail(call, f"user {call.user} is not authorized to check status of job '{job.number}'")
    say_request(maui, call, job)
    if start := job.started if job.active else job.planned:
        call.say(f"Reservation '{job.number}' ({window(maui, start, job.limit)}  Duration: {span(job.limit)})")
    if job.deferral:
        call.say(f"job is deferred.  Reason:  {job.deferral.reason}  ({job.deferral.message})",
                 f"Holds:    Defer  (hold reason:  {job.deferral.reason})")
    nodes = maui.nodes.values()
    by_memory = job.megabytes * sum(node.np for node in nodes) / max(1, sum(node.memory for node in nodes))
    minutes = ((job.started if job.active else maui.now) - job.created) // 60
    call.say(f"PE:  {max(job.tasks, by_memory):.2f}  StartPriority:  {max(1, minutes)}")
    if not job.active:
        say_obstacles(maui, call, job)
    call.say("")


@for_admins
def checknode(maui, call):
    name = " ".join(call.options("v")[1])
    node = maui.nodes.get(name)
    if not node:
        return fail(call, f"ERROR:  cannot locate node '{name}'")
    jobs, load, age = maui.jobs_on(node), float(node.status.get("loadave", 0)), maui.now - node.first_seen
    swap = node.memory - megabytes(node.status.get("availmem", "0kb"))
    call.say(
        "", "", f"checking node {name}", "",
        f"State: {node.state:>9}  (in current state for {span(maui.now - node.since)})",
        f"Configured Resources: PROCS: {node.np}  MEM: {size(node.memory)}  SWAP: {size(node.memory)}  DISK: 1M",
        "Utilized   Resources: " + f"PROCS: {node.np}  " * (node.state not in ("Idle", "Running")) + f"SWAP: {size(swap)}",
        "Dedicated  Resources: " + (f"PROCS: {node.used}" if node.used else "[NONE]"),
        "Opsys:         linux  Arch:      [NONE]",
        f"Speed:      1.00  Load: {load:11.3f}",
        "Network:    [DEFAULT]",
        f"Features:   {brackets(node.properties)}",
        "Attributes: [Batch]",
        "Classes:    " + brackets(f"{queue} {node.np - node.used}:{node.np}" for queue in maui.queues), "",
        f"Total Time: {span(age)}  Up: {span(age)} (100.00%)  "
        f"Active: {span(node.active_time)} ({percent(node.active_time, age)})", "",
        "Reservations:")
    for job in jobs:
        call.say(f"  Job '{job.number}'(x{job.cores[name]})  {window(maui, job.started, job.limit)} ({span(job.limit)})")
    for each in maui.reservations.values():
        if name in each.nodes:
            call.say(f"  User '{each.name}'(x1)  {window(maui, each.start, each.duration)} ({span(each.duration)})")
    if jobs:
        call.say("JobList:  " + ",".join(job.number for job in jobs))
    if jobs and not node.usable:
        call.say(f"ALERT:  jobs active on node but state is {node.state}")
    if node.state in ("Idle", "Drained") and load > node.np / 2:
        call.say(f"ALERT:  node is in state {node.state} but load is high ({load:.3f})")
    call.say("")


def percent(part, whole):
    return f"{100 * part / whole if whole else 0:.2f}%"


def showq(maui, call):
    def row(job, seconds, moment):
        return f"{job.number:18} {job.user:>8} {job.label:>10} {job.tasks:5} {span(seconds):>11}  {date(moment)}"

    active = sorted((job for job in maui.jobs.values() if job.active), key=lambda job: job.started + job.limit)
    idle = [job for job in maui.jobs.values() if job.label == "Idle"]
    blocked = [job for job in maui.jobs.values() if job.label in ("Deferred", "Hold")]
    if "-b" in call.options("b")[0]:
        call.say("           JobName      User               Reason", "")
        reasons = {"Deferred": "state 'Deferred'", "Hold": "'Hold'"}
        return call.say(*(f"{job.number:>18} {job.user:>9} {reasons[job.label]}" for job in blocked))
    nodes = [node for node in maui.nodes.values() if node.usable]
    cores, busy = sum(node.np for node in nodes), sum(node.used > 0 for node in nodes)
    used = min(cores, sum(job.tasks for job in active))
    call.say(
        "ACTIVE JOBS--------------------",
        "JOBNAME            USERNAME      STATE  PROC   REMAINING            STARTTIME", "",
        *(row(job, job.started + job.limit - maui.now, job.started) for job in active), "",
        f"{len(active):6} Active Job{' ' if len(active) == 1 else 's'}   {used:5} of {cores:4} "
        f"Processors Active ({percent(used, cores)})",
        f"{busy:26} of {len(nodes):4} Nodes Active      ({percent(busy, len(nodes))})", "",
        "IDLE JOBS----------------------", WAITING_HEADER, "",
        *(row(job, job.limit, job.created) for job in idle), "",
        plural(len(idle), "Idle Job"), "",
        "BLOCKED JOBS----------------", WAITING_HEADER, "",
        *(row(job, job.limit, job.created) for job in blocked), "",
        f"Total Jobs: {len(maui.jobs)}   Active Jobs: {len(active)}   Idle Jobs: {len(idle)}   "
        f"Blocked Jobs: {len(blocked)}")


@for_admins
def releasehold(maui, call):
    if job := find_job(maui, call, call.options("a")[1]):
        job.deferral = None
        call.say("", "job holds adjusted")


@for_admins
def showconfig(maui, call):
    call.say("# A simulator of Maui 3.3.1", *(line for line in maui.config.splitlines() if line[:1].isalpha()))


@for_admins
def schedctl(maui, call):
    if call.args != ["-k"]:
        raise not_simulated("any option but -k")
    maui.stopping = True
    call.say("scheduler will be shutdown immediately", "")
