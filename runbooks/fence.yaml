format: 1
id: fence
title: Reserve a node for test jobs
guide: Keeps every job but the admin account's off a node. Running jobs go on. It is listed under Temporary changes.
params:
  node: node
steps:
  - {id: fence, title: Reserve it for test jobs, act: reboot.fence}
