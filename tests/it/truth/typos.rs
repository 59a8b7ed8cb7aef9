//! A typo is refused on the form and opens nothing.

use nodetriage::for_tests::Role;

use crate::support::*;

const OPENED: &str = "SELECT (SELECT count(*) FROM incidents WHERE signature IS NULL) + (SELECT count(*) FROM locks)
    + (SELECT count(*) FROM runs WHERE NOT background)";

type Fields<'a> = &'a [(&'a str, &'a str)];

/// The first field is the wrong one.
async fn refused(operator: &Client, path: &str, fields: Fields<'_>, cause: &str) {
    let reply = operator.form(path, fields).await;
    assert_eq!(reply.status, 422, "{path} {fields:?}");
    let page = reply.text();
    assert_has(page.split_once("role=\"alert\"").unwrap().1.split_once("</p>").unwrap().0, cause);
    assert_has(&page, &format!("name=\"{}\" value=\"{}\"", fields[0].0, fields[0].1));
}

async fn refuses_tasks(service: &Service, cases: &[(&str, Fields<'_>, &str)]) {
    let operator = service.signed_in(Role::Operator).await;
    for (path, fields, cause) in cases {
        refused(&operator, &format!("/clusters/lab/{path}"), fields, cause).await;
    }
    assert_eq!(service.count(OPENED).await, 0);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn slurm_s_forms_refuse_what_it_does_not_have() {
    let lab = Lab::slurm();
    let running = lab.run(&["submit", "node01", "cms001", "--time=60"]);
    let ended = lab.sh("head", "sbatch --parsable -D / -o /dev/null --wrap='exit 3'");
    lab.wait_for("head", &format!("squeue -h -t all -j {ended} -o %T"), "FAILED").await;
    let service = Service::on(&lab, "read_timeout = '90s'").await;
    let (both, group) = (format!("{running}, 999"), lab.sh("head", "id -gn cms001"));
    refuses_tasks(
        &service,
        &[
            ("runbooks/end-jobs", &[("jobs", &both), ("how", "cancel")], "queue has no job 999."),
            ("runbooks/end-jobs", &[("jobs", &ended), ("how", "cancel")], "It may have ended."),
            ("runbooks/inspect-job", &[("jobs", "999")], "no job 999, and no record of its end"),
            ("runbooks/drain", &[("nodes", "node91"), ("reason", "fan")], "no node named node91"),
            ("tasks/time-limit", &[("jobs", "999"), ("limit", "48h")], "queue has no job 999."),
            ("tasks/time-limit", &[("limit", "30 min"), ("jobs", &running)], "is less than its limit"),
            ("tasks/release-reservation", &[("name", "corse")], "No reservation is named corse."),
            ("tasks/reserve", &[("group", "nosuch"), ("nodes", "node01"), ("reason", "a")], "no group named nosuch"),
            (
                "tasks/reserve",
                &[("end", "2020-01-01"), ("group", &group), ("nodes", "node01"), ("reason", "a")],
                "would end before it starts",
            ),
        ],
    )
    .await;
    let operator = service.signed_in(Role::Operator).await;
    refused(
        &operator,
        "/incidents/new",
        &[("jobs", "999"), ("cluster", "lab")],
        "no job 999, and no record of its end",
    )
    .await;
    assert_eq!(service.count(OPENED).await, 0);

    // A job that has left is worth an incident, also once Slurm has forgotten it.
    let opened = operator.form("/incidents/new", &[("cluster", "lab"), ("jobs", &ended)]).await.expect(303);
    operator
        .form("/incidents/new", &[("cluster", "lab"), ("jobs", "998"), ("jobs_have_left", "yes")])
        .await
        .expect(303);
    let within = format!("{}/runbooks/end-jobs", opened.header("location"));
    refused(&operator, &within, &[("jobs", "999"), ("how", "cancel")], "queue has no job 999.").await;
    operator.form(&within, &[("jobs", &format!("{ended}, {running}")), ("how", "cancel")]).await.expect(303);
    operator.form("/clusters/lab/tasks/time-limit", &[("jobs", &running), ("limit", "48h")]).await.expect(303);
    assert_eq!(lab.job_state(&running), "RUNNING");

    let by_api = service.task("release-reservation", json!({"name": "corse"})).await;
    assert_has(by_api.step("release", "failed").await, "No reservation is named corse.");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_cluster_that_fails_garbles_or_hangs_is_no_typo() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "").await;
    let operator = service.signed_in(Role::Operator).await;
    // Only the question about this job, so that the sweeps go on succeeding.
    for (job, fault) in
        [("991", "echo 'Unable to contact' >&2; exit 1"), ("992", "echo nonsense; exit 0"), ("993", "sleep 600")]
    {
        lab.intercept("head", "squeue", &format!("case \"$*\" in *{job}*) {fault};; esac"));
        let began = std::time::Instant::now();
        operator.form("/clusters/lab/runbooks/end-jobs", &[("jobs", job), ("how", "cancel")]).await.expect(303);
        assert!(began.elapsed().as_secs() < 60);
    }
    assert_eq!(service.count("SELECT count(*) FROM incidents WHERE kind = 'task'").await, 3);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn torque_s_forms_refuse_what_it_does_not_have() {
    let lab = Lab::with("torque");
    let ended = lab.run(&["submit", "node01", "cms001"]);
    lab.sh("head", &format!("qdel {ended}"));
    let service = Service::on(&lab, "read_timeout = '90s'").await;
    let rules = [("membership", "any-group"), ("needed", "either-list"), ("lasts", "for-now")];
    refuses_tasks(
        &service,
        &[
            ("runbooks/end-jobs", &[("jobs", "999"), ("how", "cancel")], "queue has no job 999."),
            ("tasks/set-queue-access", &[&[("queue", "bacth")][..], &rules].concat(), "There is no queue bacth."),
            ("tasks/release-reservation", &[("name", "corse")], "No reservation is named corse."),
            ("tasks/add-node", &[("name", "nosuch"), ("cores", "4")], "cannot resolve the name nosuch"),
            ("tasks/add-node", &[("cores", "0"), ("name", "nosuch")], "from 1 to 4096 cores"),
        ],
    )
    .await;
    let operator = service.signed_in(Role::Operator).await;
    refused(&operator, "/incidents/new", &[("jobs", "999"), ("cluster", "lab")], "no record of its end").await;
    operator.form("/incidents/new", &[("cluster", "lab"), ("jobs", &ended)]).await.expect(303);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn htcondor_s_forms_refuse_a_job_that_it_does_not_have() {
    let lab = Lab::with("htcondor");
    let service = Service::on(&lab, "read_timeout = '90s'").await;
    refuses_tasks(
        &service,
        &[
            ("runbooks/end-jobs", &[("jobs", "999.0"), ("how", "cancel")], "queue has no job 999.0."),
            ("runbooks/force-remove", &[("jobs", "999")], "queue has no job 999."),
        ],
    )
    .await;
    // A schedd that does not answer may well have the job.
    let fields = [("jobs", "999.0@silent.lab"), ("how", "cancel")];
    service.signed_in(Role::Operator).await.form("/clusters/lab/runbooks/end-jobs", &fields).await.expect(303);
}
