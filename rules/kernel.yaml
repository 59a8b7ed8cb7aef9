# The kernel's log. The first rule that matches a line decides. docs/health.md describes the format.
format: 1
sources:
  oom: https://github.com/torvalds/linux/blob/master/mm/oom_kill.c
  hung: https://github.com/torvalds/linux/blob/master/kernel/hung_task.c
  edac: https://github.com/torvalds/linux/blob/master/Documentation/admin-guide/RAS/main.rst
  mce: https://github.com/torvalds/linux/blob/master/arch/x86/kernel/cpu/mce/core.c
  ghes: https://github.com/torvalds/linux/blob/master/drivers/firmware/efi/cper.c
  poison: https://github.com/torvalds/linux/blob/master/mm/memory-failure.c
  nfs: https://github.com/torvalds/linux/blob/master/net/sunrpc/clnt.c
  lustre: https://github.com/lustre/lustre-release/tree/master/lustre/ptlrpc
  gpfs: https://linuxcluster.wordpress.com/2016/05/27/gpfs-nodes-being-expelled/
  block: https://github.com/torvalds/linux/blob/master/block/blk-mq.c
  nvme: https://github.com/torvalds/linux/blob/master/drivers/nvme/host/pci.c
  ext4: https://github.com/torvalds/linux/blob/master/fs/ext4/super.c
  aer: https://github.com/torvalds/linux/blob/master/Documentation/PCI/pcieaer-howto.rst
  mlx: https://github.com/torvalds/linux/blob/master/drivers/net/ethernet/mellanox/mlx5/core/health.c
  panic: https://github.com/torvalds/linux/blob/master/kernel/panic.c
  lockup: https://github.com/torvalds/linux/blob/master/Documentation/admin-guide/lockup-watchdogs.rst
  thermal: https://github.com/torvalds/linux/blob/master/drivers/thermal/intel/therm_throt.c
