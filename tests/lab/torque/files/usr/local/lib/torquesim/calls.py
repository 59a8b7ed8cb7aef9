"""One run of a command: what the user typed, and what it prints."""

import getopt


class Refusal(Exception):
    """The server's no. Each command wraps the text in its own way."""

    def __init__(self, status, text):
        super().__init__(text)
        self.status = status


class NeedsScript(Exception):
    """The client must read this file (None is stdin) with the user's rights, and ask again."""


class Blocks(Exception):
    """The client must wait this many seconds and ask again, so that others are served meanwhile."""


def unauthorized(detail=""):
    return Refusal(159, "Unauthorized Request " + (f" MSG={detail}" if detail else ""))


def not_simulated(what):
    return Refusal(2, f"the simulator does not support {what}")


class Call:
    def __init__(self, user, name, args, cwd, env, script=None, resumed=False):
        self.user, self.name, self.args, self.cwd, self.env = user, name, args, cwd, env
        self.script, self.resumed = script, resumed
        self.out, self.err, self.status = "", "", 0

    def say(self, *lines):
        self.out += "".join(line + "\n" for line in lines)

    def complain(self, status, *lines):
        self.err += "".join(line + "\n" for line in lines)
        self.status = status

    def options(self, letters, words=()):
        pairs, rest = options(self.args, letters, words)
        return dict(pairs), rest

    def answer(self, command, daemon):
        try:
            command(daemon, self)
        except NeedsScript as need:
            return "read", need.args[0]
        except Blocks as blocks:
            return "wait", blocks.args[0]
        except Refusal as refusal:
            self.complain(refusal.status, f"{self.name}: {refusal}")
        return "done", (self.out, self.err, self.status)


def options(args, letters, words=()):
    try:
        return getopt.gnu_getopt(args, letters, words)
    except getopt.GetoptError as error:
        raise not_simulated(f"this use: {error}") from None
