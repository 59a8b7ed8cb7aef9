format: 1
id: end-jobs
title: Cancel or requeue jobs
guide: Stores each job's record, process tree and the end of its output. Only then does it end the job.
params:
  jobs: jobs
  how: {type: choice, label: Action, choices: [cancel, requeue, hold]}
  nodes: {type: nodes, label: Only while they run on, optional: true}
steps:
  - {id: record, title: Which jobs are meant, when: params.how == 'cancel', probe: job.record, on_fail: continue}
  - id: hold
    title: Hold the tasks that wait
    when: record.ok and record.waiting_tasks
    act: scheduler.hold_tasks
    guide: Otherwise the next ones would start as the running ones end. Running tasks are not touched.
  - id: end_jobs
    title: Store the evidence, then end the jobs
    act: scheduler.end_jobs
    with: {ends_hold: hold.ok}
    guide: >-
      A cancelled job is gone. A requeued job starts again from the beginning, and may overwrite its
      output. Either way, the work done so far is lost.
