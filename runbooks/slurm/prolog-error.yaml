format: 1
id: prolog-error
title: Repair a failed prolog
scheduler: slurm
for: [prolog-error]
guide: When a prolog fails, Slurm drains the node and holds the job. Resuming the node does not release the job.
params:
  nodes: nodes
steps:
  - {id: state, title: The scheduler's view, probe: scheduler.nodes}
  - {id: prolog, title: "The prolog, its log lines and its jobs", probe: slurm.prolog}
  - {id: mounts, title: Full or hung file systems, probe: node.file_systems, on_fail: continue}
  - id: decide
    title: Repair the node and record the cause
    ask:
      cause: true
      choose:
        - {id: resume, label: "It is repaired. Resume it, test it, and release the held jobs."}
        - {id: leave, label: Leave it drained., until: true}
      recommend:
        - when: mounts.ok and mounts.trouble
          grounds: "{{ mounts.summary }} A prolog that needs it will fail again."
          category: storage
        - grounds: Only a job can show whether the prolog works again. Resume the node once you have repaired the cause.
  - {id: leave, title: Leave it drained, when: decide.ok and decide.choice == 'leave', end: succeeded}
  - id: resume
    title: Resume the node
    act: scheduler.resume
    guide: If the prolog fails for the next job, Slurm drains the node again.
  - id: test
    title: Prove that a job can start
    act: slurm.test_job
    with: {any_job: true}
    retry_from: resume
    guide: Any job that has passed the prolog since it failed is proof. Without one, a test job is submitted.
  - {id: held, title: The jobs that the error has held, probe: slurm.prolog, on_fail: continue}
  - id: release
    title: Release the jobs that the error held
    when: (prolog.ok and prolog.held) or (held.ok and held.held)
    act: scheduler.adjust_jobs
    with: {jobs: "[prolog.held | default([]), held.held | default([])]", how: "'release'", nodes: none}
    guide: Slurm lets a released job start two minutes after its failure at the earliest.
