format: 1
id: test-again
title: Test nodes again
carries_on: true
guide: >-
  For nodes that stay offline and reserved after a failed dummy job. Each goes online for test jobs and runs two dummy
  jobs, and is opened to all users if the second passes. Nothing is rebooted, and memory and mounts are not compared
  again. A node that is in service is left alone.
params:
  nodes: nodes
steps:
  - {id: left, title: Which nodes are still out?, probe: reboot.remaining, required: true}
  - {id: nothing, title: All are in service, when: not left.out, end: succeeded}
  - id: consent
    title: Confirm once, or at each step
    guide: Nothing has been changed yet. Someone else's drain is lifted only if you tick it.
    ask:
      choose:
        - {id: advance, label: Confirm all steps now., advance: true}
        - {id: each, label: Ask me at each step.}
  - id: untested
    title: Keep them out until they are tested
    act: scheduler.drain
    with: {nodes: left.out, reason: "'it has passed no dummy job since its reboot'"}
  - {id: test, title: Test each node, run: reboot-node-test, each: left.out, with: {node: item}, on_fail: continue}
  - {id: deferred_jobs, title: Jobs that waited for the nodes, run: release-deferred, on_fail: continue}
  - {id: failed, title: A node has not passed its test, when: not test.ok, end: failed}
