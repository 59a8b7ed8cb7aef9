"""The time and memory of sweeps."""

import subprocess
import time
from collections.abc import Callable
from functools import partial

from .figures import medians, report, require, timed
from .generated import JOBS_PER_NODE, SCHEDULERS
from .lab import Lab
from .service import running

NODES = 10_000
SQUEUE_FIELDS = "JobArrayID,JobID,UserName,State,NodeList,NumCPUs,SubmitTime,StartTime,EndTime,Reason,Name"
BARE_COMMANDS = ["scontrol -a show nodes", "sinfo -a -h -o %N", f"squeue -a -h -O {SQUEUE_FIELDS}"]
# A sweep also asks for these, one after another, to follow the jobs that have ended.
FOR_ENDED_JOBS = "scontrol show config && squeue -a -h -r -t CD,F,BF,CG && squeue -a -h -t PD"
# As powered-down cloud nodes, which the controller does not try to reach.
RECONFIGURE = f"""
lab-stop slurmctld
sed -i '/^NodeName/d; /^PartitionName/d; /^Suspend/d; /^Resume/d' /etc/slurm/slurm.conf
cat >>/etc/slurm/slurm.conf <<END
SuspendProgram=/bin/true
ResumeProgram=/bin/true
SuspendTime=3600
NodeName=n[00001-{NODES}] CPUs=64 RealMemory=256000 Feature=skl,hdd State=CLOUD
PartitionName=batch Nodes=n[00001-{NODES}] Default=YES MaxTime=INFINITE State=UP
END
lab-start slurmctld -c -i
timeout 60 sh -c 'until sinfo -h -o %D | grep -x {NODES}; do sleep 0.5; done'
"""


def bare_commands(lab: Lab, commands: list[str]) -> None:
    """All at once over one kept connection, as the service sends them."""
    ssh = ["ssh", "-n", *lab.ssh_options(keep=True), "head"]
    lines = [[*ssh, f"SLURM_TIME_FORMAT=%s {command}"] for command in commands]
    processes = [subprocess.Popen(line, stdout=subprocess.DEVNULL) for line in lines]
    require([process.wait() for process in processes] == [0] * len(lines), "a bare command failed")


def measure_real_slurm(lab: Lab) -> None:
    lab.run("head", "sh -e", RECONFIGURE)
    with running(lab, lab.cluster("real", "slurm", "head")) as service:
        sides: dict[str, Callable[[], float]] = {
            "raw": lambda: timed(lambda: bare_commands(lab, BARE_COMMANDS)),
            "all_commands": lambda: timed(lambda: bare_commands(lab, [*BARE_COMMANDS, FOR_ENDED_JOBS])),
            "stored": partial(service.sweep, "real", NODES, 0),
            "all_changed": partial(service.sweep_all_changed, "real", NODES, 0),
            "all_rewritten": partial(service.sweep_all_rewritten, "real", NODES, 0),
        }
        times = medians(15, sides)
    report("sweep_vs_raw", times["stored"] / times["raw"], "x")
    report("sweep_all_changed_vs_raw", times["all_changed"] / times["raw"], "x")
    report("sweep_all_changed_vs_all_commands", times["all_changed"] / times["all_commands"], "x")
    report("sweep_all_rewritten_vs_raw", times["all_rewritten"] / times["raw"], "x")
    for name, seconds in times.items():
        report(f"sweep_{name}", seconds, "s")


def measure_growth(lab: Lab) -> None:
    growths, peaks = [], []
    sizes = {"small": NODES // 10, "large": NODES}
    for scheduler in SCHEDULERS:
        config = "".join(lab.generated_cluster(name, scheduler, nodes) for name, nodes in sizes.items())
        with running(lab, config) as service:
            sweep = service.sweep_all_rewritten
            times = medians(5, {name: partial(sweep, name, n, n * JOBS_PER_NODE) for name, n in sizes.items()})
            growths.append(times["large"] / times["small"])
            peaks.append(service.megabytes("VmHWM"))
            for name, nodes in sizes.items():
                report(f"sweep_generated_{scheduler}_{nodes}_nodes", times[name], "s")
            report(f"sweep_generated_{scheduler}_peak_rss", peaks[-1], "MB")
            report(f"sweep_generated_{scheduler}_rss_after", service.megabytes("VmRSS"), "MB")
            if scheduler == "slurm":
                overview = medians(15, {"": lambda: timed(lambda: service.request("GET", "/"))})[""]
                report(f"overview_{sum(sizes.values())}_nodes", overview * 1000, "ms")
    report("sweep_growth_10x", max(growths), "x")
    report("sweep_peak_rss", max(peaks), "MB")


def measure_idle(lab: Lab) -> None:
    nodes = NODES // 10
    with running(lab, lab.generated_cluster("quiet", "slurm", nodes)) as service:
        for _ in range(10):
            service.sweep_all_rewritten("quiet", nodes, nodes * JOBS_PER_NODE)
            for path in ["/", "/incidents", "/runbooks", "/clusters/quiet/nodes/n00001"]:
                service.request("GET", path)
        time.sleep(3)
        report("idle_rss", service.megabytes("VmRSS"), "MB")
