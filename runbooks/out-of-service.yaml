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
  - {id: reason, title: What the reason means, probe: scheduler.reason, on_fail: continue}
  - id: check
    title: Run the health check again
    when: reason.ok and reason.failed_check and reason.can_check_again
    probe: node.health_check
    with: {nodes: reason.failed_check}
    on_fail: continue
  - {id: health, title: Kernel log and hardware, probe: node.health, on_fail: continue}
  - id: decide
    title: Record the cause and decide
    ask:
      cause: true
      choose:
        - {id: resume, label: Resume the node., when: "state.ok and state.kind in ['drained', 'offline']"}
        - {id: gpu_reset, label: "Reset the GPU once the node is empty, then resume it.", when: health.ok and health.gpu_resets}
        - {id: reboot, label: Reboot the node safely., when: health.ok and health.to_reboot}
        - {id: wait, label: I have repaired it. Wait until it is back., when: "not state.ok or state.kind not in ['drained', 'offline'] or (reason.ok and reason.failed_check)"}
        - {id: leave, label: Leave it out of service., until: true}
      recommend:
        - when: not state.ok
          grounds: The scheduler's view of the nodes was not read.
        - when: state.in_service
          grounds: "{{ state.summary }}"
        - when: health.ok and health.action == 'repair'
          choice: leave
          grounds: &fault "{{ health.summary }} {{ health.advice }}"
          category: hardware
        - {when: health.ok and health.gpu_resets and health.gpu_resets | length == health.to_reboot | length, choice: gpu_reset, grounds: *fault, category: hardware}
        - {when: health.ok and health.to_reboot, choice: reboot, grounds: *fault}
        - {when: health.ok and health.unfit, grounds: *fault, category: storage}
        - {when: check.ok and not check.others, choice: wait, grounds: "{{ check.summary }} The scheduler lets a node back by itself at its next check."}
        - {when: check.ok and check.others, grounds: "{{ check.summary }} {{ reason.advice }}"}
        - {when: reason.ok and reason.known and not check.ok, grounds: "{{ reason.summary }} {{ reason.advice }}"}
        - when: not vitals.ok
          grounds: "{{ vitals.summary }} A node that has not answered may be off."
        - when: state.silent
          grounds: The scheduler gets no answer from {{ state.silent[:10] | join(', ') }}, so its daemon there may be dead.
        - when: state.unresumable or state.kind not in ['drained', 'offline']
          grounds: "{{ state.summary }} A resume does not fix that."
        - when: params.nodes | length > 20
          grounds: Only the first 20 nodes were asked over SSH.
        - {when: not health.ok, grounds: "{{ health.summary }}"}
        - choice: resume
          grounds: >-
            {{ vitals.summary }} Nothing that was read speaks against new jobs. Only you can tell whether the reason
            for taking it out has been dealt with.
  - id: gpu_reset
    title: Reset the GPUs
    when: decide.ok and decide.choice == 'gpu_reset'
    run: gpu-reset
    each: health.gpu_resets | selectattr('node', 'in', params.nodes) | list
    with: {node: item.node, gpus: "item.gpus | join(' ')"}
  - id: reboot
    title: Reboot
    when: decide.ok and decide.choice == 'reboot'
    run: safe-reboot
    with: {nodes: "health.to_reboot | select('in', params.nodes) | list", reason: "'a fault needs a reboot'"}
  - {id: resume, title: Resume the node, when: decide.ok and decide.choice == 'resume', act: scheduler.resume}
  - id: back
    title: Wait until it is back
    when: decide.ok and decide.choice == 'wait'
    wait: {probe: scheduler.mended, until: result.ok, deadline: 30min}
