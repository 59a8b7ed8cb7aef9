use nodetriage::for_tests::Role;

use super::*;

const AGE_THE_EVIDENCE: &str = "UPDATE coverage SET at = at - interval '16 min'";

on_each_scheduler!(
    a_kill_needs_a_cause_and_fresh_evidence_committed_before_it,
    evidence_that_cannot_be_had_takes_a_waiver_and_an_attachment_is_none,
    evidence_purged_at_the_last_moment_stops_the_kill,
    a_waiting_job_needs_only_its_record
);

async fn a_kill_needs_a_cause_and_fresh_evidence_committed_before_it(cluster: &Cluster) {
    let (lab, (service, case, job)) = (&cluster.lab, cluster.about_to_cancel("").await);
    let step = case.step("end_jobs", "waiting").await;
    assert_has(case.try_confirm(&step, json!({})).await.expect(422).text(), "Record the cause first");
    case.act(&step, "skip", json!({"reason": "in a hurry"})).await.expect(409);
    case.act(&step, "answer", json!({})).await.expect(409);
    case.act(&step, "read-back", json!({})).await.expect(409);

    service.sql(AGE_THE_EVIDENCE).await;
    lab.sh("node02", "echo last words >>/proc/$(pgrep -nf ^event-loop)/fd/1");
    lab.hold_sent_change("head", case.confirm("end_jobs")).await;
    let stored = case.raw_evidence().await;
    for wanted in ["last words", "retrying", "event-loop-", cluster.scheduler.record] {
        assert_has(&stored, wanted);
    }
    assert!(cluster.runs(&job));
    lab.release_sent_change("head");
    case.step("end_jobs", "done").await;
    assert!(!cluster.runs(&job));
}

async fn evidence_that_cannot_be_had_takes_a_waiver_and_an_attachment_is_none(cluster: &Cluster) {
    let (lab, (service, case, job)) = (&cluster.lab, cluster.about_to_cancel("waivers_need_lead = true").await);
    service.sql(AGE_THE_EVIDENCE).await;
    lab.intercept("node02", "timeout", "exit 1");
    case.confirm("end_jobs").await;
    let step = case.step("end_jobs", "waiting").await;
    assert_has(&step["change"]["notice"], "could not be read again");
    assert_eq!(items(&step["change"]["missing_evidence"]).len(), 2);
    assert!(case.evidence().await.iter().any(|entry| entry["host"] != "head" && entry["trouble"] == "cut-off"));

    let browser = service.signed_in(Role::Operator).await;
    browser
        .form(&format!("{}/paste", case.page()), &[("title", "Process tree"), ("text", "trust me")])
        .await
        .expect(303);
    assert_has(case.try_confirm(&step, json!({})).await.expect(422).text(), "Evidence is missing");
    let form = format!("{}/steps/{}/confirm", case.page(), step["id"]);
    browser
        .form(&form, &[("plan_hash", step["change"]["plan_hash"].as_str().unwrap()), ("waiver", " ")])
        .await
        .expect(422);
    case.try_confirm(&step, json!({"waiver": "the node is dead"})).await.expect(403);
    assert_eq!(lab.changes(), "");

    let lead = Case { api: service.api(Role::Lead), ..case.clone() };
    lead.try_confirm(&step, json!({"waiver": "the node is dead"})).await.expect(204);
    case.step("end_jobs", "done").await;
    assert!(!cluster.runs(&job));
    assert_has(case.timeline().await, "lead Went on without evidence");
    assert_has(case.get("/report.txt").await.text(), "EVIDENCE THAT WAS WAIVED");
}

async fn evidence_purged_at_the_last_moment_stops_the_kill(cluster: &Cluster) {
    let (lab, (service, case, job)) = (&cluster.lab, cluster.about_to_cancel("").await);
    cluster.confirm_and_hold(&case, "end_jobs", "head").await;
    let evidence = case.evidence().await;
    let tail = evidence.iter().find(|entry| entry["command"].as_str().unwrap().starts_with("tail_of")).unwrap();
    let purge = format!("{}/evidence/{}/purge", case.page(), tail["id"]);
    service.signed_in(Role::Admin).await.form(&purge, &[("reason", "a token")]).await.expect(303);
    lab.release("head", "find");

    assert_has(&case.step("end_jobs", "failed").await["summary"], "not on record");
    assert_eq!((lab.changes(), cluster.runs(&job)), (String::new(), true));
}

