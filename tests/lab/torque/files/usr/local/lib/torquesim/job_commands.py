"""The commands that change a job: qdel, qalter, qhold, qrls, qrerun, qsig and qrun."""

import signal

from .calls import Refusal, not_simulated, options, unauthorized
from .qsub import resources
from .server import KILLED, invalid_state
from .text import seconds_of


def each_job(server, call, ids, needs_operator=False):
    """Runs the decorated function on each job, and reports refusals as Torque's commands do."""
    def apply(action):
        if not ids:
            raise Refusal(2, "no job id was given")
        for id in map(server.full_id, ids):
            job = server.jobs.get(id)
            try:
                if not job:
                    raise Refusal(153, "Unknown Job Id Error")
                if not server.is_operator(call.user) and (needs_operator or job.user != call.user):
                    raise unauthorized()
                if job.state == "C" and not (call.name == "qdel" and "-p" in call.args):
                    raise invalid_state(job)
                action(job)
                job.changed = int(server.world.now())
            except Refusal as refusal:
                silent = call.name == "qalter" and not job
                lines = [] if silent else [f"{call.name}: {refusal} {id}"]
                call.complain(2 if call.name == "qrun" else refusal.status, *lines)
    return apply


def qdel(server, call):
    given, ids = call.options("p")

    @each_job(server, call, ids, needs_operator="-p" in given)
    def delete(job):
        if "-p" in given:
            return server.purge(job)
        if job.active:
            server.tell_mom(job, "terminate", job.id)
        server.log(job, f"Job deleted at request of {call.user}@{server.host}")
        server.account(job, "D", f"requestor={call.user}@{server.host}")
        if not job.active:
            server.complete(job, KILLED)


def qalter(server, call):
    pairs, ids = options(call.args, "l:N:")
    asked = resources(pairs)
    if set(asked) - {"walltime"}:
        raise not_simulated("changing a resource other than walltime")

    @each_job(server, call, ids)
    def alter(job):
        extends = asked and job.walltime and seconds_of(asked["walltime"]) > job.walltime
        if job.active and extends and not server.is_operator(call.user):
            raise unauthorized()
        job.resources |= asked
        job.name = dict(pairs).get("-N", job.name)
        server.log(job, f"Job Modified at request of {call.user}@{server.host}")


def change_holds(server, call, change):
    given, ids = call.options("h:")
    holds = set(given.get("-h", "u"))
    if holds - set("uos"):
        raise Refusal(2, "illegal -h value")

    @each_job(server, call, ids, needs_operator=holds != {"u"})
    def hold(job):
        change(job.holds, holds)
        if not job.active:
            job.wait()


def qhold(server, call):
    change_holds(server, call, set.update)


def qrls(server, call):
    change_holds(server, call, set.difference_update)


def qrerun(server, call):
    @each_job(server, call, call.options("")[1], needs_operator=True)
    def rerun(job):
        if job.state == "Q":
            return
        if not job.active:
            raise invalid_state(job)
        if not job.rerunnable:
            raise Refusal(182, "job is not rerunnable")
        server.requeue(job, f"{call.user}@{server.host}")


def qsig(server, call):
    given, ids = call.options("s:")
    name = given.get("-s", "TERM")
    before, after, sent = {"suspend": ("R", "S", "STOP"), "resume": ("S", "R", "CONT")}.get(name, ("RS", None, name))
    number = int(sent) if sent.isdecimal() else signal.Signals.__members__.get("SIG" + sent.removeprefix("SIG"))
    if number not in signal.valid_signals():
        raise Refusal(167, "Unknown/illegal signal name")

    @each_job(server, call, ids, needs_operator=bool(after))
    def send(job):
        if job.state not in before:
            raise invalid_state(job)
        server.tell_mom(job, "signal", job.id, int(number))
        job.state = after or job.state


def qrun(server, call):
    given, ids = call.options("H:")

    @each_job(server, call, ids, needs_operator=True)
    def run(job):
        server.run(job, given.get("-H") or job.resources.get("nodes", "1"), call.user)
