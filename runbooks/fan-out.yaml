format: 1
id: fan-out
title: Ask many nodes
guide: Asks each node the same question over SSH, and folds equal answers together. It changes nothing.
params:
  nodes: nodes
  probe:
    type: choice
    label: Question
    choices: [load, memory, memory-modules, file-systems, mounts, kernel, uptime, processes, previous-boot, gpus, ports, kernel-errors]
steps:
  - {id: ask, title: Ask each node, probe: node.fan_out, on_fail: continue}
