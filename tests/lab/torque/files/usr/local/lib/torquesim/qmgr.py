"""qmgr, with one directive after -c."""

import re
import time

from .calls import Blocks, Refusal, not_simulated, unauthorized
from .model import Node, Queue
from .server import KILLED
from .text import clock, seconds_of

LISTS = {"acl_users", "acl_groups", "acl_hosts", "managers", "operators", "properties", "state"}
SWITCHES = {"acl_user_enable", "acl_group_enable", "acl_logic_or", "acl_group_sloppy", "enabled", "started",
            "query_other_jobs"}
COMPUTED = {"total_jobs", "state_count", "mtime", "resources_assigned.nodect"}
ILLEGAL = "Illegal attribute or resource value"


def assign(settings, known, text):
    for assignment in re.split(r",\s*(?=[\w.]+\s*[+-]?=)", text):
        match = re.fullmatch(r"([\w.]+)\s*([+-]?)=\s*(.+)", assignment)
        if not match:
            raise Refusal(2, "Syntax error")
        name, sign, value = match[1], match[2], match[3].strip("\"'")
        if name not in known:
            raise Refusal(2, "Undefined attribute ")
        try:
            settings[name] = new_value(name, settings.get(name), sign, value)
        except (ValueError, KeyError):
            raise Refusal(2, ILLEGAL) from None
        if settings[name] == [] and name not in ("properties", "state"):
            del settings[name]


def new_value(name, old, sign, value):
    if name in LISTS:
        old, items = old or [], [item.strip() for item in value.split(",")]
        items = {"": items, "+": old + items, "-": [item for item in old if item not in items]}[sign]
        # Torque keeps users sorted, and lets the other lists repeat a value.
        return sorted(set(items)) if name == "acl_users" else items
    if name in SWITCHES or type(old) is bool:
        return {"t": True, "1": True, "y": True, "f": False, "0": False, "n": False}[value[:1].lower()]
    if name.endswith(".walltime"):
        return clock(seconds_of(value))
    if name == "queue_type":
        return {"e": "Execution"}[value[:1].lower()]
    return int(value) if type(old) is int else value


def definition(prefix, settings):
    for name, value in settings.items():
        for index, item in enumerate(value if type(value) is list else [value]):
            yield f"set {prefix} {name} {'+=' if index else '='} {item}"


def print_queues(call, queues):
    call.say("#", "# Create queues and set their attributes.", "#")
    for queue in queues:
        settings = {name: queue.settings[name] for name in Queue.NAMES if name in queue.settings}
        call.say("#", f"# Create and define queue {queue.name}", "#", f"create queue {queue.name}")
        call.say(*definition(f"queue {queue.name}", settings))


def listing(call, title, attributes):
    values = {name: ",".join(value) if type(value) is list else value for name, value in attributes.items()}
    call.say(title, *(f"\t{name} = {value}" for name, value in values.items()), "")


def on_server(server, call, verb, _, rest):
    if verb == "print":
        print_queues(call, server.queues.values())
        call.say("#", "# Set server attributes.", "#", *definition("server", server.settings))
    elif verb == "list":
        listing(call, f"Server {server.host}", server.settings)
    elif verb == "set":
        assign(server.settings, {*server.settings, *("managers", "operators", "query_other_jobs")}, rest)
    else:
        raise not_simulated(f"{verb} server")


def on_queue(server, call, verb, name, rest):
    if verb == "create":
        if name in server.queues:
            raise Refusal(2, "Queue already exists")
        server.queues[name] = Queue(name, server.world.now())
    queue = server.queues.get(name)
    if not queue:
        raise Refusal(2, "Unknown queue")
    if verb == "print":
        print_queues(call, [queue])
    elif verb == "list":
        listing(call, f"Queue {name}", queue.attributes(server.jobs.values()) | {"mtime": time.ctime(queue.changed)})
    elif verb == "delete":
        if any(job.queue == name and job.state != "C" for job in server.jobs.values()):
            raise Refusal(2, "Cannot delete busy queue")
        del server.queues[name]
    else:
        if verb == "unset":
            for attribute in rest.split(","):
                queue.settings.pop(attribute.strip(), None)
        elif rest:
            assign(queue.settings, set(Queue.NAMES) - COMPUTED, rest)
        queue.changed = int(server.world.now())


def delete_node(server, call, node):
    """Unless the node is offline, Maui may start a requeued job there again while this waits."""
    if not call.resumed:
        requeued = False
        for job in server.jobs_on(node):
            try:
                if job.rerunnable:
                    server.requeue(job, "@")
                    requeued = True
                else:
                    server.tell_mom(job, "terminate", job.id)
                    server.complete(job, KILLED)
            except Refusal:
                pass  # Its mom is out of reach, so it is purged below.
        if server.jobs_on(node) or (requeued and "offline" not in node.flags):
            raise Blocks(server.settings["timeout_for_job_requeue"])
    left = server.jobs_on(node)
    for job in left:
        server.purge(job)
    del server.nodes[node.name]
    if left:
        raise Refusal(2, "The server was unable to communicate with the MOM to requeue or delete the job. "
                         "The node has been deleted and all jobs on the node have been purged.")


def on_node(server, call, verb, name, rest):
    if verb == "create":
        if name in server.nodes:
            raise Refusal(2, "Node name already exists")
        if address := server.world.resolve(name):
            server.nodes[name] = Node(name, address, server.world.now())
    node = server.nodes.get(name)
    if not node:
        raise Refusal(2, "Unknown node ")
    jobs = server.jobs_on(node)
    settings = {"state": node.states(jobs), "np": node.np, "properties": node.properties, "ntype": "cluster"}
    if verb == "print":
        call.say("#", "# Create nodes and set their properties.", "#")
        call.say("#", f"# Create and define node {name}", "#", f"create node {name}")
        call.say(*definition(f"node {name}", settings | ({"note": node.note} if node.note else {})))
    elif verb == "list":
        listing(call, f"Node {name}", node.attributes(jobs))
    elif verb == "delete":
        delete_node(server, call, node)
    elif verb == "unset":
        raise not_simulated("unset node")
    elif rest:
        assign(settings, {*settings, "note"}, rest)
        node.np, node.properties, node.note = settings["np"], settings["properties"], settings.get("note", node.note)
        node.flags = (node.flags - {"offline"}) | ({"offline"} & set(settings["state"]))


def expand(word, choices):
    for choice in choices:
        if word and choice.startswith(word):
            return choice
    raise Refusal(1, f"Illegal operation: {word}")


def qmgr(server, call):
    given, _ = call.options("c:")
    if "-c" not in given:
        raise not_simulated("directives on stdin")
    verb, kind, rest = (given["-c"].strip().split(None, 2) + ["", "", ""])[:3]
    verb = expand(verb, ["create", "delete", "set", "unset", "list", "print"])
    kind = expand(kind, ["server", "queue", "node"])
    name, rest = ("", rest) if kind == "server" else (rest.split(None, 1) + ["", ""])[:2]
    if kind != "server" and (not name or "=" in name):
        return call.complain(0, f"No Active {kind.title()}s, nothing done.")
    try:
        if verb not in ("list", "print") and not server.is_manager(call.user):
            raise unauthorized("error in permissions (PERM_MANAGER)")
        {"server": on_server, "queue": on_queue, "node": on_node}[kind](server, call, verb, name, rest)
    except Refusal as refusal:
        call.complain(2, f"qmgr obj={name} svr=default: {refusal}")
