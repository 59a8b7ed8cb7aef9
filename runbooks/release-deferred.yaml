format: 1
id: release-deferred
title: Release deferred jobs
guide: A scheduler may defer a job whose node is offline, and leave it so for a while after the node is back.
part: true
params:
  nodes: nodes
steps:
  - {id: deferred, title: Look for deferred jobs, probe: scheduler.deferred}
  - id: tell
    title: Say which jobs must wait for their nodes
    when: deferred.ok and deferred.waiting
    notify: >-
      Still out of service: {{ deferred.out }}. The scheduler has deferred
      {{ 'job' if deferred.waiting | length == 1 else 'jobs' }} {{ deferred.waiting[:10] | join(', ') }}
      {{- ' and ' ~ (deferred.waiting | length - 10) ~ ' more' if deferred.waiting | length > 10 else '' }}.
      Once the nodes are back, “Find and release deferred jobs” spares them a longer wait.
  - id: choose
    title: Release them?
    when: deferred.ok and deferred.ready
    ask:
      select: deferred
      preselect: true
      choose:
        - {id: release, label: Release the selected jobs., rows: true}
        - {id: leave, label: Leave them deferred.}
      recommend:
        - {choice: release, grounds: "{{ deferred.summary }}"}
  - {id: release, title: Release the jobs, when: choose.ok and choose.choice == 'release', act: scheduler.release_deferred, with: {jobs: choose.selected}}
