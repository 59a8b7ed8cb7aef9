format: 1
id: memory-override
title: Override a node's RealMemory
scheduler: slurm
guide: Splits the node out of its NodeName line and gives it another RealMemory. Every other byte of slurm.conf stays.
params:
  node: node
  megabytes: {type: number, label: RealMemory in MB}
  short_of: {type: number, optional: true, label: Only while the node has fewer MB than}
steps:
  - id: set_memory
    title: Edit slurm.conf and reconfigure
    act: slurm.override_memory
    offer: [restore-conf]
    guide: Slurm reads the edited file before it goes live. The old one is kept, in this incident and beside the new one.
  - {id: resume, title: Resume the node, act: scheduler.resume}
