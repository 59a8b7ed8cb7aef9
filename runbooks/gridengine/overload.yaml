format: 1
id: overload
title: Find what overloads a node
scheduler: gridengine
for: [load-alarm, suspend-alarm]
guide: A node with more load than used slots often runs what finished jobs have left behind.
params:
  nodes: nodes
steps:
  - {id: queues, title: Load beside used slots, probe: gridengine.queues}
  - {id: jobs, title: Jobs on the node, probe: scheduler.jobs_on}
  - {id: clean_up, title: What lets leftovers survive?, probe: gridengine.clean_up, on_fail: continue}
  - {id: mounts, title: Full or hung file systems, probe: node.file_systems, on_fail: continue}
  - {id: strays, title: Processes that no job owns, run: stray-processes}
  - id: calm
    title: Wait for the alarm to clear
    guide: Load is an average, so it takes some minutes to fall. If it does not, look at the live jobs.
    wait: {probe: scheduler.mended, until: result.ok, deadline: 30min}
    offer: [inspect-job, drain]
