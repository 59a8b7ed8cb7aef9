//! The kernel's logs and the NVMe drive were recorded on the lab's virtual machine. The GPUs and ports are written
//! here, after their makers' manuals.

use super::*;
use crate::cluster::damage::{self, fixture};

const QUERY: &str = "==============NVSMI LOG==============\n\nDriver Version       : 550.54.15\nAttached GPUs        : 1\n\
    GPU 00000000:3B:00.0\n    Product Name         : NVIDIA A100\n    Serial Number        : 132\n    ECC Mode\n\
    \x20       Pending          : Yes\n    ECC Errors\n        Volatile\n            DRAM Uncorrectable   : 0\n\
    \x20       Aggregate\n            DRAM Uncorrectable   : 7\n    Remapped Rows\n        Pending          : No\n\
    \x20       Remapping Failure Occurred  : No\n    Clocks Event Reasons\n        SW Power Cap     : Active\n\
    \x20       HW Thermal Slowdown  : Not Active\n    Processes            : None\n";
const CSV: &str = "pci.bus_id, serial, remapped_rows.failure, gpu_recovery_action, clocks_throttle_reasons.active\n\
    00000000:3B:00.0, 132, No, [N/A], 0x0000000000000005\n";
const TABLE: &str = "+------+\n| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15 |\n|======|\n\
    |   0  NVIDIA A100        On  |   00000000:3B:00.0 Off |      0 |\n| N/A   31C    P0   60W / 400W | 0MiB / 9MiB | 0% |\n+------+\n";
const PORTS: &str = "CA 'mlx5_0'\n\tCA type: MT4123\n\tPort 1:\n\t\tState: Active\n\t\tPhysical state: LinkUp\n\t\tRate: 200\n\
    \t\tLink layer: InfiniBand\n";
const EVENTS: &str = " 1a | 05/01/2026 | 10:00:00 | Power Supply #0x51 | Failure detected | Asserted\n";
const NHC: &str = "ERROR:  nhc:  Health check failed:  check_fs_mount:  /home not mounted\n\
    20260501 10:00:00 /usr/libexec/nhc/node-mark-offline n7 check_fs_mount:  /home not mounted\n";

fn verdicts(text: &str) -> (&'static str, Vec<String>) {
    let paste = read(text.as_bytes(), &Rules::default()).unwrap();
    assert!(paste.unread.is_empty() && paste.outputs.len() == 1, "{}", serde_json::json!(paste));
    (
        paste.outputs[0].kind,
        paste.findings.iter().map(|one| format!("{}: {}", one.action.unwrap(), one.summary)).collect(),
    )
}

#[track_caller]
fn assert_worst(text: &str, kind: &str, wanted: &str) {
    let mailed: String = text.lines().map(|line| format!("> {line}\r\n")).collect();
    let flat: String = text.lines().map(|line| format!("{}\n", line.trim())).collect();
    for text in [text, &format!("\u{feff}[root@n7 ~]# ls\n{mailed}"), &flat] {
        let (found_kind, found) = verdicts(text);
        assert_eq!(found_kind, kind);
        assert!(
            found.first().map_or(wanted.is_empty(), |worst| !wanted.is_empty() && worst.starts_with(wanted)),
            "{found:?}\n{text}"
        );
    }
}

#[test]
fn each_recorded_fault_gets_its_part_and_action() {
    for (name, kind, wanted) in [
        ("host-oom", "kernel-log", "job: The node ran out of memory, and the kernel killed tail (pid 701)"),
        ("job-oom", "kernel-log", "job: The node killed dd (pid 612) of job 2,"),
        ("nfs-stall", "kernel-log", "storage: Server 127.0.0.1 does not answer"),
        ("disk-error", "kernel-log", "repair: Disk sda had an I/O error"),
        ("corrected-machine-check", "kernel-log", "watch: CPU 0 reported a corrected machine check in bank 7"),
        ("fatal-machine-check", "kernel-log", "repair: CPU 0 reported an uncorrected machine check in bank 8"),
        ("panic", "kernel-log", "reset: The node panicked: sysrq triggered crash"),
        ("pci-error", "kernel-log", "watch: PCI device 0000:00:05.0 had a bus error"),
        ("nvme-healthy", "smartctl-json", ""),
        ("nvme-warning", "smartctl-json", "repair: Disk /dev/nvme0 (serial LAB0001) has the critical warning 0x09"),
        ("event-log", "ipmitool-sel", "repair: Memory module DIMM_A1 had an uncorrected error"),
    ] {
        assert_worst(&fixture(&format!("health/{name}.txt")), kind, wanted);
    }
    assert_eq!(verdicts(&fixture("health/job-oom.txt")).1.len(), 1);
}

