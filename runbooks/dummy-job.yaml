format: 1
id: dummy-job
title: Run a dummy job
part: true
params:
  node: node
steps:
  - {id: dummy, title: Name the dummy job, probe: reboot.name_dummy}
  - {id: submit, title: Submit, act: reboot.submit_dummy, with: {name: dummy.name}, on_fail: continue}
  - id: queued
    title: Wait for it to start
    when: submit.ok
    wait: {probe: reboot.dummy, until: result.state != 'waiting', deadline: 1min}
    with: {name: dummy.name, proof: dummy.proof}
    on_fail: continue
  - {id: start, title: Start it explicitly, when: submit.ok and not queued.ok, act: reboot.start_dummy, with: {name: dummy.name}, on_fail: continue}
  - id: outcome
    title: Read its output
    when: submit.ok
    wait: {probe: reboot.dummy, until: "result.state in ['passed', 'failed']", deadline: 15min}
    with: {name: dummy.name, proof: dummy.proof}
    on_fail: continue
  - {id: clear, title: Clear it away, undo: submit, on_fail: continue}
  - {id: failed, title: It has not passed, when: not outcome.ok or outcome.state != 'passed', end: failed}
