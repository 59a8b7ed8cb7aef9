format: 1
id: resume
title: Resume nodes
guide: Opens nodes to new jobs again, and watches that they stay in service.
params:
  nodes: nodes
steps:
  - id: resume
    title: Resume
    act: scheduler.resume
    guide: Running jobs are not touched. Waiting jobs may start on the nodes at once.
