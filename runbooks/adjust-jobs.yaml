format: 1
id: adjust-jobs
title: Suspend, continue or release jobs
guide: None of these ends a process. A suspended job keeps its processes and its files.
params:
  jobs: jobs
  how: {type: choice, label: Action, choices: [suspend, continue, release]}
steps:
  - id: adjust_jobs
    title: Change the jobs
    act: scheduler.adjust_jobs
    guide: A suspension enters the list of temporary changes, with its undo. A released job starts from the beginning.
