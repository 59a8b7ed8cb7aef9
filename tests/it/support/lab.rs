use std::{
    process::{Command, Output},
    sync::atomic::{AtomicUsize, Ordering},
};

use super::{containing, eventually};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab");

/// One test's own cluster.
pub struct Lab {
    pub name: String,
    pub scheduler: &'static str,
}

impl Lab {
    pub fn slurm() -> Self {
        Self::up("slurm", &[])
    }

    pub fn with(scheduler: &'static str) -> Self {
        Self::up(scheduler, &["--scheduler", scheduler])
    }

    /// Set up as a production site would be.
    pub fn site(scheduler: &'static str) -> Self {
        Self::up(scheduler, &["--scheduler", scheduler, "--profile", "site"])
    }

    /// Slurm with one node, which has a kernel of its own.
    pub fn virtual_machine() -> Self {
        Self::up("slurm", &["--scheduler", "slurm", "--profile", "vm"])
    }

    pub fn without_scheduler() -> Self {
        Self::up("slurm", &["--no-scheduler"])
    }

    fn up(scheduler: &'static str, args: &[&str]) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let pid = std::process::id().to_string();
        let lab = Self { name: format!("t-{pid}-{}", COUNT.fetch_add(1, Ordering::Relaxed)), scheduler };
        lab.run(&[&["up", "--owner", &pid], args].concat());
        lab
    }

