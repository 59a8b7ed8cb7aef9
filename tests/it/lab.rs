//! The lab itself must be unable to harm the machine.

use std::fs;

use crate::support::*;

#[test]
#[ignore = "needs the lab"]
fn a_host_reboots_alone_cannot_reach_the_machine_and_leaves_nothing() {
    let lab = Lab::without_scheduler();
    let boot_id = "cat /proc/sys/kernel/random/boot_id";
    let (before, neighbour) = (lab.sh("node01", boot_id), lab.sh("node02", boot_id));
    lab.run(&["reboot", "node01"]);
    assert_ne!(lab.sh("node01", boot_id), before);
    assert_eq!(lab.sh("node02", boot_id), neighbour);

    let capabilities = u64::from_str_radix(&lab.sh("node01", "sed -n 's/^CapBnd:.//p' /proc/self/status"), 16).unwrap();
    let (module, admin, boot, time) = (16, 21, 22, 25);
    assert!([module, admin, boot, time].iter().all(|bit| capabilities >> bit & 1 == 0));
    assert_eq!(
        lab.sh("node01", "for path in /proc/sys /sys; do findmnt -no OPTIONS $path | cut -c1-3; done"),
        "ro,\nro,"
    );
    assert_eq!(lab.sh("node01", "ip route show default"), "");

    lab.run(&["stage", "hung-mount", "node01"]);
    let folder = lab.run(&["dir"]);
    let is_ours = |process: &fs::DirEntry| {
        fs::read_to_string(process.path().join("cmdline")).is_ok_and(|line| line.contains(&folder))
    };
    let processes = || fs::read_dir("/proc").unwrap().flatten().filter(is_ours).count();
    assert!(processes() > 0);
    assert!(!fs::read_to_string("/proc/mounts").unwrap().contains(&format!("{}/", lab.name)));
    assert!(!fs::read_to_string("/proc/net/dev").unwrap().contains("to-node01"));
    lab.run(&["down"]);
    assert!(processes() == 0 && !fs::exists(&folder).unwrap());
}
