format: 1
id: queue-access
title: Who may submit to each queue?
scheduler: torque
task: 60
guide: Each queue's access lists, in plain words.
steps:
  - {id: access, title: Queue access, probe: torque.access}
