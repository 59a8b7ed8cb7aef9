//! Kept connections, one for each host.

use std::{
    collections::HashMap,
    fmt::Write,
    io,
    num::NonZeroUsize,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use openssh::{Child, ControlPersist, KnownHosts, Session, SessionBuilder, Stdio};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::{folder::Folder, kept_shell::KeptShell};
use crate::{
    cluster::Host,
    config::{ClusterConfig, Route},
};

pub const IDLE_LIMIT: Duration = Duration::from_mins(3);
/// A master ends itself after this long unused, in case the service was killed or its socket removed.
const ORPHAN_SECONDS: NonZeroUsize = NonZeroUsize::new(240).unwrap();
const MAX_CONNECTIONS: usize = 1024;
/// sshd allows 10 sessions on a connection, and drops handshakes above 10 at once.
const MAX_SESSIONS: usize = 8;
const MAX_HANDSHAKES: usize = 8;
/// For a question to many nodes, where each login goes to an sshd of its own.
pub const MAX_DIRECT_HANDSHAKES: usize = 96;
pub const CONNECT_LIMIT: Duration = Duration::from_secs(30);

pub struct Pool {
    ssh_config: String,
    folder: Mutex<Arc<Folder>>,
    slots: Mutex<HashMap<Host, (Arc<Slot>, Instant)>>,
    head: Host,
    jumps: bool,
    /// By the name without its last digit, because asking ssh about each node would cost a tenth of its login.
    proxied: Mutex<HashMap<String, (IsProxied, Instant)>>,
    /// Keeps bulk work in its order while ssh is asked, which answers in any order.
    arrivals: super::Share,
    proxied_handshakes: Handshakes,
    direct_handshakes: Handshakes,
}

/// Those who want the same answer wait for one `ssh -G`, and nobody else does.
type IsProxied = Arc<OnceCell<bool>>;

struct Handshakes {
    in_bulk: super::Share,
    all: Semaphore,
}

struct Slot {
    login: tokio::sync::Mutex<Kept>,
    turns: Arc<Semaphore>,
}

#[derive(Default)]
enum Kept {
    #[default]
    Nothing,
    Login(Arc<Login>),
    Failure(Instant, String),
}

impl Kept {
    async fn end(&mut self) {
        if let Self::Login(login) = std::mem::take(self) {
            log_out(login).await;
        }
    }
}

struct Login {
    idle_shell: Mutex<Option<KeptShell>>,
    session: Arc<Session>,
    folder: Arc<Folder>,
}

impl Login {
    fn has_socket(&self) -> bool {
        self.folder.still_has(self.session.control_socket())
    }
}

pub struct Connection {
    slot: Arc<Slot>,
    login: Arc<Login>,
    kept: bool,
    _turn: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(cluster: &ClusterConfig) -> io::Result<Self> {
        let ssh_config = ssh_config(cluster);
        Ok(Self {
            folder: Mutex::new(Arc::new(Folder::new(&ssh_config)?)),
            ssh_config,
            slots: Mutex::default(),
            head: cluster.head.clone(),
            jumps: cluster.ssh.route == Route::Jump,
            proxied: Default::default(),
            arrivals: super::Share::of(1),
            proxied_handshakes: Handshakes { in_bulk: super::Share::new(), all: Semaphore::new(MAX_HANDSHAKES) },
            direct_handshakes: Handshakes {
                in_bulk: super::Share::of(MAX_DIRECT_HANDSHAKES),
                all: Semaphore::new(MAX_DIRECT_HANDSHAKES + MAX_HANDSHAKES),
            },
        })
    }

    /// The folder for the next login, which is made anew if it has been cleaned away.
    pub fn folder(&self) -> io::Result<Arc<Folder>> {
        let mut folder = self.folder.lock().expect("no holder panics");
        if !folder.still_has(&folder.config_file()) {
            *folder = Arc::new(Folder::new(&self.ssh_config)?);
            tracing::info!(folder = %folder.path().display(), "/tmp was cleaned, so SSH has a new folder");
        }
        Ok(folder.clone())
    }

    /// The error is what ssh said.
    pub async fn connect(&self, host: &Host) -> Result<Connection, String> {
        let asked = Instant::now();
        let (slot, evicted) = self.slot(host);
        close(evicted).await;
        // Before the host's own locks, or a person's step there would wait for all that are ahead in this queue.
        let has_login = matches!(slot.login.try_lock().as_deref(), Ok(Kept::Login(_)));
        let _share = if has_login { None } else { self.share_for(host).await? };
        let turn = slot.turns.clone().acquire_owned().await.expect("the semaphore is never closed");
        let mut kept = slot.login.lock().await;
        if matches!(&*kept, Kept::Login(login) if !login.has_socket()) {
            kept.end().await;
        }
        let (login, was_kept) = match &*kept {
            Kept::Login(login) => (login.clone(), true),
            // Those who queued behind a failed handshake share its verdict, and not its wait.
            Kept::Failure(at, said) if *at > asked => return Err(said.clone()),
            _ => {
                let opened = self.open(host).await;
                let login = opened.inspect_err(|said| *kept = Kept::Failure(Instant::now(), said.clone()))?;
                *kept = Kept::Login(login.clone());
                (login, false)
            }
        };
        drop(kept);
        Ok(Connection { slot, login, kept: was_kept, _turn: turn })
    }

    pub async fn close_idle(&self, limit: Duration) {
        let idle: Vec<_> = {
            let mut slots = self.slots.lock().expect("no holder panics");
            slots.extract_if(|_, (slot, used)| Arc::strong_count(slot) == 1 && used.elapsed() >= limit).collect()
        };
        futures_util::future::join_all(idle.into_iter().map(|(_, (slot, _))| close(Some(slot)))).await;
    }

    /// Also returns the slot that had to make room.
    fn slot(&self, host: &Host) -> (Arc<Slot>, Option<Arc<Slot>>) {
        let mut slots = self.slots.lock().expect("no holder panics");
        let mut evicted = None;
        if slots.len() >= MAX_CONNECTIONS && !slots.contains_key(host) {
            let unused = slots.iter().filter(|(_, (slot, _))| Arc::strong_count(slot) == 1);
            let oldest = unused.min_by_key(|(_, (_, used))| *used).map(|(host, _)| host.clone());
            evicted = oldest.and_then(|host| slots.remove(&host)).map(|(slot, _)| slot);
        }
        let (slot, used) = slots.entry(host.clone()).or_insert_with(|| {
            (
                Arc::new(Slot { login: Default::default(), turns: Arc::new(Semaphore::new(MAX_SESSIONS)) }),
                Instant::now(),
            )
        });
        *used = Instant::now();
        (slot.clone(), evicted)
    }

    /// Not in the file, where it would also apply to a bastion in front of the head, and make a loop.
    pub fn jump_for(&self, host: &Host) -> Option<&str> {
        (self.jumps && *host != self.head).then(|| self.head.as_str())
    }

    /// Whether its login passes through an sshd that others share. The site's ssh_config can name one too.
    async fn is_proxied(&self, host: &Host, folder: &Folder) -> bool {
        let mut ssh = tokio::process::Command::new("ssh");
        let settings =
            ssh.arg("-F").arg(folder.config_file()).args(["-G", "--", host.as_str()]).kill_on_drop(true).output();
        let is_proxy = |line: &[u8]| line.starts_with(b"proxyjump ") || line.starts_with(b"proxycommand ");
        self.jumps
            || match tokio::time::timeout(CONNECT_LIMIT, settings).await {
                Ok(Ok(said)) if said.status.success() => said.stdout.split(|byte| *byte == b'\n').any(is_proxy),
                _ => true,
            }
    }

    /// The head needs no turn, here or in `open`, so it never waits behind dead nodes.
    async fn share_for(&self, host: &Host) -> Result<Option<SemaphorePermit<'_>>, String> {
        if *host == self.head {
            return Ok(None);
        }
        let (place, handshakes) = tokio::join!(biased; self.arrivals.wait_if_bulk(), self.handshakes_for(host));
        drop(place);
        Ok(handshakes?.in_bulk.wait_if_bulk().await)
    }

    async fn handshakes_for(&self, host: &Host) -> Result<&Handshakes, String> {
        let mut family = host.to_string();
        let _ = family.rfind(|c: char| c.is_ascii_digit()).map(|last| family.remove(last));
        let verdict = {
            let mut known = self.proxied.lock().expect("no holder panics");
            known.retain(|_, (_, asked)| asked.elapsed() < IDLE_LIMIT);
            known.entry(family).or_insert_with(|| (Arc::default(), Instant::now())).0.clone()
        };
        let ask = async || io::Result::Ok(self.is_proxied(host, &*self.folder()?).await);
        let is_proxied = *verdict.get_or_try_init(ask).await.map_err(|error| error.to_string())?;
        Ok(if is_proxied { &self.proxied_handshakes } else { &self.direct_handshakes })
    }

    async fn open(&self, host: &Host) -> Result<Arc<Login>, String> {
        let _handshake =
            if *host == self.head { None } else { Some(self.handshakes_for(host).await?.all.acquire().await) };
        let folder = self.folder().map_err(|error| error.to_string())?;
        let mut builder = SessionBuilder::default();
        builder
            .jump_hosts(self.jump_for(host))
            .known_hosts_check(KnownHosts::Strict)
            .config_file(folder.config_file())
            .control_directory(folder.path())
            .control_persist(ControlPersist::IdleFor(ORPHAN_SECONDS));
        match tokio::time::timeout(CONNECT_LIMIT, builder.connect_mux(host.as_str())).await {
            Ok(Ok(session)) => Ok(Arc::new(Login { idle_shell: Mutex::default(), session: Arc::new(session), folder })),
            Ok(Err(error)) => Err(std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)),
            Err(_) => Err("the login did not finish in time".into()),
        }
    }
}

