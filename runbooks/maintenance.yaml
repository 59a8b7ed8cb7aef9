format: 1
id: maintenance
title: Maintenance
guide: >-
  Takes nodes offline, waits until their jobs have ended, tells you, and puts them back after your work. It reboots
  nothing. A node that you reboot meanwhile is tested with dummy jobs first.
params:
  nodes: nodes
  reason: text
steps:
  - {id: state, title: The scheduler's view, probe: scheduler.nodes, on_fail: continue}
  - {id: vitals, title: Record their state, probe: node.vitals, on_fail: continue}
  - {id: boots, title: Note their boot ids, probe: reboot.boots, required: true}
  - {id: drain, title: Take them offline, act: scheduler.drain, guide: Running jobs are not touched.}
  - id: empty
    title: Wait for their jobs to end
    wait: {probe: scheduler.emptied, until: result.empty, fail_if: result.open, deadline: 60d}
    retry_from: drain
    offer: [end-jobs]
    guide: "While this waits, you can close the page: a notice says when they are empty, or if the drain is lifted."
  - id: tell
    title: Say that they are empty
    when: empty.ok
    notify: >-
      {% if empty.silent %}No job is left on {{ empty.nodes }}, but {{ empty.silent }} went down, so jobs may have been lost.
      {%- else %}Drained, empty and ready for work: {{ empty.nodes }}.{% endif %}
  - {id: idle, title: Note their mounts without jobs, probe: reboot.boots, on_fail: continue}
  - {id: parts, title: Note what they have, probe: node.parts, on_fail: continue}
  - id: work
    title: Do the maintenance work
    guide: You may reboot the nodes yourself. Continue when your work is finished.
    offer: [safe-reboot]
    ask: {note: What was done (optional)}
  - id: answering
    title: Wait until they answer
    wait: {probe: reboot.rebooted, until: not result.silent, deadline: 30min}
    with: {before: boots, idle: idle}
    guide: If a node will not come back, skip this step. The others go on, and that one stays out unless you tick it.
  - {id: rebooted, title: Was any node rebooted?, probe: reboot.rebooted, with: {before: boots, idle: idle}, required: true}
  - id: consent
    title: Test the rebooted nodes?
    when: rebooted.nodes
    required: true
    guide: >-
      The first job after a reboot can fail, so no user's job should be the first. The test reserves each node for the
      admin account and runs two dummy jobs. It needs `reboot.account` in the configuration.
    ask:
      choose:
        - {id: advance, label: "Test them, and confirm all steps now.", advance: true, when: rebooted.can_test}
        - {id: each, label: "Test them, and ask me at each step.", when: rebooted.can_test}
        - {id: untested, label: Put them online untested. A user's job will be the first.}
  - id: untested
    title: Keep out what has not passed a test
    when: &untested "rebooted.silent + (rebooted.names if consent.ok and consent.choice != 'untested' else [])"
    act: scheduler.drain
    with: {nodes: *untested, reason: "'it has passed no dummy job since its reboot'"}
    on_fail: continue
  - id: test
    title: Test each rebooted node
    when: consent.ok and consent.choice != 'untested'
    run: reboot-node-test
    each: rebooted.nodes
    with: {node: item.node, before: item.before, usual: item.usual}
    on_fail: continue
  - {id: online, title: Put them online, undo: drain}
  - {id: deferred_jobs, title: Jobs that waited for the nodes, run: release-deferred}
  - {id: failed, title: A node has not passed its test, when: test.ran and not test.ok, end: failed}
