format: 1
id: release-deferred
title: Release deferred jobs
guide: Maui defers a job whose node is offline, and leaves it so for an hour after the node is back.
part: true
params:
  nodes: nodes
steps:
  - {id: deferred, title: Look for deferred jobs, probe: scheduler.deferred}
  - id: choose
    title: Release them?
    when: deferred.ok and deferred.any
    ask:
      select: deferred
      preselect: true
      choose:
        - {id: release, label: Release the selected jobs., rows: true}
        - {id: leave, label: Leave them deferred.}
  - {id: release, title: Release the jobs, when: choose.ok and choose.choice == 'release', act: scheduler.release_deferred, with: {jobs: choose.selected}}
