format: 1
id: full-scratch
title: Clear a full scratch disk
for: [drained, offline]
reason: 'NHC: check_fs_(used|free).* /scratch'
guide: The health check drains a node when its scratch disk is nearly full. Usually old jobs have left files behind.
params:
  nodes: nodes
steps:
  - {id: state, title: Who drained it and why, probe: scheduler.nodes}
  - id: look
    title: What fills the disk
    script:
      where: nodes
      text: |
        df -h /scratch || exit
        du -xsk /scratch/* | sort -rn | head
  - id: decide
    title: Record the cause and decide
    guide: If one user fills the disk with new files, write to them instead.
    ask:
      cause: true
      choose:
        - {id: week, label: Delete files that nobody has changed for a week.}
        - {id: month, label: Delete files that nobody has changed for a month.}
        - {id: leave, label: Leave the node drained.}
  - {id: leave, title: Leave it drained, when: decide.choice == 'leave', end: succeeded}
  - id: clean
    title: Delete old files
    with: {days: 7 if decide.choice == 'week' else 30}
    script:
      where: nodes
      takes: [days]
      text: |
        find /scratch -xdev -type f -mtime "+$NT_DAYS" -print -delete
      check: |
        old=$(find /scratch -xdev -type f -mtime "+$NT_DAYS" -print -quit) && [ -z "$old" ]
  - {id: resume, title: Resume the node, act: scheduler.resume}
