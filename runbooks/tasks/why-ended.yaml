format: 1
id: why-ended
title: Why did a job abort?
task: 30
guide: The cause and whose it is, from the accounting, its stderr and its nodes. An array can be named by its number.
params:
  jobs: {type: job, label: Job}
steps:
  - {id: why, title: Why it ended, probe: job.why_ended}