    pub fn try_run(&self, args: &[&str]) -> Output {
        Command::new(SCRIPT).args(["--name", &self.name]).args(args).output().unwrap()
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        let output = self.try_run(args);
        assert!(output.status.success(), "lab {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    #[track_caller]
    pub fn sh(&self, host: &str, script: &str) -> String {
        self.run(&["exec", host, "timeout", "--foreground", "600", "sh", "-ec", script])
    }

    #[track_caller]
    pub fn write(&self, host: &str, path: &str, content: &str) {
        let script = r#"printf '%s\n' "$2" >"$1.new" && chmod 755 "$1.new" && mv "$1.new" "$1""#;
        self.run(&["exec", host, "sh", "-ec", script, "sh", path, content]);
    }

    /// `pattern` names one file of this machine.
    pub fn copy(&self, pattern: &str, host: &str, path: &str) {
        let (script, lab) = (r#"cat $1 | "$2" --name "$3" exec "$4" dd status=none of="$5""#, SCRIPT);
        let copied = Command::new("bash")
            .args(["-o", "pipefail", "-c", script, "", pattern, lab, &self.name, host, path])
            .status();
        assert!(copied.unwrap().success(), "{pattern} was not copied");
    }

    /// Submits this description as bio003, from that account's home.
    #[track_caller]
    pub fn condor_submit(&self, description: &str) {
        self.sh("head", &format!("cd /home/bio003; runuser -u bio003 -- condor_submit - <<'END'\n{description}\nEND"));
    }

    pub async fn wait_for(&self, host: &str, script: &str, wanted: &str) {
        let printed =
            || String::from_utf8_lossy(&self.try_run(&["exec", host, "sh", "-c", script]).stdout).into_owned();
        eventually(&format!("`{script}` prints {wanted}"), async || containing(printed(), wanted)).await;
    }

    /// Runs a script on the head as this user, in that user's home.
    #[track_caller]
    pub fn as_user(&self, user: &str, script: &str) -> String {
        self.run(&["exec", "head", "runuser", "-u", user, "--", "sh", "-ec", &format!("cd /home/{user}; {script}")])
    }

    /// The configuration of a cluster named `lab`. `settings` replace those with the same key. Ended jobs are not read,
    /// because that would slow every test down.
    pub fn config(&self, settings: &str) -> String {
        self.config_with_timers("sweep_every = '2s'\nsteady_for = '1s'\nchecks.black_hole_after = 0\n", settings)
    }

    pub fn config_with_default_timers(&self) -> String {
        self.config_with_timers("", "")
    }

    fn config_with_timers(&self, timers: &str, settings: &str) -> String {
        let usual = format!(
            "scheduler = '{}'\nhead = 'head'\nallow_changes = true\n{timers}\
             ssh.user = 'root'\nssh.config_file = '{}/ssh_config'",
            self.scheduler,
            self.run(&["dir"])
        );
        let replaced = |line: &&str| settings.lines().any(|own| own.split('=').next() == line.split('=').next());
        format!(
            "[clusters.lab]\n{}\n{settings}\n",
            usual.lines().filter(|line| !replaced(line)).collect::<Vec<_>>().join("\n")
        )
    }

    /// Runs `before` whenever the service calls `tool` on `host`, and then the real tool, which
    /// `before` knows as `$real`.
    pub fn intercept(&self, host: &str, tool: &str, before: &str) {
        let is_service = r#"[ -n "$SSH_CONNECTION" ] || [ "$SUDO_USER" = triage ]"#;
        // Never the script itself, which would call itself without end.
        let folders = ["/usr/local/bin", "/usr/sbin", "/usr/bin"].into_iter().filter(|at| *at != self.intercepts());
        let real = format!("real=$(PATH={}; command -v {tool}) || exit 127", Vec::from_iter(folders).join(":"));
        let script = format!("#!/bin/sh\n{real}\nif {is_service}; then\n{before}\nfi\nexec $real \"$@\"");
        self.write(host, &format!("{}/{tool}", self.intercepts()), &script);
    }

    /// A folder that is on the PATH before the real tools. The simulator's are in /usr/local/bin.
    fn intercepts(&self) -> &'static str {
        if self.scheduler == "torque" { "/usr/local/sbin" } else { "/usr/local/bin" }
    }

    /// Makes the service's calls of `tool` wait until `release`.
    pub fn hold(&self, host: &str, tool: &str) {
        // The mark of an earlier hold would end the wait for this one at once.
        self.sh(host, &format!("rm -f /run/held-{tool}"));
        self.intercept(host, tool, &format!("echo held >/run/held-{tool}; while [ -e $0 ]; do sleep 0.1; done"));
    }

    /// Holds the change that `confirm` sends to `host`, after its intent is committed and before its guards. It has
    /// won its ticket by then: the service would cancel an unused one after ten seconds, which a slow test outlasts.
    pub async fn hold_sent_change<T>(&self, host: &str, confirm: impl Future<Output = T>) -> T {
        self.sh(host, "rm -f /run/held-mv");
        let wait = "echo held >/run/held-mv; while [ -e $0 ]; do sleep 0.1; done";
        self.intercept(host, "mv", &format!(r#"[ "$1" != ticket ] || {{ $real "$@" || exit; {wait}; exit 0; }}"#));
        let confirmed = confirm.await;
        self.wait_until_held(host, "mv").await;
        confirmed
    }

    pub fn release_sent_change(&self, host: &str) {
        self.release(host, "mv");
    }

    pub async fn wait_until_held(&self, host: &str, tool: &str) {
        self.wait_for(host, &format!("cat /run/held-{tool}"), "held").await;
    }

    pub fn release(&self, host: &str, tool: &str) {
        self.sh(host, &format!("rm {}/{tool}", self.intercepts()));
    }

    pub fn release_all(&self, host: &str) {
        self.sh(host, &format!("grep -l '^real=.(PATH=' {}/* | xargs -r rm", self.intercepts()));
    }

    /// From now on, `changes` lists each changing Slurm command that the service runs.
    pub fn count_changes(&self) {
        self.intercept("head", "scontrol", r#"case $1 in update | requeue) echo "scontrol $*" >>/run/changes ;; esac"#);
        self.intercept("head", "scancel", r#"echo "scancel $*" >>/run/changes"#);
    }

    pub fn changes(&self) -> String {
        self.sh("head", "touch /run/changes; cat /run/changes")
    }

    pub fn node_state(&self, node: &str) -> String {
        self.sh("head", &format!("scontrol show node {node} | sed -n 's/^   State=\\([^ ]*\\).*/\\1/p'"))
    }

    pub fn job_state(&self, job: &str) -> String {
        self.sh("head", &format!("squeue -h -t all -j {job} -o %T"))
    }

    /// Slurm calls a resumed node silent until its next ping, and a plan made in that moment is soon out of date.
    pub fn resume(&self, nodes: &str) {
        let silent = format!("scontrol show node {nodes} | grep -q NOT_RESPONDING");
        self.sh("head", &format!("scontrol update NodeName={nodes} State=RESUME; while {silent}; do sleep 0.2; done"));
    }

    pub fn drain(&self, nodes: &str, reason: &str) {
        self.run(&[
            "exec",
            "head",
            "scontrol",
            "update",
            &format!("NodeName={nodes}"),
            "State=DRAIN",
            &format!("Reason={reason}"),
        ]);
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.try_run(&["down"]);
    }
}
