format: 1
id: undrain
title: Return a drained node to service
scheduler: slurm
for: [drained]
guide: >-
  Finds out who drained the node and why, and whether it is fit for jobs. Then it resumes the node
  without harming the jobs on it.
params:
  nodes: nodes
steps:
  - id: state
    title: Who drained it, when and why
    probe: scheduler.nodes
  - id: not_responding
    title: This reason has its own runbook
    when: state.ok and state.kind == 'not-responding' and not state.may_pass
    run: not-responding
  - {id: low_memory, title: This reason has its own runbook, when: state.ok and state.kind == 'low-memory', run: low-memory}
  - {id: prolog_error, title: This reason has its own runbook, when: state.ok and state.kind == 'prolog-error', run: prolog-error}
  - {id: kill_task_failed, title: This reason has its own runbook, when: state.ok and state.kind == 'kill-task-failed', run: kill-task-failed}
  - id: handed_over
    title: Done there
    when: not_responding.ok or low_memory.ok or prolog_error.ok or kill_task_failed.ok
    end: succeeded
  - id: jobs
    title: Jobs on the node
    probe: scheduler.jobs_on
  - id: daemon
    title: Is slurmd alive?
    probe: slurm.daemon
    on_fail: continue
  - {id: reason, title: What the reason means, probe: scheduler.reason, on_fail: continue}
  - id: check
    title: Run the health check again
    when: reason.ok and reason.failed_check and reason.can_check_again
    probe: node.health_check
    with: {nodes: reason.failed_check}
    on_fail: continue
  - {id: health, title: Kernel log and hardware, probe: node.health, on_fail: continue}
  - id: settings
    title: Slurm's view beside slurm.conf
    when: not reason.ok or not reason.is_short
    probe: slurm.settings
    on_fail: continue
  - id: decide
    title: Record the cause and decide
    guide: >-
      Resume the node only if the reason for the drain has been dealt with. If a person set it, ask
      them first. Nothing is sent before you have seen and confirmed the commands.
    ask:
      cause: true
      select: jobs
      choose:
        - {id: resume, label: Resume the node. Its jobs keep running.}
        - {id: passing, label: Resume only the nodes that pass the health check., when: check.ok and check.passing and check.others}
        - {id: gpu_reset, label: "Reset the GPU once the node is empty, then resume it.", when: health.ok and health.gpu_resets}
        - {id: reboot, label: Reboot the node safely., when: health.ok and health.to_reboot}
        - {id: requeue, label: Requeue the selected jobs first. They start again elsewhere., rows: true}
        - {id: cancel, label: Cancel the selected jobs first., rows: true}
        - {id: leave, label: Leave it drained., until: true}
      recommend:
        - when: not state.ok
          grounds: Slurm's view of the nodes was not read.
        - when: state.in_service
          grounds: "{{ state.summary }}"
        - when: health.ok and health.action == 'repair'
          choice: leave
          grounds: &fault "{{ health.summary }} {{ health.advice }}"
          category: hardware
        - {when: health.ok and health.gpu_resets and health.gpu_resets | length == health.to_reboot | length, choice: gpu_reset, grounds: *fault, category: hardware}
        - {when: health.ok and health.to_reboot, choice: reboot, grounds: *fault}
        - {when: health.ok and health.unfit, grounds: *fault, category: storage}
        - {when: health.ok and check.ok and check.passing and check.others, choice: passing, grounds: "{{ check.summary }}"}
        - {when: check.ok and check.others, grounds: "{{ check.summary }} {{ reason.advice }}"}
        - {when: reason.ok and reason.known and not check.ok, grounds: "{{ reason.summary }} {{ reason.advice }}"}
        - when: state.unresumable
          grounds: >-
            Slurm would refuse to resume {{ state.unresumable[:10] | join(', ') }}. It does so while a node has less
            hardware than slurm.conf says (INVALID_REG), or has been told to reboot.
        - when: state.silent
          grounds: Slurm gets no answer from {{ state.silent[:10] | join(', ') }}.
        - when: not daemon.ok or not daemon.alive
          grounds: A node can take jobs only if its slurmd runs, and that was not seen on every node. {{ daemon.summary }}
        - when: settings.ok and not settings.agrees
          grounds: "{{ settings.summary }}"
        - {when: not health.ok, grounds: "{{ health.summary }}"}
        - choice: resume
          grounds: >-
            {{ daemon.summary }} Nothing that was read speaks against new jobs. Only you can tell whether the reason
            for the drain has been dealt with.
  - id: leave
    title: Leave it drained
    when: decide.ok and decide.choice == 'leave'
    end: succeeded
  - id: gpu_reset
    title: Reset the GPUs
    when: decide.ok and decide.choice == 'gpu_reset'
    run: gpu-reset
    each: health.gpu_resets | selectattr('node', 'in', params.nodes) | list
    with: {node: item.node, gpus: "item.gpus | join(' ')"}
  - id: reboot
    title: Reboot
    when: decide.ok and decide.choice == 'reboot'
    run: safe-reboot
    with: {nodes: "health.to_reboot | select('in', params.nodes) | list", reason: "'a fault needs a reboot'"}
  - id: check_again
    title: Which nodes pass now?
    when: decide.ok and decide.choice == 'passing'
    wait: {probe: node.health_check, until: result.passing, fail_if: not result.passing, deadline: 1min}
    with: {nodes: "check.passing | select('in', params.nodes) | list"}
  - {id: resume_passing, title: Resume those that pass, when: check_again.ok, act: scheduler.resume, with: {nodes: check_again.passing}}
  - {id: mended, title: Done, when: "decide.ok and decide.choice in ['passing', 'gpu_reset', 'reboot']", end: succeeded}
  - id: end_jobs
    title: End the jobs that hold up the drain
    when: decide.ok and decide.choice in ['cancel', 'requeue']
    run: end-jobs
    with: {jobs: decide.selected, how: decide.choice}
  - id: resume
    title: Resume the node
    act: scheduler.resume
    guide: >-
      This sends `State=RESUME` alone, which keeps running jobs. Many guides set `State=DOWN` first.
      **Never do that: DOWN kills every job on the node.** Afterwards the node is watched, to see
      that it stays in service.
