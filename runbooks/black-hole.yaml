format: 1
id: black-hole
title: A node that fails every job
for: [black-hole]
guide: A node that fails jobs at once is always free, so it goes on eating the queue. Drain it first, and look for the cause then.
params:
  nodes: nodes
steps:
  - {id: health, title: Kernel log and hardware, probe: node.health, on_fail: continue}
  - {id: mounts, title: Full or hung file systems, probe: node.file_systems, on_fail: continue}
  - {id: failures, title: Its jobs beside the other nodes', probe: scheduler.failures}
  - {id: why, title: How some of them ended, when: failures.examples, probe: job.why_ended, with: {jobs: failures.examples, as_examples: "true"}, on_fail: continue}
  - id: decide
    title: Record the cause and decide
    ask:
      cause: true
      choose:
        - {id: drain, label: "Drain the node, and write to the owners of the jobs."}
        - {id: leave, label: Leave it in service., until: true}
      recommend:
        - {when: not failures.black_holes, grounds: "{{ failures.summary }}"}
        - {when: mounts.ok and mounts.trouble, choice: drain, grounds: "{{ failures.summary }} {{ mounts.summary }}", category: storage}
        - {when: health.ok and health.unfit, choice: drain, grounds: "{{ failures.summary }} {{ health.summary }}"}
        - {choice: drain, grounds: "{{ failures.summary }}"}
  - {id: leave, title: Leave it in service, when: decide.choice == 'leave', end: succeeded}
  - {id: drain, title: Drain, act: scheduler.drain, with: {reason: "'fails every job'"}, guide: Running jobs are not touched.}
  - id: mail
    title: Draft a mail to each owner
    each: failures.owners
    draft:
      to: item.owner
      subject: "{{ item.count }} of your jobs failed on a faulty node"
      body: |
        Hello,

        {{ item.count }} of your jobs on {{ incident.cluster }} failed on {{ item.nodes }}, from {{ item.since }} on. The jobs of other users failed there too, so the fault is probably ours. We have stopped new jobs from starting there.

        The jobs: {{ item.jobs[:100] | join(', ') }}{{ ' and ' ~ (item.count - item.jobs[:100] | length) ~ ' more' if item.count > item.jobs[:100] | length else '' }}.

        Please submit them again, unless they are back in the queue.

        {{ incident.owner or 'The operators' }} (incident {{ incident.id }})
  - id: repaired
    title: Repair the node
    guide: A test job runs as `reboot.account`, while no user's job can start there.
    offer: [safe-reboot]
    ask:
      note: What was done (optional)
      choose:
        - {id: test, label: "It is repaired. Run test jobs, and put it back if they pass.", when: failures.can_test, advance: true}
        - {id: resume, label: It is repaired. Put it back without a test.}
        - {id: keep, label: Leave it drained., until: true}
  - {id: test, title: Test each node, when: repaired.choice == 'test', run: reboot-node-test, each: params.nodes, with: {node: item}}
  - {id: resume, title: Put it back, when: repaired.choice == 'resume', undo: drain}
