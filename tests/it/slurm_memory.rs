//! The RealMemory override. A job on another node runs throughout.

use nodetriage::for_tests::Role;

use crate::support::*;

const CONF: &str = "/etc/slurm/slurm.conf";

fn conf(lab: &Lab, host: &str) -> String {
    lab.sh(host, &format!("cat {CONF}"))
}

fn memory(lab: &Lab) -> String {
    lab.sh("head", "sinfo -h -N -o '%m %f %T' | paste -sd,")
}

async fn short_of_memory(settings: &str) -> (Lab, Service, Case, String) {
    let lab = Lab::slurm();
    let job = lab.run(&["submit", "node01", "cms001"]);
    lab.run(&["stage", "low-memory", "node02"]);
    let service = Service::on(&lab, settings).await;
    let case = service.found("low-memory").await;
    // The tests meddle with slurm.conf, which the first probes need.
    case.step("decide", "waiting").await;
    (lab, service, case, job)
}

async fn about_to_override(settings: &str) -> (Lab, Service, Case, String) {
    let (lab, service, case, job) = short_of_memory(settings).await;
    case.answer("decide", json!({"choice": "override", "cause": "two DIMMs"})).await;
    case.step("set_memory", "waiting").await;
    (lab, service, case, job)
}

#[tokio::test]
#[ignore = "needs the lab and Chromium"]
async fn lost_modules_are_named_overridden_and_restored_after_other_edits() {
    let (lab, service, case, job) = short_of_memory("slurm_conf = 'copied'").await;
    lab.sh(
        "head",
        &format!("mv {CONF} {CONF}.real; ln -s slurm.conf.real {CONF}; chown slurm {CONF}.real; chmod 664 {CONF}.real"),
    );
    lab.sh("head", "scontrol update PartitionName=batch State=DOWN; scontrol update NodeName=node03 Weight=7");
    let (before, browser) = (conf(&lab, "head"), Browser::on(&service).await);
    browser.go(&case.page()).await;
    browser.shows(".diagnosis", "It has lost hardware").await;
    assert_has(browser.shows("#results", "dmidecode node[01,03] 4 x 4000 MB").await, "dmidecode node02 3 x 4000 MB");
    browser.press("Continue").await;
    let plan = browser.shows(".current", "+NodeName=node02 CPUs=4").await;
    assert!(plan.contains("Partition batch is DOWN now") && plan.contains("resets the weight of node03"), "{plan}");
    browser.press("Confirm: Set the RealMemory of node02 to 11880").await;
    browser.press("Confirm: Resume node02").await;
    browser.press("Resolve the incident").await;

    assert_eq!(memory(&lab), "15900 skl,hdd mixed,11880 skl,hdd idle,15900 skl,hdd idle");
    assert_eq!(lab.sh("head", &format!("stat -c %F {CONF}; stat -Lc '%U %a' {CONF}")), "symbolic link\nslurm 664");
    let others = |text: &str| text.lines().filter(|line| !line.starts_with("NodeName")).collect::<Vec<_>>().join("\n");
    assert_eq!((others(&conf(&lab, "head")), conf(&lab, "node03")), (others(&before), conf(&lab, "head")));
    assert_has(case.raw_evidence().await, &before);

    service.sql("UPDATE register SET review_at = now() - interval '1 day'").await;
    browser.go("/").await;
    browser.shows("#quiet", "RealMemory=11880").await;
    browser.press("Temporary changes").await;
    browser.press("Undo…").await;
    browser.shows(".current", "node02 has only 12000 MB").await;
    lab.run(&["mend", "low-memory", "node02"]);
    lab.sh("head", &format!("sed -i --follow-symlinks '1i # A later edit' {CONF}"));
    browser.press("Try again").await;
    browser.press("Confirm: Set the RealMemory of node02 to 15900").await;
    browser.shows("[data-step=closing], .settled", "Back in service: node02").await;
    assert!(!memory(&lab).contains("11880") && conf(&lab, "head").starts_with("# A later edit"));
    assert_eq!((lab.job_state(&job), &case.read().await["temporary_changes"]), ("RUNNING".into(), &json!([])));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_late_edit_a_full_disk_and_a_bad_candidate_leave_the_file_as_it_was() {
    let (lab, service, case, job) = about_to_override("").await;
    let retry = async |expected: &str| {
        let failed = case.step("set_memory", "failed").await;
        assert_has(&failed["summary"], expected);
        failed
    };
    lab.hold("head", "find");
    case.confirm("set_memory").await;
    lab.wait_until_held("head", "find").await;
    lab.sh("head", &format!("echo '# theirs' >>{CONF}"));
    let theirs = conf(&lab, "head");
    lab.release("head", "find");
    case.act(&retry("Not touched").await, "retry", json!({})).await.expect(204);
    assert_eq!(conf(&lab, "head"), theirs);

    case.step("set_memory", "waiting").await;
    lab.run(&["stage", "full-conf-disk", "head"]);
    case.confirm("set_memory").await;
    let failed = retry("No space left").await;
    assert_eq!(
        (conf(&lab, "head"), lab.sh("head", "ls /etc/slurm | grep -c nodetriage || true")),
        (theirs.clone(), "0".into())
    );
    lab.run(&["mend", "full-conf-disk", "head"]);

    // The live file stays readable, and only the candidate is spoilt.
    lab.intercept("head", "scontrol", r#"[ -z "$SLURM_CONF" ] || echo NodeName=node02 >>"$SLURM_CONF""#);
    case.act(&failed, "retry", json!({})).await.expect(204);
    let failed = retry("Slurm refuses the edited slurm.conf").await;
    lab.release("head", "scontrol");
    assert_eq!(conf(&lab, "head"), theirs);

    lab.sh("head", "scontrol create PartitionName=urgent Nodes=node01");
    case.act(&failed, "retry", json!({})).await.expect(204);
    let failed = retry("has the partition urgent").await;

    lab.sh("head", &format!("sed -i 's/node\\[01-03\\]/node[02-03]/' {CONF}"));
    case.act(&failed, "retry", json!({})).await.expect(204);
    retry("the controller has node01 and the file does not").await;
    service.sweep().await;
    // The attempt on the full disk did run, so only a person's undo may close its entry.
    assert_eq!((lab.job_state(&job), items(&case.read().await["temporary_changes"]).len()), ("RUNNING".into(), 1));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_controller_that_does_not_come_back_gets_the_saved_file_and_a_restart() {
    let (lab, service, case, job) = about_to_override("").await;
    let before = conf(&lab, "head");
    lab.intercept("head", "scontrol", "[ $1 != reconfigure ] || exec /usr/local/sbin/lab-stop slurmctld");
    case.confirm("set_memory").await;
    lab.wait_for("head", "pgrep slurmctld || echo gone", "gone").await;
    assert_has(
        service.signed_in(Role::Operator).await.get(&case.page()).await.text(),
        "put the saved slurm.conf back…",
    );
    lab.sh("head", &format!("echo '# theirs' >>{CONF}"));
    case.start("restore-conf", json!({})).await;
    let refused = case.step("restore_conf", "failed").await;
    assert_has(&refused["summary"], "not as this service last left it");
    lab.sh("head", &format!("sed -i '$d' {CONF}"));
    case.act(&refused, "retry", json!({})).await.expect(204);
    case.carry_out("restore_conf").await;
    assert_eq!((conf(&lab, "head"), lab.job_state(&job)), (before, "RUNNING".into()));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_managed_file_gets_a_patch_and_an_override_lifted_by_hand_leaves_the_register() {
    let (lab, service, case, _) = about_to_override("slurm_conf = 'managed'\nread_back_timeout = '1s'").await;
    let before = conf(&lab, "head");
    case.confirm("set_memory").await;
    let step = case.step("set_memory", "waiting").await;
    case.act(&step, "read-back", json!({})).await.expect(204);
    eventually("it has waited past the usual limit", async || {
        let waited = service.count("SELECT count(*) FROM changes WHERE checking_since < now() - interval '4s'").await;
        if waited == 1 { Ok(()) } else { Err(case.timeline().await) }
    })
    .await;
    assert_eq!(conf(&lab, "head"), before);

    std::fs::write(service.file("slurm.conf"), format!("{before}\n")).unwrap();
    let edited = service.command().args(["set-memory", "slurm.conf", "node02", "11880"]).output().unwrap().stdout;
    let edited = String::from_utf8(edited).unwrap();
    let patch = step["change"]["diff"].as_str().unwrap();
    assert!(
        patch.lines().filter_map(|line| line.strip_prefix("+Node")).filter(|line| edited.contains(line)).count() == 3,
        "{patch}"
    );
    for (text, expected) in [(edited.trim_end(), 1), (&before, 0)] {
        lab.write("head", CONF, text);
        lab.sh("head", "scontrol reconfigure");
        case.step("set_memory", "done").await;
        service.sweep().await;
        assert_eq!(items(&case.read().await["temporary_changes"]).len(), expected);
    }
}

#[test]
#[ignore = "needs the lab"]
fn host_lists_expand_as_slurm_expands_them() {
    let lab = Lab::slurm();
    for list in [
        "n[8-11]",
        "n[098-101]",
        "n[1-003]",
        "n[01-3]",
        "n[1,01,001]",
        "r[1-2]n[1-2]",
        "r[1-2]c[01-02]n[1-2]",
        "n[1-2][3-4]",
        "n0[8-10]",
        "n[3,1-2],a b",
        "[1-3]",
        "10.0.0.[1-3]",
    ] {
        let theirs = lab.run(&["exec", "head", "scontrol", "show", "hostnames", list]);
        assert_eq!(nodetriage::for_tests::expand_hostlist(list).unwrap().join("\n"), theirs, "{list}");
    }
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn a_value_that_is_a_little_too_high_is_lowered_in_its_included_file_although_a_tool_is_missing() {
    let lab = Lab::slurm();
    lab.sh("node02", "rm /usr/local/sbin/lshw; lab-stop slurmd; lab-set-memory 15800; lab-start slurmd");
    lab.write(
        "node02",
        "/usr/local/sbin/dmidecode",
        &format!("#!/bin/sh\ncat <<END\n{}\nEND", lab.sh("node01", "dmidecode --type 17")),
    );
    lab.sh(
        "head",
        &format!("grep ^NodeName {CONF} >/etc/slurm/nodes.conf; sed -i 's/^NodeName.*/Include nodes.conf/' {CONF}"),
    );
    let (before, service) = (conf(&lab, "head"), Service::on(&lab, "").await);
    let case = service.found("low-memory").await;
    assert_has(&case.step("memory", "done").await["summary"], "a little too high");
    assert_has(service.signed_in(Role::Operator).await.get(&case.page()).await.text(), "not installed");

    case.answer("decide", json!({"choice": "override", "cause": "a new kernel"})).await;
    assert_has(&case.carry_out("set_memory").await["summary"], "the new file was not found on node[01-03]");
    assert_has(lab.sh("head", "grep node02 /etc/slurm/nodes.conf"), "RealMemory=15642");
    assert_eq!(conf(&lab, "head"), before);
}
