format: 1
id: inspect-node
title: Look at nodes
for: [node]
guide: Reads a node's state, jobs, load, memory, kernel log and hardware. It changes nothing.
params:
  nodes: nodes
steps:
  - {id: state, title: The scheduler's view, probe: scheduler.nodes, on_fail: continue}
  - {id: jobs, title: Jobs on the node, probe: scheduler.jobs_on, on_fail: continue}
  - {id: vitals, title: Load and memory, probe: node.vitals, on_fail: continue}
  - {id: health, title: Kernel log and hardware, probe: node.health, with: {diagnose: "true"}, on_fail: continue, offer: [drain, resume, end-jobs]}
