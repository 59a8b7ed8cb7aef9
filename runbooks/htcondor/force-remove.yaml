format: 1
id: force-remove
title: Force out jobs that are left in X
scheduler: htcondor
guide: "`condor_rm -forcex` only clears the queue. A job that is not in X is left alone."
params:
  jobs: jobs
steps:
  - {id: force, title: Force them out, act: scheduler.end_jobs, with: {how: "'force'"}}
