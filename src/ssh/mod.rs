//! The one door to the clusters.

mod attempt;
mod background;
mod folder;
mod frame;
mod host_keys;
mod kept_shell;
mod pool;

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

pub use attempt::{AttemptId, Progress, TICKET_LIFE};
use background::Share;
pub use background::{in_background, in_bulk};
use frame::{Capture, Frame};
pub use host_keys::{HostKey, NewKey};
use kept_shell::KeptShell;
pub use pool::MAX_DIRECT_HANDSHAKES;
use pool::{Connection, Pool};
use tokio::{io::AsyncWriteExt, sync::OnceCell, time::Instant};

use crate::{
    cluster::{Host, Mishap, Reply, words},
    config::{ClusterConfig, Route},
};

/// The remote deadline fires first, because only it can end the remote processes.
const LOCAL_GRACE: Duration = Duration::from_secs(2);

pub struct Ssh {
    cluster: ClusterConfig,
    pool: Pool,
    /// The head has its own, so that dead nodes do not hold up the questions to the scheduler.
    head_share: Share,
    node_share: Share,
    /// As the head's last answer showed.
    lacks_root: AtomicBool,
    head_was_tried: OnceCell<()>,
}

impl Ssh {
    pub fn new(cluster: &ClusterConfig) -> std::io::Result<Self> {
        Ok(Self {
            cluster: cluster.clone(),
            pool: Pool::new(cluster)?,
            head_share: Share::new(),
            node_share: Share::new(),
            lacks_root: AtomicBool::new(false),
            head_was_tried: OnceCell::new(),
        })
    }

    /// True once the head has shown that the account is an ordinary one. No node is contacted then: its answers would
    /// leave out what other users run, and a refused login would look like a fault of the node.
    pub fn lacks_root(&self) -> bool {
        self.lacks_root.load(Ordering::Relaxed)
    }

    /// Runs a script that changes nothing. It may be run twice.
    pub async fn read(&self, host: &Host, script: &str, max_bytes: usize) -> Reply {
        self.read_in(Shell::Fresh, host, script, max_bytes).await
    }

    /// As `read`, for a script that leaves no process behind: that could write into a later answer.
    pub async fn read_in_kept_shell(&self, host: &Host, script: &str, max_bytes: usize) -> Reply {
        self.read_in(Shell::Kept, host, script, max_bytes).await
    }

    async fn read_in(&self, shell: Shell, host: &Host, script: &str, max_bytes: usize) -> Reply {
        if *host != self.cluster.head && !self.cluster.ssh.sudo && self.cluster.ssh.user.as_deref() != Some("root") {
            let try_head = async || drop(self.run(Shell::Fresh, &self.cluster.head, ":", 0).await);
            self.head_was_tried.get_or_init(try_head).await;
            if self.lacks_root() {
                return Reply::failed(Mishap::NeedsRoot, "");
            }
        }
        let _share = match *host == self.cluster.head || self.cluster.ssh.route == Route::ViaHead {
            true => self.head_share.wait_if_bulk().await,
            false => self.node_share.wait_if_background().await,
        };
        match self.run(shell, host, script, max_bytes).await {
            // A kept connection dies unnoticed when its host reboots.
            (_, Link::Stale) => self.run(shell, host, script, max_bytes).await.0,
            (reply, Link::Sound) => reply,
        }
    }

    /// Tries what a login needs of this host. It contacts no other.
    pub fn has_room_to_log_in(&self) -> std::io::Result<()> {
        self.pool.folder()?.has_room()
    }

    pub async fn close_idle(&self) {
        self.pool.close_idle(pool::IDLE_LIMIT).await;
    }

    pub async fn close(&self) {
        self.pool.close_idle(Duration::ZERO).await;
    }

