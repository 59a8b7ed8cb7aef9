"""One question to many host names of one sshd: the service against clush and pdsh."""

import os
import socket
import subprocess
import time
from functools import partial

from .figures import medians, report, require
from .lab import DEAD_PORT, Lab
from .service import Service, running

COUNT = 200
MANY = 600
DEAD = 40


class FanOut:
    def __init__(self, lab: Lab, service: Service, count: int) -> None:
        self.lab, self.service, self.count = lab, service, count
        self.nodes = f"n[00001-{count:05}]"
        # Taken from the service's evidence, so that all sides run the same command.
        self.command = ""

    def ask(self) -> str:
        run = {"runbook": "fan-out", "params": {"nodes": self.nodes, "probe": "load"}}
        return f"/incidents/{self.service.api('/clusters/racks/runs', run)['incident']}"

    def ours(self) -> float:
        """From the request that opens the incident to the commit of the last answer."""
        start = time.perf_counter()
        incident = self.ask()
        self.service.wait_for("stored a step")
        seconds = time.perf_counter() - start
        evidence = self.service.api(f"{incident}/evidence")["evidence"]
        whole = {entry["host"] for entry in evidence if entry["exit_status"] == 0 and not entry["trouble"]}
        require(len(whole) == self.count, f"the service stored {len(whole)} whole answers")
        self.command = evidence[0]["command"]
        self.close(incident)
        return seconds

    def close(self, incident: str) -> None:
        if self.service.api(incident)["status"] == "open":
            self.service.api(f"{incident}/resolve", {})

    def restart(self) -> None:
        self.service.stop()
        self.service.start()

    def ours_cold(self) -> float:
        self.restart()
        return self.ours()

    def ours_live(self) -> float:
        """Cold, until the API shows the answers of all live hosts."""
        self.restart()
        start = time.perf_counter()
        incident, shown = self.ask(), 0
        while shown < self.count - DEAD:
            time.sleep(0.25)
            steps = self.service.api(incident)["runs"][0]["steps"]
            tables = [table for step in steps for table in step.get("tables", []) if "Answer" in table["columns"]]
            shown = sum(int(row[1]) for table in tables for row in table["rows"])
            require(time.perf_counter() - start < 120, f"only {shown} live hosts have answered")
        seconds = time.perf_counter() - start
        self.service.wait_for("stored a step")
        self.close(incident)
        return seconds

    def theirs(self, tool: str, *, keep: bool, dead: int = 0) -> float:
        """Until the last live host's line."""
        options = " ".join(self.lab.ssh_options(keep=keep))
        own = {"clush": ["--nostdin", "-o", options], "pdsh": ["-R", "ssh"]}[tool]
        line = [tool, *own, "-w", self.nodes, self.command]
        environment = {**os.environ, "PDSH_SSH_ARGS_APPEND": options, "PYTHONUNBUFFERED": "1"}
        start = time.perf_counter()
        with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            times = [time.perf_counter() for _ in process.stdout or []]
        require(len(times) == self.count - dead, f"{tool} got {len(times)} answers")
        return times[-1] - start

    def compare(self, name: str, rounds: int, *, keep: bool, tools: tuple[str, ...] = ("clush", "pdsh")) -> None:
        theirs = {tool: partial(self.theirs, tool, keep=keep) for tool in tools}
        if keep:
            # Opens the connections.
            self.ours()
            theirs["clush"]()
        report_all(name, medians(rounds, {"nodetriage": self.ours if keep else self.ours_cold, **theirs}))


def report_all(name: str, times: dict[str, float]) -> None:
    for tool, seconds in times.items():
        if tool != "nodetriage":
            report(f"fanout_{name}_vs_{tool}", seconds / times["nodetriage"], "x")
        report(f"fanout_{name}_{tool}", seconds, "s")


def measure(lab: Lab) -> None:
    with running(lab, lab.generated_cluster("racks", "slurm", MANY)) as service:
        fan_out = FanOut(lab, service, COUNT)
        fan_out.compare("cold", 3, keep=False)
        # sshd runs this for each session, and each side opens one for each login.
        lab.run("n00600", "echo 'sleep 0.5' >/etc/ssh/sshrc")
        fan_out.compare("first", 3, keep=False)
        # It lets clients connect, and never greets them. The dead hosts come first, which is the worst case.
        with socket.create_server(("127.0.0.1", DEAD_PORT), backlog=4096), lab.dead(range(1, DEAD + 1)):
            clush = partial(fan_out.theirs, "clush", keep=False, dead=DEAD)
            report_all("dead_rack", medians(3, {"nodetriage": fan_out.ours_live, "clush": clush}))
        lab.run("n00600", "rm /etc/ssh/sshrc")
        fan_out.compare("warm", 7, keep=True)
        FanOut(lab, service, MANY).compare("warm_600", 5, keep=True, tools=("clush",))
