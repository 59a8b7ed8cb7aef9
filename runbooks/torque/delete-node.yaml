format: 1
id: delete-node
title: Delete a node
scheduler: torque
task: 160
guide: Only when it is offline and empty. Its definition is stored first.
params:
  nodes: {type: node, label: Node}
  reason: text
steps:
  - {id: delete, title: Delete the node, act: torque.delete_node, offer: [drain]}
