format: 1
id: prolog-error
title: Mend a failed prolog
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
        - {id: leave, label: Leave it drained.}
  - {id: leave, title: Leave it drained, when: decide.ok and decide.choice == 'leave', end: succeeded}
  - {id: resume, title: Resume the node, act: scheduler.resume}
  - id: test
    title: Prove it with a test job
    act: slurm.test_job
    guide: If the prolog fails again, Slurm drains the node again. On a busy cluster the test may wait behind other jobs.
  - id: release
    title: Release the jobs that the error held
    when: prolog.ok and prolog.held
    act: scheduler.adjust_jobs
    with: {jobs: prolog.held, how: "'release'", nodes: none}
    guide: Slurm lets a released job start two minutes after its failure at the earliest.
