format: 1
id: out-of-service
title: Look at a node that is out of service
for: [drained, offline, not-responding]
guide: Reads what can be read about a node that takes no jobs, and waits while you repair it.
params:
  nodes: nodes
steps:
  - {id: state, title: The scheduler's view, probe: scheduler.nodes}
  - id: jobs
    title: Jobs on the node
    guide: A scheduler shows the jobs of an unreachable node as running, whether or not they are.
    probe: scheduler.jobs_on
    on_fail: continue
  - {id: vitals, title: Does it answer over SSH?, probe: node.vitals, on_fail: continue}
  - id: decide
    title: Record the cause and decide
    ask:
      cause: true
      choose:
        - {id: resume, label: Resume the node., when: "state.ok and state.kind in ['drained', 'offline']"}
        - {id: wait, label: I have repaired it. Wait until it is back., when: "state.ok and state.kind not in ['drained', 'offline']"}
        - {id: leave, label: Leave it out of service.}
  - {id: resume, title: Resume the node, when: decide.ok and decide.choice == 'resume', act: scheduler.resume}
  - id: back
    title: Wait until it is back
    when: decide.ok and decide.choice == 'wait'
    wait: {probe: scheduler.mended, until: result.ok, deadline: 30min}
