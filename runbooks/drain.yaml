format: 1
id: drain
title: Drain nodes
guide: Closes nodes to new jobs. Running jobs go on. The drain enters the list of temporary changes.
params:
  nodes: nodes
  reason: text
steps:
  - id: drain
    title: Drain
    act: scheduler.drain
    guide: Running jobs are not touched. A node that is already out gets no command, and stays out for your reason too.
  - {id: parts, title: Note what they have, probe: node.parts, on_fail: continue}
