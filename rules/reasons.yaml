# Why a node was taken out of service. `sinfo -R` cuts a reason at 20 characters. docs/health.md describes the format.
format: 1
sources:
  slurm: https://github.com/SchedMD/slurm/tree/master/src
  nhc: https://github.com/mej/nhc
rules:

  # NHC, and checks that sites have added to it
  - id: nhc-hung
    in: reason
    match: '(NHC|Health check failed): +(Script time|Watchdog)'
    says: has a health check that hung
    action: storage
    advice: A check mostly hangs on a file system. Look for processes in state D.
    source: nhc
  - id: nhc-file-system
    in: reason
    match: '(NHC|Health check failed): +(?<check>check_(fs|file|[a-z_]*(mount|lustre|gpfs|nfs))\w*)'
    says: failed $check
    action: storage
    advice: 'Look at that file system: mount it, or make room on it.'
    source: nhc
  - id: nhc-leak
    in: reason
    match: '(NHC|Health check failed): +(?<check>check_\w*(slab|leak|mem_free|swap_free|zombie|reboot|uptime|kernel)\w*)'
    says: failed $check
    action: reset
    advice: If no job holds what is missing, reboot the node.
    source: nodetriage
  - id: nhc-jobs
    in: reason
    match: '(NHC|Health check failed): +(?<check>check_ps_(load|unauth|userproc|cpu|mem|physmem|time|blacklist)\w*)'
    says: failed $check
    action: job
    advice: Look for the job or the stray process that causes it.
    source: nhc
  - id: nhc-service
    in: reason
    match: '(NHC|Health check failed): +(?<check>check_ps\w*)'
    says: failed $check
    action: repair
    advice: Read that service's log and start it again, or change the check in nhc.conf.
    source: nhc
  - id: nhc-gpu
    in: reason
    match: '(NHC|Health check failed): +(?<check>check_\w*(nv|gpu)\w*)'
    says: failed $check
    action: reset
    advice: The kernel's log and `nvidia-smi -q` name the GPU, and say whether a reset will do.
    source: nodetriage
  - id: nhc-network
    in: reason
    match: '(NHC|Health check failed): +(?<check>check_hw_(ib|eth|opa)\w*)'
    says: failed $check
    action: repair
    advice: Have the port, its cable and the switch checked.
    source: nhc
  - id: nhc-hardware
    in: reason
    match: '(NHC|Health check failed): +(?<check>check_(hw|dmi)\w*)'
    says: failed $check
    action: repair
    advice: Its hardware is not as the check expects. The BMC's event log may name the part.
    source: nhc
  - id: nhc-other
    in: reason
    match: '(NHC|Health check failed): +(?<check>[\w-]*)'
    says: failed its health check $check
    action: repair
    advice: The check's message and its log say what to repair.
    source: nhc
  - id: health-script
    in: reason
    match: '^(ERROR\b|Health check: )'
    says: failed its health script
    action: repair
    advice: The script's message says what to repair.
    source: nodetriage

  # Slurm
  - id: slurm-memory
    in: reason
    match: 'Low RealMemory'
    says: has less memory than slurm.conf says
    action: repair
    advice: A module may have failed. Lower RealMemory until it is replaced.
    source: slurm
  - id: slurm-cpus
    in: reason
    match: 'Low (socket|CPUs)|CoreSpec differ'
    says: has fewer CPUs than slurm.conf says
    action: repair
    advice: >-
      Compare `slurmd -C` with slurm.conf, and check whether hyper-threading or cores are switched off in its firmware.
      Then restart slurmd. Slurm refuses to resume the node until the two agree.
    source: slurm
  - id: slurm-gres-in-use
    in: reason
    match: 'gres/\S+ count chang'
    says: changed its number of GRES while jobs used them
    action: repair
    advice: Let those jobs end, then restart slurmd.
    source: slurm
  - id: slurm-gres-type
    in: reason
    match: 'gres/\S+ type '
    says: has a type of GRES that slurm.conf lacks
    action: repair
    advice: Make gres.conf and slurm.conf agree, then restart slurmd.
    source: slurm
  - id: slurm-gres
    in: reason
    match: 'gres/\S+ count'
    says: has fewer GPUs or other GRES than slurm.conf says
    action: reset
    advice: >-
      If a GPU is lost or the driver is not loaded, reboot the node. If all are there, correct gres.conf and restart
      slurmd.
    source: slurm
  - id: slurm-tmp
    in: reason
    match: 'Low TmpDisk'
    says: has a smaller TmpFS than slurm.conf says
    action: storage
    advice: Check that its scratch disk is mounted, then restart slurmd.
    source: slurm
  - id: slurm-spool
    in: reason
    match: 'SlurmdSpoolDir is f'
    says: has a full spool folder
    action: storage
    advice: Make room on that file system, then resume the node.
    source: slurm
  - id: slurm-prolog
    in: reason
    match: '^(Prolog error|Prolog/Epilog fail)'
    says: failed a job's prolog or epilog
    action: repair
    advice: slurmd's log has what the script printed. Repair that, then resume the node.
    source: slurm
  - id: slurm-epilog
    in: reason
    match: '^Epilog error'
    says: failed a job's epilog
    action: repair
    advice: >-
      The job had already ended, but the clean-up after it is not done. Repair what the epilog complains of, then resume
      the node.
    source: slurm
  - id: slurm-launch
    in: reason
    match: '^(batch job complete f|Job env setup error)'
    says: could not start a batch job
    action: repair
    advice: >-
      Usual causes are a user that the node does not know, a home that is not mounted, and a full spool. Repair that,
      then resume the node.
    source: slurm
  - id: slurm-duplicate
    in: reason
    match: '^Duplicate jobid'
    says: still had a job with the id of one that it was given
    action: reset
    advice: >-
      A requeued job came back before its old steps had gone. Resume the node once no slurmstepd of it is left, or
      else reboot.
    source: slurm
  - id: slurm-switch
    in: reason
    match: '^switch_g_job_postfin'
    says: could not free a job's share of the interconnect
    action: reset
    advice: Reboot the node.
    source: slurm
  - id: slurm-kill
    in: reason
    match: '^Kill task failed'
    says: could not kill a job's processes
    action: storage
    advice: They mostly wait for a file system. If they do not go once it answers, reboot the node.
    source: slurm
  - id: slurm-silent
    in: reason
    match: '^(Not responding|ResumeTimeout)|reboot timed out'
    says: does not answer Slurm
    action: repair
    source: slurm
  - id: slurm-rebooted
    in: reason
    match: '^Node unexpectedly re'
    says: rebooted unexpectedly
    action: watch
    source: slurm
  - id: slurm-reboot
    in: reason
    match: '^(Reboot ASAP|reboot (requested|issued))'
    says: waits for a reboot that was asked for
    action: none
    source: slurm

  # A person's note. It has no advice, because that person knows more.
  - id: names-hardware
    in: reason
    match: '(?i)\b(bad|broken|dead|faulty|failed|missing|replace|repair|rma|dimms?|psu|fans?|cables?|switch|disks?|hdd?|ssd|motherboard)\b'
    says: waits for a repair
    action: repair
    source: nodetriage
