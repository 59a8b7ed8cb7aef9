//! Files on a node, read with the rights of their owner.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{Block, Context, EntryId, JobAttempt, Place, Problem, Reach, Read, UserPath, shell, words};

pub const LIBRARY: &str = include_str!("files.sh");
const TAIL_BYTES: usize = 64 << 10;
/// A file server's clock may be this many seconds ahead of a node's.
const CLOCK_SLACK: i64 = 60;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub enum Tail {
    Read {
        evidence: EntryId,
        size: u64,
        /// `None` if its date is in the future.
        quiet_seconds: Option<u32>,
    },
    /// A FIFO or a device, say. Opening it could hang, or take data from the job.
    NotAFile(String),
    /// Only of a file that was not expected to be there.
    Absent,
}

/// An expected file that is not there is a problem too: its file system may not be mounted.
pub async fn tail(cx: Context<'_>, file: &UserPath) -> Result<Tail, Problem> {
    Ok(tail_with_text(cx, file).await?.0)
}

pub async fn tail_with_text(cx: Context<'_>, file: &UserPath) -> Result<(Tail, String), Problem> {
    let UserPath { place, account, path, reach } = file;
    let bytes = &TAIL_BYTES.to_string();
    let command = match reach {
        Reach::ByName | Reach::IfThere => shell::line("tail_of", [account, path, bytes]),
        Reach::FromFolderOf { pid, name } => shell::line("tail_of", [account, name, bytes, &pid.to_string()]),
        Reach::OpenIn { pid, descriptor } => {
            shell::line("tail_of_open", [account, &format!("/proc/{pid}/fd/{descriptor}"), bytes, path])
        }
    };
    let answer = cx.read(Read::at(place.clone(), command).using(LIBRARY)).await;
    let text = answer.whole()?;
    let said = answer.reply.last_words();
    let facts: Vec<_> = said.splitn(4, ' ').collect();
    if let (Some(0), [now, size, changed, kind]) = (answer.reply.exit_status, &facts[..])
        && let (Ok(now), Ok(size), Ok(changed)) = (now.parse::<i64>(), size.parse(), changed.parse())
    {
        let quiet = Some(now.saturating_sub(changed)).filter(|quiet| *quiet >= -CLOCK_SLACK);
        let quiet_seconds = quiet.map(|quiet| quiet.max(0).try_into().unwrap_or(u32::MAX));
        return Ok(match kind.starts_with("regular") {
            true => (Tail::Read { evidence: answer.evidence, size, quiet_seconds }, text),
            false => (Tail::NotAFile((*kind).into()), text),
        });
    }
    if *reach == Reach::IfThere && said.ends_with("No such file or directory") {
        return Ok((Tail::Absent, text));
    }
    let what = format!("{} on {} could not be read as {account}: {said}.", words::shorten(path, 200), answer.host);
    Err(Problem::new(what, "Check its name and rights, and whether its file system is mounted."))
}

/// Where a file in the owner's home may be read: on the head, or else on the job's node.
pub async fn in_home(cx: Context<'_>, attempt: &JobAttempt, name: &str) -> Vec<UserPath> {
    let account = cx.read(Read::on_head(shell::line("getent passwd --", [&attempt.owner]))).await.text();
    let home = account.ok().and_then(|line| Some(line.split(':').nth(5)?.to_owned()));
    home.map(|home| left_by(attempt, &format!("{home}/{name}"))).unwrap_or_default()
}

pub fn left_by(attempt: &JobAttempt, path: &str) -> Vec<UserPath> {
    let places = [Place::Head].into_iter().chain(attempt.nodes.first().cloned().map(Place::Node));
    places.map(|place| UserPath { reach: Reach::IfThere, ..UserPath::new(place, &attempt.owner, path) }).collect()
}

/// The size and the time of each regular file that the account owns below the folder, by name.
pub async fn listing(cx: Context<'_>, folder: &UserPath) -> Result<BTreeMap<String, String>, Problem> {
    let command = match &folder.reach {
        Reach::FromFolderOf { pid, name } => shell::line("listing_of", [&folder.account, name, &pid.to_string()]),
        _ => shell::line("listing_of", [&folder.account, &folder.path]),
    };
    let text = cx.read(Read::at(folder.place.clone(), command).using(LIBRARY)).await.text()?;
    let files = text.lines().filter_map(|line| line.split_once('\t'));
    Ok(files.map(|(facts, name)| (name.into(), facts.into())).collect())
}

impl Tail {
    pub fn block(&self, label: &str, path: &str) -> Block {
        let path = words::shorten(path, 200);
        match self {
            Self::Read { evidence, size, quiet_seconds } => {
                let written = quiet_seconds.map_or("dated in the future".into(), |quiet| {
                    format!("last written {} before", words::span(TimeDelta::seconds(quiet.into())))
                });
                Block::Excerpt { title: format!("{label}: {path} ({size} bytes, {written})"), evidence: *evidence }
            }
            Self::Absent => Block::Warning(format!("{label}: there is no {path}.")),
            Self::NotAFile(kind) => Block::Warning(format!("{label}: {path} is a {kind}, so it was not read.")),
        }
    }
}
