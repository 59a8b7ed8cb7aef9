format: 1
id: gpu-reset
title: Reset a GPU
guide: >-
  Drains the node, waits until it is empty, resets the GPUs, and puts the node back once it shows no fault. The cluster's
  burn-in runs first, if it has one.
params:
  node: node
  gpus: {type: text, label: "The GPUs' PCI addresses, such as 0000:07:00.0"}
steps:
  - {id: drain, title: Take it offline, act: scheduler.drain, with: {reason: "'GPU reset'"}, guide: Running jobs are not touched.}
  - id: empty
    title: Wait for its jobs to end
    wait: {probe: scheduler.emptied, until: result.empty, fail_if: result.open, deadline: 60d}
    retry_from: drain
    offer: [end-jobs]
  - id: reset
    title: Reset
    act: reboot.gpu_reset
    with: {gpus: "params.gpus | replace(',', ' ') | split"}
    offer: [safe-reboot]
    guide: A reset clears the GPU's counters, so they are stored first. nvidia-smi refuses while any process holds the GPU.
  - id: after
    title: Is the fault gone?
    wait: {probe: node.health, until: not result.unfit, fail_if: result.unfit, deadline: 5min}
    offer: [safe-reboot]
  - {id: burn_in, title: Burn-in, when: after.ok and after.has_burn_in, run: burn-in}
  - {id: resume, title: Put it back, act: scheduler.resume}