async fn a_waiting_job_needs_only_its_record(cluster: &Cluster) {
    cluster.drain("fan").await;
    let job = cluster.lab.run(&["queue", "node02", "cms001"]);
    let service = cluster.service("").await;
    let case = service.task("end-jobs", json!({"jobs": job, "how": "cancel"})).await;
    assert_eq!(case.step("end_jobs", "waiting").await["change"]["missing_evidence"], json!([]));
    assert!(case.evidence().await.iter().all(|entry| entry["host"] == "head"));
    assert_has(case.raw_evidence().await, cluster.scheduler.record);
    case.carry_out("end_jobs").await;
    cluster.until_no_job_is_left().await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn waiting_jobs_need_only_their_records_in_one_batch() {
    let lab = Lab::slurm();
    let array = lab.sh("head", "cd /tmp; sbatch --parsable --hold --array=1-60 --wrap 'sleep 1000'");
    let service = Service::on(&lab, "").await;
    let jobs: Vec<_> = (1..60).map(|task| format!("{array}_{task}")).collect();
    let case = service.task("end-jobs", json!({"jobs": jobs, "how": "cancel"})).await;
    case.step("end_jobs", "waiting").await;
    let evidence = case.evidence().await;
    assert!(evidence.len() <= 5 && evidence.iter().all(|entry| entry["host"] == "head"), "{evidence:?}");

    case.carry_out("end_jobs").await;
    assert_eq!(lab.sh("head", "squeue -h -r -o %i"), format!("{array}_60"));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn output_files_are_read_as_their_owner_and_cannot_hang_the_step() {
    let lab = Lab::slurm();
    let [link, odd, hung, lost] =
        ["cms001", "bio003", "atlas002", "bio003"].map(|user| lab.run(&["submit", "node02", user]));
    lab.run(&["stage", "hung-mount", "node02"]);
    lab.sh(
        "node02",
        &format!(
            "echo top-secret >/etc/only-root; chmod 600 /etc/only-root; cd /home
         ln -sf /etc/only-root cms001/slurm-{link}.out
         rm atlas002/slurm-{hung}.out; ln -s /mnt/hung/out atlas002/slurm-{hung}.out
         rm bio003/slurm-{lost}.out bio003/slurm-{odd}.out; mkfifo bio003/slurm-{odd}.out
         truncate -s 500G bio003/slurm-{odd}.err; printf '\\377the end' >>bio003/slurm-{odd}.err"
        ),
    );
    // The lab's hung mount yields to SIGKILL. Tracing the reader makes it outlast that, as on a dead NFS server.
    let trap = "until reader=$(pgrep -r D -x stat); do sleep 0.1; done; exec hold-exit $reader";
    lab.sh("node02", &format!("setsid sh -c '{trap}' </dev/null >/dev/null 2>&1 &"));
    let service = Service::on(&lab, "read_timeout = '12s'").await;
    let case = service.task("end-jobs", json!({"jobs": [link, odd, hung, lost], "how": "cancel"})).await;

    let step = case.step("end_jobs", "waiting").await;
    assert_eq!(
        step["change"]["missing_evidence"],
        json!([link, hung, lost].map(|job| json!({"label": "Output", "about": job})))
    );
    let stored = case.raw_evidence().await;
    assert!(stored.contains("\u{fffd}the end") && !stored.contains("top-secret"));
    let page = service.signed_in(Role::Operator).await.get(&case.page()).await.text();
    for seen in ["Permission denied", "is a fifo", "hung and was stopped", "retrying"] {
        assert_has(&page, seen);
    }
    case.act(&step, "retry", json!({})).await.expect(204);
    case.step("end_jobs", "waiting").await;
    let page = service.signed_in(Role::Operator).await.get(&case.page()).await.text();
    assert_has(page, "an earlier read of this path is still stuck");
}
