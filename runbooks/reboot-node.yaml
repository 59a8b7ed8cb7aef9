format: 1
id: reboot-node
title: Reboot one node
part: true
params:
  node: node
  reason: text
  pause: {type: choice, choices: ["no", "yes"], optional: true}
steps:
  - {id: ready, title: Check the node, probe: reboot.ready}
  - {id: state, title: The scheduler's view, probe: scheduler.nodes, on_fail: continue}
  - {id: before, title: Record its state, probe: reboot.baseline, on_fail: continue}
  - {id: drain, title: Take it offline, act: scheduler.drain, guide: Running jobs are not touched.}
  - id: empty
    title: Wait for its jobs to end
    wait: {probe: scheduler.jobs_on, until: result.empty, deadline: 60d}
    offer: [end-jobs]
    guide: >-
      You can close this page: a notice says when the node is empty. If a job was told to end and cannot,
      or the node hangs, skip this step. The reboot then lists what it would destroy, and asks you.
  - {id: tell, title: Say that it is empty, when: empty.ok, notify: "{{ params.node }} is drained and empty."}
  - id: fence
    title: Fence it for the admins
    act: reboot.fence
    guide: Only the admin account can run jobs behind the fence. It outlasts the reboot.
  - {id: idle, title: Record its state without jobs, probe: reboot.baseline, on_fail: continue}
  - id: work
    title: Do the maintenance work
    when: params.pause == 'yes' or not idle.ok
    guide: The node is offline and fenced for as long as you need.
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
      The node must still be offline and empty. A node that does not return stays offline and fenced.
      Once it is back, “Try again” goes on without a second reboot.
  - {id: power, title: Power-cycle, when: work.ok and work.choice == 'power', act: reboot.power_cycle, with: {before: *latest}}
  - id: back
    title: Wait until it is back
    wait: {probe: reboot.back, until: result.back, deadline: 30min}
    with: {before: *latest}
    offer: [power-cycle]
  - id: same
    title: Memory and mounts as before?
    when: idle.ok or before.ok
    wait: {probe: reboot.as_before, until: result.same, deadline: 5min}
    with: {before: idle if idle.ok else before}
    guide: If the maintenance was meant to change them, skip this step with that reason.
  - {id: refence, title: Does the fence still stand?, act: reboot.fence, with: {after_boot: "true"}}
  - {id: online, title: Put it online, act: reboot.online, with: {drained_here: drain.sent}, offer: [fence]}
  - {id: first, title: "First dummy job, which may fail", run: dummy-job, on_fail: continue}
  - {id: reopen, title: Put it back after the failed job, when: not first.ok, act: reboot.reopen, on_fail: continue}
  - {id: second, title: "Second dummy job, which must pass", run: dummy-job, on_fail: continue}
  - id: redrain
    title: Take it offline again
    when: not second.ok
    act: scheduler.drain
    with: {reason: "'its dummy job failed after a reboot'"}
  - id: alarm
    title: Say that it has failed
    when: not second.ok
    notify: "{{ params.node }} failed its second dummy job. It stays offline and fenced."
  - {id: broken, title: The node has failed its test, when: not second.ok, end: failed}
  - {id: lift, title: Open it to all users, act: reboot.lift, with: {tested: second.ok}}
