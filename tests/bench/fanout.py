"""One question to 200 host names of one sshd: the service against clush and pdsh."""

import os
import subprocess
import time
from functools import partial

from .figures import medians, report, require, timed
from .lab import Lab
from .service import Service, running

COUNT = 200
NODES = f"n[00001-{COUNT:05}]"
# How many the service asks, and logs in to, at once.
ASKED_AT_ONCE = 32
LOGINS_AT_ONCE = 8


class FanOut:
    def __init__(self, lab: Lab, service: Service) -> None:
        self.lab, self.service = lab, service
        # Taken from the service's evidence, so that all sides run the same command.
        self.command = ""

    def ours(self) -> float:
        """From the request that opens the incident to the commit of the last answer."""
        start = time.perf_counter()
        run = {"runbook": "fan-out", "params": {"nodes": NODES, "probe": "load"}}
        incident = f"/incidents/{self.service.api('/clusters/racks/runs', run)['incident']}"
        self.service.wait_for("stored a step")
        seconds = time.perf_counter() - start
        evidence = self.service.api(f"{incident}/evidence")["evidence"]
        whole = {entry["host"] for entry in evidence if entry["exit_status"] == 0 and not entry["trouble"]}
        require(len(whole) == COUNT, f"the service stored {len(whole)} whole answers")
        self.command = evidence[0]["command"]
        self.service.api(f"{incident}/resolve", {})
        return seconds

    def ours_cold(self) -> float:
        self.service.stop()
        self.service.start()
        return self.ours()

    def theirs(self, tool: str, *, keep: bool) -> float:
        options = " ".join(self.lab.ssh_options(keep=keep))
        own = {"clush": ["--nostdin", "-o", options], "pdsh": ["-R", "ssh"]}[tool]
        line = [tool, *own, "-S", "-f", str(ASKED_AT_ONCE if keep else LOGINS_AT_ONCE), "-w", NODES, self.command]

        def work() -> None:
            environment = {**os.environ, "PDSH_SSH_ARGS_APPEND": options}
            done = subprocess.run(line, env=environment, stdout=subprocess.PIPE, check=True)
            require(len(done.stdout.splitlines()) == COUNT, f"{tool} did not get {COUNT} answers")

        return timed(work)


def measure(lab: Lab) -> None:
    with running(lab, lab.generated_cluster("racks", "slurm", COUNT)) as service:
        fan_out = FanOut(lab, service)
        for state, rounds, ours in [("cold", 3, fan_out.ours_cold), ("warm", 7, fan_out.ours)]:
            theirs = {tool: partial(fan_out.theirs, tool, keep=state == "warm") for tool in ["clush", "pdsh"]}
            if state == "warm":
                # Opens the connections that clush and pdsh share.
                theirs["clush"]()
            times = medians(rounds, {"nodetriage": ours, **theirs})
            for tool in theirs:
                report(f"fanout_{state}_vs_{tool}", times[tool] / times["nodetriage"], "x")
            for tool, seconds in times.items():
                report(f"fanout_{state}_{tool}", seconds, "s")
