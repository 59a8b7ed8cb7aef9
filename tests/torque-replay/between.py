"""What happened on the recorded cluster just before a recording, where INDEX.tsv has no row for it."""

SCRIPTS = {"long.sh": "sleep 7200\n", "short.sh": "sleep 20\n", "fail.sh": "exit 3\n"}

BEFORE = {
    "inspect/01": """
        qmgr -c 'set server next_job_number = 4711'
        qmgr -c 'create queue batch queue_type = Execution, enabled = True, started = True'
        qmgr -c 'set queue batch resources_default.walltime = 01:00:00, resources_default.nodes = 1'
        for node in node001:Intel.X5650 node002:Intel.X5650 node003:AMD.FX6274; do
            qmgr -c "create node ${node%:*} np = 4, properties = ${node#*:}"
            stage start ${node%:*}
        done
        sleep 59""",
    "inspect/05": "sleep 6",
    "inspect/06": "sleep 27",
    "walltime/01": "sleep 10",
    "walltime/04": "sleep 10",
    "walltime/08": "sleep 15",
    "offline/01": "qdel 4714; sleep 5",
    "offline/04": "sleep 10",
    "offline/09": "sleep 19",
    "offline/17": "sleep 10",
    "offline/19": "sleep 7",
    "nodes/01": "sleep 30",
    "nodes/09": "qmgr -c 'set node node0010 properties+=infiniband'; stage start node0010; sleep 15",
    "nodes/11": "sleep 6",
    "nodes/18": """
        qmgr -c 'create node node0010 np = 24, properties = infiniband'
        stage kill node0010; rm -r "$PBS_HOME/node0010"; stage start node0010; sleep 15""",
    "nodes/19": "sleep 6",
    "acl/01": """
        qdel 4719; stage end 4713; sleep 1
        qmgr -c 'create node node0010 np = 24, properties = infiniband'; sleep 10
        qmgr -c 'create queue special queue_type = Execution, enabled = True, started = True'""",
    "reservations/01": "for job in $(seq 4721 4747); do qdel -p $job 2>/dev/null || true; done; sleep 5",
    "reservations/15": "releaseres boot001.1",
    "reservations/17": "releaseres boot.0 empty.0",
    "reservations/21": "sleep 10",
    "daemons-down/01": "qdel 4749; sleep 2; qdel -p 4714 4717 4748 4749 || true; sleep 3",
    "daemons-down/02": "stage kill maui",
    "daemons-down/08": "setres -n kept -s +00:00 -d 0 -g adm '^node002$'; sleep 13",
    "daemons-down/10": "stage kill maui",
    "daemons-down/11": "releaseres kept.0; sleep 20; stage freeze; sleep 20",
    "daemons-down/13": "stage kill pbs_server",
    "daemons-down/18": "stage start pbs_server; sleep 10",
    "daemons-down/19": 'rm "$TORQUESIM_RUN/trqauthd.pid"',
    "safe-reboot/01": """
        echo $PPID >"$TORQUESIM_RUN/trqauthd.pid"
        qdel 4711; sleep 5; qmgr -c 'delete queue special'
        qmgr -c 'set server next_job_number = 4755'
        runuser -u alice -- sh -c 'cd /home/alice; qsub -l nodes=node001:ppn=2 long.sh'; sleep 5""",
    "safe-reboot/02": "sleep 20",
    "safe-reboot/05": "sleep 10; stage end 4755; sleep 1",
    "safe-reboot/06": "sleep 10; stage kill node001; sleep 20",
    "safe-reboot/07": "stage start node001; stage break_next_job node001; sleep 15",
    "safe-reboot/12": "sleep 8",
    "safe-reboot/17": "sleep 10",
    "safe-reboot/19": "sleep 10",
    "safe-reboot/22": "sleep 5",
    "dummy-jobs/01": "qdel 4757; pbsnodes -N '' node001; sleep 5",
    "dummy-jobs/02": "sleep 10",
    "dummy-jobs/03": "sleep 20; stage break_next_job node001",
    "dummy-jobs/05": "qdel 4765 4764; pbsnodes -c node001; stage pause_maui yes",
    "power-cut/01": "qdel 4768; sleep 10; stage pause_maui no",
    "power-cut/02": "sleep 5",
    "power-cut/03": "sleep 10; stage kill node002; sleep 270",
    "power-cut/07": "stage start node002; sleep 10",
    "power-cut/11": "sleep 5; stage kill node002",
    "power-cut/12": "stage start node002; sleep 10",
    "health-check/01": """
        pbsnodes -o -N 'reboot pending' node001; pbsnodes -o -N 'ticket 77' node003
        stage health node003 'ERROR scratch is full, 0 blocks free
'; sleep 10""",
    "health-check/03": "stage health node003; sleep 10; stage kill pbs_server; stage start pbs_server",
}