rules:

  # These lines quote names that users choose, so no later rule may see them.
  - id: quotes-a-user
    in: kernel
    match: 'segfault at |traps: |audit(: |\(|\[)|apparmor=|Memory cgroup stats for |invoked oom-killer|oom_reaper: | Comm: '
    action: none
    source: nodetriage
  - id: oom-of-a-slurm-job
    in: kernel
    match: 'oom-kill:constraint=CONSTRAINT_MEMCG.*task_memcg=[^,]*/job_(?<job>[0-9]+)'
    followed_by: 'Kill(ed)? process (?<pid>[0-9]+) \((?<task>.{1,32}?)\)'
    says: killed $task (pid $pid) of job $job, which had reached its memory limit
    action: job
    advice: The node is sound. The job needs a higher limit, or less memory.
    counts_for: 1d
    source: oom
  - id: oom-details
    in: kernel
    match: 'oom-kill:constraint='
    followed_by: 'Kill(ed)? process '
    action: none
    source: oom
  - id: oom-details-alone
    in: kernel
    match: 'oom-kill:constraint=(?<limit>[A-Z_]+).*,task=(?<task>.{1,32}),pid=(?<pid>[0-9]+)'
    says: killed $task (pid $pid) for want of memory ($limit)
    action: job
    advice: CONSTRAINT_MEMCG is a job's own limit. Anything else means that the whole node ran out.
    counts_for: 1d
    source: oom
  - id: oom-in-a-cgroup
    in: kernel
    match: 'Memory cgroup out of memory.*: Kill(ed)? process (?<pid>[0-9]+) \((?<task>.{1,32}?)\)'
    says: killed $task (pid $pid), which had reached the memory limit of its cgroup
    action: job
    advice: The node is sound. The job needs a higher limit, or less memory.
    counts_for: 1d
    source: oom
  - id: oom-of-the-host
    in: kernel
    match: 'Out of memory.*: Kill(ed)? process (?<pid>[0-9]+) \((?<task>.{1,32}?)\)'
    says: ran out of memory, and the kernel killed $task (pid $pid)
    action: job
    advice: >-
      Find whose process that was, and whether memory limits are enforced here. Check that the daemons still run.
      Whoever "invoked oom-killer" may be innocent.
    counts_for: 1d
    source: oom
  - id: hung-in-a-file-system
    in: kernel
    match: 'INFO: task (?<task>.{1,32}):(?<pid>[0-9]+) blocked for more than (?<seconds>[0-9]+) seconds'
    followed_by: '(?i)\b_*(?<where>nfs|rpc_wait|lustre|ptlrpc|ll_|cl_sync_io|osc_|mdc_|mmfs|gpfs|cxi|ceph|beegfs|cifs|fuse|xfs|ext4|jbd2|btrfs|zfs|txg_|percpu_rwsem_wait)[a-z0-9_]*\+0x'
    says: had $task (pid $pid) blocked for over $seconds s in $where
    action: storage
    advice: Look at that file system, and at its server or disk. A process in state D cannot be killed.
    counts_for: 1h
    source: hung
  - id: hung-in-the-gpu-driver
    in: kernel
    match: 'INFO: task (?<task>.{1,32}):(?<pid>[0-9]+) blocked for more than (?<seconds>[0-9]+) seconds'
    followed_by: '\[(nvidia[a-z_]*|amdgpu)\]'
    part: gpu
    says: kept $task (pid $pid) blocked in its driver for over $seconds s
    action: reset
    advice: Reboot the node.
    counts_for: 1h
    source: hung
  - id: hung-task
    in: kernel
    match: 'INFO: task (?<task>.{1,32}):(?<pid>[0-9]+) blocked for more than (?<seconds>[0-9]+) seconds'
    says: had $task (pid $pid) blocked for over $seconds s
    action: storage
    advice: A task in state D mostly waits for a file system or a disk. Its trace in the log names which.
    counts_for: 1h
    source: hung

  # Memory and processors
  - id: edac-uncorrected
    in: kernel
    match: 'EDAC .*: (?<count>[0-9]+) UE .*? on (?<name>.+?)( \(|$)'
    part: dimm
    says: had an uncorrected error
    action: repair
    advice: Drain the node, and have the module replaced.
    source: edac
  - id: edac-corrected
    in: kernel
    match: 'EDAC .*: (?<count>[0-9]+) CE .*? on (?<name>.+?)( \(|$)'
    part: dimm
    says: had a corrected error
    action: watch
    advice: No data was lost. If the count keeps growing, have the module replaced.
    repair_above: 100
    source: edac
  - id: edac-old-uncorrected
    in: kernel
    match: 'EDAC MC[0-9]+: UE '
    part: dimm
    says: had an uncorrected error
    action: repair
    advice: Drain the node, and have the module replaced.
    source: edac
  - id: edac-old-corrected
    in: kernel
    match: 'EDAC MC[0-9]+: CE '
    part: dimm
    says: had a corrected error
    action: watch
    advice: No data was lost. Watch whether the count grows.
    repair_above: 100
    source: edac
  - id: memory-failure
    in: kernel
    match: 'Memory failure: 0x[0-9a-f]+: |MCE:? Killing .* due to hardware memory corruption|Uncorrected hardware memory error'
    part: dimm
    says: had an uncorrected error, and the kernel gave up a page
    action: repair
    advice: Drain the node. EDAC or the BMC's event log names the module to replace.
    source: poison
  - id: machine-check-fatal
    in: kernel
    match: 'Kernel panic - not syncing: (?<why>Fatal (local )?machine check|Fatal hardware error)'
    says: panicked on a hardware error ($why)
    action: repair
    advice: Keep it out of service. The BMC's event log may name the processor or module.
    source: mce

  # The first digit of the status holds the bit for an uncorrected error. A bank names no module.
  - id: machine-check-uncorrected
    in: kernel
    match: 'CPU (?<name>[0-9]+): Machine Check[A-Za-z ]*: +[0-9a-f]+ Bank (?<bank>[0-9]+): [abef][0-9a-f]{15}'
    part: cpu
    says: reported an uncorrected machine check in bank $bank
    action: repair
    advice: Keep the node out of service. `rasdaemon` or the BMC's event log may name the processor or module.
    source: mce
  - id: machine-check-corrected
    in: kernel
    match: 'CPU (?<name>[0-9]+): Machine Check[A-Za-z ]*: +[0-9a-f]+ Bank (?<bank>[0-9]+): [0-9a-f]{16}'
    part: cpu
    says: reported a corrected machine check in bank $bank
    action: watch
    advice: No data was lost. Watch whether it comes back.
    repair_above: 100
    source: mce
  - id: firmware-uncorrected
    in: kernel
    match: '\[Hardware Error\]: +(event severity: (fatal|recoverable)|Uncorrected|Deferred error|System Fatal error)'
    says: reported an uncorrected hardware error
    action: repair
    advice: The following lines of the log, or the BMC's event log, name the part.
    source: ghes
  - id: firmware-corrected
    in: kernel
    match: '\[Hardware Error\]: +(event severity: corrected|Corrected error)'
    says: reported a corrected hardware error
    action: watch
    advice: No data was lost. Watch whether it comes back.
    repair_above: 100
    source: ghes
  - id: machine-check-logged
    in: kernel
    match: 'Machine check events logged'
    says: logged a machine check
    action: watch
    advice: This line alone tells nothing more. `ras-mc-ctl --errors` or `mcelog` has the details.
    source: mce
  - id: cpu-throttled
    in: kernel
    match: 'CPU[0-9]+: (Core|Package) temperature (is )?above threshold'
    part: cpu
    says: was slowed down for heat
    action: watch
    advice: Check the fans and the air flow if it goes on.
    counts_for: 1d
    source: thermal

  # File servers
  - id: nfs-silent
    in: kernel
    match: 'nfs: server (?<name>\S+) not responding'
    part: server
    says: does not answer NFS requests
    action: storage
    advice: >-
      Look at that server and the network to it. If many nodes name it, the fault is probably the server's.
    ends: [nfs-back]
    source: nfs
  - id: nfs-back
    in: kernel
    match: 'nfs: server (?<name>\S+) OK'
    part: server
    says: was silent for NFS, and answers again
    action: storage
    advice: Jobs have waited for it meanwhile. Look for the cause on that server.
    ends: [nfs-silent]
    counts_for: 10min
    source: nfs
  - id: lustre-lost
    in: kernel
    match: 'Lustre.*Connection to (?<target>\S+) \(at (?<name>[^) ]+)\) was lost'
    part: server
    says: has lost the connection for $target
    action: storage
    advice: >-
      Look at that server and the network to it. If many nodes name it, the fault is probably the server's.
    ends: [lustre-back]
    source: lustre
  - id: lustre-back
    in: kernel
    match: 'Lustre.*Connection restored to .*\(at (?<name>[^) ]+)\)'
    part: server
    says: had lost its Lustre connection, which is restored
    action: storage
    advice: Jobs have waited for it meanwhile. Look for the cause on that server.
    ends: [lustre-lost, lustre-failed, lnet-timeout]
    counts_for: 10min
    source: lustre
  - id: lustre-evicted
    in: kernel
    match: 'This client was evicted by (?<name>[^; ]+)'
    part: server
    says: has evicted this client, so some I/O has failed
    action: storage
    advice: Jobs that wrote there may have lost data. The server's log says why.
    counts_for: 1d
    source: lustre
  - id: lustre-failed
    in: kernel
    match: 'LustreError.*: (?<target>\S+?)(-[a-z]{3}-[0-9a-f]+)?: operation (?<operation>\S+) to node (?<name>\S+) failed: rc = (?<status>-(5|19|107|108|110))\b'
    part: server
    says: failed $operation for $target with error $status
    action: storage
    advice: >-
      Look at that server and the network to it. If many nodes name it, the fault is probably the server's.
    counts_for: 1h
    source: lustre
  - id: lnet-timeout
    in: kernel
    match: 'LNet.*Timed out (?:tx for|RDMA with) (?<name>[0-9a-f.:]+@[a-z0-9]+)'
    part: server
    says: does not answer on LNet
    action: storage
    advice: >-
      Look at that server and the network to it. If many nodes name it, the fault is probably the server's.
    counts_for: 1h
    source: lustre
  - id: lustre-timeout
    in: kernel
    match: 'Lustre.*Request sent has (failed due to network error|timed out).*?@(?<name>[0-9.]+@[a-z0-9]+):'
    part: server
    says: left a Lustre request unanswered
    action: storage
    advice: >-
      Look at that server and the network to it. If many nodes name it, the fault is probably the server's.
    counts_for: 1h
    source: lustre
  - id: lustre-bug
    in: kernel
    match: 'LustreError.*LBUG'
    says: has hit a bug in Lustre (LBUG)
    action: reset
    advice: Reboot the node.
    source: lustre
  - id: gpfs-expelled
    in: kernel
    match: 'Node \S+ \((?<who>[^)]+)\).* is being expelled|Expelling: \S+ \((?<other>[^)]+)\)'
    says: saw GPFS expel $who$other
    action: storage
    advice: Look at the network between that node and the cluster manager, and at its free memory.
    counts_for: 1d
    source: gpfs
  - id: gpfs-lost
    in: kernel
    match: 'Lost membership in cluster (?<name>[^ ]+?)\.?( |$)'
    part: server
    says: no longer counts this node as a member of GPFS
    action: storage
    advice: Its file systems were unmounted. The cluster manager's log says why.
    counts_for: 1d
    source: gpfs

  # Disks and PCI devices
  - id: disk-medium-error
    in: kernel
    match: 'critical (medium|target) error, dev (?<name>(sd|nvme)[a-z0-9]+)'
    part: disk
    says: cannot read or write some sectors
    action: repair
    advice: Have the disk replaced.
    source: block
  - id: disk-io-error
    in: kernel
    match: '(Buffer I/O error on dev(ice)?|I/O error, dev) (?<name>(sd|nvme|vd|xvd)[a-z0-9]+)'
    part: disk
    says: had an I/O error
    action: repair
    advice: Check the disk, its cable and its controller. SMART may pass all the same.
    source: block
  - id: nvme-dead
    in: kernel
    match: 'nvme (?<name>nvme[0-9]+): (controller is down|Removing after probe failure|Device not ready; aborting|Disabling device after reset failure)'
    part: disk
    says: has stopped answering
    action: repair
    advice: Power-cycle the node. If the drive stays away, have it replaced.
    source: nvme
  - id: nvme-timeout
    in: kernel
    match: 'nvme (?<name>nvme[0-9]+): I/O .*timeout, reset controller'
    part: disk
    says: timed out, and its controller was reset
    action: watch
    advice: Watch whether it comes back, and check its firmware.
    repair_above: 10
    source: nvme
  - id: file-system-error
    in: kernel
    match: 'EXT4-fs error \(device (?<name>[^)]+)\)|XFS \((?<xfs>[^)]+)\): .*([Cc]orruption|[Ss]hutting down|shut down)|Remounting filesystem read-only'
    part: mount
    says: has errors $xfs
    action: storage
    advice: Check its disk, then unmount it and repair it.
    source: ext4
  - id: pci-uncorrected
    in: kernel
    match: '(?<name>[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9]): (AER: )?PCIe Bus Error: severity=Uncorrect(ed|able) \(Fatal\)'
    part: device
    says: had a fatal bus error
    action: reset
    advice: Reboot the node. If it comes back, have the card seated again.
    source: aer
  - id: pci-error
    in: kernel
    match: '(?<name>[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-9]): (AER: )?PCIe Bus Error: severity=(?<severity>[A-Za-z]+)'
    part: device
    says: had a bus error ($severity)
    action: watch
    advice: If there are many, have the card seated again.
    repair_above: 1000
    source: aer
  - id: adapter-failed
    in: kernel
    match: 'mlx5_core (?<name>[0-9a-f:.]+):.*(device''s health compromised|Fatal error [0-9]+ detected)'
    part: device
    says: reports that its firmware has failed
    action: reset
    advice: Reboot the node.
    source: mlx

  # The kernel itself
  - id: panic
    in: kernel
    match: 'Kernel panic - not syncing: (?<why>.{1,120})'
    says: 'panicked: $why'
    action: reset
    advice: Keep the lines before the panic, which name its cause. A node that still hangs needs a power cycle.
    source: panic
  - id: lockup
    in: kernel
    match: '(?<what>soft lockup|hard LOCKUP|self-detected stall on CPU)'
    says: had a CPU stuck in the kernel ($what)
    action: reset
    advice: The trace in the log names the driver. Reboot the node.
    counts_for: 1h
    source: lockup
  - id: oops
    in: kernel
    match: 'BUG: (unable to handle|kernel NULL pointer)|kernel BUG at |general protection fault(, |: )'
    says: hit a bug in the kernel
    action: reset
    advice: The trace in the log names the driver. Reboot the node.
    source: panic
