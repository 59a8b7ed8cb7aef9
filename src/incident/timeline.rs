//! The append-only record. Each entry's hash covers the hash of the one before it.

use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

pub use crate::cluster::words::sha256;
use crate::{
    auth::Actor,
    cluster::{EntryId, IncidentId, Time, words},
    error::{Error, Result},
    input,
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize, Deserialize, sqlx::Type, schemars::JsonSchema,
)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
#[schemars(rename = "EntryKind")]
pub enum Kind {
    Status,
    Finding,
    Evidence,
    /// Supplied by a person. It never counts as evidence that a change needs.
    Attachment,
    Note,
    Cause,
    Run,
    Confirmation,
    Waiver,
    Takeover,
    Change,
    Purge,
    /// With the whole message as its bytes, or the mail server's answer.
    Mail,
    Review,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Entry {
    pub id: EntryId,
    pub incident_id: IncidentId,
    pub position: i32,
    pub at: Time,
    pub actor: String,
    pub kind: Kind,
    pub summary: String,
    pub host: Option<String>,
    pub command: Option<String>,
    pub exit_status: Option<i32>,
    pub trouble: Option<String>,
    /// Of the raw bytes of standard output, or of the attached file.
    pub sha256: Option<String>,
    pub stderr_sha256: Option<String>,
    pub script_sha256: Option<String>,
    pub refers_to: Option<EntryId>,
    pub hash: String,
}

#[derive(Clone, Debug, Default)]
pub struct Bytes {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub script: Vec<u8>,
}

pub struct NewEntry {
    pub actor: String,
    pub kind: Kind,
    pub summary: String,
    /// The id and time that were taken before a command was sent.
    pub reserved: Option<(EntryId, Time)>,
    pub host: Option<String>,
    pub command: Option<String>,
    pub exit_status: Option<i32>,
    pub trouble: Option<String>,
    pub refers_to: Option<EntryId>,
    pub bytes: Option<Bytes>,
}

impl NewEntry {
    pub fn new(actor: &str, kind: Kind, summary: impl Into<String>) -> Self {
        Self {
            actor: actor.into(),
            kind,
            summary: summary.into(),
            reserved: None,
            host: None,
            command: None,
            exit_status: None,
            trouble: None,
            refers_to: None,
            bytes: None,
        }
    }
}

impl Entry {
    /// Stored chains depend on this exact list.
    pub fn hash_after(&self, previous: &str) -> String {
        let fields = serde_json::json!([
            previous,
            self.id,
            self.incident_id,
            self.position,
            self.at.timestamp_micros(),
            self.actor,
            self.kind,
            self.summary,
            self.host,
            self.command,
            self.exit_status,
            self.trouble,
            self.sha256,
            self.stderr_sha256,
            self.script_sha256,
            self.refers_to,
        ]);
        sha256(fields.to_string().as_bytes())
    }

