"""The real binary with a PostgreSQL of its own, driven as an operator would."""

import http.client
import json
import queue
import secrets
import subprocess
import tempfile
import threading
import tomllib
import urllib.parse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from .figures import require, timed
from .lab import Lab

PATIENCE = 180
# The log tells the moment of each commit. Polling would take CPU from what is being measured.
LOG_LEVELS = "warn,nodetriage::cli=info,nodetriage::sweep=debug,nodetriage::engine::tick=debug"


class Service:
    def __init__(self, lab: Lab, config: str) -> None:
        self.binary = lab.binary
        self.folder = Path(tempfile.mkdtemp(dir=lab.folder))
        self.folder.chmod(0o755)
        (self.folder / "nodetriage.toml").write_text(config)
        self.clusters = list(tomllib.loads(config)["clusters"])
        self.environment = {"PATH": "/usr/bin:/bin", "NODETRIAGE_DATA_DIR": str(self.folder), "RUST_LOG": LOG_LEVELS}
        self.log: queue.Queue[dict[str, Any]] = queue.Queue()
        self.headers: dict[str, str] = {}

    def start(self) -> None:
        """Returns once each cluster's first sweep is stored."""
        serve = [str(self.binary), "serve", "--listen", "127.0.0.1:0"]
        self.process = subprocess.Popen(serve, cwd=self.folder, env=self.environment, stderr=subprocess.PIPE, text=True)
        threading.Thread(target=self.read_log, args=[self.process.stderr], daemon=True).start()
        wanted = ["serving"] + ["stored a sweep"] * len(self.clusters)
        while wanted:
            line = self.wait_for(*wanted)
            wanted.remove(line["message"])
            if "url" in line:
                self.http = http.client.HTTPConnection(line["url"].removeprefix("http://"), timeout=PATIENCE)

    def stop(self) -> None:
        self.http.close()
        self.process.terminate()
        self.process.wait()

    def read_log(self, lines: IO[str]) -> None:
        for line in lines:
            self.log.put(json.loads(line) if line.startswith("{") else {"level": "ERROR", "message": line})

    def wait_for(self, *messages: str) -> dict[str, Any]:
        while True:
            line = self.log.get(timeout=PATIENCE)
            require(line["level"] != "ERROR", f"the service says: {line}")
            if line.get("message") in messages:
                return line

    def output(self, command: list[str], stdin: str = "") -> str:
        done = subprocess.run(
            command, input=stdin, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, text=True, check=True
        )
        return done.stdout.strip()

    def sql(self, statements: str) -> str:
        psql = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", f"{self.folder}/postgres", "postgres", "nodetriage"]
        return self.output(psql, statements)

    def sign_in(self) -> None:
        password = secrets.token_hex(12)
        self.output([str(self.binary), "user", "add", "bench", "--role", "operator", "--password-stdin"], password)
        self.headers["Authorization"] = "Bearer " + self.output([str(self.binary), "user", "token", "bench"])
        self.request("POST", "/login", urllib.parse.urlencode({"name": "bench", "password": password}))

    def request(self, method: str, path: str, body: str | None = None) -> str:
        kind = "application/json" if path.startswith("/api/") else "application/x-www-form-urlencoded"
        self.http.request(method, path, body and body.encode(), {"Content-Type": kind, **self.headers})
        response = self.http.getresponse()
        text = response.read().decode()
        require(response.status < (300 if method == "GET" else 400), f"{path} gave {response.status}: {text[:500]}")
        if cookie := response.getheader("Set-Cookie"):
            self.headers["Cookie"] = cookie.split(";")[0]
        return text

    def api(self, path: str, body: object = None) -> dict[str, Any]:
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
        return dict(json.loads(self.request(method, f"/api/v1{path}", text) or "{}"))

    def sweep(self, cluster: str, nodes: int, jobs: int) -> float:
        """The seconds from "Sweep now" to the commit."""

        def work() -> None:
            self.request("POST", f"/clusters/{cluster}/sweep")
            line = self.wait_for("stored a sweep")
            if (line["cluster"], line["nodes"], line["jobs"]) != (cluster, nodes, jobs):
                require(False, f"the sweep went wrong: {line} {self.sql('SELECT problem FROM sweeps')}")

        return timed(work)

    def sweep_all_changed(self, cluster: str, nodes: int, jobs: int) -> float:
        """Every stored load is made wrong first."""
        self.sql(f"UPDATE node_loads SET loads = ARRAY(SELECT unnest(loads) + 1) WHERE cluster = '{cluster}'")
        seconds = self.sweep(cluster, nodes, jobs)
        require(self.sql("SELECT cardinality(loads), 1 = ANY(loads) FROM node_loads") == f"{nodes}|f", "loads are old")
        return seconds

    def sweep_all_rewritten(self, cluster: str, nodes: int, jobs: int) -> float:
        """As if every node's state or jobs had changed, so that every row is written."""
        self.sql(f"UPDATE nodes SET digest = NULL WHERE cluster = '{cluster}'")
        return self.sweep(cluster, nodes, jobs)

    def megabytes(self, figure: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{figure}:")[1].split()[0]) * 1024 / 1e6


@contextmanager
def running(lab: Lab, config: str) -> Iterator[Service]:
    service = Service(lab, config)
    service.start()
    try:
        service.sign_in()
        yield service
    finally:
        service.stop()
