format: 1
id: high-load
title: Find what overloads a node
for: [high-load]
guide: >-
  Removing a job can delete its files, and with them the only record of why it failed. So this stores the
  evidence, judges each job and has you record the cause. Only then does it offer to remove one.
params:
  nodes: nodes
steps:
  - {id: state, title: Load beside cores, probe: scheduler.nodes, on_fail: continue}
  - {id: jobs, title: Jobs on the node, probe: scheduler.jobs_on}
  - id: progress
    title: Is each job getting anywhere?
    when: jobs.ok and not jobs.empty
    probe: job.progress
    with: {jobs: jobs.ids}
    on_fail: continue
  - {id: mounts, title: Full or hung file systems, probe: node.file_systems, on_fail: continue}
  - id: output
    title: Their output
    when: progress.ok and progress.jobs
    probe: job.output
    with: {jobs: "progress.jobs | map(attribute='id') | list"}
    on_fail: continue
  - id: trees
    title: Their processes
    when: progress.ok and progress.jobs
    probe: job.processes
    with: {jobs: "progress.jobs | map(attribute='id') | list"}
    on_fail: continue
  - id: ads
    title: Their records
    when: jobs.ok and not jobs.empty
    probe: job.record
    with: {jobs: jobs.ids}
    on_fail: continue
  - id: decide
    title: Record the cause and decide
    guide: >-
      If the fault is **ours**, a follow-up incident opens for the repair. If it is **not ours**, a mail
      to the list is drafted, and the incident is flagged for the next meeting.
    offer: [stray-processes, end-jobs]
    ask:
      cause: true
      select: progress
      choose:
        - {id: leave, label: Leave the jobs alone.}
        - {id: suspend, label: Suspend the selected jobs. They keep their processes and files., rows: true}
        - {id: cancel, label: Kill the selected jobs., rows: true}
        - {id: hold, label: "Hold the selected jobs. This kills their processes, and they start again from the beginning once released.", rows: true}
      recommend:
        - when: mounts.ok and mounts.trouble
          grounds: "{{ mounts.summary }} Processes that wait for a file system count as load, and ending jobs does not fix it."
          category: storage
        - when: not progress.ok
          grounds: No job was judged. {{ jobs.summary }}
        - when: progress.jobs | selectattr('suspect') | list
          grounds: "{{ progress.summary }} A job that waits on purpose looks the same, so read its output before you end it."
        - when: progress.jobs and progress.jobs | length == jobs.ids | length and not progress.jobs | rejectattr('verdict', 'eq', 'working') | list
          choice: leave
          grounds: Every job is getting somewhere, so ending one would lose its work.
        - grounds: "{{ progress.summary }}"
  - id: ours
    title: Open a follow-up incident
    when: decide.ok and decide.fault == 'ours'
    follow_up: "Repair: {{ incident.cause }}"
  - id: not_ours
    title: Draft a mail to the list
    when: decide.ok and decide.fault == 'not-ours'
    draft:
      flag: true
      subject: Jobs overload {{ params.nodes | join(', ') }}
      body: |
        {% set all = progress.jobs if progress.ok else [] -%}
        {% set suspects = all | selectattr('suspect') | list -%}
        {% set meant = all | selectattr('id', 'in', decide.selected) | list if decide.selected else suspects or all -%}
        {% set unjudged = decide.selected | reject('in', all | map(attribute='id') | list) | list -%}
        {% set blames_another = incident.cause == decide.suggested_cause and suspects and suspects[0] not in meant -%}
        {% set plans = {'leave': 'leave them running', 'suspend': 'suspend them', 'cancel': 'remove them', 'hold': 'hold them'} -%}
        Hello,

        {{ params.nodes | join(', ') }} at our site is overloaded, for a cause that is not ours to repair. That slows every job there.
        {% if meant or unjudged %}
        {{ 'This is about these jobs:' if decide.selected or suspects else 'No single job stands out. These run there:' }}

        {% for job in meant -%}
        - Job {{ job.id }} of {{ job.owner }}{{ ' (' ~ job.identity ~ ')' if job.identity else '' }}, on {{ job.node }} for {{ job.running_for }}: {{ job.verdict }}. {{ job.grounds }}
        {% endfor -%}
        {% for id in unjudged -%}
        - Job {{ id }}
        {% endfor -%}
        {% endif -%}
        {% if not blames_another %}
        The cause, as far as we can see: {{ incident.cause }}
        {% endif -%}
        {% if meant or unjudged %}
        {% if not unjudged %}These jobs took {{ meant | map(attribute='cores') | sum }} of its cores. {% endif %}We have decided to {{ plans[decide.choice] }}. We ask the submitter to look into this before sending more. We keep their output and process trees, and can send them on request.
        {% endif %}
        {{ incident.owner }} (incident {{ incident.id }})
  - id: suspend
    title: Suspend the jobs
    when: decide.ok and decide.choice == 'suspend'
    act: scheduler.adjust_jobs
    with: {jobs: decide.selected, how: decide.choice}
  - id: remove
    title: End the jobs
    when: decide.ok and decide.choice in ['cancel', 'hold']
    act: scheduler.end_jobs
    with: {jobs: decide.selected, how: decide.choice}
    on_fail: continue
    guide: What was stored from each job stays in this incident.
  - id: queue
    title: Are they still in the queue?
    when: remove.ran and not remove.ok
    probe: job.record
    with: {jobs: decide.selected}
  - id: force
    title: Force out the jobs that will not leave the queue
    when: queue.ok and queue.queued and queue.ending
    act: scheduler.end_jobs
    with: {jobs: queue.ending, how: "'force'", nodes: none}
    guide: This only clears the queue. If the node was out of reach and comes back, the job may still run there.
  - id: not_ended
    title: The jobs were not ended
    when: queue.ok and queue.queued and not force.ok
    end: failed
  - id: survivors
    title: Are their processes gone?
    when: remove.ran and progress.ok and progress.jobs | selectattr('id', 'in', decide.selected) | selectattr('processes') | list
    with: {processes: "progress.jobs | selectattr('id', 'in', decide.selected) | map(attribute='processes') | list"}
    wait: {probe: node.survivors, until: result.gone, deadline: 30s}
    guide: A process that outlives its job calls for a reboot, which begins by draining the node.
    offer: [safe-reboot, drain, stray-processes]
