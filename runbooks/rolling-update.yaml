format: 1
id: rolling-update
title: Rolling update
task: 105
guide: >-
  Reboots many nodes safely, with one confirmation. One node goes first, as a trial. Then the emptiest go next, up to the
  cap. The site's own runbooks can run before and after each reboot.
hooks: {script_before: before-reboot, script_after: after-reboot}
params:
  nodes: {type: nodes, label: "Nodes, @partition or all"}
  reason: text
  at_once: {type: number, label: "Most nodes out at once, if more than one", optional: true}
  max_failures: {type: number, label: "Pause after this many failures, if more than one", optional: true}
  script_before: {type: text, label: The site's runbook to run before each reboot, optional: true}
  script_after: {type: text, label: The site's runbook to run after each reboot, optional: true}
steps:
  - id: consent
    title: Confirm the whole update
    guide: Nothing has been changed yet.
    ask:
      choose:
        - {id: advance, label: "Confirm all steps now, and the site's scripts if any are shown here.", advance: true}
  - id: nodes
    title: Update each node
    run: reboot-node
    each: params.nodes
    at_once: params.at_once
    max_failures: params.max_failures
    with: {node: item, quiet: "'yes'"}
    on_fail: continue
  - {id: deferred_jobs, title: Jobs that waited for the nodes, run: release-deferred, on_fail: continue}
  - {id: failed, title: Some nodes have failed, when: not nodes.ok, end: failed}
