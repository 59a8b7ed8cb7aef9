format: 1
id: occupancy
title: How full is the cluster?
task: 40
guide: Cores and jobs, by node and by user.
steps:
  - {id: occupancy, title: Occupancy, probe: scheduler.occupancy}
