format: 1
id: add-node
title: Add a node
scheduler: torque
task: 150
guide: Its name must resolve on the head. It takes jobs as soon as its pbs_mom reports.
params:
  name: text
  cores: number
  properties: {type: text, optional: true}
steps:
  - {id: add, title: Add the node, act: torque.add_node}
