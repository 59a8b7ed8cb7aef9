format: 1
id: inspect-job
title: Look at jobs
for: [job]
guide: Stores a job's record, process tree and the end of its output, and says whether it works, why it waits or why it has ended. It changes nothing.
params:
  jobs: jobs
steps:
  - {id: record, title: The job's record, probe: job.record}
  - {id: ended, title: It has left the queue, when: record.ok and not record.queued, run: post-mortem}
  - {id: waits, title: Why it waits, probe: job.why_waiting, when: record.ok and record.queued and not record.running, on_fail: continue}
  - {id: processes, title: Its processes, probe: job.processes, when: record.ok and record.running, on_fail: continue}
  - {id: progress, title: Is it getting anywhere?, probe: job.progress, when: record.ok and record.running, on_fail: continue}
  - id: output
    title: Its output
    probe: job.output
    when: record.ok and record.running
    on_fail: continue
    offer: [end-jobs]
