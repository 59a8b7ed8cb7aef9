format: 1
id: server-configuration
title: How is the server configured?
scheduler: torque
task: 70
guide: The settings of the server and of each queue.
steps:
  - {id: settings, title: Settings, probe: torque.configuration}
