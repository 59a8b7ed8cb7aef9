"""The recordings in real-run/, which come from a second cluster: what happened before each, and what is compared."""

import re

FOLDER = "real-run/"

# That cluster's names, and those of the first, which the replay has.
NAMES = {"head": "master", "node01": "node001", "node04": "node0010", "cms001": "alice"}

BEFORE = {
    "real-run/01": """
        qmgr -c 'create queue batch queue_type = Execution, enabled = True, started = True'
        qmgr -c 'set queue batch resources_default.walltime = 01:00:00, resources_default.nodes = 1'
        for node in node001 node002 node003; do qmgr -c "create node $node np = 4"; stage start $node; done
        sleep 15
        submit() { runuser -u alice -- sh -c "cd /home/alice; qsub $*"; }
        qmgr -c 'set server next_job_number = 101'
        submit -l nodes=node001 long.sh; submit -l nodes=node002 long.sh
        submit -t 1-3 -l nodes=node003:ppn=2 long.sh
        submit -l nodes=node002 short.sh; submit -l nodes=node002 short.sh
        qmgr -c 'set server next_job_number = 107'; submit -h long.sh; sleep 40""",
    "real-run/07": """
        qdel '103[3]' 107 101; sleep 10; pbsnodes -o node001; sleep 5
        submit() { runuser -u alice -- sh -c "cd /home/alice; qsub $*"; }
        qmgr -c 'set server next_job_number = 135'
        submit -h long.sh; submit -t 1-2 -l nodes=node001 long.sh; submit -l nodes=node001 long.sh; sleep 10""",
    "real-run/09": "qmgr -c 'create node node0010 np=8'; sleep 400",
}


def renamed(text):
    return re.sub(r"\w+", lambda word: NAMES.get(word[0], word[0]), text.replace("group:cms001", "group:physics"))


def outline(text):
    """How those jobs were submitted was not recorded, so a queue is compared by its ids, states and arrays."""
    return "\n".join(re.findall(r"<(?:Job_Id|job_state|job_array_\w+)>[^<]*", text)) or text
