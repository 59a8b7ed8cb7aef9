# Disks, ports, memory counters, the BMC, and parts that are gone. docs/health.md describes the format.
format: 1
sources:
  smart: https://www.smartmontools.org/wiki/FAQ
  wear: https://github.com/smartmontools/smartmontools/issues/537
  ib: https://github.com/torvalds/linux/blob/master/Documentation/ABI/stable/sysfs-class-infiniband
  edac: https://github.com/torvalds/linux/blob/master/Documentation/ABI/testing/sysfs-devices-edac
  sel: https://github.com/ipmitool/ipmitool/blob/master/include/ipmitool/ipmi_sel.h
rules:

  # smartctl. A line is `key: value`, or for an ATA attribute `attribute ID NAME: RAW, when_failed: WHEN`.
  - id: nvme-worn
    in: disk
    match: '^critical_warning: 0x04, percentage_used: (?<used>[0-9]{3}), media_errors: 0$'
    part: disk
    says: has used $used% of its rated life, and has no errors
    action: watch
    advice: It may work for long yet. Plan to replace it.
    source: wear
  - id: nvme-hot
    in: disk
    match: '^critical_warning: 0x02,'
    part: disk
    says: is outside its range of temperature
    action: watch
    advice: Check the air flow.
    source: smart
  - id: nvme-warning
    in: disk
    match: '^critical_warning: (?<bits>0x(0[1-9a-f]|[1-9a-f].)),'
    part: disk
    says: has the critical warning $bits
    action: repair
    advice: Have the disk replaced.
    source: smart
  - id: smart-failed
    in: disk
    match: '^smart_status\.passed: false'
    part: disk
    says: fails its own check
    action: repair
    advice: Have the disk replaced.
    source: smart
  - id: attribute-failing
    in: disk
    match: '^attribute [0-9]+ (?<attribute>\S+): (?<raw>[0-9]+), when_failed: now'
    part: disk
    says: is past its limit for $attribute, at $raw
    action: repair
    advice: Have the disk replaced.
    source: smart
  - id: sectors-unreadable
    in: disk
    match: '^attribute (187|197|198) (?<attribute>\S+): (?<count>[1-9][0-9]*)'
    part: disk
    says: has failed to read a sector, as $attribute counts
    action: watch
    advice: Run a long self-test, and watch whether the number grows.
    repair_above: 10
    source: smart
  - id: sectors-replaced
    in: disk
    match: '^(attribute 5 \S+|scsi_grown_defect_list): (?<count>[1-9][0-9]*)'
    part: disk
    says: has replaced a bad sector
    action: watch
    advice: Watch whether the number grows.
    repair_above: 100
    source: smart
  - id: media-errors
    in: disk
    match: '^(media_errors|[a-z]+\.total_uncorrected_errors): (?<count>[1-9][0-9]*)'
    part: disk
    says: had an uncorrected media error
    action: watch
    advice: Watch whether the number grows.
    repair_above: 10
    source: smart
  - id: self-test-failed
    in: disk
    match: '^self_test\.passed: false'
    part: disk
    says: has failed its last self-test
    action: repair
    advice: Have the disk replaced.
    source: smart
  - id: nearly-worn
    in: disk
    match: '^percentage_used: (?<used>9[0-9]|[0-9]{3})'
    part: disk
    says: has used $used% of its rated life
    action: watch
    advice: Plan to replace it.
    source: wear

  # InfiniBand ports. On a live node, a line ends in what the port's peers have.
  - id: port-unused
    in: port
    match: '; unused$'
    part: port
    action: none
    source: nodetriage
  - id: port-not-compared
    in: port
    match: '; nothing to compare with$'
    part: port
    says: is down, and may be unused
    action: watch
    advice: No peer could be asked whether it is cabled.
    source: nodetriage
  - id: port-slow
    in: port
    match: 'Rate: (?<rate>[0-9]+); its peers have (?<usual>[0-9]+)'
    part: port
    says: runs at $rate Gb/s, and on its peers at $usual
    action: repair
    advice: Have its cable and its port on the switch checked.
    source: nodetriage
  - id: port-without-manager
    in: port
    match: '(?i)^State: (?<state>Init|Armed)[a-z]*, Physical state: LinkUp'
    part: port
    says: has a link, but no subnet manager has set it up ($state)
    action: repair
    advice: Check that a subnet manager runs on this fabric.
    source: ib
  - id: port-disabled
    in: port
    match: '(?i)^State: Down, Physical state: Disabled'
    part: port
    says: is Down and Disabled
    action: repair
    advice: >-
      Find out whether it was switched off on purpose. If not, have its cable and its port on the switch checked.
    source: ib
  - id: port-down
    in: port
    match: '(?i)^State: Down(, Physical state: (?<physical>[A-Za-z]+))?'
    part: port
    says: is Down, with no link ($physical)
    action: repair
    advice: Have its cable and its port on the switch checked.
    source: ib
  - id: port-flaps
    in: port
    match: '^link_downed grew by (?<count>[0-9]+)'
    part: port
    says: lost its link within a day
    action: watch
    advice: Watch whether it goes on.
    repair_above: 5
    source: ib
  - id: port-errors
    in: port
    match: '^(?<counter>[a-z_]+) grew by (?<count>[0-9]+)'
    part: port
    says: counted $counter within a day
    action: watch
    advice: Watch whether it goes on.
    repair_above: 1000
    source: ib

  # The counters of EDAC
  - id: dimm-uncorrected
    in: dimm
    match: '^ue_count grew by (?<count>[0-9]+)'
    part: dimm
    says: counted an uncorrected error
    action: repair
    advice: Drain the node, and have the module replaced.
    source: edac
  - id: dimm-corrected
    in: dimm
    match: '^ce_count grew by (?<count>[0-9]+)'
    part: dimm
    says: counted a corrected error within a day
    action: watch
    advice: No data was lost. If the count keeps growing, have the module replaced.
    repair_above: 100
    source: edac

  # The BMC's event log. Some boards give a module the wrong label.
  - id: bmc-over
    in: bmc
    match: '^[^|]*\|[^|]*\|[^|]*\| *(?<name>[^|]*?) *\| *.*\| *Deasserted'
    part: sensor
    action: none
    ends: [bmc-power, bmc-failed, bmc-critical, bmc-warning]
    source: sel
  - id: bmc-memory-uncorrected
    in: bmc
    match: '\| *Memory[^|]*\| *(Uncorrectable ECC|Memory Device Disabled)[^|(]*\((?<name>[^)]+)\)'
    part: dimm
    says: had an uncorrected error, says the BMC
    action: repair
    advice: Drain the node, and have the module replaced. Check its label on the BMC's own pages.
    source: sel
  - id: bmc-memory-uncorrected-by-sensor
    in: bmc
    match: '\| *Memory *(?<name>[^|]*?) *\| *(Uncorrectable ECC|Memory Device Disabled)'
    part: dimm
    says: had an uncorrected error, says the BMC
    action: repair
    advice: Drain the node, and have the module replaced. Check its label on the BMC's own pages.
    source: sel
  - id: bmc-memory-limit
    in: bmc
    match: '\| *Memory *(?<name>[^|]*?) *\| *Correctable ECC logging limit|Correctable memory error logging disabled'
    part: dimm
    says: had more corrected errors than the BMC will log
    action: repair
    advice: Have the module replaced.
    source: sel
  - id: bmc-memory-corrected
    in: bmc
    match: '\| *Memory[^|]*\| *Correctable ECC[^|(]*\((?<name>[^)]+)\)'
    part: dimm
    says: had a corrected error, says the BMC (Correctable ECC)
    action: watch
    advice: No data was lost. If it comes back often, have the module replaced.
    repair_above: 20
    source: sel
  - id: bmc-memory-corrected-by-sensor
    in: bmc
    match: '\| *Memory *(?<name>[^|]*?) *\| *Correctable ECC'
    part: dimm
    says: had a corrected error, says the BMC (Correctable ECC)
    action: watch
    advice: No data was lost. If it comes back often, have the module replaced.
    repair_above: 20
    source: sel
  - id: bmc-power
    in: bmc
    match: '^[^|]*\|[^|]*\|[^|]*\| *(?<name>Power[^|]*?) *\| *(?<event>[^|]*(Failure detected|Predictive failure|AC lost|Redundancy Lost)[^|]*?) *(\||$)'
    part: sensor
    says: reports "$event"
    action: repair
    advice: Have the power supply and its feed checked.
    source: sel
  - id: bmc-failed
    in: bmc
    match: '^[^|]*\|[^|]*\|[^|]*\| *(?<name>[^|]*?) *\| *(?<event>[^|]*((?i)IERR|Thermal Trip|Bus Fatal Error|Bus Uncorrectable|PCI [SP]ERR|Uncorrectable|Drive Fault|Predictive Failure|Failure detected|Non-recoverable)[^|]*?) *(\||$)'
    part: sensor
    says: reports "$event"
    action: repair
    advice: Keep the node out of service, and have that part checked.
    source: sel
  - id: bmc-critical
    in: bmc
    match: '^[^|]*\|[^|]*\|[^|]*\| *(?<name>[^|]*?) *\| *(?<event>(Upper|Lower) Critical[^|]*?) *(\||$)'
    part: sensor
    says: reports "$event"
    action: repair
    advice: Have that fan, supply or cooling checked.
    source: sel
  - id: bmc-warning
    in: bmc
    match: '^[^|]*\|[^|]*\|[^|]*\| *(?<name>[^|]*?) *\| *(?<event>[^|]*((?i)Non-critical|Throttled|Correctable|Log full|Timer expired|Hard reset|critical stop)[^|]*?) *(\||$)'
    part: sensor
    says: reports "$event"
    action: watch
    advice: Watch whether it comes back.
    source: sel
  - id: power-off
    in: bmc
    match: '^Chassis Power is off'
    says: is switched off, says its BMC
    action: repair
    advice: Find out why before you switch it on. A power cycle does nothing while it is off.
    source: nodetriage

  # What a node once had
  - id: gpu-missing
    in: missing
    match: '^gpu '
    part: gpu
    says: was there before, and is missing now
    action: reset
    advice: Check that the driver is loaded, and reboot the node. If it stays away, have it checked.
    source: nodetriage
  - id: port-missing
    in: missing
    match: '^port .*: had (?<had>[0-9]+), has 0'
    part: port
    says: was up before at $had Gb/s, and is not now
    action: repair
    advice: Have its cable and its port on the switch checked.
    source: nodetriage
  - id: port-slower
    in: missing
    match: '^port .*: had (?<had>[0-9]+), has (?<has>[0-9]+)'
    part: port
    says: runs at $has Gb/s, and had $had
    action: repair
    advice: Have its cable and its port on the switch checked.
    source: nodetriage
  - id: mount-missing
    in: missing
    match: '^mount '
    part: mount
    says: was mounted before, and is not now
    action: watch
    advice: Mount it, unless it was taken away on purpose.
    source: nodetriage
  - id: fewer
    in: missing
    match: '^node (?<what>.+): had (?<had>[0-9]+), has (?<has>[0-9]+)'
    says: is down from $had $what to $has
    action: repair
    advice: Unless that was meant, have the hardware and the firmware's settings checked.
    source: nodetriage
