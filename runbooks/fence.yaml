format: 1
id: fence
title: Fence a node
guide: Keeps every job but the admin account's off a node. Running jobs go on. The fence enters the register.
params:
  node: node
steps:
  - {id: fence, title: Fence it for the admins, act: reboot.fence}
