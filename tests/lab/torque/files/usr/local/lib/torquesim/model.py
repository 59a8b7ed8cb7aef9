"""What pbs_server knows of a node, a queue and a job."""

import copy
from collections import Counter, namedtuple

from .calls import Refusal, unauthorized
from .text import clock, seconds_of

# One part of `-l nodes=`, between plus signs.
Want = namedtuple("Want", "count host cores properties")

STATES = {"T": "Transit", "Q": "Queued", "H": "Held", "W": "Waiting", "R": "Running", "E": "Exiting", "C": "Complete"}
SUBSTATES = {"Q": 10, "H": 20, "R": 42, "S": 42, "C": 59}
NEW = "MOM-list-not-sent"


def wants(spec, hosts):
    found = []
    for part in spec.split("+"):
        words = part.split(":")
        count = int(words.pop(0)) if words[0].isdecimal() else 1
        host = words.pop(0) if words and words[0] in hosts else None
        cores = [word[4:] for word in words if word.startswith("ppn=")] or ["1"]
        if not cores[-1].isdecimal() or not int(cores[-1]) * count:
            raise Refusal(168, "Illegal attribute or resource value for nodes")
        found.append(Want(count, host, int(cores[-1]), [word for word in words if not word.startswith("ppn=")]))
    return found


def slot_ranges(slots):
    starts = [slot for slot in slots if slot - 1 not in slots]
    ends = [slot for slot in slots if slot + 1 not in slots]
    return ",".join(str(start) if start == end else f"{start}-{end}" for start, end in zip(starts, ends, strict=True))


def state_count(jobs):
    counts = Counter("R" if job.state == "S" else job.state for job in jobs)
    return "".join(f"{name}:{counts[letter]} " for letter, name in STATES.items())


class Node:
    def __init__(self, name, address, now):
        self.name, self.address, self.created = name, address, now
        self.flags = {"down", "offline", NEW}
        self.np, self.properties, self.note = 1, [], ""
        self.status, self.heard = {}, 0

    def free_slots(self, jobs):
        taken = {slot for job in jobs for slot in job.slots[self.name]}
        return [slot for slot in range(self.np) if slot not in taken]

    def states(self, jobs):
        states = [flag for flag in ("down", "offline", NEW) if flag in self.flags]
        return states + ([] if self.free_slots(jobs) else ["job-exclusive"]) or ["free"]

    def attributes(self, jobs):
        attributes = {
            "state": ",".join(self.states(jobs)),
            "power_state": "Running",
            "np": self.np,
            "properties": ",".join(self.properties),
            "ntype": "cluster",
            "jobs": ",".join(f"{slot_ranges(job.slots[self.name])}/{job.id}" for job in jobs),
            "status": ",".join(f"{name}={value}" for name, value in self.status.items()),
            "note": self.note,
            "mom_service_port": 15002,
            "mom_manager_port": 15003,
        }
        return {name: value for name, value in attributes.items() if value != ""}

    def take_status(self, status, now):
        if NEW in self.flags:
            self.flags.clear()
        if "message" in self.status:
            self.note = self.note.removesuffix(self.status["message"].strip()).removesuffix(" - ")
        self.flags.discard("down")
        if "message" in status:
            self.flags.add("down")
            self.note = " - ".join(filter(None, [self.note, status["message"].strip()]))
        self.status, self.heard = status, now


class Queue:
    # In the order in which Torque prints them.
    NAMES = """queue_type Priority total_jobs state_count max_running acl_user_enable acl_users resources_max.walltime
        resources_default.walltime resources_default.nodes acl_group_enable acl_groups acl_logic_or acl_group_sloppy
        mtime resources_assigned.nodect enabled started""".split()

    def __init__(self, name, now):
        self.name, self.settings, self.changed = name, {}, int(now)

    def attributes(self, jobs):
        jobs = [job for job in jobs if job.queue == self.name]
        values = {"total_jobs": len(jobs), "state_count": state_count(jobs), "mtime": self.changed}
        if assigned := sum(len(job.slots) for job in jobs if job.active):
            values["resources_assigned.nodect"] = assigned
        values |= {name: ",".join(value) if type(value) is list else value for name, value in self.settings.items()}
        return {name: values[name] for name in self.NAMES if name in values}

    def admit(self, job, groups):
        setting = self.settings.get
        if not setting("enabled"):
            raise Refusal(175, f"Queue is not enabled MSG=queue is disabled: user {job.owner}, queue {self.name}")
        counted = groups if setting("acl_group_sloppy") else [job.group]
        verdicts = {}
        if setting("acl_group_enable"):
            verdicts["group ACL is not satisfied"] = bool(set(counted) & set(setting("acl_groups", [])))
        if setting("acl_user_enable"):
            listed = {job.user, job.owner, f"{job.user}@*"} & set(setting("acl_users", []))
            verdicts["user ACL rejected the submitting user"] = bool(listed)
        failed = [reason for reason, passed in verdicts.items() if not passed]
        if setting("acl_logic_or") and len(verdicts) == 2:
            failed = ["both user and group ACL rejected the submitting user"] if len(failed) == 2 else []
        if failed:
            raise unauthorized(f"{failed[0]}: user {job.owner}, queue {self.name}")


