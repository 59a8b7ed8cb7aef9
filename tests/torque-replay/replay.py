#!/usr/bin/python3 -B
"""Runs the recorded Torque and Maui commands, in order, against the lab's simulator, and prints each difference."""

import csv
import difflib
import marshal
import os
import select
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
SIMULATOR, RECORDINGS = TESTS / "lab/torque/files", TESTS / "fixtures/torque"
sys.path.append(str(SIMULATOR / "usr/local/lib"))

import second_run  # noqa: E402
from between import BEFORE, SCRIPTS  # noqa: E402
from masks import NOT_COMPARED, masked  # noqa: E402
from torquesim import client  # noqa: E402
from torquesim.calls import Call  # noqa: E402
from torquesim.commands import COMMANDS  # noqa: E402

from cluster import GROUPS, Cluster  # noqa: E402

RECORDED_PATH = "/opt/torque-6.1/bin:/opt/torque-6.1/sbin:/opt/maui/bin:/opt/maui/sbin:/usr/bin:/bin:/usr/sbin:/sbin"

# Stand-ins for the tools around the recorded commands. `stage` reaches the cluster's `do_` methods.
TOOLS = {
    "stage": """exec "$PYTHON" -BIS -c 'import os, sys; sys.path.append(os.environ["SIMULATOR"])
from torquesim.client import RUN, exchange; exchange(1, RUN + "/stage.sock", sys.argv[1:])' "$@" """,
    "sleep": 'stage sleep "$1"',
    "maui": "stage start maui",
    "runuser": 'export LOGNAME="$2"; exec sh -c "$(echo "$6" | sed "s|/home/|$HOMES/|")"',
    "timeout": 'shift; exec /usr/bin/timeout 1 "$@"',
}


class Replay:
    def __init__(self, root):
        self.root, self.cluster = root, Cluster(root / "torque", SIMULATOR / "var/spool/torque/maui/maui.cfg")
        self.listeners = {socket.create_server(f"{root}/{name}.sock", family=socket.AF_UNIX): name
                          for name in ("pbs_server", "maui", "stage")}
        self.unanswered = []
        (root / "trqauthd.pid").write_text(str(os.getpid()))
        launcher = f"import sys; sys.path.append({sys.path[-1]!r}); from torquesim.client import main; main()"
        for name in client.NAMES:
            self.install(f"bin/{name}", f"#!{sys.executable} -BIS\n{launcher}")
        for name, body in TOOLS.items():
            self.install(f"bin/{name}", f"#!/bin/sh\n{body}")
        for user in GROUPS:
            for name, body in SCRIPTS.items():
                self.install(f"home/{user}/{name}", body)
        shown = next(RECORDINGS.glob("safe-reboot/01*")).read_text()
        self.install("home/admin/dummyjob.sh", shown.removesuffix("4756.master\n"))

    def install(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def answer(self, name, request):
        if name == "stage":
            return getattr(self.cluster, f"do_{request[0]}")(*request[1:])
        request["cwd"] = request["cwd"].removeprefix(str(self.root))
        request["env"]["PATH"] = RECORDED_PATH
        call = Call(request["env"]["LOGNAME"], **request)
        kind, value = call.answer(COMMANDS[call.name], getattr(self.cluster, name))
        if kind == "wait":
            self.cluster.do_sleep(value)
            value = 0
        return kind, value

    def serve(self, listener):
        name, connection = self.listeners[listener], listener.accept()[0]
        if name == "pbs_server" and self.cluster.frozen:
            return self.unanswered.append(connection)
        with connection:
            request = client.receive(connection)
            if name == "stage" or getattr(self.cluster, name):
                connection.sendall(marshal.dumps(self.answer(name, request)))

    def run(self, user, command):
        environment = {
            "PATH": f"{self.root}/bin:/usr/bin:/bin", "LOGNAME": user, "HOME": f"/home/{user}", "SHELL": "/bin/bash",
            "HOMES": self.root / "home", "PYTHON": sys.executable, "SIMULATOR": sys.path[-1], "TZ": os.environ["TZ"],
            "PBS_HOME": self.cluster.home, "TORQUESIM_RUN": self.root, "TORQUESIM_ADDRESS": "127.0.0.10",
        }
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            shell = subprocess.Popen(["sh", "-c", command], cwd=self.root / "home" / user, env=environment,
                                     stdin=subprocess.DEVNULL, stdout=out, stderr=err)
            while shell.poll() is None:
                for listener in select.select(self.listeners, [], [], 0.01)[0]:
                    self.serve(listener)
            out.seek(0), err.seek(0)
            return out.read(), err.read(), shell.returncode


def transcript(out, err, status):
    return [*masked(out).splitlines(), *(f"stderr: {line}" for line in masked(err).splitlines()), f"exit {status}"]


def differences(replay, row):
    path = RECORDINGS / row["file"]
    key = row["file"][:row["file"].index("/") + 3]
    _, complaint, status = replay.run("root", "set -e\n" + (BEFORE | second_run.BEFORE).get(key, ""))
    if status:
        sys.exit(f"Could not set up {key}: {complaint}")
    if row["host"] != "master" and key not in NOT_COMPARED:
        row["command"] = row["command"].replace("/var/spool/torque", shlex.quote(f"{replay.cluster.home}/{row['host']}"))
    got = replay.run(row["user"], row["command"])
    if key in NOT_COMPARED:
        return None
    errors = path.with_suffix(".stderr.txt")
    wanted = path.read_text(), errors.read_text() if errors.exists() else "", row["exit_status"]
    if key.startswith(second_run.FOLDER):
        wanted, got = ([second_run.outline(second_run.renamed(str(part))) for part in one] for one in (wanted, got))
    # tracejob merges several logs, and orders the records of one second by chance.
    order = sorted if "tracejob" in row["command"] else list
    both = order(transcript(*wanted)), order(transcript(*got))
    return list(difflib.unified_diff(*both, row["file"], "simulator", n=0, lineterm=""))


def replay_all(folder):
    with (RECORDINGS / folder / "INDEX.tsv").open() as index, tempfile.TemporaryDirectory() as root:
        replay, results = Replay(Path(root)), []
        for row in csv.DictReader(index, delimiter="\t", quoting=csv.QUOTE_NONE):
            if folder:
                row = {name: second_run.renamed(value) for name, value in row.items()} | {"file": folder + row["file"]}
            results.append(differences(replay, row))
        return results


def main():
    os.environ["TZ"] = "CET-1"
    time.tzset()
    results = replay_all("") + replay_all(second_run.FOLDER)
    for lines in filter(None, results):
        print(*lines, sep="\n")
    print(f"{results.count([])} of {len(results)} recordings match, and {results.count(None)} are not compared.")
    sys.exit(any(results))


main()
