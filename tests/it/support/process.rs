use std::{
    fs,
    path::PathBuf,
    process::{Child, Command},
    sync::{Arc, Mutex},
};

use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::Pid,
};

use super::{containing, eventually, nodetriage};

/// One `nodetriage serve` on the database in `folder`. Its clones stand for the same process.
#[derive(Clone)]
pub struct Process {
    folder: PathBuf,
    url: Arc<Mutex<String>>,
    child: Arc<Running>,
}

#[derive(Default)]
struct Running(Mutex<Option<Child>>);

impl Process {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, url: Arc::default(), child: Arc::default() }
    }

    pub fn database_url(&self) -> String {
        format!("postgres:///postgres?user=nodetriage&host={}", self.folder.join("postgres").display())
    }

    pub fn command(&self) -> Command {
        let mut command = nodetriage(&self.folder);
        command.env("DATABASE_URL", self.database_url());
        command
    }

    /// Returns its URL. After a stop, it listens where it did before.
    pub async fn start(&self) -> String {
        self.start_with(self.command()).await
    }

    pub async fn start_with(&self, mut command: Command) -> String {
        let (address, url) = (self.folder.join("address"), self.url.lock().unwrap().clone());
        let log = fs::File::options().append(true).create(true).open(self.folder.join("log")).unwrap();
        let _ = fs::remove_file(&address);
        let listen = url.strip_prefix("http://").unwrap_or("127.0.0.1:0");
        let child = command.args(["serve", "--listen", listen, "--address-file", "address"]).stderr(log).spawn();
        *self.child.0.lock().unwrap() = Some(child.unwrap());
        let written = async || {
            let ended = self.child.0.lock().unwrap().as_mut().unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "the service has ended");
            containing(fs::read_to_string(&address).unwrap_or_default(), "\n")
        };
        let url: String = eventually("the service answers", written).await.trim().into();
        self.url.lock().unwrap().clone_from(&url);
        url
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.0.lock().unwrap().as_ref().unwrap().id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// A signal takes a moment to reach every thread, so this waits until it has.
    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
        waitpid(self.pid(), Some(WaitPidFlag::WUNTRACED)).unwrap();
    }

    pub fn stop(&self, signal: Signal) {
        self.signal(signal);
        self.wait();
    }

    pub fn wait(&self) {
        self.child.0.lock().unwrap().take().unwrap().wait().unwrap();
    }

    /// Stops it, if it runs, even when it is frozen.
    pub fn end(&self) {
        self.child.end();
    }
}

impl Running {
    fn end(&self) {
        if let Some(mut child) = self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).take()
            && matches!(child.try_wait(), Ok(None))
        {
            // Not SIGKILL: the service closes its SSH connections on the way out.
            let _ = [Signal::SIGTERM, Signal::SIGCONT].map(|signal| kill(Pid::from_raw(child.id() as i32), signal));
            let _ = child.wait();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
    }
}
