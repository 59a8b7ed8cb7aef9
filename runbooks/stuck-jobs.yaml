format: 1
id: stuck-jobs
title: Jobs that do not leave the queue
scheduler: slurm, gridengine
for: [stuck-jobs]
guide: These jobs were told to end and have not, or their node does not answer. Cancelling them again does nothing.
params:
  jobs: jobs
steps:
  - {id: record, title: The jobs' records, probe: job.record}
  - {id: gone, title: They have left the queue, when: not record.nodes, end: succeeded}
  - {id: processes, title: Their processes, probe: job.processes, on_fail: continue}
  - {id: mounts, title: Full or hung file systems, probe: node.file_systems, with: {nodes: record.nodes}, on_fail: continue}
  - id: decide
    title: Record the cause and decide
    offer: [safe-reboot]
    ask:
      cause: true
      choose:
        - {id: force, label: The host is dead. Force the jobs out of the queue., when: record.stranded}
        - {id: drain, label: Drain their nodes.}
        - {id: leave, label: Leave them as they are., until: true}
      recommend:
        - when: mounts.ok and mounts.trouble
          grounds: "{{ mounts.summary }} A process that waits for a file system cannot be killed, and goes when that answers."
          category: storage
        - when: not processes.ok
          grounds: Their node could not be read, so they may still be running there. Look at its console first.
        - choice: drain
          grounds: "{{ processes.summary }} What cannot be killed, or an epilog that hangs, takes a reboot of the node."
  - {id: force, title: Force them out, when: decide.choice == 'force', act: scheduler.end_jobs, with: {jobs: "record.stranded | select('in', params.jobs) | list", how: decide.choice}}
  - {id: drain, title: Drain, when: decide.choice == 'drain', act: scheduler.drain, with: {nodes: record.nodes, reason: "'a job does not end'"}}
