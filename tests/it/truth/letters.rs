//! A runbook's mails and follow-ups are about what was chosen and done, and come once.

use nodetriage::for_tests::Role;

use super::questions::{BY_HAND, asked_about};
use crate::support::*;

const QUICK: &str = "checks.settle_for = '1s'\nchecks.sample_gap = '2s'";

/// Jobs of bio003, held for a missing input.
fn hold(lab: &Lab, count: usize) {
    lab.condor_submit(&format!("executable = /bin/true\nrequirements = false\nhold = true\nqueue {count}"));
    lab.sh("head", "condor_qedit -constraint 'HoldReasonCode == 15' HoldReasonCode 13");
}

async fn drafts(case: &Case) -> Vec<Value> {
    items(&case.read().await["drafts"]).to_vec()
}

async fn overloaded(lab: &Lab) -> (Service, Case) {
    lab.run(&["stage", "high-load", "node02"]);
    let service = Service::on(lab, QUICK).await;
    let case = service.found("high-load").await;
    case.step("decide", "waiting").await;
    (service, case)
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn seven_jobs_held_over_several_sweeps_get_one_decision_and_one_mail() {
    let lab = Lab::with("htcondor");
    let service = Service::on(&lab, BY_HAND).await;
    for count in [1, 2, 4] {
        hold(&lab, count);
        service.sweep().await;
    }
    let case = service.found("held-jobs").await;
    let step = asked_about(&case, json!(["1.0", "2.0", "2.1", "3.0", "3.1", "3.2", "3.3"])).await;
    case.act(&step, "answer", json!({"choice": "cancel", "cause": "no input"})).await.expect(204);
    case.carry_out("remove").await;
    assert_eq!(case.ended().await, ["succeeded"]);
    assert_eq!(lab.sh("head", "condor_q -allusers -af ClusterId"), "");
    let [mail] = &drafts(&case).await[..] else { panic!("not one mail") };
    for said in ["1.0, 2.0, 2.1, 3.0, 3.1, 3.2, 3.3", "We have removed them."] {
        assert_has(&mail["body"], said);
    }

    hold(&lab, 2);
    let other = lab.run(&["submit", "node02", "cms001"]);
    let both = service.open(json!({"jobs": ["4.0", "4.1", other]})).await;
    both.answer("decide", json!({"choice": "leave", "cause": "two owners", "subjects": ["4.1", other]})).await;
    both.ended().await;
    let mails = drafts(&both).await;
    let told = Vec::from_iter(mails.iter().map(|mail| json!([mail["recipients"], mail["subject"]])));
    assert_eq!(told, [json!([["bio003"], "Your job 4.1 is held"]), json!([["cms001"], "Your job 5.0 is running"])]);
    assert!(!mails[0]["body"].to_string().contains("4.0"));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_release_that_fails_is_not_mailed_and_a_newer_draft_replaces_an_untouched_one() {
    let lab = Lab::with("htcondor");
    lab.run(&["stage", "held-jobs", "node02"]);
    let service =
        Service::on(&lab, &format!("{BY_HAND}\nsteady_for = '100s'\n[site]\nmail_domain = 'example.org'")).await;
    let case = service.found("held-jobs").await;
    case.answer("decide", json!({"choice": "release", "cause": "a wrong name"})).await;
    case.confirm("release").await;
    let failed = case.step("release", "failed").await;
    assert_eq!(drafts(&case).await, [] as [Value; 0]);
    case.act(&failed, "back", json!({})).await.expect(204);

    let write = async |note: &str| {
        case.answer("decide", json!({"choice": "leave", "note": note})).await;
        case.ended().await;
        drafts(&case).await
    };
    assert!(!write("first").await[0]["body"].to_string().contains("We have released"));
    case.start("job-support", json!({})).await;
    let [newer] = &write("second").await[..] else { panic!("not one mail") };
    assert_has(&newer["body"], "second");

    let save = format!("{}/mail/{}/save", case.page(), newer["id"]);
    service.signed_in(Role::Operator).await.form(&save, &[("subject", "Mine"), ("body", "Edited")]).await.expect(303);
    case.start("job-support", json!({})).await;
    assert_eq!(write("third").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_job_that_starts_later_is_listed_and_the_mail_names_it_and_not_the_suspect() {
    let lab = Lab::slurm();
    let suspect = lab.run(&["submit", "node02", "cms001"]);
    let (_service, case) = overloaded(&lab).await;
    let late = lab.run(&["submit", "node02", "bio003", "working"]);
    let step = case.step_where("decide", |step| step["question"]["rows"] == json!([suspect, late])).await;
    assert_eq!(step["question"]["recommendation"]["choice"], Value::Null);

    let prefilled = case.read().await["diagnosis"].clone();
    assert_has(&prefilled, "cms001");
    let answer = json!({"choice": "cancel", "selected": [late], "cause": prefilled, "fault": "not-ours"});
    case.act(&step, "answer", answer).await.expect(204);
    case.carry_out("remove").await;
    assert_eq!([lab.job_state(&suspect), lab.job_state(&late)], ["RUNNING", "CANCELLED"]);
    let mail = drafts(&case).await[0]["body"].to_string();
    assert_has(&mail, &format!("Job {late} of bio003"));
    assert!(!mail.contains("cms001"), "{mail}");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_later_word_on_whose_fault_it_is_drafts_the_mail_or_opens_one_follow_up() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "bio003", "working"]);
    let (service, case) = overloaded(&lab).await;
    case.answer("decide", json!({"choice": "leave", "cause": "a slow server"})).await;
    case.ended().await;
    assert_eq!(drafts(&case).await.len(), 0);

    case.post("/cause", json!({"fault": "not-ours"})).await.expect(204);
    let [mail] = &drafts(&case).await[..] else { panic!("not one mail") };
    for said in ["No single job stands out", &format!("Job {job} of bio003"), "a slow server"] {
        assert_has(&mail["body"], said);
    }
    let follow_ups = "SELECT count(*) FROM incidents WHERE kind = 'follow-up'";
    assert_eq!(service.count(follow_ups).await, 0);
    case.post("/cause", json!({"fault": "ours"})).await.expect(204);
    assert_eq!(service.count(follow_ups).await, 1);

    case.start("high-load", json!({})).await;
    case.answer("decide", json!({"choice": "leave"})).await;
    assert_eq!((case.ended().await.len(), service.count(follow_ups).await), (2, 1));
}
