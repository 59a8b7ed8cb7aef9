"""tracejob. Like the real one it reads the logs, and needs no server."""

import os

from .calls import Refusal


def records(folder, days):
    for name in sorted(os.listdir(folder))[-days:] if os.access(folder, os.R_OK) else []:
        with open(f"{folder}/{name}", errors="surrogateescape") as file:
            yield from file.read().splitlines()


def tracejob(home, call):
    given, ids = call.options("qn:")
    if not ids or not given.get("-n", "1").isdecimal():
        raise Refusal(1, "usage: tracejob [-q] [-n DAYS] JOB...")
    days = int(given.get("-n", "1"))
    server = [line.split(";", 5) for line in records(f"{home}/server_logs", days)]
    accounting = [line.split(";", 3) for line in records(f"{home}/server_priv/accounting", days)]
    # Within a second the server's lines come first. A record without text gets no line end.
    lines = [(time, 1, id, f"{time} S    {message}\n") for time, _, _, _, id, message in server]
    lines += [(time, 2, id, f"{time}  A    {message}\n") for time, _, id, message in accounting if message]
    lines += [(time, 0, id, f"{time}  A    ") for time, _, id, message in accounting if not message]
    lines.sort(key=lambda line: (line[0][6:10], line[0][:19], line[1]))
    for wanted in ids:
        if own := [line for line in lines if wanted in (line[2], line[2].partition(".")[0])]:
            call.say("", f"Job: {own[0][2]}", "")
            call.out += "".join(line[3] for line in own)
