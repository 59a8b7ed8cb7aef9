format: 1
id: health
title: Find what is broken on a node
for: [health, storage, alert]
guide: >-
  Reads the kernel's log, the GPUs, the ports, the memory counters, the disks and the BMC. Each verdict names a part,
  its grounds and one action.
params:
  nodes: nodes
steps:
  - {id: state, title: The scheduler's view, probe: scheduler.nodes, on_fail: continue}
  - {id: jobs, title: Jobs on the node, probe: scheduler.jobs_on, on_fail: continue}
  - {id: health, title: Kernel log and hardware, probe: node.health, with: {diagnose: "true"}, on_fail: continue}
  - {id: mounts, title: Full or hung file systems, when: health.ok and health.action == 'storage', probe: node.file_systems, on_fail: continue}
  - id: decide
    title: Record the cause and decide
    guide: No choice ends a job. A reset or a reboot waits until the node is empty.
    ask:
      cause: true
      choose:
        - {id: gpu_reset, label: "Drain the node, reset the GPU, and put it back.", when: health.ok and health.gpu_resets}
        - {id: reboot, label: Reboot the node safely., when: health.ok and health.to_reboot}
        - {id: drain, label: Drain the node until it is repaired.}
        - {id: leave, label: Leave it as it is.}
      recommend:
        - {when: not health.ok, grounds: "{{ health.summary }}"}
        - {when: health.action == 'repair', choice: drain, grounds: &grounds "{{ health.summary }} {{ health.advice }}", category: hardware}
        - {when: health.gpu_resets and health.gpu_resets | length == health.to_reboot | length, choice: gpu_reset, grounds: *grounds, category: hardware}
        - {when: health.to_reboot, choice: reboot, grounds: *grounds}
        - {when: health.action == 'storage', grounds: *grounds, category: storage}
        - {when: health.action == 'job', choice: leave, grounds: *grounds, category: user-job}
        - {choice: leave, grounds: *grounds}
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
  - id: drain
    title: Drain
    when: decide.ok and decide.choice == 'drain'
    act: scheduler.drain
    with: {reason: "health.fault if health.ok and health.fault else 'waits for a repair'"}
