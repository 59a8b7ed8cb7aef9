format: 1
id: reboot-node
title: Reboot one node
part: true
params:
  node: node
  reason: text
  pause: {type: choice, choices: ["no", "yes"], optional: true}
  quiet: {type: choice, choices: ["no", "yes"], optional: true}
  script_before: {type: text, optional: true}
  script_after: {type: text, optional: true}
steps:
  - {id: ready, title: Check the node, probe: reboot.ready}
  - {id: state, title: The scheduler's view, probe: scheduler.nodes, on_fail: continue}
  - {id: before, title: Record its state, probe: reboot.baseline, on_fail: continue}
  - {id: drain, title: Take it offline, act: scheduler.drain, guide: Running jobs are not touched.}
  - id: empty
    title: Wait for its jobs to end
    wait: {probe: scheduler.emptied, until: result.empty, fail_if: result.open, deadline: 60d}
    retry_from: drain
    offer: [end-jobs]
    guide: >-
      While this waits, you can close the page: a notice says when the node is empty. If a job was told to end
      and cannot, or the node hangs, skip this step. The reboot then lists what it would destroy, and asks you.
  - {id: tell, title: Say that it is empty, when: empty.ok and params.quiet != 'yes', notify: "{{ params.node }} is {{ 'down, and no job is left on it' if empty.silent else 'drained and empty' }}."}
  - id: fence
    title: Reserve it for test jobs
    act: reboot.fence
    guide: Only the admin account can run jobs there meanwhile. It outlasts the reboot.
  - {id: idle, title: Record its state without jobs, probe: reboot.baseline, on_fail: continue}
  - {id: parts, title: Note what it has, when: idle.ok, probe: node.parts, on_fail: continue}
  - {id: site_before, title: The site's steps before the reboot, when: params.script_before, run: before-reboot}
  - id: work
    title: Do the maintenance work
    when: params.pause == 'yes' or not idle.ok
    required: true
    guide: The node is offline and reserved for as long as you need.
    ask:
      note: What was done (optional)
      choose:
        - {id: reboot, label: Reboot it now.}
        - {id: done, label: I have rebooted it myself.}
        - {id: power, label: It hangs. Power-cycle it., when: ready.ok and ready.can_power_cycle}
  - {id: last, title: Record its state after the work, when: work.ok and work.choice != 'done', probe: reboot.baseline, on_fail: continue}
  - id: reboot
    title: Reboot
    when: not work.ok or work.choice == 'reboot'
    act: reboot.reboot
    with: {before: &latest "last if last.ok else idle if idle.ok else before", drained_here: drain.sent}
    offer: [power-cycle, end-jobs]
    guide: >-
      The node must still be offline and empty. A node that does not return stays offline and reserved.
      Once it is back, “Try again” goes on without a second reboot.
  - {id: power, title: Power-cycle, when: work.ok and work.choice == 'power', act: reboot.power_cycle, with: {before: *latest}}
  - id: test
    title: Test it
    run: reboot-node-test
    with: {before: *latest, usual: idle if idle.ok else before if before.ok else none, untouched: "'no' if work.ok else 'yes'"}
    on_fail: continue
  - {id: failed, title: It stays out of service, when: not test.ok, end: failed}
