format: 1
id: nodes-by-property
title: Which nodes have a property?
scheduler: torque
task: 35
guide: Leave it blank for all nodes.
params:
  properties: {type: text, optional: true}
steps:
  - {id: nodes, title: Nodes, probe: torque.nodes_by_property}
