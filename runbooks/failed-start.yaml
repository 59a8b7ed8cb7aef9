format: 1
id: failed-start
title: Jobs that failed to start
scheduler: slurm, gridengine
for: [held-jobs]
guide: The scheduler has set these jobs aside because they could not be started. They wait until someone releases them.
params:
  jobs: jobs
steps:
  - {id: record, title: The jobs' records, probe: job.record}
  - {id: gone, title: They have left the queue, when: not record.queued, end: succeeded}
  - {id: why, title: Why the first one failed, probe: job.why_waiting, on_fail: continue}
  - id: decide
    title: Record the cause and decide
    ask:
      cause: true
      choose:
        - {id: release, label: The cause is gone. Release the jobs.}
        - {id: cancel, label: Cancel the jobs.}
        - {id: leave, label: Leave them as they are., until: true}
      recommend:
        - grounds: "{{ why.summary }} A released job fails again unless the cause is gone."
  - {id: release, title: Release the jobs, when: decide.choice == 'release', act: scheduler.adjust_jobs, with: {how: decide.choice}}
  - {id: cancel, title: Cancel the jobs, when: decide.choice == 'cancel', act: scheduler.end_jobs, with: {how: decide.choice}}
