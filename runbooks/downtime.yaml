format: 1
id: downtime
title: Plan a downtime
task: 125
guide: >-
  Reserves the nodes where the scheduler can. From its start to its end, their troubles are recorded in this incident, and
  open nothing and tell nobody. Then it lists the nodes that did not come back whole. To call it off, abandon the run
  and undo the reservation.
params:
  nodes: {type: nodes, label: "Nodes, @partition or all"}
  reason: text
  start: {type: time, optional: true}
  end: time
steps:
  - {id: reserve, title: Reserve the nodes, act: scheduler.reserve_downtime}
  - {id: parts, title: Note what they have, probe: node.parts, on_fail: continue}
  - id: window
    title: The downtime
    wait: {probe: scheduler.downtime, until: result.over, deadline: 365d}
    guide: If the work ends early, skip this step, and undo the reservation.
  - {id: back, title: Which nodes did not come back whole?, probe: scheduler.returned, required: true}
  - {id: tell, title: Say so, notify: "The downtime is over. {{ back.summary }}"}
