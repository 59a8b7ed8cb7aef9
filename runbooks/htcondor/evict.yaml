format: 1
id: evict
title: Evict all jobs from workers
scheduler: htcondor
guide: >-
  Runs `condor_drain`, which evicts jobs at once unless they have retirement time, and deletes their
  sandboxes. To let the jobs finish, use “Drain nodes”.
params:
  nodes: nodes
  reason: text
steps:
  - {id: evict, title: "Store the evidence, then evict", act: htcondor.evict}