    async fn run(&self, shell: Shell, host: &Host, script: &str, max_bytes: usize) -> (Reply, Link) {
        let via_head = self.cluster.ssh.route == Route::ViaHead && *host != self.cluster.head;
        let connection = match self.pool.connect(if via_head { &self.cluster.head } else { host }).await {
            Ok(connection) => connection,
            Err(said) => return (Reply::failed(refusal(&said).unwrap_or(Mishap::Unreachable), said), Link::Sound),
        };
        let frame = Frame::new();
        let script = frame.wrap(self.cluster.setup.as_deref(), script);
        let (mut stdout, mut stderr) = (frame.capture(max_bytes), frame.capture(64 << 10));
        let limit = self.cluster.settings.read_timeout;
        let started = Instant::now();
        let command = self.command(via_head.then_some(host));
        // On the head, one node's lingering ssh would hold up the question to the next.
        let shell = if via_head { Shell::Fresh } else { shell };
        let exchange = async {
            match shell.on(&connection).await {
                Some(kept) => {
                    kept.ask(&command, &script, &mut stdout, &mut stderr).await.map(|kept| connection.keep_shell(kept))
                }
                None => exchange(&connection, &command, &script, &mut stdout, &mut stderr).await,
            }
        };
        let _ = tokio::time::timeout(limit + LOCAL_GRACE, exchange).await;

        if let Some(lacks_root) = stderr.lacks_root().filter(|_| *host == self.cluster.head) {
            self.lacks_root.store(lacks_root, Ordering::Relaxed);
        }
        let began = stdout.began();
        let mut reply = frame::reply(stdout, stderr);
        if reply.trouble == Some(Mishap::CutOff) {
            let refusal = if began { None } else { refusal(&words::text(&reply.stderr)) };
            let overdue = (started.elapsed() >= limit).then_some(Mishap::TimedOut);
            let shell = (!began && !reply.stderr.is_empty()).then_some(Mishap::ShellFailed);
            reply.trouble = refusal.or(overdue).or(shell).or(reply.trouble);
        }
        let silent = !began && matches!(reply.trouble, Some(Mishap::CutOff | Mishap::TimedOut));
        let link = if silent && connection.was_kept() { Link::Stale } else { Link::Sound };
        if silent {
            connection.discard().await;
        }
        (reply, link)
    }

    /// Plain words only, so that a csh login shell reads it as sh would.
    fn command(&self, onward: Option<&Host>) -> String {
        let sudo = if self.cluster.ssh.sudo { "sudo -n " } else { "" };
        let timeout = format!("timeout -s KILL {}", self.cluster.settings.read_timeout.as_secs_f64());
        let options = "-T -o BatchMode=yes -o StrictHostKeyChecking=yes -o ConnectTimeout=10 -o LogLevel=ERROR";
        match onward {
            Some(node) => format!("{sudo}{timeout} ssh {options} -- {node} {timeout} sh -s"),
            None => format!("{sudo}{timeout} sh -s"),
        }
    }
}

#[derive(Clone, Copy)]
enum Shell {
    Fresh,
    Kept,
}

impl Shell {
    /// Other work ends the idle shell, so that it holds no session and shows in no list of processes.
    async fn on(self, connection: &Connection) -> Option<KeptShell> {
        match (self, connection.take_shell()) {
            (Self::Fresh, _) => None,
            (Self::Kept, Some(idle)) => Some(idle),
            (Self::Kept, None) => KeptShell::open(connection).await,
        }
    }
}

enum Link {
    Sound,
    Stale,
}

/// What went wrong is judged from what the captures hold, so the error carries nothing.
async fn exchange(
    connection: &Connection,
    command: &str,
    script: &str,
    stdout: &mut Capture,
    stderr: &mut Capture,
) -> Option<()> {
    let mut child = connection.start(command).await?;
    let (mut input, output, errors) = (child.stdin().take()?, child.stdout().take()?, child.stderr().take()?);
    let send = async move { input.write_all(script.as_bytes()).await };
    let _ = tokio::join!(send, stdout.fill(output), stderr.fill(errors));
    // Waiting frees sshd's session slot, but a stuck process may hold the channel for ever.
    tokio::time::timeout(Duration::from_secs(2), child.wait()).await.ok()?.ok().map(drop)
}

/// Reads why ssh or sudo gave up. Only for text from before the command began.
fn refusal(said: &str) -> Option<Mishap> {
    let has = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    if has(&["Host key verification failed", "HOST IDENTIFICATION HAS CHANGED"]) {
        Some(Mishap::HostKey)
    } else if has(&["Permission denied (", "Too many authentication failures"]) {
        Some(Mishap::LoginRefused)
    } else if has(&["sudo:", "sudoers", "is not allowed to execute"]) {
        Some(Mishap::SudoRefused)
    } else {
        has(&["ssh: ", "Connection closed", "Connection reset", "Connection timed out"]).then_some(Mishap::Unreachable)
    }
}
