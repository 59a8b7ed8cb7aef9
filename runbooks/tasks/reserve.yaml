format: 1
id: reserve
title: Reserve nodes for a group
scheduler: slurm, torque
task: 120
guide: >-
  With no start it begins now, and with no end it lasts until it is released. A date alone means 00:00.
  It enters the list of temporary changes.
params:
  nodes: nodes
  group: text
  reason: text
  start: {type: time, optional: true}
  end: {type: time, optional: true}
  name: {type: text, optional: true}
steps:
  - {id: reserve, title: Reserve, act: scheduler.reserve}
