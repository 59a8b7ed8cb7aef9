format: 1
id: why-ended
title: Why did a job abort?
scheduler: slurm, torque
task: 30
guide: Its exit status, and what the logs say about it.
params:
  jobs: {type: job, label: Job}
steps:
  - {id: why, title: Why it ended, probe: job.why_ended}
