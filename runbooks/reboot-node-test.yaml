format: 1
id: reboot-node-test
title: Test a node after its reboot
part: true
params:
  node: node
  before: {type: text, label: Its last state before the reboot, optional: true}
  usual: {type: text, label: Its state without jobs, optional: true}
  untouched: {type: choice, label: Nobody has worked on it, choices: ["no", "yes"], optional: true}
  script_after: {type: text, optional: true}
steps:
  - id: back
    title: Wait until it is back
    wait: {probe: reboot.back, until: result.back, deadline: 30min}
    required: true
    offer: [power-cycle]
  - {id: site_after, title: The site's steps after the reboot, when: params.script_after, run: after-reboot}
  - id: same
    title: Has it all that it had?
    when: params.usual
    wait: {probe: reboot.as_before, until: result.same, deadline: 5min}
    with: {before: params.usual}
    guide: If the maintenance was meant to change them, skip this step with that reason.
  - {id: refence, title: Reserve it again if need be, act: reboot.fence, with: {after_boot: "true"}}
  - id: healthy
    title: Does this boot show a fault?
    wait: {probe: node.health, until: not result.unfit, fail_if: result.unfit, deadline: 5min}
    with: {this_boot: "params.untouched != 'yes'"}
  - {id: burn_in, title: Burn-in, when: back.has_burn_in, run: burn-in}
  - {id: online, title: Put it online, act: reboot.online, offer: [fence]}
  - {id: kept_out, title: It stays out for another reason, when: not online.ok, end: failed}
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
    notify: "{{ params.node }} failed its second dummy job. It stays offline and reserved."
  - {id: broken, title: The node has failed its test, when: not second.ok, end: failed}
  - {id: lift, title: Open it to all users, act: reboot.lift, with: {tested: second.ok}}
