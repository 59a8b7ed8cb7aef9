"""Every command: passes its arguments to pbs_server or Maui, and prints the answer.

Tests run hundreds of these, so it imports only modules that are built into the interpreter.
"""

import _socket
import marshal
import posix
import sys
import time

TORQUE = "pbsnodes qalter qdel qhold qmgr qrerun qrls qrun qsig qstat qsub".split()
MAUI = "checkjob checknode diagnose releasehold releaseres schedctl setres showconfig showq showres".split()
NAMES = [*TORQUE, *MAUI, "tracejob"]

ENVIRONMENT = {name.decode(errors="replace"): value.decode(errors="replace") for name, value in posix.environ.items()}
HOME = ENVIRONMENT.get("PBS_HOME", "/var/spool/torque")
RUN = ENVIRONMENT.get("TORQUESIM_RUN", "/run")


def receive(connection):
    return marshal.loads(b"".join(iter(lambda: connection.recv(1 << 16), b"")))


def exchange(family, address, request, timeout=None):
    connection = _socket.socket(family)
    try:
        connection.settimeout(timeout)
        connection.connect(address)
        connection.sendall(marshal.dumps(request))
        connection.shutdown(_socket.SHUT_WR)
        return receive(connection)
    except EOFError:
        raise ConnectionResetError from None
    finally:
        connection.close()


def read(path):
    with open(path, errors="surrogateescape") as file:
        return file.read()


def server_name():
    return read(f"{HOME}/server_name").strip()


def has_trqauthd():
    try:
        return posix.access(f"/proc/{int(read(f'{RUN}/trqauthd.pid'))}", posix.F_OK)
    except FileNotFoundError:
        return False


def no_trqauthd(name):
    return "", "socket_connect_unix failed: 15137\n" * 3 + (
        f"{name}: cannot connect to server (null) (errno=15137) could not connect to trqauthd\n"
        + "qstat: Error (15137 - could not connect to trqauthd) \n" * (name == "qstat")), 15137 % 256


def no_daemon(name):
    host = server_name()
    if name in MAUI:
        return "", (f"ERROR:    cannot send request to server {host}:42559 (server may not be running)\n"
                    "ERROR:    cannot request service (status)\n"), 1
    address = ENVIRONMENT.get("TORQUESIM_ADDRESS") or _socket.gethostbyname(host)
    attempt = f"\nUnable to communicate with {host}({address})\nCannot connect to specified server host '{host}'.\n"
    if name == "pbsnodes":
        return "", f"{attempt}pbsnodes: cannot connect to server {host}, error=111 (Connection refused)\n", 1
    if name == "qmgr":
        return "", f"{attempt}qmgr: cannot connect to server  (errno=111) Connection refused\n", 3
    last = f"{name}: cannot connect to server {host} (errno=111) Connection refused\n"
    if name == "qstat":
        return "", f"{attempt * 3}{last}qstat: Error (111 - Connection refused) \n", 111
    return "", attempt + last, 111


def run(name, args):
    if args == ["--version"]:
        return "", f"Version: {'3.3.1' if name in MAUI else '6.1.3'} (simulator)\nCommit: \n", 0
    request = {"name": name, "args": args, "cwd": posix.getcwd(), "env": ENVIRONMENT}
    if name == "tracejob":
        from .calls import Call
        from .tracejob import tracejob
        return Call(None, **request).answer(tracejob, HOME)[1]
    if name in TORQUE and not has_trqauthd():
        return no_trqauthd(name)
    while True:
        try:
            kind, value = exchange(_socket.AF_UNIX, f"{RUN}/{'maui' if name in MAUI else 'pbs_server'}.sock", request)
        except OSError:
            return no_daemon(name)
        if kind == "done":
            return value
        if kind == "wait":
            time.sleep(value)
            request["resumed"] = True
            continue
        try:
            request["script"] = read(value or 0)
        except OSError as error:
            return "", f"qsub: script file '{value}' cannot be loaded - {error.strerror}\n", 1


def main():
    out, err, status = run(sys.argv[0].rpartition("/")[2], sys.argv[1:])
    for descriptor, text in (2, err), (1, out):
        try:
            with open(descriptor, "w", encoding="utf-8", errors="surrogateescape", closefd=False) as stream:
                stream.write(text)
        except BrokenPipeError:
            status = 141
    posix._exit(status)
