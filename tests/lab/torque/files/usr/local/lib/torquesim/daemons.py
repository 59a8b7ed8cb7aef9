"""Runs pbs_server, Maui or pbs_mom as a process on a lab host."""

import grp
import marshal
import os
import pwd
import select
import signal
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from . import client

HOME = Path(client.HOME)
SERVER_PORT, MOM_PORT = 15001, 15002
INTERVAL = 1
PATIENCE = 5


class World:
    """Daemons show each other the lab's secret, which only root can read."""

    now = staticmethod(time.time)

    def __init__(self):
        self.secret = Path("/etc/lab/secret").read_text()
        self.server_address = self.resolve(client.server_name())

    @staticmethod
    def resolve(name):
        with suppress(OSError, UnicodeError):
            return socket.gethostbyname(name)

    @staticmethod
    def groups(user):
        return [grp.getgrgid(gid).gr_name for gid in os.getgrouplist(user, pwd.getpwnam(user).pw_gid)]

    def ask_server(self, *request):
        return client.exchange(socket.AF_INET, (self.server_address, SERVER_PORT), (self.secret, *request), PATIENCE)

    def ask_mom(self, address, *request):
        return client.exchange(socket.AF_INET, (address, MOM_PORT), (self.secret, *request), PATIENCE - 1)

    def answer_peer(self, daemon, request):
        secret, name, *arguments = request
        if secret != self.secret:
            raise PermissionError("wrong secret")
        return getattr(daemon, f"on_{name}")(*arguments)


def listen_for_commands(name):
    path = Path(client.RUN, f"{name}.sock")
    path.unlink(missing_ok=True)
    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    path.chmod(0o666)
    return listener


def answer_command(daemon, connection, request):
    from .calls import Call
    from .commands import COMMANDS
    _, uid, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return Call(pwd.getpwuid(uid).pw_name, **request).answer(COMMANDS[request["name"]], daemon)


def serve_one(listener, answer):
    with listener.accept()[0] as connection:
        try:
            connection.settimeout(PATIENCE)
            connection.sendall(marshal.dumps(answer(connection, client.receive(connection))))
        except Exception:
            # Into the daemon's log. One bad request must not end it.
            sys.excepthook(*sys.exc_info())


def detach(name):
    """Once it listens, so that the caller can go straight on."""
    if child := os.fork():
        Path(client.RUN, f"{name}.pid").write_text(f"{child}\n")
        os._exit(0)
    os.setsid()
    os.chdir("/")
    with open(os.devnull) as nothing, open(f"/var/log/{name}.out", "a") as log:
        for descriptor, file in enumerate([nothing, log, log]):
            os.dup2(file.fileno(), descriptor)


def serve(listeners, answer, tick, goes_on=lambda: True):
    due = 0
    while goes_on():
        if time.monotonic() >= due:
            tick()
            due = time.monotonic() + INTERVAL
        for listener in select.select(listeners, [], [], max(0, due - time.monotonic()))[0]:
            serve_one(listener, answer)


def pbs_server():
    from .server import Server
    world = World()
    server = Server(world, client.server_name(), HOME)
    listeners = [socket.create_server(("", SERVER_PORT)), listen_for_commands("pbs_server")]

    def answer(connection, request):
        from_user = connection.family == socket.AF_UNIX
        reply = answer_command(server, connection, request) if from_user else world.answer_peer(server, request)
        server.save()
        return reply

    detach("pbs_server")
    serve(listeners, answer, server.tick)


def maui():
    from .maui import Maui
    # Claims Maui's port, so that a second one fails to start.
    with socket.create_server(("127.0.0.1", 42559)):
        daemon, listener = Maui(World(), HOME / "maui"), listen_for_commands("maui")
        signal.signal(signal.SIGTERM, lambda *_: setattr(daemon, "stopping", True))
        detach("maui")
        serve([listener], lambda *asked: answer_command(daemon, *asked), daemon.tick, lambda: not daemon.stopping)
        daemon.checkpoint()


def pbs_mom():
    from .machine import Machine
    from .mom import Mom
    world, lock = World(), threading.Lock()
    mom, listener = Mom(Machine(HOME), socket.gethostname(), HOME), socket.create_server(("", MOM_PORT))

    def answer(_, request):
        with lock:
            return world.answer_peer(mom, request)

    def listen():
        while True:
            serve_one(listener, answer)

    detach("pbs_mom")
    # In a thread, because the server may be waiting for this mom while the mom waits for the server.
    threading.Thread(target=listen, daemon=True).start()
    while True:
        with lock:
            report = mom.report(with_status=True)
        with suppress(OSError):
            assigned = world.ask_server("report", *report)
            with lock:
                mom.reported(report, assigned)
        time.sleep(INTERVAL)


def main():
    name = os.path.basename(sys.argv[0])
    if sys.argv[1:] == ["--version"]:
        sys.stdout.write("Maui version 3.3.1 (simulator)\n" if name == "maui" else "Version: 6.1.3 (simulator)\n")
        return
    {"pbs_server": pbs_server, "maui": maui, "pbs_mom": pbs_mom}[name]()
