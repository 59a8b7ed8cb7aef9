format: 1
id: end-jobs
title: Cancel or requeue jobs
guide: Stores each job's record, process tree and the end of its output. Only then does it end the job.
params:
  jobs: jobs
  how: {type: choice, label: Action, choices: [cancel, requeue, hold]}
  nodes: {type: nodes, label: Only while they run on, optional: true}
steps:
  - id: end_jobs
    title: Store the evidence, then end the jobs
    act: scheduler.end_jobs
    guide: >-
      A cancelled job is gone. A requeued job starts again from the beginning, and may overwrite its
      output. Either way, the work done so far is lost.
