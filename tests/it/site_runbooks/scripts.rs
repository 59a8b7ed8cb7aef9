use nodetriage::for_tests::Role;

use super::*;

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_example_of_the_manual_clears_a_full_disk() {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node02", "cms001"]);
    lab.sh("node02", "mkdir -p /scratch/a; cd /scratch/a; touch new; touch -d '9 days ago' old");
    let mut service = Service::on(&lab, "").await;
    restart_with(&mut service, &(lab.config("") + from_manual("toml")), &[("full-scratch.yaml", EXAMPLE)]).await;
    lab.drain("node02", "NHC: check_fs_used:  /scratch is 99% full (99 kB), threshold is 95%");
    let case = service.found("drained").await;
    assert_has(&case.step("look", "done").await["summary"], "exited 0 on node02");
    assert_has(case.raw_evidence().await, "/scratch/a");
    case.answer("decide", json!({"choice": "week", "cause": "old files"})).await;

    let change = case.step("clean", "waiting").await["change"].clone();
    assert_eq!(change["effect"], "destroy");
    assert_has(&change["targets"][0]["warnings"], &format!("1 job: {job} of cms001"));
    let evidence = json!(case.evidence().await);
    ["dmesg", "process_table", &format!("{job}.out")].iter().for_each(|command| assert_has(&evidence, command));
    let page = service.signed_in(Role::Operator).await.get(&case.page()).await.text();
    ["not a built-in operation", "-print -delete\n</pre>", "NT_DAYS=7"].iter().for_each(|part| assert_has(&page, part));

    // The run keeps the text that it began with.
    let edited = EXAMPLE.replace(r#"-mtime "+$NT_DAYS" -print -delete"#, "-delete");
    restart_with(&mut service, &(lab.config("") + from_manual("toml")), &[("full-scratch.yaml", &edited)]).await;
    assert_eq!(lab.sh("node02", "ls /scratch/a"), "new\nold");
    assert_has(&case.carry_out("clean").await["summary"], "the site's check passes on node02");
    assert_eq!(lab.sh("node02", "ls /scratch/a"), "new");
    case.carry_out("resume").await;
    assert_eq!((lab.node_state("node02"), lab.job_state(&job)), ("MIXED".into(), "RUNNING".into()));

    lab.drain("node03", "NHC: check_hw_physmem: too little memory");
    service.sweep().await;
    let other = service.case(&service.incidents().await.iter().find(|one| one["nodes"][0] == "node03").unwrap()["id"]);
    assert_eq!(other.read().await["runs"][0]["runbook"], "undrain");
}

const MARK: &str = r#"echo "$NT_NODES $NT_NOTE" >>/run/marks; exit 3"#;
const CHECK: &str = "touch /run/checked; false";

#[tokio::test]
#[ignore = "needs the lab"]
async fn only_the_configuration_lowers_what_a_script_needs() {
    let own = format!(
        "format: 1\nid: own\ntitle: Own\nfor: [drained]\nparams: {{nodes: nodes, note: {{type: text, optional: true}}}}\n\
         steps:\n  - {{id: go, when: params.note == 'ask', ask: {{choose: [{{id: all, label: All, advance: true}}]}}}}\n  \
         - {{id: mark, title: Mark, script: {{where: head, takes: [note], text: '{MARK}', check: '{CHECK}'}}}}\n"
    );
    let lab = Lab::slurm();
    let mut service = Service::on(&lab, "").await;
    let config = |settings: &str, vouched: &str| {
        format!("{}[runbooks]\nfolder = 'runbooks'\n[runbooks.vouched]\n{vouched}", lab.config(settings))
    };
    let marks = || lab.sh("head", "cat /run/marks 2>/dev/null || true");
    let in_state = async |case: &Case, state: &str| {
        case.step_where("mark", |step| step["status"] == "waiting" && step["change"]["state"] == state).await
    };

    // A sweep gets as far as the plan, which needs a cause. A read-only cluster is sent nothing.
    restart_with(&mut service, &config("allow_changes = false", ""), &[("own.yaml", &own)]).await;
    lab.drain("node01", "fan");
    let swept = service.found("drained").await;
    let step = in_state(&swept, "proposed").await;
    swept.try_confirm(&step, json!({})).await.expect(422);
    swept.act(&step, "skip", json!({"reason": "x"})).await.expect(409);
    swept.act(&step, "judge", json!({"worked": true, "note": "x"})).await.expect(409);
    swept.confirm("mark").await;
    in_state(&swept, "by-hand").await;

    // Vouching for it as a read does not take a step out of the gate once it is in there.
    let waiting = service.task("own", json!({"nodes": "node03"})).await;
    let step = in_state(&waiting, "proposed").await;
    restart_with(&mut service, &config("", &vouch(MARK, "read")), &[]).await;
    waiting.act(&step, "skip", json!({"reason": "x"})).await.expect(409);
    waiting.act(&step, "retry", json!({})).await.expect(204);
    waiting.step_where("mark", |step| step["change"]["effect"] == "change" && step["status"] == "waiting").await;
    waiting.abandon().await.expect(204);

    // Not in advance. The check decides, and no person can overrule it.
    let vouched = vouch(MARK, "change") + &vouch(CHECK, "read");
    restart_with(&mut service, &config("read_back_timeout = '1s'", &vouched), &[]).await;
    waiting.start("own", json!({"note": "ask"})).await;
    waiting.answer("go", json!({"choice": "all"})).await;
    let step = in_state(&waiting, "proposed").await;
    assert_eq!(marks(), "");
    assert_has(
        waiting.act(&step, "judge", json!({"worked": true, "note": "x"})).await.expect(409).text(),
        "has a read-back",
    );
    waiting.try_confirm(&step, json!({})).await.expect(204);
    assert_has(&waiting.step("mark", "failed").await["summary"], "check fails on head");
    assert_eq!(lab.sh("head", "cat /run/marks; rm /run/marks /run/checked"), "node03 ask");

    // Withdrawn while the run waits.
    let note = "'; touch /run/spliced; $(touch /run/spliced) \"";
    let case = service.task("own", json!({"nodes": "node02", "note": note})).await;
    let step = in_state(&case, "proposed").await;
    restart_with(&mut service, &config("", &vouch(CHECK, "change")), &[]).await;
    case.try_confirm(&step, json!({})).await.expect(204);
    let step = in_state(&case, "proposed").await;
    assert_has(&step["change"]["notice"], "approves have changed");
    assert_eq!((step["change"]["effect"].as_str(), marks().as_str()), (Some("destroy"), ""));
    assert_eq!(service.count("SELECT count(*) FROM coverage WHERE subject LIKE 'node node02 boot %-%'").await, 1);
    case.try_confirm(&step, json!({})).await.expect(422);
    case.confirm("mark").await;

    let step = in_state(&case, "unknown").await;
    assert_has(&step["change"]["notice"], "only the exit status is known: it exited with an error on head");
    let (browser, form) =
        (service.signed_in(Role::Operator).await, format!("{}/steps/{}/judge", case.page(), step["id"]));
    assert_has(browser.get(&case.page()).await.text(), &form);
    browser.form(&form, &[("worked", "true"), ("note", "the mark is there")]).await.expect(303);
    assert_has(&case.step("mark", "done").await["summary"], "Not read back. operator judged that it worked");
    assert_eq!(marks(), format!("node02 {note}"));
    lab.sh("head", "test ! -e /run/spliced; test ! -e /run/checked");
}
