format: 1
id: where
title: Where does a job run?
task: 10
guide: Leave it blank for all running jobs.
params:
  jobs: {type: jobs, optional: true}
steps:
  - {id: where, title: Where it runs, probe: job.where}
