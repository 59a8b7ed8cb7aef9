format: 1
id: out-of-service
title: Look at a node that is out of service
for: [drained, offline, not-responding]
guide: Reads what can be read about a node that takes no jobs, and waits while you repair it.
params:
  nodes: nodes
steps:
  - {id: state, title: The scheduler's view, probe: scheduler.nodes, on_fail: continue}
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
        - {id: wait, label: I have repaired it. Wait until it is back., when: "not state.ok or state.kind not in ['drained', 'offline']"}
        - {id: leave, label: Leave it out of service., until: true}
      recommend:
        - when: not state.ok
          grounds: The scheduler's view of the nodes was not read.
        - when: state.in_service
          grounds: "{{ state.summary }}"
        - when: not vitals.ok
          grounds: "{{ vitals.summary }} A node that has not answered may be off."
        - when: state.silent
          grounds: The scheduler gets no answer from {{ state.silent[:10] | join(', ') }}, so its daemon there may be dead.
        - when: state.unresumable or state.kind not in ['drained', 'offline']
          grounds: "{{ state.summary }} A resume does not mend that."
        - when: params.nodes | length > 20
          grounds: Only the first 20 nodes were asked over SSH.
        - choice: resume
          grounds: >-
            {{ vitals.summary }} Nothing that was read speaks against new jobs. Only you can tell whether the reason
            for taking it out has been dealt with.
  - {id: resume, title: Resume the node, when: decide.ok and decide.choice == 'resume', act: scheduler.resume}
  - id: back
    title: Wait until it is back
    when: decide.ok and decide.choice == 'wait'
    wait: {probe: scheduler.mended, until: result.ok, deadline: 30min}