#[test]
fn each_tools_fields_are_judged_under_their_headings() {
    for (text, kind, from, to, wanted) in [
        (QUERY, "nvidia-smi-q", "", "", ""),
        (
            QUERY,
            "nvidia-smi-q",
            "Uncorrectable   : 0",
            "Uncorrectable   : 2",
            "reset: GPU 00000000:3B:00.0 (serial 132) has had",
        ),
        (QUERY, "nvidia-smi-q", "Pending          : No", "Pending          : Yes", "reset"),
        (QUERY, "nvidia-smi-q", "Occurred  : No", "Occurred  : Yes", "repair"),
        (QUERY, "nvidia-smi-q", "Not Active", "Active", "watch"),
        (CSV, "nvidia-smi-csv", "", "", ""),
        (CSV, "nvidia-smi-csv", "No,", "Yes,", "repair: GPU 00000000:3B:00.0 (serial 132)"),
        (CSV, "nvidia-smi-csv", "[N/A]", "Node Reboot", "reset"),
        (CSV, "nvidia-smi-csv", "0005", "0044", "watch"),
        (TABLE, "nvidia-smi", "", "", ""),
        (TABLE, "nvidia-smi", "      0 |", "      3 |", "reset"),
        (TABLE, "nvidia-smi", "60W", "ERR!", "watch: GPU 00000000:3B:00.0"),
        (PORTS, "ibstat", "", "", ""),
        (PORTS, "ibstat", "Active", "Initializing", "repair: Port mlx5_0:1 has a link, but no subnet manager"),
        (EVENTS, "ipmitool-sel", "", "", "repair: BMC sensor Power Supply #0x51"),
        (
            EVENTS,
            "ipmitool-sel",
            "\n",
            "\n 1b | 05/01/2026 | 10:05:00 | Power Supply #0x51 | Failure detected | Deasserted\n",
            "",
        ),
        (NHC, "nhc", "", "", "storage: n7: The node failed check_fs_mount"),
    ] {
        assert_worst(&text.replacen(from, to, 1), kind, wanted);
    }
}

#[test]
fn a_kernel_line_means_the_same_after_any_prefix() {
    for (line, wanted) in [
        (
            "NVRM: Xid (PCI:0000:05:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.",
            "reset: GPU 0000:05:00 has fallen",
        ),
        ("NVRM: GPU 0000:18:00.0: GPU has fallen off the bus.", "reset: GPU 0000:18:00.0 has fallen"),
        ("NVRM: Xid (PCI:0000:01:00 GPU-I:05): 94, pid=7194, Contained: x", "job: GPU 0000:01:00"),
        ("NVRM: Xid (0000:03:00): 48, An uncorrectable double bit error", "reset"),
        ("NVRM: Xid (PCI:0018:01:00): 149, NETIR_LINK_EVT Nonfatal XC0", "watch"),
        ("NVRM: Xid (PCI:0018:01:00): 149, NETIR_LINK_EVT Fatal XC0", "reset"),
        ("NVRM: Xid (PCI:0000:01:00): 45, Ch 00000008", ""),
        ("EDAC MC0: 101 CE memory read error on CPU_0_DIMM_A1 (channel:0)", "repair: Memory module CPU_0_DIMM_A1"),
        (
            "Lustre: fs-OST0001-osc-ffff: Connection to fs-OST0001 (at 10.0.0.7@o2ib) was lost; x",
            "storage: Server 10.0.0.7@o2ib",
        ),
        (
            "LustreError: 167-0: fs-MDT0000-mdc-ffff: This client was evicted by fs-MDT0000; x",
            "storage: Server fs-MDT0000",
        ),
        ("mmfs: [E] Node 10.0.0.9 (n9) is being expelled due to expired lease.", "storage: The node saw GPFS expel n9"),
    ] {
        for prefix in
            ["", "[   12.345678] ", "<4>[   12.345678] ", "May  1 10:00:00 kernel: ", "[Fri May  1 10:00:00 2026] "]
        {
            assert_worst(&format!("{prefix}{line}\n"), "kernel-log", wanted);
        }
    }
}

#[test]
fn a_name_that_a_user_chooses_forges_no_fault() {
    let xid = "NVRM: Xid (PCI:0000:05:00): 79, x";
    for line in [
        format!("audit: type=1400 name=\"{xid}\""),
        format!("Memory cgroup stats for /user.slice/{xid}:"),
        "soft lockup[7]: segfault at 0".into(),
    ] {
        assert_worst(&format!("[    1.000000] {line}\n"), "kernel-log", "");
    }
    assert_worst("[    1.000000] Out of memory: Killed process 7 (soft lockup) x\n", "kernel-log", "job");
}

#[test]
fn hosts_that_name_one_server_are_one_finding() {
    let log =
        ["n1", "n2", "n3"].map(|host| format!("May  1 10:00:00 {host} kernel: nfs: server home not responding\n"));
    assert_eq!(verdicts(&log.concat()).1, ["storage: n[1-3]: Server home does not answer NFS requests"]);
}

#[test]
fn output_that_stops_halfway_gives_what_it_has_and_says_so() {
    let disk = fixture("health/nvme-warning.txt");
    let query = QUERY.replace("Pending          : No", "Pending          : Yes");
    for (text, stop) in
        [(&disk, "\"nvme_smart_health"), (&query, "Clocks"), (&PORTS.replace("Active", "Down"), "\t\tRate")]
    {
        let paste = read(&text.as_bytes()[..text.find(stop).unwrap()], &Rules::default()).unwrap();
        assert!(!paste.is_whole() && paste.action() >= Some(Action::Reset), "{}", serde_json::json!(paste));
    }
}

#[test]
fn damaged_output_never_panics() {
    let all = [QUERY, CSV, TABLE, PORTS, EVENTS, NHC].map(String::from).into_iter();
    let all = Vec::from_iter(all.chain(["health/nvme-warning.txt", "health/fatal-machine-check.txt"].map(fixture)));
    damage::never_panics(&all, |text| read(text.as_bytes(), &Rules::default()).is_ok());
}
