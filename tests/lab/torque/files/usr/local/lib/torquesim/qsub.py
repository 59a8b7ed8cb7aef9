"""qsub."""

import re
import shlex
from os import path

from .calls import NeedsScript, Refusal, not_simulated, options
from .model import Job, wants
from .text import clock, seconds_of

LETTERS = "N:q:l:o:e:j:d:v:r:m:M:hW:F:t:"


def settings(pairs, option):
    items = [item for name, value in pairs if name == option for item in value.split(",")]
    return dict(item.partition("=")[::2] for item in items)


def resources(pairs):
    asked = settings(pairs, "-l")
    for name, value in asked.items():
        form = {"walltime": r"\d+(:\d+){0,3}", "mem": r"(?i)\d+[kmgt]?b", "nodes": r"[\w.:=+-]+"}.get(name)
        if not form:
            raise not_simulated(f"the resource '{name}'")
        if not re.fullmatch(form, value):
            raise Refusal(168, f"Illegal attribute or resource value for {name}")
    if "walltime" in asked:
        asked["walltime"] = clock(seconds_of(asked["walltime"]))
    return asked


def directives(script):
    head = re.match(r"([ \t]*(#.*)?\n)*", script)[0]
    return [word for line in re.findall(r"(?m)^#PBS (.*)", head) for word in shlex.split(line, comments=True)]


def count_nodes(server, job):
    if spec := job.resources.get("nodes"):
        job.resources |= {"nodect": sum(want.count for want in wants(spec, server.nodes)), "neednodes": spec}


def describe(server, call, job, pairs, file):
    given, extra = dict(pairs), settings(pairs, "-W")
    job.name = given.get("-N", path.basename(file or "STDIN"))
    job.queue = given.get("-q", server.settings["default_queue"])
    job.script, job.arguments, job.submit_args = call.script, given.get("-F", ""), " ".join(call.args)
    job.join, job.mail, job.rerunnable = given.get("-j", "n"), given.get("-m", "a"), given.get("-r") != "n"
    folder = path.join(call.cwd, given["-d"]) if "-d" in given else call.cwd

    def output(letter):
        chosen = path.join(folder, given.get(f"-{letter}", "").removeprefix(f"{server.host}:"))
        return chosen + (f"{job.name}.{letter}{job.number}" if chosen.endswith("/") else "")

    job.output_path, job.error_path = output("o"), output("e")
    job.variables = {"PBS_O_QUEUE": job.queue}
    job.variables |= {f"PBS_O_{name}": call.env[name] for name in ("HOME", "LOGNAME", "PATH", "SHELL") if name in call.env}
    job.variables |= {"PBS_O_INITDIR": folder} if "-d" in given else {}
    job.variables |= {"PBS_O_WORKDIR": folder, "PBS_O_HOST": server.host, "PBS_O_SERVER": server.host}
    job.variables |= {name: value or call.env.get(name, "") for name, value in settings(pairs, "-v").items()}
    job.group_list = extra.pop("group_list", None)
    if "-h" in given:
        job.holds.add("u")
    if "depend" in extra:
        kind, *ids = extra.pop("depend").split(":")
        job.depends = [kind, *map(server.full_id, ids)]
        if kind not in ("afterany", "afterok") or not set(job.depends[1:]) <= set(server.jobs):
            raise Refusal(208, "Invalid Job Dependency")
        job.holds.add("s")
    if extra:
        raise not_simulated(f"-W {', '.join(extra)}")


def admit(server, job):
    if job.user == "root":
        raise Refusal(177, "Bad UID for job execution MSG=root user root is not allowed to run jobs")
    if job.queue not in server.queues:
        raise Refusal(172, "Unknown queue MSG=requested queue not found")
    queue, groups = server.queues[job.queue], server.world.groups(job.user)
    job.group = job.group_list or groups[0]
    if job.group not in groups:
        raise Refusal(178, f"Bad GID for job execution MSG=user {job.user} is not a member of group {job.group}")
    queue.admit(job, groups)
    count_nodes(server, job)
    for name in "walltime", "nodes":
        if default := queue.settings.get(f"resources_default.{name}"):
            job.resources.setdefault(name, default)
    count_nodes(server, job)
    longest = queue.settings.get("resources_max.walltime")
    if longest and (job.walltime or 0) > seconds_of(longest):
        raise Refusal(190, "Job exceeds queue resource limits MSG=cannot satisfy queue max walltime requirement")
    if not all(map(server.feasible, wants(job.resources.get("nodes", "1"), server.nodes))):
        raise Refusal(190, "Job exceeds queue resource limits MSG=cannot locate feasible nodes")


def tasks(job):
    ends = re.fullmatch(r"(\d+)-(\d+)", job.array_range)
    if not ends or int(ends[1]) > int(ends[2]):
        raise not_simulated("-t with anything but one range")
    return [job.task(index) for index in range(int(ends[1]), int(ends[2]) + 1)]


def qsub(server, call):
    pairs, files = options(call.args, LETTERS)
    if len(files) > 1:
        raise Refusal(2, "only one script may be given")
    file = files[0] if files else None
    if call.script is None:
        raise NeedsScript(file)
    pairs = options(directives(call.script), LETTERS)[0] + pairs
    # Before the checks, so a refused submission uses up its id.
    job = Job(server.settings["next_job_number"], server.host, call.user, server.world.now())
    server.settings["next_job_number"] += 1
    try:
        job.resources = resources(pairs)
        describe(server, call, job, pairs, file)
        admit(server, job)
    except Refusal as refusal:
        raise Refusal(refusal.status, f"submit error ({refusal})") from None
    job.array_range = dict(pairs).get("-t")
    jobs = tasks(job) if job.array_range else [job]
    for each in jobs:
        server.enqueue(each)
    call.say(Job.array(jobs).id if job.array_range else job.id)
