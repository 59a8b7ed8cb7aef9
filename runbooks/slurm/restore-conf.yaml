format: 1
id: restore-conf
title: If the controller is gone, put the saved slurm.conf back
scheduler: slurm
guide: Restores the file from before the last edit on the head, and restarts slurmctld. It needs no answer from the controller.
steps:
  - {id: restore_conf, title: Restore and restart, act: slurm.restore_conf, guide: Copies on the nodes are left as they are.}
