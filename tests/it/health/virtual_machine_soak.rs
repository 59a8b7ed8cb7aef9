//! The faults that take minutes. Only `make soak` runs these.

use super::virtual_machine::is_told;
use crate::support::*;

#[tokio::test]
#[ignore = "part of make soak"]
async fn a_corrected_error_a_host_out_of_memory_and_a_silent_server() {
    let lab = Lab::virtual_machine();
    let service = Service::on(&lab, "read_timeout = '2min'").await;
    is_told(&lab, &service, "corrected-machine-check", "CPU 0 reported a corrected machine check in bank 7").await;
    is_told(&lab, &service, "host-oom", "ran out of memory, and the kernel killed tail").await;
    is_told(&lab, &service, "nfs-stall", "Server 127.0.0.1 does not answer NFS requests").await;
}

#[tokio::test]
#[ignore = "part of make soak"]
async fn a_dead_node_is_asked_through_its_bmc_and_its_panic_is_found_after_the_reboot() {
    let lab = Lab::virtual_machine();
    // A restored machine cannot store its panic.
    lab.run(&["mend", "panic", "node01"]);
    let bmc = r#"checks.ipmitool = 'ipmitool -I lanplus -C 3 -H "$1-bmc" -U admin -P lab'"#;
    let service = Service::on(&lab, &format!("read_timeout = '1min'\n{bmc}")).await;
    lab.run(&["stage", "panic", "node01"]);
    lab.run(&["stage", "bmc-event", "node01"]);
    let case = service.found("not-responding").await;
    case.step("decide", "waiting").await;
    assert_has(&case.read().await["diagnosis"], "had an uncorrected error, says the BMC");
    lab.run(&["mend", "bmc-event", "node01"]);
    lab.run(&["reboot", "node01"]);
    case.abandon().await.expect(204);
    case.start("inspect-node", json!({})).await;
    case.ended().await;
    assert_has(&case.read().await["diagnosis"], "The node panicked: sysrq triggered crash, earlier");
    assert_has(case.report().await, "panicked: sysrq triggered crash");
}
