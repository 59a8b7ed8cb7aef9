format: 1
id: kill-task-failed
title: Find what Slurm could not kill
scheduler: slurm
for: [kill-task-failed]
guide: Slurm would resume the node with the stuck processes still on it. This resumes it only once they are gone.
params:
  nodes: nodes
steps:
  - {id: state, title: The scheduler's view, probe: scheduler.nodes}
  - {id: remains, title: The stuck processes, probe: slurm.remains}
  - {id: mounts, title: Full or hung file systems, probe: node.file_systems, on_fail: continue}
  - {id: daemon, title: slurmd's log, probe: slurm.daemon, on_fail: continue}
  - id: decide
    title: Record the cause
    ask:
      cause: true
      recommend:
        - when: mounts.ok and mounts.trouble
          grounds: "{{ mounts.summary }} A process that waits for a file system cannot be killed."
          category: storage
  - id: gone
    title: Wait until they are gone
    wait: {probe: slurm.remains, until: result.clean, deadline: 14d}
    guide: >-
      A process in state D goes when its file system answers again. If it does not, **the node needs a
      reboot**. It stays drained meanwhile.
    offer: [safe-reboot]
  - {id: resume, title: Resume the node, act: scheduler.resume}
