format: 1
id: why-waiting
title: Why does a job not start?
task: 20
guide: The scheduler's reason, in plain words.
params:
  jobs: {type: job, label: Job}
steps:
  - {id: why, title: Why it waits, probe: job.why_waiting}
