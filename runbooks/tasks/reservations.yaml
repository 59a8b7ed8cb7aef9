format: 1
id: reservations
title: What is reserved?
scheduler: slurm, torque
task: 50
guide: Each reservation with its nodes, its times and whom it admits.
steps:
  - {id: reservations, title: Reservations, probe: scheduler.reservations}