impl Connection {
    /// Starts a command with its three streams piped. sshd refuses for a moment while it still counts
    /// sessions that were dropped, and nothing has run then.
    pub async fn start(&self, command: &str) -> Option<Child<Arc<Session>>> {
        let mut command = self.login.session.clone().arc_raw_command(command);
        for _ in 0..10 {
            match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().await {
                Err(openssh::Error::SshMux(why)) if why.to_string().contains("refused by peer") => {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                started => return started.ok(),
            }
        }
        None
    }

    pub fn take_shell(&self) -> Option<KeptShell> {
        self.login.idle_shell.lock().expect("no holder panics").take()
    }

    pub fn keep_shell(&self, shell: KeptShell) {
        *self.login.idle_shell.lock().expect("no holder panics") = Some(shell);
    }

    pub fn was_kept(&self) -> bool {
        self.kept
    }

    pub async fn discard(self) {
        let mut kept = self.slot.login.lock().await;
        if matches!(&*kept, Kept::Login(login) if Arc::ptr_eq(login, &self.login)) {
            *kept = Kept::Nothing;
        }
        drop(kept);
        log_out(self.login).await;
    }
}

async fn close(slot: Option<Arc<Slot>>) {
    if let Some(slot) = slot {
        slot.login.lock().await.end().await;
    }
}

/// Dropping a session would block the thread.
async fn log_out(login: Arc<Login>) {
    let has_socket = login.has_socket();
    let Some(Login { idle_shell, session, folder: _folder }) = Arc::into_inner(login) else { return };
    drop(idle_shell);
    match Arc::into_inner(session) {
        Some(session) if has_socket => drop(session.close().await),
        // Its master cannot be told, and ends by itself.
        Some(session) => drop(session.detach()),
        None => {}
    }
}

/// A file, because options on the command line do not reach a jump hop. ssh takes the first value
/// that it finds, so these come before the site's.
fn ssh_config(cluster: &ClusterConfig) -> String {
    let ssh = &cluster.ssh;
    let mut text = String::new();
    text.push_str(
        "Host *\nStrictHostKeyChecking yes\nBatchMode yes\nConnectTimeout 10\nServerAliveInterval 5\n\
         ServerAliveCountMax 3\nControlMaster no\nControlPath none\nRequestTTY no\nRemoteCommand none\n\
         ForwardX11 no\nNoHostAuthenticationForLocalhost no\nLogLevel ERROR\n",
    );
    if let Some(user) = &ssh.user {
        let _ = writeln!(text, "User {user}");
    }
    if let Some(file) = &ssh.identity_file {
        let _ = writeln!(text, "IdentityFile \"{}\"\nIdentitiesOnly yes", file.display());
    }
    if let Some(file) = &ssh.known_hosts_file {
        let _ = writeln!(text, "UserKnownHostsFile \"{}\"", file.display());
    }
    let _ = match &ssh.config_file {
        Some(file) => writeln!(text, "Include \"{}\"", file.display()),
        None => writeln!(text, "Include ~/.ssh/config /etc/ssh/ssh_config"),
    };
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn logins_through_a_jump_host_are_few_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let (ssh, own) = (folder.path().join("ssh_config"), folder.path().join("nodetriage.toml"));
        std::fs::write(&ssh, "Host n2*\nProxyJump bastion\n").unwrap();
        for (route, wanted) in [("direct", [104, 8]), ("jump", [8, 8])] {
            let text = format!(
                "[clusters.a]\nscheduler = 'x'\nhead = 'h'\nssh = {{route = '{route}', config_file = {ssh:?}}}"
            );
            std::fs::write(&own, text).unwrap();
            let pool = Pool::new(&crate::config::Config::load(&own, &["x"]).unwrap().clusters[0]).unwrap();
            for (host, wanted) in ["n101", "n201"].into_iter().zip(wanted) {
                let handshakes = pool.handshakes_for(&host.parse().unwrap()).await.unwrap();
                assert_eq!(handshakes.all.available_permits(), wanted);
            }
        }
    }
}
