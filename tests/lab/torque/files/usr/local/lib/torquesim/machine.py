"""The processes and files of a lab node, as pbs_mom needs them."""

import os
import pwd
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path


def stat_fields(pid):
    """From the state on, so that 3 is the session."""
    try:
        with open(f"/proc/{pid}/stat", errors="replace") as file:
            return file.read().rpartition(") ")[2].split()
    except OSError:
        return []


def as_owner(job):
    account = pwd.getpwnam(job["user"])
    return {"user": account.pw_uid, "group": job["group"], "extra_groups": os.getgrouplist(job["user"], account.pw_gid)}


class Machine:
    version = "6.1.3-simulator"
    now = staticmethod(time.time)

    def __init__(self, home):
        self.home, self.children = home, {}
        self.boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        for folder in home / "spool", home / "undelivered", home / "aux", Path("/var/tmp/jobs"):
            folder.mkdir(parents=True, exist_ok=True)

    @property
    def pid(self):
        return os.getpid()

    def spool(self, job):
        """Each file that the job writes to, with where it goes at the end."""
        streams = {"oe": ["OU"], "eo": ["ER"]}.get(job["join"], ["OU", "ER"])
        targets = {"OU": job["output_path"], "ER": job["error_path"]}
        return {self.home / f"spool/{job['id']}.{stream}": targets[stream] for stream in streams}

    def make_tmpdir(self, job):
        if subprocess.run(["lab-first-job"], stderr=subprocess.DEVNULL).returncode:
            return False
        os.makedirs(job["tmpdir"], exist_ok=True)
        shutil.chown(job["tmpdir"], job["user"], job["group"])
        return True

    def launch(self, job, script):
        account, node_file = pwd.getpwnam(job["user"]), self.home / "aux" / job["id"]
        node_file.write_text("".join(node + "\n" for node in job["cores"]))
        script.write_text(job["script"], errors="surrogateescape")
        outputs = [path.open("ab") for path in self.spool(job)]
        for path, mode in (script, 0o700), *((path, 0o600) for path in self.spool(job)):
            shutil.chown(path, job["user"], job["group"])
            path.chmod(mode)
        environment = job["variables"] | {
            "HOME": account.pw_dir, "USER": job["user"], "LOGNAME": job["user"], "SHELL": account.pw_shell,
            "PATH": "/usr/local/bin:/usr/bin:/bin", "TMPDIR": job["tmpdir"], "PBS_ENVIRONMENT": "PBS_BATCH",
            "PBS_JOBID": job["id"], "PBS_JOBNAME": job["name"], "PBS_QUEUE": job["queue"],
            "PBS_NODEFILE": str(node_file), "PBS_NP": str(len(job["cores"]))}
        folder = job["variables"].get("PBS_O_INITDIR", "")
        # As in Torque, a login shell reads the script's name from its input.
        child = subprocess.Popen(
            ["-" + os.path.basename(account.pw_shell)], executable=account.pw_shell, env=environment,
            cwd=folder if os.path.isdir(folder) else account.pw_dir, start_new_session=True,
            stdin=subprocess.PIPE, stdout=outputs[0], stderr=outputs[-1], **as_owner(job))
        with suppress(BrokenPipeError), child.stdin:
            child.stdin.write(os.fsencode(f"{script} {job['arguments']}\n"))
        for output in outputs:
            output.close()
        self.children[child.pid], job["boot"] = child, self.boot
        return child.pid

    def processes(self, job):
        if job["boot"] != self.boot:
            return {}
        found = {int(name): stat_fields(name) for name in os.listdir("/proc") if name.isdecimal()}
        return {pid: fields for pid, fields in found.items() if fields[3:4] == [str(job["session"])]}

    def signal(self, job, number):
        for pid in self.processes(job):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def exit_status(self, job):
        if job.get("adopted"):
            # Only a parent learns the status, so Torque says 0.
            return None if job["session"] in self.processes(job) else 0
        code = self.children[job["session"]].poll()
        return 256 - code if code and code < 0 else code

    def usage(self, job):
        rows = self.processes(job).values()
        ticks, pages, size = (sum(int(row[i]) for row in rows for i in part) for part in (range(11, 15), [21], [20]))
        return ticks // os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGESIZE") // 1024, size // 1024

    def deliver_output(self, job):
        for path, target in self.spool(job).items():
            if subprocess.run(["cp", "--", path, target], stderr=subprocess.DEVNULL, **as_owner(job)).returncode:
                with suppress(FileNotFoundError):
                    path.rename(self.home / "undelivered" / path.name)

    def clean_up(self, job):
        if not job.get("adopted"):
            with suppress(subprocess.TimeoutExpired):
                self.children.pop(job["session"]).wait(1)
        shutil.rmtree(job["tmpdir"], ignore_errors=True)
        for path in *self.spool(job), self.home / "aux" / job["id"]:
            path.unlink(missing_ok=True)

    def facts(self):
        memory = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
        # lab-set-load empties the file for a moment.
        load = Path("/proc/loadavg").read_text().partition(" ")[0] or "0.00"
        return {"uname": " ".join(os.uname()), "idletime": int(time.clock_gettime(time.CLOCK_BOOTTIME)),
                "totmem": memory["MemTotal:"] + "kb", "availmem": memory["MemAvailable:"] + "kb",
                "physmem": memory["MemTotal:"] + "kb", "ncpus": 4, "loadave": load}

    def health(self):
        script = self.home / "mom_priv/health_check"
        return subprocess.run(["sh", script], capture_output=True, text=True).stdout if script.exists() else ""
