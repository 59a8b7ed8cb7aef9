//! What the page needs in order to show outcomes.

use std::collections::HashMap;

use sqlx::PgConnection;

use super::steps::StepView;
use crate::{
    cluster::{Block, EntryId, IncidentId, words},
    evidence::{self, StoredReading},
    incident::timeline,
};

const EXCERPT_BYTES: i32 = 4000;
const EXCERPT_LINES: usize = 25;

pub struct Results {
    /// Readings that the gate took, or that belong to a run other than the one shown.
    pub gathered: Vec<StoredReading>,
    excerpts: HashMap<EntryId, String>,
}

impl Results {
    pub async fn of(
        db: &mut PgConnection,
        incident: IncidentId,
        steps: &[StepView],
        with_raw_output: bool,
    ) -> sqlx::Result<Self> {
        let mut gathered = evidence::readings_that_cover(db, incident).await?;
        gathered.retain(|reading| !steps.iter().any(|step| step.outcome.evidence == reading.outcome.evidence));
        let outcomes = steps.iter().map(|step| &step.outcome).chain(gathered.iter().map(|reading| &reading.outcome.0));
        let wanted = outcomes.flat_map(|outcome| &outcome.blocks).filter_map(|block| match block {
            Block::Excerpt { evidence, .. } if with_raw_output => Some(*evidence),
            _ => None,
        });
        let tails = timeline::tails(db, &wanted.collect::<Vec<_>>(), EXCERPT_BYTES).await?;
        Ok(Self { gathered, excerpts: tails.into_iter().map(|(id, bytes)| (id, last_lines(&bytes))).collect() })
    }

    pub fn excerpt(&self, evidence: &EntryId) -> Option<&String> {
        self.excerpts.get(evidence)
    }
}

fn last_lines(bytes: &[u8]) -> String {
    let text = words::text(bytes);
    let lines: Vec<_> = text.lines().collect();
    if lines.is_empty() { "(empty)".into() } else { lines[lines.len().saturating_sub(EXCERPT_LINES)..].join("\n") }
}
