//! Ended jobs on Slurm, as a look-up and as an incident.

use nodetriage::for_tests::Role;

use crate::support::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn each_end_has_its_cause_and_only_operators_see_the_output() {
    let lab = Lab::slurm();
    lab.run(&["stage", "black-hole", "node01"]);
    let failed =
        lab.as_user("cms001", "sbatch --parsable --wait -w node01 -e job-%j.err /usr/local/bin/needs-node || true");
    let lost = lab.run(&["submit", "node03", "bio003"]);
    let service = Service::on(&lab, "").await;
    let (viewer, operator) = (service.signed_in(Role::Viewer).await, service.signed_in(Role::Operator).await);

    let cause = "failed (FAILED, exit status 127), and its stderr says that a shared library is missing. The cause lies with the job.";
    let question = format!("why-ended?jobs={failed}");
    assert_has(operator.look_up(&question).await, "libCore.so.6");
    let case = service.open(json!({"jobs": failed})).await;
    case.ended().await;
    assert_has(&case.read().await["diagnosis"], cause);
    assert_has(operator.get(&case.page()).await.text(), &format!("Its stderr is /home/cms001/job-{failed}.err"));
    let api = service.api(Role::Viewer).get(&format!("/api/v1{}", case.page())).await.text();
    for seen in [viewer.look_up(&question).await, viewer.get(&case.page()).await.text(), api, case.report().await] {
        assert!(seen.contains(cause) && !seen.contains("libCore"), "{seen}");
    }

    lab.run(&["stage", "host-down", "node03"]);
    lab.wait_for("head", &format!("squeue -h -j {lost} -o %T"), "PENDING").await;
    let page = operator.look_up(&format!("why-ended?jobs={lost}")).await;
    assert_has(
        &page,
        "is PENDING again. Its first attempt was lost when its node failed (NODE_FAIL). The cause lies with the node (node03).",
    );
}
