format: 1
id: safe-reboot
title: Safe reboot
guide: >-
  The first job after a reboot can fail, so no user's job may be the first. Each node is drained, reserved
  for the admin account, rebooted once it is empty, and tested with two dummy jobs. Several nodes go one
  after the other, and the first failure stops the rest.
params:
  nodes: nodes
  reason: text
  pause: {type: choice, label: Pause for maintenance work or to reboot by hand, choices: ["no", "yes"], optional: true}
  at_once: {type: number, label: "Nodes at a time, if more than one", optional: true}
steps:
  - {id: check, title: Can the admin account submit?, probe: reboot.ready}
  - id: consent
    title: Confirm once, or at each step
    guide: The commands are listed below. Nothing has been changed yet.
    ask:
      choose:
        - {id: advance, label: Confirm all steps now., advance: true}
        - id: main
          label: Ask me at each step, except those that submit and clear the dummy jobs.
          advance: true
          only: [reboot.submit_dummy, reboot.start_dummy, reboot.clear_dummy]
        - {id: each, label: Ask me at each step.}
  - {id: boots, title: Note their boot ids, probe: reboot.boots, on_fail: continue}
  - {id: left, title: Which nodes are left?, probe: reboot.remaining, with: {before: boots}, on_fail: continue}
  - id: nodes
    title: Reboot each node
    when: &left "left.nodes if left.ok else params.nodes"
    run: reboot-node
    each: *left
    at_once: params.at_once
    with: {node: item}
    retry_from: left
    offer: [test-again]
  - {id: deferred_jobs, title: Jobs that waited for the nodes, run: release-deferred}
