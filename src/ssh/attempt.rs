//! Sending a change at most once: arm, commit the intent, fire, judge. See `attempt.sh`.

use std::time::Duration;

use super::{Shell, Ssh};
use crate::cluster::{Host, Mishap, Read, Reply, shell};

const LIBRARY: &str = include_str!("attempt.sh");
pub const TICKET_LIFE: Duration = Duration::from_secs(60);
const MAX_OUTPUT: usize = 4 << 20;

#[derive(Clone, Debug, sqlx::Type)]
#[sqlx(transparent)]
pub struct AttemptId(String);

impl AttemptId {
    pub fn random() -> Self {
        Self(format!("{:032x}", rand::random::<u128>()))
    }

    /// Reads how far the attempt is. With `judge`, an unused ticket is cancelled first.
    pub fn progress(&self, place: crate::cluster::Place, judge: bool) -> Read {
        let command = shell::line(if judge { "judge" } else { "progress" }, [&self.0]);
        Read { max_bytes: MAX_OUTPUT, ..Read::at(place, command).using(LIBRARY) }
    }
}

impl std::fmt::Display for AttemptId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, sqlx::Type)]
#[strum(serialize_all = "kebab-case")]
#[sqlx(type_name = "text", rename_all = "kebab-case")]
pub enum Progress {
    /// The ticket is unused and may still be won.
    Waiting,
    Running,
    Done,
    NeverRan,
    Unknown,
}

impl Progress {
    /// `None` if the host gave no verdict.
    pub fn of(reply: &Reply) -> Option<Self> {
        let whole = matches!(reply.trouble, None | Some(Mishap::TooLong));
        let word = reply.stdout.split(u8::is_ascii_whitespace).next().filter(|_| whole)?;
        str::from_utf8(word).ok()?.parse().ok()
    }
}

impl Ssh {
    /// Leaves the script and its ticket on the host. Nothing runs yet.
    pub async fn arm(&self, host: &Host, id: &AttemptId, script: &str, life: Duration) -> Result<(), Reply> {
        let reply = self.change(host, shell::line("arm", [&id.0, script, &life.as_secs().to_string()])).await;
        if reply.trouble.is_none() && reply.stdout == b"armed\n" { Ok(()) } else { Err(reply) }
    }

    pub async fn fire(&self, host: &Host, id: &AttemptId) -> Reply {
        self.change(host, shell::line("fire", [&id.0])).await
    }

    async fn change(&self, host: &Host, command: String) -> Reply {
        if !self.cluster.settings.allow_changes {
            return Reply::failed(Mishap::ReadOnly, "");
        }
        self.run(Shell::Fresh, host, &format!("{LIBRARY}\n{command}"), MAX_OUTPUT).await.0
    }
}
