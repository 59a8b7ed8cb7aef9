"""What the replay leaves out of its comparison: figures that belong to the recorded machine or moment."""

import re

NOT_COMPARED = {
    "inspect/01": "The simulator names itself in its version.",
    "inspect/22": "Its Maui logs only starts, ends and deferrals.",
    "nodes/16": "No process runs in the replay.",
    "safe-reboot/19": "No job writes output in the replay.",
}

MASKS = [
    (r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d( [A-Z]{3})?( \d{4})?", "DATE"),
    (r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d(\.\d+)?", "DATE"),
    (r"\b1\d{9}\b", "EPOCH"),
    # Elapsed time. A job's limit stays.
    (r"(?<![\d:])(?<! of )(?<!List\.walltime=)(?<!List\.walltime = )-?(\d+:)+\d\d:\d\d", "SPAN"),
    (r"(?m)^(uid=|id: ).*\n", ""),
    (r"(session_id|queue_rank|Remaining|mem|total_runtime)( = |=|>)[\d.]+", r"\1\2"),
    (r"(pbs_mom\.|pid = |exited session |Load: +|SWAP: )[\d.]+|[\d.]+(?=%\)\n\nReservations)", r"\1"),
    (r"(?m)^(\d+\.master +\w+ +batch +\S+) +\d+", r"\1 SESSION"),
    (r"uname=[^,]*", "uname="),
    (r"\b(sessions|session|idletime|availmem|loadave)=[\d. ]+", r"\1="),
    (r" +", " "),
]


def masked(text):
    for pattern, replacement in MASKS:
        text = re.sub(pattern, replacement, text)
    return text
