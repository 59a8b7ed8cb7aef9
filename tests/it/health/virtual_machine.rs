//! Faults of a real kernel and of emulated hardware.

use crate::support::*;

/// Stages the fault, and holds the verdict and the report to `wanted`. Then the incident is resolved.
pub async fn is_told(lab: &Lab, service: &Service, fault: &str, wanted: &str) {
    lab.run(&["stage", fault, "node01"]);
    let case = service.open(json!({"nodes": "node01"})).await;
    case.ended().await;
    assert_has(&case.read().await["diagnosis"], wanted);
    assert_has(case.report().await, wanted);
    case.post("/resolve", json!({"cause": fault})).await.expect(204);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_fault_gets_its_verdict_and_none_is_held_against_the_node_once_it_is_dealt_with() {
    let lab = Lab::virtual_machine();
    let service = Service::on(&lab, "read_timeout = '2min'").await;
    is_told(&lab, &service, "uncorrected-machine-check", "had an uncorrected error, and the kernel gave up a page")
        .await;
    is_told(&lab, &service, "job-oom", "killed tail (pid").await;
    let job = lab.sh("head", "squeue -h -t OOM,F -o %i");
    let told =
        service.signed_in(nodetriage::for_tests::Role::Viewer).await.look_up(&format!("why-ended?jobs={job}")).await;
    assert_has(&told, "was killed for using too much memory: it needed more than the 50 MB that it had asked for");
    assert_has(&told, "The cause lies with a limit.");
    is_told(&lab, &service, "nvme-warning", "Disk /dev/nvme0 (serial LAB0001) has the critical warning 0x04").await;
}