    pub fn has_bytes(&self) -> bool {
        self.sha256.is_some()
    }
}

/// Selects entries. Takes the rest of the statement, and its arguments.
macro_rules! select_entries {
    ($rest:literal $($args:tt)*) => {
        sqlx::query_as!(
            Entry,
            "SELECT id, incident_id, position, at, actor, kind, summary, host, command, exit_status, trouble, sha256,
                    stderr_sha256, script_sha256, refers_to, hash
             FROM entries " + $rest
            $($args)*
        )
    };
}
pub(super) use select_entries;

pub async fn add(db: &mut PgConnection, incident: IncidentId, entry: NewEntry) -> sqlx::Result<()> {
    add_all(db, incident, vec![entry]).await
}

/// Call inside a transaction.
pub async fn add_all(db: &mut PgConnection, incident: IncidentId, new: Vec<NewEntry>) -> sqlx::Result<()> {
    if new.is_empty() {
        return Ok(());
    }
    let chain = sqlx::query!(
        r#"SELECT chain_length, chain_head, clock_timestamp() AS "now!",
                ARRAY(SELECT nextval('entries_id_seq') FROM generate_series(1, $2::bigint) ORDER BY 1 DESC)
                    AS "ids!: Vec<EntryId>"
         FROM incidents WHERE id = $1 FOR NO KEY UPDATE"#,
        incident.0,
        new.iter().filter(|entry| entry.reserved.is_none()).count() as i64,
    )
    .fetch_one(&mut *db)
    .await?;
    let (mut length, mut head, now, mut ids) = (chain.chain_length, chain.chain_head, chain.now, chain.ids);
    let (mut entries, mut kept) = (Vec::new(), Vec::new());
    for new in new {
        let (id, at) = new.reserved.unwrap_or_else(|| (ids.pop().expect("one id was taken for each"), now));
        let digest = |part: fn(&Bytes) -> &[u8]| new.bytes.as_ref().map(|bytes| sha256(part(bytes)));
        length += 1;
        let mut entry = Entry {
            id,
            incident_id: incident,
            position: length,
            at,
            sha256: digest(|bytes| &bytes.stdout),
            stderr_sha256: digest(|bytes| &bytes.stderr),
            script_sha256: digest(|bytes| &bytes.script),
            actor: new.actor,
            kind: new.kind,
            summary: words::text(new.summary.as_bytes()),
            host: new.host,
            command: new.command,
            exit_status: new.exit_status,
            trouble: new.trouble,
            refers_to: new.refers_to,
            hash: String::new(),
        };
        head = entry.hash_after(&head);
        entry.hash.clone_from(&head);
        entries.push(entry);
        kept.extend(new.bytes.map(|bytes| (id, bytes)));
    }
    let column = |part: fn(&Bytes) -> &[u8]| kept.iter().map(|(_, bytes)| part(bytes)).collect::<Vec<_>>();
    sqlx::query!(
        "WITH added AS (INSERT INTO entries SELECT * FROM jsonb_populate_recordset(NULL::entries, $4)),
              kept AS (INSERT INTO entry_bytes SELECT * FROM unnest($5::bigint[], $6::bytea[], $7::bytea[], $8::bytea[]))
         UPDATE incidents SET chain_length = $2, chain_head = $3, version = version + 1 WHERE id = $1",
        incident.0,
        length,
        head,
        sqlx::types::Json(entries) as _,
        kept.iter().map(|(id, _)| *id).collect::<Vec<_>>() as _,
        column(|bytes| &bytes.stdout) as _,
        column(|bytes| &bytes.stderr) as _,
        column(|bytes| &bytes.script) as _,
    )
    .execute(db)
    .await
    .map(drop)
}

pub async fn entries(db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<Vec<Entry>> {
    select_entries!("WHERE incident_id = $1 ORDER BY position", incident.0).fetch_all(db).await
}

pub async fn entries_after(db: &mut PgConnection, incident: IncidentId, position: i32) -> sqlx::Result<Vec<Entry>> {
    let query = select_entries!("WHERE incident_id = $1 AND position > $2 ORDER BY position", incident.0, position);
    query.fetch_all(db).await
}

pub async fn entry(db: &mut PgConnection, incident: IncidentId, id: EntryId) -> Result<Entry> {
    let query = select_entries!("WHERE incident_id = $1 AND id = $2", incident.0, id.0);
    query.fetch_optional(db).await?.ok_or(Error::NotFound("evidence"))
}

/// `None` once they were purged.
pub async fn bytes(db: &mut PgConnection, entry: EntryId) -> sqlx::Result<Option<Bytes>> {
    sqlx::query_as!(Bytes, "SELECT stdout, stderr, script FROM entry_bytes WHERE entry_id = $1", entry.0)
        .fetch_optional(db)
        .await
}

/// The last `length` bytes of each entry's output.
pub async fn tails(db: &mut PgConnection, entries: &[EntryId], length: i32) -> sqlx::Result<Vec<(EntryId, Vec<u8>)>> {
    let query = sqlx::query!(
        r#"SELECT entry_id, substring(stdout FROM length(stdout) - $2 + 1) AS "tail!"
         FROM entry_bytes WHERE entry_id = ANY($1)"#,
        entries as _,
        length,
    );
    query.map(|row| (row.entry_id, row.tail)).fetch_all(db).await
}

/// Deletes an entry's bytes. The entry and its hashes stay, and a new one tells of it.
pub async fn purge(db: &mut PgConnection, incident: IncidentId, id: EntryId, by: &Actor, reason: &str) -> Result<()> {
    entry(db, incident, id).await?;
    let record = NewEntry::new(&by.name, Kind::Purge, format!("Purged the bytes of entry {id}: {reason}"));
    add(db, incident, NewEntry { refers_to: Some(id), ..record }).await?;
    match sqlx::query!("DELETE FROM entry_bytes WHERE entry_id = $1", id.0).execute(db).await?.rows_affected() {
        0 => Err(Error::conflict("This entry has no bytes to purge.")),
        _ => Ok(()),
    }
}

pub async fn attach(
    db: &mut PgConnection,
    incident: IncidentId,
    by: &Actor,
    label: &str,
    content: Vec<u8>,
) -> Result<()> {
    if content.trim_ascii().is_empty() {
        return Err(Error::invalid("There is nothing to attach: it is empty."));
    }
    super::Incident::lock(db, incident).await?;
    let mut entry = NewEntry::new(&by.name, Kind::Attachment, input::line("description", label)?);
    entry.bytes = Some(Bytes { stdout: content, ..Bytes::default() });
    Ok(add(db, incident, entry).await?)
}
