use sqlx::PgConnection;

use crate::incident::timeline::{self, Entry, Kind};

const USUAL_LENGTH: usize = 300;

/// Newest first. Commands that follow each other form one group.
pub struct Timeline {
    pub groups: Vec<Vec<Entry>>,
    pub left_out: usize,
}

impl Timeline {
    pub async fn of(db: &mut PgConnection, incident: i64, whole: bool) -> sqlx::Result<Self> {
        let mut entries = timeline::entries(db, incident).await?;
        let left_out = if whole { 0 } else { entries.len().saturating_sub(USUAL_LENGTH) };
        entries.drain(..left_out);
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
