"""The simulator's daemons in one process, on a clock that moves only when told to, set up like the recorded cluster."""

import marshal
import re
import shutil
import time
from contextlib import suppress

from torquesim.maui import Maui
from torquesim.mom import Mom
from torquesim.server import Server

GROUPS = {"root": ["root"], "admin": ["adm"], "alice": ["physics"], "bob": ["chem", "physics"], "carol": ["bio"],
          "dave": ["bio", "adm"]}
ADDRESSES = {"node001": "127.0.0.11", "node002": "127.0.0.12", "node003": "127.0.0.13", "node0010": "127.0.0.14"}
MAUI_POLL, MOM_STATUS = 5, 10


class ScriptedMachine:
    """Runs nothing. A job lasts as long as its script would sleep, and ends with the status of its last line."""

    version, pid = "6.1.3", 1

    def __init__(self, cluster):
        self.now, self.sessions = cluster.now, {}
        self.breaks_next_job, self.health_says = False, ""

    def make_tmpdir(self, _):
        broken, self.breaks_next_job = self.breaks_next_job, False
        return not broken

    def launch(self, job, _):
        sleeps, status = re.findall(r"sleep (\d+)", job["script"]), re.search(r"(?m)^exit (\d+)", job["script"])
        session = 100 + len(self.sessions)
        self.sessions[session] = self.now() + sum(map(int, sleeps)), int(status[1]) if status else 0
        return session

    def signal(self, job, number):
        if job["session"] in self.sessions and self.exit_status(job) is None:
            self.sessions[job["session"]] = self.now(), 256 + number

    def exit_status(self, job):
        end, status = self.sessions.get(job["session"], (0, 0))
        return status if end <= self.now() else None

    def usage(self, _):
        return 0, 1000, 1000

    def deliver_output(self, _):
        pass

    clean_up = deliver_output

    def facts(self):
        return {"uname": "Linux", "idletime": 0, "totmem": "24681188kb", "availmem": "24004156kb",
                "physmem": "24681188kb", "ncpus": 2, "loadave": "3.03"}

    def health(self):
        return self.health_says


class Cluster:
    """The daemons' `world`. Its `do_` methods stage what happened between two recordings."""

    def __init__(self, home, maui_config):
        self.home, self.clock = home, time.mktime((2026, 12, 25, 13, 1, 0, 0, 0, -1))
        (home / "maui").mkdir(parents=True)
        (home / "server_name").write_text("master\n")
        shutil.copy(maui_config, home / "maui/maui.cfg")
        self.moms, self.frozen, self.maui_paused = {}, False, False
        self.do_start("pbs_server")
        self.do_start("maui")

    def now(self):
        return self.clock

    resolve = staticmethod(ADDRESSES.get)
    groups = staticmethod(GROUPS.get)

    @staticmethod
    def ask(daemon, name, *arguments):
        if not daemon:
            raise ConnectionRefusedError
        return marshal.loads(marshal.dumps(getattr(daemon, f"on_{name}")(*marshal.loads(marshal.dumps(arguments)))))

    def ask_server(self, *request):
        return self.ask(None if self.frozen else self.pbs_server, *request)

    def ask_mom(self, address, *request):
        return self.ask(next((mom for name, mom in self.moms.items() if ADDRESSES[name] == address), None), *request)

    def do_sleep(self, seconds):
        for _ in range(int(seconds)):
            self.clock += 1
            for mom in self.moms.values():
                report = mom.report(with_status=self.clock % MOM_STATUS == 0)
                with suppress(OSError):
                    mom.reported(report, self.ask_server("report", *report))
            if self.pbs_server and not self.frozen:
                self.pbs_server.tick()
            if self.maui and self.maui.stopping:
                self.maui.checkpoint()
                self.maui = None
            if self.maui and not self.maui_paused and self.clock % MAUI_POLL == 0:
                self.maui.tick()

    def do_start(self, name):
        if name == "pbs_server":
            self.pbs_server = Server(self, "master", self.home)
        elif name == "maui":
            self.maui = Maui(self, self.home / "maui")
            self.maui.tick()
        else:
            self.moms[name] = Mom(ScriptedMachine(self), name, self.home / name)

    def do_kill(self, name):
        if name == "pbs_server":
            self.pbs_server.save()
            self.frozen = False
        if not self.moms.pop(name, None):
            setattr(self, name, None)

    def do_freeze(self):
        self.frozen = True

    def do_pause_maui(self, paused):
        self.maui_paused = paused == "yes"

    def do_break_next_job(self, node):
        self.moms[node].machine.breaks_next_job = True

    def do_health(self, node, says=""):
        self.moms[node].machine.health_says = says

    def do_end(self, number):
        job = self.pbs_server.jobs[f"{number}.master"]
        self.moms[next(iter(job.slots))].machine.sessions[job.session] = self.clock, 0
