format: 1
id: not-responding
title: Find why nodes do not answer
scheduler: slurm
for: [not-responding]
guide: Checks each link from the head to the node's slurmd, and names the first that fails. Then it resumes all nodes that pass.
params:
  nodes: nodes
steps:
  - {id: state, title: The scheduler's view, probe: scheduler.nodes}
  - {id: last_boot, title: The previous boot's log, when: state.ok and state.rebooted, probe: node.previous_boot, on_fail: continue}
  - {id: ladder, title: The first check that fails, probe: slurm.ladder}
  - {id: daemon, title: slurmd's log, when: ladder.ok and (ladder.passing or ladder.without_slurmd or ladder.without_munge), probe: slurm.daemon, on_fail: continue}
  - {id: health, title: Kernel log and hardware, probe: node.health, with: {diagnose: state.ok and state.rebooted}, on_fail: continue}
  - id: decide
    title: Record the cause and decide
    guide: Repair by hand what a restart cannot. Every node is checked again before it is resumed.
    ask:
      cause: true
      choose:
        - {id: restart, label: "Restart the dead daemons, then resume all nodes that pass.", when: ladder.ok and (ladder.without_slurmd or ladder.without_munge)}
        - {id: resume, label: Resume all nodes that pass.}
        - {id: leave, label: Leave them out of service., until: true}
      recommend:
        - when: not state.ok or not ladder.ok
          grounds: The nodes' state or their checks could not be read.
        - when: state.in_service
          grounds: "{{ state.summary }}"
        - {when: health.ok and health.unfit, grounds: "{{ health.summary }} {{ health.advice }}"}
        - when: ladder.without_slurmd or ladder.without_munge
          choice: restart
          grounds: "{{ ladder.summary }}"
          category: software
        - when: ladder.passing | length < params.nodes | length
          grounds: "{{ ladder.summary }} Neither a restart nor a resume helps a node that does not pass."
        - when: state.unresumable
          grounds: >-
            Slurm would refuse to resume {{ state.unresumable[:10] | join(', ') }}. It does so while a node has less
            hardware than slurm.conf says (INVALID_REG), or has been told to reboot.
        - choice: resume
          grounds: "{{ ladder.summary }}"
  - {id: leave, title: Leave them, when: decide.ok and decide.choice == 'leave', end: succeeded}
  - id: munge
    title: Restart munge
    when: decide.ok and decide.choice == 'restart' and ladder.without_munge
    act: slurm.restart_munge
    with: {nodes: ladder.without_munge}
  - id: slurmd
    title: Restart slurmd
    when: decide.ok and decide.choice == 'restart' and ladder.without_slurmd
    act: slurm.restart_slurmd
    with: {nodes: ladder.without_slurmd}
    guide: A returning slurmd kills what is left of the jobs that failed while it was away, so those are stored first.
  - id: again
    title: Which nodes pass now?
    wait: {probe: slurm.ladder, until: result.passing, fail_if: not result.passing, deadline: 1min}
    offer: [resume]
  - {id: none, title: No node passes, when: not again.ok or not again.passing, end: failed}
  - {id: resume, title: Resume all that pass, act: scheduler.resume, with: {nodes: again.passing}}
  - {id: untried, title: Some nodes were not tried. Run this again for them., when: again.ok and again.untried, end: failed}
