format: 1
id: deferred-jobs
title: Find and release deferred jobs
scheduler: torque
after:
  abandoning: [safe-reboot, rolling-update, maintenance, test-again]
  undoing: [drain, fence]
guide: Maui defers a job whose node is offline or reserved, and leaves it so for up to an hour after the node is back.
params:
  nodes: nodes
steps:
  - {id: deferred_jobs, title: Jobs that waited for the nodes, run: release-deferred}
