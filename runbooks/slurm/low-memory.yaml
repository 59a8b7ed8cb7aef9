format: 1
id: low-memory
title: Deal with Low RealMemory
scheduler: slurm
for: [low-memory]
guide: Compares the node's memory with slurm.conf and with its peers. It can lower RealMemory until the node is repaired.
params:
  nodes: nodes
steps:
  - {id: state, title: The scheduler's view, probe: scheduler.nodes}
  - {id: jobs, title: Jobs on the node, probe: scheduler.jobs_on}
  - {id: daemon, title: Is slurmd alive?, probe: slurm.daemon, on_fail: continue}
  - {id: memory, title: Its memory beside its peers', probe: slurm.memory}
  - id: decide
    title: Record the cause and decide
    guide: An override lets the node work with less memory. It enters the list of temporary changes, so that it is not forgotten.
    offer: [memory-override]
    ask:
      cause: true
      choose:
        - {id: override, label: "Lower RealMemory to just under what the node has now, and resume it.", when: memory.ok and memory.proposals}
        - {id: resume, label: The memory is repaired and slurmd has restarted. Resume the node.}
        - {id: leave, label: Leave it drained., until: true}
      recommend:
        - when: not state.ok or not memory.ok
          grounds: The node's state or its memory was not read.
        - when: state.in_service
          grounds: "{{ state.summary }}"
        - when: state.silent or not daemon.ok or not daemon.alive
          grounds: A node can take jobs only if its slurmd runs, and that was not seen on every node. {{ daemon.summary }}
        - when: memory.proposals and memory.lost_hardware
          choice: override
          grounds: "{{ memory.summary }} With less RealMemory, it can work until it is repaired."
          category: hardware
        - when: memory.proposals
          choice: override
          grounds: "{{ memory.summary }}"
          category: configuration
        - when: state.unresumable
          grounds: >-
            It has its memory again, but Slurm would refuse to resume it until slurmd has registered that. Restart
            slurmd, then look again.
        - choice: resume
          grounds: It has its memory again, and Slurm has accepted its registration.
  - id: override
    title: Override RealMemory
    when: decide.ok and decide.choice == 'override'
    run: memory-override
    each: memory.proposals
    with: {node: item.node, megabytes: item.megabytes, short_of: item.configured | default(none)}
  - {id: resume, title: Resume the node, when: decide.ok and decide.choice == 'resume', act: scheduler.resume}
