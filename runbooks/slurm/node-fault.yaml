format: 1
id: node-fault
title: Look at a node that Slurm took out
scheduler: slurm
for: [not-responding, low-memory, prolog-error, kill-task-failed]
guide: >-
  Slurm itself took the node out of service, so resuming alone will not mend it. This gathers the
  evidence and waits while you repair the node.
params:
  nodes: nodes
steps:
  - {id: state, title: The scheduler's view, probe: scheduler.nodes}
  - {id: jobs, title: Jobs on the node, probe: scheduler.jobs_on}
  - {id: daemon, title: Is slurmd alive?, probe: slurm.daemon, on_fail: continue}
  - {id: vitals, title: Load and memory, probe: node.vitals, on_fail: continue}
  - {id: settings, title: Slurm's view beside slurm.conf, probe: slurm.settings, on_fail: continue}
  - id: decide
    title: Repair the node and record the cause
    guide: Slurm will take the node out again unless the fault is gone. slurmd's log usually names it.
    ask:
      cause: true
      choose:
        - {id: resume, label: It is repaired. Resume it.}
        - {id: leave, label: Leave it out of service.}
  - {id: resume, title: Resume the node, when: decide.ok and decide.choice == 'resume', act: scheduler.resume}
