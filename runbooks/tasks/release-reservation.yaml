format: 1
id: release-reservation
title: Release a reservation
scheduler: slurm, torque
task: 130
guide: Anyone's jobs may then start on its nodes.
params:
  name: text
steps:
  - {id: release, title: Release, act: scheduler.release_reservation}
