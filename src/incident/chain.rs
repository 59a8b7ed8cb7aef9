//! Checks a timeline against its own hashes, wherever it was read from.

use std::collections::{HashMap, HashSet};

use sqlx::{PgConnection, PgPool};

use super::{
    Incident,
    timeline::{self, Entry, Kind},
};
use crate::{
    cluster::{EntryId, IncidentId, words},
    error::Result,
};

/// The names of an entry's bytes, in the order of `Entry::digests`.
pub const PARTS: [&str; 3] = ["stdout", "stderr", "script"];
pub const SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// The SHA-256 of the bytes that are really there, by entry id and part.
pub type Digests = HashMap<(EntryId, &'static str), String>;

/// A timeline, and the length and last hash that its incident claims for it.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Chain {
    pub incident: IncidentId,
    pub chain_length: i32,
    pub chain_head: String,
    pub entries: Vec<Entry>,
}

impl Entry {
    pub fn digests(&self) -> [Option<&String>; 3] {
        [&self.sha256, &self.stderr_sha256, &self.script_sha256].map(Option::as_ref)
    }

    fn name(&self) -> String {
        let what = words::shorten(self.command.as_ref().unwrap_or(&self.summary), 60);
        format!("entry {} (id {}, {}: {what})", self.position, self.id, self.kind)
    }
}

impl Chain {
    /// Call inside a `SNAPSHOT`.
    pub async fn of(db: &mut PgConnection, incident: &Incident) -> sqlx::Result<Self> {
        Ok(Self {
            incident: incident.id,
            chain_length: incident.chain_length,
            chain_head: incident.chain_head.clone(),
            entries: timeline::entries(db, incident.id).await?,
        })
    }

    pub async fn stored(pool: &PgPool, incident: IncidentId) -> Result<(Self, Digests)> {
        let db = &mut *pool.begin_with(SNAPSHOT).await?;
        let incident = Incident::get(db, incident).await?;
        let query = sqlx::query!(
            r#"SELECT id, ARRAY[sha256(stdout), sha256(stderr), sha256(script)] AS "sums!"
             FROM entry_bytes JOIN entries ON id = entry_id WHERE incident_id = $1"#,
            incident.id.0,
        );
        let rows = query.map(|row| (row.id, row.sums)).fetch_all(&mut *db).await?;
        let digests = rows
            .into_iter()
            .flat_map(|(id, sums)| PARTS.into_iter().zip(sums).map(move |(part, sum)| ((id, part), hex::encode(sum))));
        Ok((Self::of(db, &incident).await?, digests.collect()))
    }

    pub fn purges(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.kind == Kind::Purge)
    }

    /// The error names the first entry that is not as it was written.
    pub fn check(&self, found: &Digests) -> Result<(), String> {
        let purged: HashSet<_> = self.purges().filter_map(|purge| purge.refers_to).collect();
        let (mut previous, nothing) = ("", timeline::sha256(b""));
        for (entry, position) in self.entries.iter().zip(1..) {
            if entry.position != position {
                return Err(format!("entry {position} is missing or out of place: {} stands there", entry.name()));
            }
            if entry.incident_id != self.incident {
                return Err(format!("{} belongs to incident {}", entry.name(), entry.incident_id));
            }
            if entry.hash != entry.hash_after(previous) {
                let suspects = if position == 1 { "it" } else { "it, or the entry before it," };
                return Err(format!("{} does not match its hash: {suspects} was altered", entry.name()));
            }
            for (part, recorded) in PARTS.into_iter().zip(entry.digests()) {
                let flaw = match (recorded, found.get(&(entry.id, part))) {
                    (Some(recorded), Some(found)) if recorded != found => "was altered",
                    (Some(recorded), None) if *recorded != nothing && !purged.contains(&entry.id) => {
                        "is missing, and no purge is recorded"
                    }
                    (None, Some(_)) => "was added later",
                    _ => continue,
                };
                return Err(format!("the {part} of {} {flaw}", entry.name()));
            }
            previous = &entry.hash;
        }
        let (length, claimed) = (self.entries.len() as i64, i64::from(self.chain_length));
        if length < claimed.max(1) {
            Err(format!("the end is cut off: entry {} and all after it are missing", length + 1))
        } else if length > claimed {
            Err(format!("entry {} and all after it lie past the recorded end", claimed + 1))
        } else if previous != self.chain_head {
            Err(format!("entry {length}, the last, does not match the recorded head of the chain"))
        } else {
            Ok(())
        }
    }
}
