format: 1
id: maintenance
title: Maintenance without a reboot
guide: Takes nodes offline, waits until their jobs have ended, tells you, and puts them back after your work.
params:
  nodes: nodes
  reason: text
steps:
  - {id: state, title: The scheduler's view, probe: scheduler.nodes, on_fail: continue}
  - {id: vitals, title: Record their state, probe: node.vitals, on_fail: continue}
  - {id: drain, title: Take them offline, act: scheduler.drain, guide: Running jobs are not touched.}
  - id: empty
    title: Wait for their jobs to end
    wait: {probe: scheduler.jobs_on, until: result.empty, deadline: 60d}
    offer: [end-jobs]
    guide: "You can close this page: a notice says when they are empty."
  - id: tell
    title: Say that they are empty
    when: empty.ok
    notify: "Drained, empty and ready for work: {{ params.nodes | join(', ') }}."
  - id: work
    title: Do the maintenance work
    guide: If it turns out to need a reboot, finish the work, and only then start a safe reboot. That puts the nodes online.
    offer: [safe-reboot]
    ask: {note: What was done (optional)}
  - {id: online, title: Put them online, undo: drain}
  - {id: deferred_jobs, title: Jobs that waited for the nodes, run: release-deferred}
