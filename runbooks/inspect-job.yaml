format: 1
id: inspect-job
title: Look at jobs
for: [job]
guide: Stores a job's record, process tree and the end of its output. It changes nothing.
params:
  jobs: jobs
steps:
  - {id: record, title: The job's record, probe: job.record}
  - {id: processes, title: Its processes, probe: job.processes, when: record.ok and record.running, on_fail: continue}
  - id: output
    title: Its output
    probe: job.output
    when: record.ok and record.running
    on_fail: continue
    offer: [end-jobs]
