//! With slurmdbd, required accounts, several partitions, cloud nodes and configless mode.

use super::{close, evidence_of, strays};
use crate::{init::run, reboot::ADMIN, support::*};

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_only_node_of_a_partition_is_rebooted_under_a_name_that_is_not_its_hosts() {
    let lab = Lab::site("slurm");
    let folder = tempfile::tempdir().unwrap();
    let (done, said) = run(folder.path(), &format!("init root@head -F {}/ssh_config", lab.run(&["dir"])));
    assert!(done && !said.contains("FAIL"), "{said}");

    let service = Service::on(&lab, &format!("{ADMIN}\nreboot.submit_options = ['--account=ops']")).await;
    assert_eq!(service.incidents().await, [] as [Value; 0]);
    let reboot = async |node: &str| service.task("safe-reboot", json!({"nodes": node, "reason": "new kernel"})).await;
    assert_has(&reboot("node01").await.step("check", "failed").await["summary"], "aux01 is on the same host as node01");

    // One of its two partitions is closed to the account, and EnforcePartLimits=ALL refuses a list that has it.
    lab.sh(
        "head",
        "scontrol create reservation=theirs Nodes=node02 Users=cms001 StartTime=now Duration=60 Flags=MAINT",
    );
    let case = reboot("node02").await;
    case.step("consent", "waiting").await;
    let page = service.signed_in(nodetriage::for_tests::Role::Viewer).await.get(&case.page()).await.text();
    assert_has(&page, "sbatch --partition=batch --time");
    assert_has(&page, "Jobs of the MAINT reservation theirs pass ours");
    close(&case).await;

    lab.drain("gpu01", "fan");
    let case = service.found("drained").await;
    case.step("decide", "waiting").await;
    case.abandon().await.expect(204);
    case.start("safe-reboot", json!({"nodes": "gpu01", "reason": "new kernel"})).await;
    case.answer("consent", json!({"choice": "advance"})).await;
    for step in ["reboot", "online"] {
        let shown = case.step_where(step, |step| step["status"] != "running").await;
        if shown["status"] == "waiting" {
            case.try_confirm(&shown, json!({"cause": "fan", "put_back": ["gpu01"]})).await.expect(204);
        }
    }
    case.step("lift", "done").await;
    lab.wait_for("head", "sacct -naX -u triage -N gpu01 -o account,state | grep -c 'ops  *COMPLETED'", "2").await;
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn output_is_found_wherever_slurm_has_put_it() {
    let lab = Lab::site("slurm");
    let submit = |folder: &str, options: &str| {
        let wrap = "--wrap 'echo words of $SLURM_JOB_ID; exec sleep 9999'";
        let inner = format!("mkdir -p {folder} && cd {folder} && sbatch --parsable -w node02 {options} {wrap}");
        let job = lab.run(&["exec", "head", "runuser", "-l", "cms001", "-s", "/bin/bash", "-c", &inner]);
        lab.sh("head", &format!("until grep -rq 'words of {job}$' /home/cms001; do sleep 0.2; done"));
        job
    };
    let jobs = [submit("50%j", ""), submit("$'caf\\xe9'", ""), submit(".", "-J before -o %x.out"), submit(".", "-a 7")];
    lab.sh("head", &format!("scontrol update JobId={} JobName=after", jobs[2]));
    let service = Service::on(&lab, "checks.settle_for = '1h'\nchecks.sample_gap = '1s'").await;
    let stored = evidence_of(&service, &format!("{}_7", jobs.join(" "))).await;
    jobs.iter().for_each(|job| assert_has(&stored, &format!("words of {job}\n")));

    lab.sh("head", "touch -d 'next year' /home/cms001/before.out");
    let case = service.task("high-load", json!({"nodes": "node02"})).await;
    assert_eq!(case.step("progress", "done").await["summary"], "Verdicts: stalled: 1 job; working: 3 jobs.");
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn healthy_nodes_are_left_in_peace_and_none_is_overlooked() {
    let lab = Lab::site("slurm");
    let job =
        lab.sh("head", "cd /home/cms001; runuser -u cms001 -- sbatch --parsable -w aux01 /usr/local/bin/analysis-job");
    lab.wait_for("node01", "pgrep -cf ^event-loop", "2").await;
    lab.run(&["submit", "node02", "bio003"]);
    lab.sh("head", "scontrol reboot ASAP reason=kernel node02");
    let service = Service::on(&lab, &format!("{ADMIN}\nslurm_conf = 'configless'")).await;
    service.sql("UPDATE sightings SET since = since - interval '3 days'").await;
    service.sweep().await;
    assert_eq!(service.incidents().await, [] as [Value; 0]);
    lab.sh("head", "scontrol cancel_reboot node02");

    // munged has a user's uid, and the job is that of the host's other slurmd.
    assert_eq!(strays(&service, "node01").await.0, [] as [String; 0]);
    for (node, wanted) in [("aux01", "1 job on aux01"), ("node01", "No job")] {
        let case = service.task("inspect-node", json!({"nodes": node})).await;
        assert_has(&case.step("jobs", "done").await["summary"], wanted);
    }
    assert_has(evidence_of(&service, &job).await, &format!("job {job} starting on node01"));

    let case = service.task("drain", json!({"nodes": "gpu01", "reason": "replace the fan"})).await;
    case.carry_out("drain").await;
    assert_has(lab.sh("head", "sinfo -R"), &format!("#{} replace the fan", case.id));
    case.start("resume", json!({})).await;
    case.carry_out("resume").await;

    lab.sh(
        "node03",
        "cp /bin/sleep /tmp/condor_startd; setsid setpriv --reuid 2003 /tmp/condor_startd 999 <&- >&- 2>&- &",
    );
    lab.sh("node03", "lab-stop munge/munged");
    lab.sh("head", "scontrol update NodeName=gpu01 State=DOWN Reason='Not responding'");
    let case = service.found("not-responding").await;
    case.answer("decide", json!({"choice": "restart", "cause": "munge"})).await;
    case.carry_out("munge").await;
    assert_has(&case.step("again", "done").await["summary"], "Every check passes");

    lab.sh("head", "scontrol update PartitionName=batch Nodes=node[01-02]");
    lab.drain("aux01", "in no partition");
    assert_eq!(service.found("drained").await.read().await["nodes"], json!(["aux01"]));
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn the_test_job_is_the_admins_where_root_may_run_none() {
    let lab = Lab::site("slurm");
    lab.run(&["stage", "prolog-error", "node02"]);
    let service = Service::on(&lab, &format!("{ADMIN}\nreboot.submit_options = ['--comment=ours']")).await;
    let case = service.found("prolog-error").await;
    case.step("decide", "waiting").await;
    lab.run(&["exec", "node02", "rm", "-f", "/etc/lab/prolog-fails"]);
    case.answer("decide", json!({"choice": "resume", "cause": "scratch"})).await;
    case.carry_out("resume").await;
    case.carry_out("test").await;
    assert_eq!(lab.sh("head", "squeue -h -t all -u triage -o '%a %k'"), "ops ours");
    case.carry_out("release").await;
}
