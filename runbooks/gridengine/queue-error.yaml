format: 1
id: queue-error
title: Clear a queue in error
scheduler: gridengine
for: [queue-error]
guide: A queue goes into state E when a job could not be started on its node, often because the prolog failed.
params:
  nodes: nodes
steps:
  - {id: queues, title: What put it in error?, probe: gridengine.queues}
  - {id: clean_up, title: Prolog and epilog, probe: gridengine.clean_up, on_fail: continue}
  - {id: mounts, title: Full or hung file systems, probe: node.file_systems, on_fail: continue}
  - id: decide
    title: Repair the node and record the cause
    guide: >-
      The cause is usually in the failed job's stderr, shown below. Unless it is repaired, the next job
      brings the error back.
    ask:
      cause: true
      choose:
        - {id: clear, label: It is repaired. Clear the error.}
        - {id: leave, label: Leave the queue in error., until: true}
      recommend:
        - when: mounts.ok and mounts.trouble
          grounds: "{{ mounts.summary }} A job that needs it will bring the error back."
          category: storage
        - grounds: Only a job can show whether the node works again. Clear the error once you have repaired the cause.
  - {id: clear, title: Clear the error, when: decide.ok and decide.choice == 'clear', act: gridengine.clear_error}
