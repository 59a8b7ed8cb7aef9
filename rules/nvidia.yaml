# NVIDIA GPUs: Xid messages in the kernel's log, then nvidia-smi. docs/health.md describes the format.
format: 1
sources:
  xid: https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html
  flags: https://docs.nvidia.com/deploy/a100-gpu-mem-error-mgmt/error-recovery-and-response-flags.html
  rma: https://docs.nvidia.com/deploy/a100-gpu-mem-error-mgmt/rma-policy-thresholds-for-row-remapping.html
  pages: https://docs.nvidia.com/deploy/dynamic-page-retirement/visibility.html
  smi: https://docs.nvidia.com/deploy/nvidia-smi/index.html
  nvswitch: https://docs.nvidia.com/datacenter/tesla/fabric-manager-user-guide/index.html
rules:

  # Xid messages
  - id: gpu-serial
    in: kernel
    match: 'NVRM: GPU at PCI:(?<name>[0-9A-Fa-f:]+): GPU-'
    followed_by: 'GPU Board Serial Number: (?<serial>[0-9]+)'
    part: gpu
    action: none
    source: xid
  - id: xid-off-the-bus
    in: kernel
    match: 'NVRM: (Xid \((PCI:)?|GPU (at )?)(?<name>[0-9A-Fa-f]{4}:[0-9A-Fa-f:.]+[0-9])([^)]*\): 79\b|.*has fallen off the bus)'
    part: gpu
    says: has fallen off the bus (Xid 79)
    action: reset
    advice: Reboot the node. If it comes back, have the GPU's seat, power and cooling checked.
    source: xid
  - id: off-the-bus-at-start
    in: kernel
    match: 'NVRM: The NVIDIA GPU (?<name>[0-9A-Fa-f:.]+)'
    followed_by: 'fallen off the bus'
    part: gpu
    says: has fallen off the bus (as Xid 79)
    action: reset
    advice: Reboot the node. If it comes back, have the GPU's seat, power and cooling checked.
    source: xid
  - id: xid-no-recovery
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>154)\b.* to 0x0 \(None\)'
    part: gpu
    action: none
    ends: [xid-asks-for-reset]
    source: xid
  - id: xid-asks-for-reboot
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>154)\b.* to 0x[0-9a-f]+ \((?<asked>[^)]*Reboot[^)]*)\)'
    part: gpu
    says: is marked "$asked" by its driver (Xid 154)
    action: reset
    advice: Let its jobs end, then reboot the node.
    source: xid
  - id: xid-asks-for-reset
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>154)\b.* to 0x[0-9a-f]+ \((?<asked>[^)]*)\)'
    part: gpu
    says: is marked "$asked" by its driver (Xid 154)
    action: reset
    advice: Let its jobs end, then reset the GPU or reboot the node.
    gpu_reset: true
    source: xid
  - id: xid-double-bit
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>48|171|172)\b'
    part: gpu
    says: had an uncorrectable memory error (Xid $xid)
    action: reset
    advice: Let its jobs end, then reset the GPU or reboot the node.
    gpu_reset: true
    source: xid
  - id: xid-uncontained
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>95|140)\b'
    part: gpu
    says: had a memory error that it could not contain (Xid $xid)
    action: reset
    advice: Let its jobs end, then reset the GPU or reboot the node.
    gpu_reset: true
    source: xid
  - id: xid-remap-failed
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>64)\b'
    part: gpu
    says: could not remap or retire faulty memory (Xid 64)
    action: reset
    advice: >-
      Reset the GPU or reboot the node. If `nvidia-smi -q` then shows a remapping failure, open a case with the
      vendor.
    gpu_reset: true
    source: xid
  - id: xid-firmware
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>119|120)\b'
    part: gpu
    says: has firmware that stopped answering (Xid $xid)
    action: reset
    advice: Reset the GPU or reboot the node. The processes that the lines name are victims, not causes.
    gpu_reset: true
    source: xid
  - id: xid-halted
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>62)\b'
    part: gpu
    says: has a micro-controller that halted (Xid 62)
    action: reset
    advice: Let its jobs end, then reset the GPU or reboot the node.
    gpu_reset: true
    source: xid
  - id: xid-nvlink-nonfatal
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>14[4-9]|150)\b.*Nonfatal'
    part: gpu
    says: had an NVLink error that was not fatal (Xid $xid)
    action: watch
    advice: Watch whether it comes back.
    source: xid
  - id: xid-nvlink
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>74|14[4-9]|150|155)\b'
    part: gpu
    says: had an NVLink error (Xid $xid)
    action: reset
    advice: Let its jobs end, then reboot the node, which resets both ends of the link.
    source: xid
  - id: xid-reset
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>46|109|110|136|143|156|158)\b'
    part: gpu
    says: had an error that needs a reset (Xid $xid)
    action: reset
    advice: Let its jobs end, then reset the GPU or reboot the node.
    gpu_reset: true
    source: xid
  - id: xid-power
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>54)\b'
    part: gpu
    says: has no auxiliary power (Xid 54)
    action: repair
    advice: Have its power cables checked.
    source: xid
  - id: xid-contained
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>94)\b'
    part: gpu
    says: had a memory error that stopped one application (Xid 94)
    action: job
    advice: Run the job again. Reset the GPU when that is convenient.
    counts_for: 1d
    source: xid
  - id: xid-application
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>8|11|13|25|31|32|39|40|41|60|6[89]|7[0-25-7]|80|8[2-689]|9[6-9]|10[0-5]|12[6-9]|13[0-59])\b'
    part: gpu
    says: caught a fault of an application (Xid $xid)
    action: job
    advice: Run the job again, or debug it. Suspect the GPU only if different programs fail on it alone.
    counts_for: 1d
    source: xid
  - id: xid-remapped
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>63)\b'
    part: gpu
    says: has marked faulty memory, which its next reset replaces (Xid 63)
    action: watch
    advice: Reset the GPU when that is convenient.
    source: xid
  - id: xid-many-corrected
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>92)\b'
    part: gpu
    says: corrects memory errors at a high rate (Xid 92)
    action: watch
    advice: Watch its remapped rows.
    source: xid
  - id: xid-stopped-application
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>43)\b'
    part: gpu
    says: stopped an application after its fault (Xid 43)
    action: job
    advice: The GPU is sound. Run the job again, or debug it.
    counts_for: 1d
    source: xid
  - id: xid-harmless
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>37|38|44|45|66|67|93|106|107|121|137|141|15[237]|16[01])\b'
    part: gpu
    says: logged Xid $xid, which needs nothing
    action: none
    source: xid
  - id: xid-other
    in: kernel
    match: 'NVRM: Xid \((PCI:)?(?<name>[0-9A-Fa-f:.]+)[^)]*\): (?<xid>[0-9]+)\b'
    part: gpu
    says: logged Xid $xid
    action: watch
    advice: No rule knows this Xid. Look it up in NVIDIA's catalogue.
    source: xid
  - id: nvswitch-fatal
    in: kernel
    match: 'SXid \(PCI:(?<name>[0-9A-Fa-f:.]+)\): (?<sxid>[0-9]+), Fatal'
    part: device
    says: is an NVSwitch, and had a fatal error (SXid $sxid)
    action: reset
    advice: Let its jobs end, then reboot the node.
    source: nvswitch
  - id: gpu-did-not-start
    in: kernel
    match: 'NVRM: GPU (?<name>[0-9A-Fa-f:.]+[0-9]): RmInitAdapter failed'
    part: gpu
    says: could not be started by its driver
    action: reset
    advice: Power-cycle the node. If it comes back, open a case with the vendor.
    source: smi
  - id: driver-mismatch-logged
    in: kernel
    match: 'NVRM: API mismatch'
    says: has an NVIDIA library that differs from the loaded driver
    action: reset
    advice: If the driver was upgraded, reboot the node. A container with libraries of its own logs this too.
    counts_for: 10min
    source: smi

  # nvidia-smi. A line of -q is `heading: name: value`, and a field of --query-gpu is `name: value`.
  - id: driver-mismatch
    in: gpu
    match: 'Driver/library version mismatch'
    followed_by: 'NVML library version: (?<version>\S+)'
    says: has the NVIDIA library $version, which differs from the loaded driver
    action: reset
    advice: The driver was upgraded, and no hardware is at fault. Reboot the node.
    source: smi
  - id: driver-mismatch-of-any-version
    in: gpu
    match: 'Driver/library version mismatch'
    says: has an NVIDIA library that differs from the loaded driver
    action: reset
    advice: The driver was upgraded, and no hardware is at fault. Reboot the node.
    source: smi
  - id: gpu-lost
    in: gpu
    match: 'Unable to determine the device handle for (GPU|gpu) ?([0-9]+: )?(?<name>[0-9A-Fa-f]+:[0-9A-Fa-f:.]+[0-9])?|GPU is lost'
    part: gpu
    says: cannot be reached by its driver
    action: reset
    advice: Reboot the node. If it comes back, have the GPU's seat, power and cooling checked.
    source: smi
  - id: no-driver
    in: gpu
    match: 'couldn.{1,3}t communicate with the NVIDIA driver|Failed to initialize NVML: Driver Not Loaded'
    says: has no NVIDIA driver loaded
    action: repair
    advice: After a kernel update, the module may not have been built. Install it, and load it or reboot.
    source: smi
  - id: no-gpu
    in: gpu
    match: '^No devices were found|Failed to initialize NVML: Unknown Error'
    says: has an NVIDIA driver that reaches no GPU
    action: reset
    advice: The kernel's log says why. Reboot the node.
    source: smi
  - id: smi-hangs
    in: gpu
    match: '^nvidia-smi hangs'
    says: has an NVIDIA driver that does not answer
    action: reset
    advice: Reboot the node. A process that waits for the driver cannot be killed.
    source: nodetriage
  - id: remap-failed
    in: gpu
    match: '(?i)(Remapping Failure Occurred|remapped_rows\.failure): (Yes|[1-9])'
    part: gpu
    says: could not remap a faulty row of its memory
    action: repair
    advice: Keep the node out of service, and open a case with the vendor.
    source: rma
  - id: sram-threshold
    in: gpu
    match: '(?i)(SRAM Threshold Exceeded|sram\.thresholdExceeded): (Yes|[1-9])'
    part: gpu
    says: has had too many uncorrectable SRAM errors
    action: repair
    advice: Keep the node out of service, and open a case with the vendor.
    source: rma
  - id: asks-for-reboot
    in: gpu
    match: '(?i)(GPU Recovery Action|gpu_recovery_action): (?<asked>.*Reboot.*)'
    part: gpu
    says: is marked "$asked" by its driver
    action: reset
    advice: Let its jobs end, then reboot the node.
    source: flags
  - id: asks-for-reset
    in: gpu
    match: '(?i)(GPU Recovery Action|gpu_recovery_action): .*(Reset|Drain)|(Reset Required|reset_required|Drain and Reset Recommended|drain_and_reset_recommended): Yes|GPU requires reset'
    part: gpu
    says: is marked for a reset by its driver
    action: reset
    advice: Let its jobs end, then reset the GPU or reboot the node.
    gpu_reset: true
    source: flags
  - id: remap-pending
    in: gpu
    match: '(?i)(Remapped Rows: Pending|remapped_rows\.pending): (Yes|[1-9])'
    part: gpu
    says: has faulty rows of memory that its next reset replaces
    action: reset
    advice: Let its jobs end, then reset the GPU or reboot the node.
    gpu_reset: true
    source: flags
  - id: retirement-pending
    in: gpu
    match: '(?i)(Retired Pages: Pending[A-Za-z ]*|Pending Page Blacklist|retired_pages\.pending): Yes'
    part: gpu
    says: has faulty pages of memory that its next reset retires
    action: reset
    advice: Let its jobs end, then reset the GPU or reboot the node.
    gpu_reset: true
    source: pages
  - id: uncorrected-since-reset
    in: gpu
    match: '(?i)^(Volatile[A-Za-z .:]*(Uncorr|Double Bit: Total)[A-Za-z .-]*|ecc\.errors\.uncorrected\.volatile\.[a-z_.]+): [1-9]'
    part: gpu
    says: has had uncorrectable memory errors since its last reset
    action: reset
    advice: Let its jobs end, then reset the GPU or reboot the node.
    gpu_reset: true
    source: flags
  - id: power-brake
    in: gpu
    match: '(?i)(HW Power Brake Slowdown|hw_power_brake_slowdown): Active'
    part: gpu
    says: is slowed down by the power brake
    action: watch
    advice: Check the node's power supplies.
    source: smi
  - id: too-hot
    in: gpu
    match: '(?i)([HS]W Thermal Slowdown|[hs]w_thermal_slowdown): Active'
    part: gpu
    says: is slowed down for heat
    action: watch
    advice: Check the fans and the air flow.
    source: smi

  # In the mask, 0x8 is the hardware's slowdown, 0x20 and 0x40 are heat, and 0x80 is the power brake.
  - id: slowed-down
    in: gpu
    match: '(?i)(HW Slowdown|hw_slowdown): Active|_reasons\.active: 0x[0-9a-f]*([89a-f]|[2-9a-f][0-9a-f])$'
    part: gpu
    says: is slowed down for heat or power
    action: watch
    advice: Check the fans and the power supplies.
    source: smi
  - id: uncorrected-in-its-life
    in: gpu
    match: '(?i)(Remapped Rows: Uncorrectable Error|remapped_rows\.uncorrectable|Retired Pages: Double Bit ECC|retired_pages\.(dbe|double_bit\.count)): (?<rows>[1-9][0-9]*)'
    part: gpu
    says: has given up $rows rows or pages of its memory after uncorrectable errors
    action: watch
    advice: It is sound once they are replaced. Watch whether the number grows.
    source: rma
  - id: inforom
    in: gpu
    match: 'infoROM is corrupted( at gpu (?<name>[0-9A-Fa-f:.]+[0-9]))?'
    part: gpu
    says: has a corrupt infoROM
    action: watch
    advice: Reboot the node. If it stays, open a case with the vendor.
    source: smi
  - id: unreadable-value
    in: gpu
    match: 'ERR!|: \[?Unknown Error'
    part: gpu
    says: has a value that cannot be read (ERR!)
    action: watch
    advice: Look at its recovery action in `nvidia-smi -q`, and at the kernel's log.
    source: smi
