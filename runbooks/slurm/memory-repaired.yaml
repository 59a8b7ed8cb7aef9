format: 1
id: memory-repaired
title: Take a RealMemory override out again
scheduler: slurm
guide: Checks the hardware, and gives the node its earlier RealMemory in slurm.conf as it is now.
params:
  node: node
  megabytes: {type: number, label: The earlier RealMemory in MB}
steps:
  - {id: memory, title: Its memory now, probe: slurm.memory, on_fail: continue}
  - id: restore_memory
    title: Edit slurm.conf and reconfigure
    act: slurm.restore_memory
    offer: [restore-conf]
    guide: This is refused while the node has less memory than that. The node keeps its own line in the file.
