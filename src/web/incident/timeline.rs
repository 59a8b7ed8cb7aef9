use sqlx::PgConnection;

use crate::incident::{
    Incident,
    timeline::{self, Entry, Kind},
};

const USUAL_LENGTH: i32 = 300;

/// Newest first. Commands that follow each other form one group.
pub struct Timeline {
    pub groups: Vec<Vec<Entry>>,
    pub left_out: i32,
}

impl Timeline {
    pub async fn of(db: &mut PgConnection, incident: &Incident, whole: bool) -> sqlx::Result<Self> {
        let left_out = if whole { 0 } else { (incident.chain_length - USUAL_LENGTH).max(0) };
        let entries = timeline::entries_after(db, incident.id, left_out).await?;
        let groups = entries.chunk_by(|a, b| a.kind == Kind::Evidence && b.kind == Kind::Evidence);
        Ok(Self { groups: groups.rev().map(<[Entry]>::to_vec).collect(), left_out })
    }
}

impl Entry {
    pub(super) fn is_command(&self) -> bool {
        self.kind == Kind::Evidence
    }

    pub(super) fn ending(&self) -> String {
        match (&self.trouble, self.exit_status) {
            (Some(trouble), _) => trouble.replace('-', " "),
            (None, status) => format!("exit {}", status.unwrap_or_default()),
        }
    }
}
