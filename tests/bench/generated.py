"""Generated scheduler output for a healthy cluster, and stand-in commands that print it.

Each node runs four jobs, and six more wait. The shapes follow the recordings in tests/fixtures.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

JOBS_PER_NODE = 10
RUNNING_PER_NODE = 4
EPOCH = 1_700_000_000
FIXTURES = Path(__file__).parent.parent / "fixtures"

Files = dict[str, Iterable[str]]


def names(nodes: int) -> list[str]:
    return [f"n{number:05}" for number in range(1, nodes + 1)]


def jobs_on(node: str) -> range:
    return range((int(node[1:]) - 1) * RUNNING_PER_NODE + 1, int(node[1:]) * RUNNING_PER_NODE + 1)


def waiting(nodes: int) -> range:
    return range(nodes * RUNNING_PER_NODE + 1, nodes * JOBS_PER_NODE + 1)


def jobs(nodes: int) -> Iterator[tuple[int, str]]:
    """Each job's number, and its node if it runs."""
    yield from ((job, node) for node in names(nodes) for job in jobs_on(node))
    yield from ((job, "") for job in waiting(nodes))


def command(name: str, output: Iterable[str], script: str = 'exec cat "$0.out"') -> Files:
    return {name: [f"#!/bin/sh\n{script}\n"], f"{name}.out": output}


def slurm(nodes: int) -> Files:
    record = (FIXTURES / "slurm/undrain.txt").read_text().split("   Reason=")[0].replace("+DRAIN", "") + "\n"

    def row(job: int, node: str) -> str:
        state, start, reason = ("RUNNING", EPOCH + job, "None") if node else ("PENDING", "N/A", "Priority")
        fields = [job, job, f"user{job % 200}", state, node, 1, EPOCH, start, "NONE", reason, f"analysis_{job}"]
        return "".join(f"{field}\t" for field in fields) + "\n"

    # The service chooses the mark between the fields anew each time.
    squeue = 'mark=${SQUEUE_FORMAT2#*:0}\nexec sed "s/\t/${mark%%,*}/g" "$0.out"'
    return {
        **command("scontrol", (record.replace("node01", node) for node in names(nodes))),
        **command("sinfo", [f"n[00001-{nodes:05}]\n"]),
        **command("squeue", (row(job, node) for job, node in jobs(nodes)), squeue),
    }


def htcondor(nodes: int) -> Files:
    def ads(items: Iterable[dict[str, object]]) -> list[str]:
        each = (json.dumps(item, separators=(",\n  ", ": ")) for item in items)
        return ["[\n", "\n,\n".join(each), "\n]\n"]

    def slots(node: str) -> Iterator[dict[str, object]]:
        whole = {"Machine": node, "TotalCpus": 16.0, "TotalLoadAvg": 3.97, "TotalMemory": 64000}
        yield {**whole, "Name": f"slot1@{node}", "State": "Unclaimed", "Activity": "Idle", "Cpus": 12}
        for job in jobs_on(node):
            busy = {"State": "Claimed", "Activity": "Busy", "Cpus": 1, "GlobalJobId": f"submit#{job}.0#{EPOCH}"}
            yield {**whole, "Name": f"slot1_{job}@{node}", **busy}

    def ad(job: int, node: str) -> dict[str, object]:
        owner = f"user{job % 200}"
        run = {"RemoteHost": f"slot1_{job}@{node}", "JobCurrentStartDate": EPOCH + job, "CpusProvisioned": 1}
        return {
            "ClusterId": job,
            "ProcId": 0,
            "Owner": owner,
            "Cmd": f"/home/{owner}/analysis.sh",
            "QDate": EPOCH,
            "JobStatus": 2 if node else 1,
            "JobUniverse": 5,
            "RequestCpus": 1,
            "JobBatchName": f"analysis_{job}",
            "x509userproxysubject": f"/DC=org/DC=example/OU=People/CN={owner}",
            **(run if node else {}),
        }

    status = 'if [ "$1" = -schedd ]; then echo submit; else exec cat "$0.out"; fi'
    return {
        **command("condor_config_val", ["submit\n"]),
        **command("condor_status", ads(slot for node in names(nodes) for slot in slots(node)), status),
        **command("condor_q", ads(ad(job, node) for job, node in jobs(nodes))),
    }


def gridengine(nodes: int) -> Files:
    def listed(job: int, state: str, letters: str, time: str) -> str:
        return f"""      <job_list state="{state}">
        <JB_job_number>{job}</JB_job_number>
        <JAT_prio>0.50000</JAT_prio>
        <JB_name>analysis_{job}</JB_name>
        <JB_owner>user{job % 200}</JB_owner>
        <state>{letters}</state>
        <{time}>2023-11-14T22:13:20</{time}>
        <slots>1</slots>
      </job_list>
"""

    def qstat() -> Iterator[str]:
        yield "<?xml version='1.0'?>\n<job_info>\n  <queue_info>\n"
        for node in names(nodes):
            yield f"""    <Queue-List>
      <name>all.q@{node}</name>
      <qtype>BI</qtype>
      <slots_used>4</slots_used>
      <slots_resv>0</slots_resv>
      <slots_total>16</slots_total>
      <load_avg>3.97000</load_avg>
      <arch>lx-amd64</arch>
"""
            yield from (listed(job, "running", "r", "JAT_start_time") for job in jobs_on(node))
            yield "    </Queue-List>\n"
        yield "  </queue_info>\n  <job_info>\n"
        yield from (listed(job, "pending", "qw", "JB_submission_time") for job in waiting(nodes))
        yield "  </job_info>\n</job_info>\n"

    values = (
        "arch_string=lx-amd64 num_proc=16 m_socket=2 m_core=16 m_thread=16 load_avg=3.97 mem_total=62.5G "
        "mem_used=9.1G swap_total=0.0 swap_used=0.0"
    )
    host = "".join("   <hostvalue name='{}'>{}</hostvalue>\n".format(*pair.split("=")) for pair in values.split())
    hosts = (f" <host name='{node}'>\n{host} </host>\n" for node in names(nodes))
    return {**command("qstat", qstat()), **command("qhost", ["<qhost>\n", *hosts, "</qhost>\n"])}


def torque(nodes: int) -> Files:
    def recorded(file: str, tag: str) -> list[str]:
        text = (FIXTURES / "torque/inspect" / file).read_text()
        return [f"<{tag}>{part.split(f'</{tag}>')[0]}</{tag}>" for part in text.split(f"<{tag}>")[1:]]

    server = recorded("07-pbsnodes-x.txt", "Node")[0].replace("loadave=8.68", "loadave=3.97")
    records = recorded("13-qstat-f-x.txt", "Job")
    queued = next(record for record in records if "<job_state>Q<" in record)

    def node_record(node: str) -> str:
        slots = ",".join(f"{core}/{job}.master" for core, job in enumerate(jobs_on(node)))
        return server.replace("node001", node).replace("0-1/4711.master", slots)

    def job_record(job: int, node: str) -> str:
        record = records[0].replace("node001/0-1+node002/0-1", f"{node}/0") if node else queued
        return f"<Job><Job_Id>{job}.master" + record[record.index("</Job_Id>") :]

    return {
        **command("pbsnodes", ["<Data>", *map(node_record, names(nodes)), "</Data>\n"]),
        **command("qstat", ["<Data>", *(job_record(job, node) for job, node in jobs(nodes)), "</Data>\n"]),
    }


SCHEDULERS: dict[str, Callable[[int], Files]] = {
    "slurm": slurm,
    "htcondor": htcondor,
    "gridengine": gridengine,
    "torque": torque,
}
