format: 1
id: time-limit
title: Extend a job's time limit
scheduler: slurm, torque
task: 110
guide: Give the whole new walltime, not the time to add. A running job's limit is never lowered.
params:
  jobs: {type: job, label: Job}
  limit: {type: duration, label: New limit}
steps:
  - {id: set_limit, title: Set the limit, act: scheduler.set_time_limit}
