"""Maui's reservations: setres, releaseres, showres and diagnose -r."""

import itertools
import re
import time

from .calls import not_simulated
from .maui_commands import fail, for_admins
from .text import FOREVER, date, plural, seconds_of, span


class Reservation:
    def __init__(self, name, pattern, nodes, users, groups, start, end):
        self.name, self.pattern, self.nodes, self.users, self.groups = name, pattern, nodes, users, groups
        self.start, self.end, self.duration = start, end, end - start

    def keeps_out(self, job, node, start):
        # Only the job's own group counts, and not its owner's other groups.
        admitted = job.user in self.users or job.group in self.groups
        return node.name in self.nodes and not admitted and self.start < start + job.limit and start < self.end


def moment(text, now):
    """+[[[DD:]HH:]MM:]SS, or [HH[:MM[:SS]]][_MO[/DD[/YY]]]. Without a year it is this one, even if that is past."""
    if text.startswith("+"):
        return now + seconds_of(text[1:])
    match = re.fullmatch(r"(\d+)?(?::(\d+))?(?::(\d+))?(?:_(\d+)(?:/(\d+))?(?:/(\d\d))?)?", text)
    if not match:
        raise ValueError(text)
    today = time.localtime(now)
    defaults = 0, 0, 0, today.tm_mon, today.tm_mday, today.tm_year - 2000
    parts = zip(match.groups(), defaults, strict=True)
    hour, minute, second, month, day, year = (int(part or usual) for part, usual in parts)
    return int(time.mktime((2000 + year, month, day, hour, minute, second, 0, 0, -1)))


def timeframe(given, now):
    start = max(now, moment(given.get("-s", "+0"), now))
    end = moment(given["-e"], now) if "-e" in given else start + (seconds_of(given.get("-d", "0")) or FOREVER)
    if end <= start:
        raise ValueError(end)
    return start, end


def setres(maui, call):
    given, patterns = call.options("n:s:e:d:u:g:")
    if call.user not in maui.admins:
        return fail(call, f"user {call.user} is not authorized create reservation")
    if len(patterns) != 1:
        raise not_simulated("anything but one node expression")
    try:
        start, end = timeframe(given, int(maui.world.now()))
    except ValueError:
        return fail(call, "cannot create reservation (invalid timeframe)")
    try:
        nodes = {name: node.np for name, node in maui.nodes.items() if re.search(patterns[0], name)}
    except re.error:
        nodes = {}
    if not nodes:
        return fail(call, "ERROR:    no matches found for node expression",
                    f"ERROR:    cannot determine nodelist for '{patterns[0]}'")
    users, groups = (given[option].split(":") if option in given else [] for option in ("-u", "-g"))
    stem = given.get("-n") or (users + groups + ["SYSTEM"])[0]
    name = next(name for index in itertools.count() if (name := f"{stem}.{index}") not in maui.reservations)
    maui.reservations[name] = Reservation(name, patterns[0], nodes, users, groups, start, end)
    call.say("reservation created", "", "",
             f"reservation '{name}' created on {plural(len(nodes), 'node')} ({sum(nodes.values())} tasks)",
             *(f"{node}:1" for node in nodes), "", "")


def releaseres(maui, call):
    """Failures go to stdout, with exit status 0."""
    for name in call.options("")[1]:
        if name not in maui.reservations:
            result = f"ERROR:    cannot locate reservation '{name}'"
        elif call.user not in maui.admins:
            result = f"ERROR:     user {call.user} is not authorized to release reservation '{name}'"
        else:
            del maui.reservations[name]
            result = f"released User reservation '{name}'"
        call.say("", "", result, "", "")


def running(maui):
    return [job for job in maui.jobs.values() if job.active]


def times(maui, start, duration, width=11):
    return f"{span(start - maui.now):>11} {span(start + duration - maui.now):>11} {span(duration):>{width}}"


def show_by_node(maui, call):
    rows = []
    for node in maui.nodes:
        rows += [(node, "Job", job.number, job.label, job.cores[node], job.started, job.limit)
                 for job in running(maui) if node in job.cores]
        rows += [(node, "User", each.name, "N/A", 1, each.start, each.duration)
                 for each in maui.reservations.values() if node in each.nodes]
    call.say(f"reservations on {date(maui.now)}", "",
             "            NodeName       Type      ReservationID   JobState Task       Start    Duration"
             "            StartTime", "")
    for node, kind, name, state, tasks, start, duration in rows:
        length = span(duration).replace("INFINITY", "INFINITE")
        call.say(f"{node:>20} {kind:>10} {name:>18} {state:>10} {tasks:4} {span(start - maui.now):>11} {length:>11}  "
                 + date(start))
    # It counts rows, not nodes.
    call.say(f"{len(rows)} nodes reserved")


def showres(maui, call):
    if "-n" in call.options("n")[0]:
        return show_by_node(maui, call)
    rows = [(job.number, "Job R", job.started, job.limit, job.cores) for job in running(maui)]
    rows += [(each.name, "User -", each.start, each.duration, each.nodes) for each in maui.reservations.values()]
    call.say("Reservations", "", "ReservationID       Type S       Start         End    Duration    N/P    StartTime", "")
    for name, kind, start, duration, cores in rows:
        call.say(f"{name:18} {kind:>7} {times(maui, start, duration)} {len(cores):4}/{sum(cores.values()):<4} "
                 + date(start))
    call.say("", f"{plural(len(rows), 'reservation')} located", "")


@for_admins
def diagnose(maui, call):
    if call.args != ["-r"]:
        raise not_simulated("any option but -r")
    call.say("Diagnosing Reservations",
             "ResID                      Type Par   StartTime     EndTime     Duration Node Task Proc",
             "-----                      ---- ---   ---------     -------     -------- ---- ---- ----")
    reserved = 0
    for job in running(maui):
        reserved += job.tasks
        call.say(f"{job.number:20} {'Job':>10} DEF {times(maui, job.started, job.limit, 12)} "
                 f"{len(job.cores):4} {job.tasks:4} {job.tasks:4}",
                 f"    ACL: JOB=={job.number}= ",
                 f"    CL:  JOB=={job.number} USER=={job.user} GROUP=={job.group} CLASS=={job.queue} QOS==DEFAULT "
                 f"DURATION=={span(job.limit)} PROC=={job.tasks} ")
    for each in maui.reservations.values():
        stem, cores = each.name.rpartition(".")[0], sum(each.nodes.values())
        reserved += cores if each.start <= maui.now else 0
        rules = "".join(kind + ":".join(f"=={name}+" for name in names) + " "
                        for kind, names in (("USER", each.users), ("GROUP", each.groups)) if names)
        call.say(f"{each.name:20} {'User':>10} DEF {times(maui, each.start, each.duration, 12)} "
                 f"{len(each.nodes):4} {len(each.nodes):4} {cores:4}",
                 "    Flags: PREEMPTEE", f"    ACL: RES=={stem}= {rules}", f"    CL:  RES=={stem} ",
                 "    Task Resources: PROCS: [ALL]", f"    Attributes (HostList='{each.pattern}')")
    call.say("", f"Active Reserved Processors: {reserved}", "")