class Job:
    """qsub adds what the user asked for."""

    def __init__(self, number, host, user, now):
        self.number, self.id, self.host = number, f"{number}.{host}", host
        self.user, self.owner = user, f"{user}@{host}"
        self.state, self.holds, self.depends = "Q", set(), None
        self.created = self.changed = int(now)
        self.resources, self.used, self.slots = {}, {}, {}
        self.started = self.ended = self.session = self.exit_status = None
        self.start_count = 0
        # Of an array's task: the range that was asked for, and its own place in it.
        self.array_range = self.array_index = None

    def task(self, index):
        task = copy.deepcopy(self)
        task.id, task.name, task.array_index = f"{self.number}[{index}].{self.host}", f"{self.name}-{index}", index
        task.output_path, task.error_path = f"{self.output_path}-{index}", f"{self.error_path}-{index}"
        return task

    @staticmethod
    def array(tasks):
        """The one record that stands for them."""
        array = copy.deepcopy(min(tasks, key=lambda task: "RSQHC".index(task.state)))
        array.id, array.name, array.array_index = f"{array.number}[].{array.host}", array.name.rpartition("-")[0], None
        array.used, array.slots, array.session, array.start_count = {}, {}, None, 0
        return array

    @property
    def active(self):
        return self.state in "RS"

    @property
    def walltime(self):
        return seconds_of(self.resources["walltime"]) if "walltime" in self.resources else None

    @property
    def exec_host(self):
        return "+".join(f"{node}/{slot_ranges(slots)}" for node, slots in self.slots.items())

    def wait(self):
        self.state = "H" if self.holds else "Q"

    def attributes(self, now, show_time=int):
        def moment(value):
            return value and show_time(value)

        used = {name: clock(value) if name in ("cput", "walltime") else value for name, value in self.used.items()}
        attributes = {
            "Job_Name": self.name,
            "Job_Owner": self.owner,
            **{f"resources_used.{name}": value for name, value in used.items()},
            "job_state": self.state,
            "queue": self.queue,
            "server": self.host,
            "Checkpoint": "u",
            "ctime": moment(self.created),
            "depend": self.depends and ":".join(self.depends),
            "Error_Path": f"{self.host}:{self.error_path}",
            "exec_host": self.exec_host or None,
            "group_list": self.group_list,
            "Hold_Types": "".join(hold for hold in "uos" if hold in self.holds) or "n",
            "Join_Path": self.join,
            "Keep_Files": "n",
            "Mail_Points": self.mail,
            "mtime": moment(self.changed),
            "Output_Path": f"{self.host}:{self.output_path}",
            "Priority": 0,
            "qtime": moment(self.created),
            "Rerunable": self.rerunnable,
            **{f"Resource_List.{name}": value for name, value in self.resources.items()},
            "session_id": self.session,
            "substate": SUBSTATES[self.state],
            "Variable_List": ",".join(f"{name}={value}" for name, value in self.variables.items()),
            "euser": self.user,
            "egroup": self.group,
            "hashname": self.id if self.start_count else None,
            "queue_rank": self.rank,
            "queue_type": "E",
            "etime": moment(self.created),
            "exit_status": self.exit_status,
            "submit_args": self.submit_args or None,
            "job_array_id": self.array_index,
            "job_array_request": self.array_range if self.array_index is None else None,
            "start_time": moment(self.started),
            "Walltime.Remaining": int(self.started + self.walltime - now) if self.active and self.walltime else None,
            "start_count": self.start_count or None,
            "fault_tolerant": False,
            "comp_time": moment(self.ended),
            "job_radix": 0,
            "total_runtime": f"{self.ended - self.started:.6f}" if self.ended and self.slots else None,
            "submit_host": self.host,
            "init_work_dir": self.variables["PBS_O_WORKDIR"],
            "request_version": 1,
        }
        return {name: value for name, value in attributes.items() if value is not None}
