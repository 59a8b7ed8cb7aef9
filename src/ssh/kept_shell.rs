//! A shell left open on a node, so that the next question skips sshd's session and the login files.
//! It stands in for the login shell only: sudo, the deadline and the frame are still per question.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use nix::sys::resource::{Resource, getrlimit};
use openssh::{Child, Session};
use tokio::{
    io::AsyncWriteExt,
    sync::{Semaphore, SemaphorePermit},
};
use tokio_util::sync::CancellationToken;

use super::{frame::Capture, pool::Connection};
use crate::cluster::shell;

/// A shell holds four descriptors, and all shells together may have a quarter of the process's.
static ROOM: LazyLock<Semaphore> = LazyLock::new(|| {
    let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
    Semaphore::new(descriptors.min(1 << 16) as usize / 16)
});

/// Dropping it closes its input, which ends it.
pub struct KeptShell {
    child: Child<Arc<Session>>,
    _room: SemaphorePermit<'static>,
}

impl KeptShell {
    pub async fn open(connection: &Connection) -> Option<Self> {
        let room = ROOM.try_acquire().ok()?;
        Some(Self { child: connection.start("exec sh -s").await?, _room: room })
    }

    /// Comes back only after a whole answer. The rest of any other would land in the next.
    pub async fn ask(
        mut self,
        command: &str,
        script: &str,
        stdout: &mut Capture,
        stderr: &mut Capture,
    ) -> Option<Self> {
        let child = &mut self.child;
        let (mut input, mut output, mut errors) =
            (child.stdin().take()?, child.stdout().take()?, child.stderr().take()?);
        let line = line(command, script);
        let answered = CancellationToken::new();
        let answer = async {
            let _ = tokio::join!(input.write_all(line.as_bytes()), stdout.fill(&mut output));
            answered.cancel();
        };
        // A `setup` line may have redirected stderr, which then has neither an end mark nor an end.
        let grace = async {
            answered.cancelled().await;
            tokio::time::sleep(Duration::from_secs(2)).await;
        };
        let complaints = async {
            tokio::select! { () = stderr.fill(&mut errors) => {}, () = grace => {} }
        };
        tokio::join!(answer, complaints);
        (*child.stdin(), *child.stdout(), *child.stderr()) = (Some(input), Some(output), Some(errors));
        (stdout.ended() && stderr.ended()).then_some(self)
    }
}

/// A pipe, because a here-document may need a file on a full disk. Unless the script reaches its last
/// line the shell ends, so that the failure shows at once as the end of the stream. The shell's own
/// stderr is dropped: bash would quote the whole script there when the deadline kills it.
fn line(command: &str, script: &str) -> String {
    let send = shell::line("printf '%s\\nexit 77\\n'", [script]);
    format!("{{ {send} | {command} 2>&3 3>&-; [ $? = 77 ] || exit; }} 3>&2 2>/dev/null\n")
}

#[cfg(test)]
mod tests {
    use super::{super::frame::tests::shell, *};

    #[test]
    fn a_cut_off_line_runs_nothing() {
        let line = line("sh -s", "echo '/scratch/job1'");
        assert_eq!(shell(line.as_bytes()).stdout, b"/scratch/job1\n");
        for length in 0..line.rfind('}').unwrap() {
            assert_eq!(shell(&line.as_bytes()[..length]).stdout, b"");
        }
    }

    #[test]
    fn bash_does_not_quote_a_killed_script() {
        let line = line("sh -s", "TOKEN=secret; echo oops >&2; kill -KILL $$");
        assert_eq!(std::process::Command::new("bash").args(["-c", &line]).output().unwrap().stderr, b"oops\n");
    }

    #[test]
    fn the_shell_goes_on_only_after_a_script_that_reached_its_end() {
        for (first, printed) in [("false", "next\n"), ("exit 0", ""), ("kill -KILL $$", "")] {
            let lines = line("sh -s", first) + &line("sh -s", "echo next");
            assert_eq!(shell(lines.as_bytes()).stdout, printed.as_bytes(), "{first}");
        }
    }
}
