"""pbsnodes."""

from .calls import Refusal, unauthorized
from .text import xml

LISTS = {"all": None, "offline": {"offline"}, "down": {"down"}, "free": {"free"}}


def mark(server, call, given, name):
    node, allowed = server.nodes.get(name), server.is_operator(call.user)
    if not (node and allowed):
        why = "Unknown node " if allowed else unauthorized("error in permissions (PERM_OPorMGR)")
        what = "setting note attribute for" if "-N" in given else "marking node"
        # Torque exits 0 here.
        return call.complain(0, f"Error {what} {name} - {why}")
    node.note = given.get("-N", node.note)
    if "-o" in given:
        node.flags.add("offline")
    if "-c" in given:
        node.flags.discard("offline")


def select(server, names):
    nodes = [] if names else list(server.nodes.values())
    for name in names:
        if name.startswith(":"):
            nodes += [node for node in server.nodes.values() if name[1:] in node.properties]
        elif name in server.nodes:
            nodes.append(server.nodes[name])
        else:
            raise Refusal(1, "Unknown node  MSG=cannot locate specified node")
    if not nodes:
        raise Refusal(2, "No nodes found")
    return nodes


def list_states(server, call, names, with_notes):
    wanted = LISTS[names.pop(0)] if names and names[0] in LISTS else {"down", "offline"}
    for node in select(server, names):
        states = node.states(server.jobs_on(node))
        if wanted is None or wanted & set(states):
            states = ",".join(states)
            call.say(f"{node.name:20.20} " + (f"{states:26} {node.note}" if with_notes and node.note else states))


def pbsnodes(server, call):
    given, names = call.options("xalnocN:")
    if given.keys() & {"-o", "-c", "-N"}:
        for name in names:
            mark(server, call, given, name)
    elif "-l" in given:
        list_states(server, call, names, "-n" in given)
    else:
        nodes = {node.name: node.attributes(server.jobs_on(node)) for node in select(server, names)}
        if "-x" in given:
            return call.say("<Data>" + "".join(xml("Node", {"name": name} | nodes[name]) for name in nodes) + "</Data>")
        for name, attributes in nodes.items():
            call.say(name, *(f"     {key} = {value}" for key, value in attributes.items()), "")
