//! Files on a node, read with the rights of their owner.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{Block, Context, EntryId, Place, Problem, Read, shell, words};

pub const LIBRARY: &str = include_str!("files.sh");
const TAIL_BYTES: usize = 64 << 10;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub enum Tail {
    Read {
        evidence: EntryId,
        size: u64,
        quiet_seconds: u32,
    },
    /// A FIFO or a device, say. Opening it could hang, or take data from the job.
    NotAFile(String),
}

/// A file that is not there is a problem too: its file system may not be mounted.
pub async fn tail(cx: Context<'_>, place: &Place, user: &str, path: &str) -> Result<Tail, Problem> {
    let command = shell::line("tail_of", [user, path, &TAIL_BYTES.to_string()]);
    let answer = cx.read(Read::at(place.clone(), command).using(LIBRARY)).await;
    answer.whole()?;
    let said = answer.reply.last_words();
    let facts: Vec<_> = said.splitn(4, ' ').collect();
    if let (Some(0), [now, size, changed, kind]) = (answer.reply.exit_status, &facts[..])
        && let (Ok(now), Ok(size), Ok(changed)) = (now.parse::<i64>(), size.parse(), changed.parse())
    {
        let quiet_seconds = now.saturating_sub(changed).max(0).try_into().unwrap_or(u32::MAX);
        return Ok(match kind.starts_with("regular") {
            true => Tail::Read { evidence: answer.evidence, size, quiet_seconds },
            false => Tail::NotAFile((*kind).into()),
        });
    }
    let what = format!("{} on {} could not be read as {user}: {said}.", words::shorten(path, 200), answer.host);
    Err(Problem::new(what, "Check its name and rights, and whether its file system is mounted."))
}

/// The size and the time of each regular file that `user` owns below `folder`, by name.
pub async fn listing(
    cx: Context<'_>,
    node: &str,
    user: &str,
    folder: &str,
) -> Result<BTreeMap<String, String>, Problem> {
    let text = cx.read(Read::on_node(node, shell::line("listing_of", [user, folder])).using(LIBRARY)).await.text()?;
    let files = text.lines().filter_map(|line| line.split_once('\t'));
    Ok(files.map(|(facts, name)| (name.into(), facts.into())).collect())
}

impl Tail {
    pub fn block(&self, label: &str, path: &str) -> Block {
        let path = words::shorten(path, 200);
        match self {
            Self::Read { evidence, size, quiet_seconds } => Block::Excerpt {
                title: format!(
                    "{label}: {path} ({size} bytes, last written {} before)",
                    words::span(TimeDelta::seconds((*quiet_seconds).into()))
                ),
                evidence: *evidence,
            },
            Self::NotAFile(kind) => Block::Warning(format!("{label}: {path} is a {kind}, so it was not read.")),
        }
    }
}
