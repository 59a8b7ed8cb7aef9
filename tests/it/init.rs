use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use crate::support::*;

/// Each run gets "yes" on standard input, which is no terminal.
pub fn run(folder: &Path, args: &str) -> (bool, String) {
    answer_yes(nodetriage(folder).args(args.split(' ')))
}

fn answer_yes(command: &mut Command) -> (bool, String) {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.as_mut().unwrap().write_all(b"yes\n");
    let output = child.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// As read on the host itself.
fn fingerprint(lab: &Lab, host: &str) -> String {
    let listed = lab.sh(host, "ssh-keygen -lf \"$(sed -n 's/^HostKey //p' /etc/ssh/sshd_config)\"");
    listed.split(' ').nth(1).unwrap().into()
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn init_leads_from_nothing_to_a_sweep() {
    let (lab, folder) = (Lab::slurm(), tempfile::tempdir().unwrap());
    let (folder, access) = (folder.path(), lab.run(&["dir"]));
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap_or_default();
    lab.sh("head", "ln -sf /usr/share/zoneinfo/America/Chicago /etc/localtime");
    lab.drain("node02", "bad disk");
    let cloud = "NodeName=cloud[001-600] State=CLOUD\nPartitionName=cloud Nodes=cloud[001-600]\n\
                 ResumeProgram=/bin/true\nSuspendProgram=/bin/true\nSuspendTime=9999\nSuspendExcParts=batch";
    lab.sh("head", &format!("echo '{cloud}' >>/etc/slurm/slurm.conf; lab-stop slurmctld"));
    lab.run(&["mend", "controller-down"]);
    // A careless ssh_config, which knows no key and reaches only the head.
    let careless = format!("StrictHostKeyChecking no\nUserKnownHostsFile \"{}/known keys\"\n", folder.display());
    fs::write(folder.join("ssh"), format!("{careless}Include {access}/ssh_config.head-only\n")).unwrap();
    let init = format!("init triage@head --sudo -F ssh -i {access}/id");
    let [head, first, second] = ["head", "node01", "node02"].map(|host| fingerprint(&lab, host));

    for args in [init.clone(), format!("{init} --fingerprint {first}")] {
        let (done, said) = run(folder, &args);
        assert!(!done && said.contains(&format!("head {head}")) && said.contains("is not accepted"), "{said}");
        assert_eq!(read("known keys") + &read("nodetriage.toml"), "");
    }
    let (done, said) = run(folder, &format!("{init} --fingerprint {head},{first}"));
    assert!(done && said.contains(&format!("node02 {second}")) && said.contains("nodetriage host-keys"), "{said}");
    assert!(said.contains("powered them down: 600 nodes") && !said.contains("FAIL"), "{said}");
    assert_eq!(read("known keys").lines().count(), 2);
    let written = read("nodetriage.toml");
    for line in
        ["scheduler = \"slurm\"", "timezone = \"America/Chicago\"", "allow_changes = false", "ssh.route = \"jump\""]
    {
        assert_has(&written, &format!("\n{line}\n"));
    }

    // script(1) gives it a terminal.
    let on_terminal = format!("{} --config nodetriage.toml host-keys", env!("CARGO_BIN_EXE_nodetriage"));
    let (done, said) = answer_yes(Command::new("script").args(["-qec", &on_terminal, "/dev/null"]).current_dir(folder));
    assert!(done && said.contains("Accept 2 host keys?"), "{said}");
    let (sound, said) = run(folder, "check");
    assert!(sound && said.contains("read-only") && said.contains("SSH reaches node01"), "{said}");
    Service::with_config(&written).await.found("drained").await;

    // Naming the fingerprint does not replace a known key.
    let swapped = read("known keys").replace("head ", "gone ").replace("node01 ", "head ");
    fs::write(folder.join("known keys"), &swapped).unwrap();
    let (done, said) = run(folder, &format!("host-keys --fingerprint {head}"));
    assert!(!done && said.contains("has changed") && read("known keys") == swapped, "{said}");
}

#[test]
fn a_silent_failure_of_ssh_is_not_a_known_key() {
    let folder = tempfile::tempdir().unwrap();
    // The proxy takes no input, so ssh cannot send its banner. It says that only at a higher log level.
    fs::write(folder.path().join("ssh"), "ProxyCommand sh -c 'exec <&-; echo SSH-2.0-x'\n").unwrap();
    let (done, said) = run(folder.path(), "init head -F ssh");
    assert!(!done && !said.contains("already knows"), "{said}");
}

#[test]
#[ignore = "needs the lab"]
fn init_tells_the_schedulers_apart() {
    for scheduler in ["htcondor", "gridengine", "torque"] {
        let (lab, folder) = (Lab::with(scheduler), tempfile::tempdir().unwrap());
        let init = format!("init head --user root -F {}/ssh_config", lab.run(&["dir"]));
        if scheduler == "torque" {
            let (done, said) = run(folder.path(), &format!("{init} --setup PATH=/usr/bin:/bin"));
            assert!(!done && said.contains("no scheduler answers") && said.contains("--setup"), "{said}");
        }
        let (done, said) = run(folder.path(), &init);
        assert!(done && said.contains("knows the host keys of 3 nodes"), "{said}");
        let written = fs::read_to_string(folder.path().join("nodetriage.toml")).unwrap();
        assert_has(&written, &format!("scheduler = \"{scheduler}\""));
        assert_has(&written, "ssh.route = \"direct\"");
    }
}

#[test]
fn init_refuses_bad_input_and_never_writes_over_a_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("no_ssh"), "ProxyCommand false\n").unwrap();
    let refused = |args: &str, hint: &str| {
        let (done, said) = run(folder.path(), &format!("init -F no_ssh {args}"));
        assert!(!done && said.contains(hint), "{said}");
    };
    refused("head", "cannot be reached");
    refused("he;ad", "not a host name");
    refused("head --user a\"\nb", "not an account name");
    refused("head -i missing", "cannot read");
    refused("head --fingerprint MD5:12:34", "43 characters");
    let file = folder.path().join("nodetriage.toml");
    assert!(!file.exists());
    fs::write(&file, "# mine").unwrap();
    refused("head", "is left as it is");
    assert_eq!(fs::read_to_string(file).unwrap(), "# mine");
}
