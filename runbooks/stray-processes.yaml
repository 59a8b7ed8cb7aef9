format: 1
id: stray-processes
title: Find processes that no job owns
for: [access-node, orphan-slot]
guide: >-
  Classes every process on a node as part of a live job, system, leftover or unknown. You can ask the
  owner, or kill the ones that you choose.
params:
  nodes: nodes
steps:
  - {id: processes, title: Whose is each process?, probe: scheduler.processes}
  - id: decide
    title: Record the cause and decide
    guide: Proven leftovers are ticked. Tick an unknown process only if you know what it is.
    ask:
      cause: true
      select: processes
      preselect: true
      choose:
        - {id: ask, label: Ask the owners of the selected processes first., rows: true}
        - {id: kill, label: Kill the selected processes., rows: true}
        - {id: leave, label: Leave the processes alone.}
      recommend:
        - when: processes.ok and processes.strays
          choice: ask
          grounds: "{{ processes.summary }} Asking loses nobody's work."
          category: user-job
        - {when: processes.ok, choice: leave, grounds: "{{ processes.summary }}"}
  - id: mail
    title: Draft a mail to the owners
    when: &asks decide.ok and decide.choice == 'ask' and processes.strays | selectattr('key', 'in', decide.selected) | list
    draft:
      to: processes.strays | selectattr('key', 'in', decide.selected) | map(attribute='owner') | list
      subject: Processes of yours outside any job on {{ params.nodes | join(', ') }}
      body: |
        Hello,

        These processes run on the cluster {{ incident.cluster }}, but belong to no running job:

        {% for process in processes.strays if process.key in decide.selected -%}
        - {{ process.name }} (pid {{ process.pid }}) of {{ process.owner }} on {{ process.node }}, started {{ process.age }} ago
        {% endfor %}
        They take cores from other people's work. Do you still need them? If so, please run them as jobs. If not, we will end them.

        {{ incident.owner }} (incident {{ incident.id }})
  - id: reply
    title: Wait for the owners' answer
    when: *asks
    guide: Send the mail that is drafted below. The run waits here for as long as it takes.
    ask:
      note: What they said
      choose:
        - {id: leave, label: Leave the processes alone.}
        - {id: kill, label: Kill the processes that I selected.}
  - id: kill
    title: Kill the processes
    when: decide.ok and (decide.choice == 'kill' or (reply.ok and reply.choice == 'kill'))
    act: scheduler.kill_processes
    with: {processes: decide.selected}
    guide: >-
      Each gets TERM, and KILL ten seconds later. Before each signal, its pid, start time, owner and
      the node's boot are checked, so a reused pid is never hit.
