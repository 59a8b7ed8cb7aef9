format: 1
id: power-cycle
title: Power-cycle a hung node
guide: >-
  Runs the cluster's power-cycle command on the head. It runs no dummy jobs, so use it from within a safe
  reboot, or follow it with one.
params:
  node: node
  reason: text
steps:
  - {id: power, title: Power-cycle, act: reboot.power_cycle, guide: Every job and process on the node is lost.}
