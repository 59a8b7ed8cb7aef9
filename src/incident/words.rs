//! Which incidents hold every word of a search, each word in any of their texts.
//!
//! A text index gives its matches in no order, so a common word would cost as much as the whole
//! history. Each text therefore carries a mark for its block of incidents, and the blocks are
//! asked newest first, in windows that grow until the page is full. A rare word would never fill it, so
//! one that a window lacks is looked for in the whole history at once.

use std::ops::RangeInclusive;

use sqlx::PgConnection;

use crate::{
    auth::Role,
    cluster::IncidentId,
    error::{Error, Result},
    input,
};

/// As in `index_text`, in the migrations.
const BLOCK: i64 = 256;
const MAX_WORDS: usize = 20;
/// A word in more texts than this is not rare.
const MAX_RARE: usize = 500;

pub(super) struct Words {
    /// Each with the number of incidents that it last matched. They hold only letters and digits.
    words: Vec<(usize, String)>,
    in_evidence: bool,
    may_be_rare: bool,
}

impl Words {
    pub async fn read(db: &mut PgConnection, typed: &str, role: Role) -> Result<Option<Self>> {
        let Some(typed) = input::optional_line("search", typed)? else { return Ok(None) };
        let words: Vec<String> =
            sqlx::query_scalar!(r#"SELECT search_words($1) AS "words!""#, typed).fetch_one(db).await?;
        if !(1..=MAX_WORDS).contains(&words.len()) {
            return Err(Error::invalid(format!("Search for 1 to {MAX_WORDS} words, made of letters and digits.")));
        }
        Ok(Some(Self {
            words: words.into_iter().map(|word| (0, word)).collect(),
            in_evidence: role >= Role::Operator,
            may_be_rare: true,
        }))
    }

    /// The blocks from that of incident `top` down to the first.
    pub fn windows(top: Option<IncidentId>) -> impl Iterator<Item = RangeInclusive<i64>> {
        let first = top.map(|top| (top.0 / BLOCK, 1));
        let tops =
            std::iter::successors(first, |&(top, size)| (top >= size).then(|| (top - size, (size * 4).min(256))));
        tops.map(|(top, size)| (top - size + 1).max(0)..=top)
    }

    pub async fn within(
        &mut self,
        db: &mut PgConnection,
        blocks: RangeInclusive<i64>,
    ) -> sqlx::Result<Vec<IncidentId>> {
        let marks = blocks.map(|block| format!("'#{block}'")).collect::<Vec<_>>().join(" | ");
        // The rarest word so far goes first. One that has not led yet counts as rare.
        self.words.sort();
        let query = sqlx::query_scalar!(
            "SELECT DISTINCT incident_id FROM search_texts WHERE words @@ $1::text::tsquery AND (NOT raw OR $2)",
            format!("'{}' & ({marks})", self.words[0].1),
            self.in_evidence,
        );
        let ids: Vec<IncidentId> = query.persistent(false).fetch_all(&mut *db).await?;
        self.words[0].0 = ids.len();
        self.narrow(db, ids, &self.words[1..]).await
    }

    /// All matches, if the word that led the last window was not in it and is rare in the rest too.
    pub async fn all_if_rare(&mut self, db: &mut PgConnection) -> sqlx::Result<Option<Vec<IncidentId>>> {
        if self.words[0].0 > 0 || !std::mem::take(&mut self.may_be_rare) {
            return Ok(None);
        }
        // With the limit in sight, PostgreSQL might pass over the table and not use the index.
        let query = sqlx::query_scalar!(
            "WITH found AS MATERIALIZED (SELECT incident_id FROM search_texts WHERE words @@ $1::text::tsquery AND (NOT raw OR $2))
             SELECT incident_id FROM found LIMIT $3",
            format!("'{}'", self.words[0].1),
            self.in_evidence,
            MAX_RARE as i64 + 1,
        );
        let ids: Vec<IncidentId> = query.persistent(false).fetch_all(&mut *db).await?;
        if ids.len() > MAX_RARE {
            return Ok(None);
        }
        self.narrow(db, ids, &self.words[1..]).await.map(Some)
    }

    pub async fn among(&self, db: &mut PgConnection, ids: Vec<IncidentId>) -> sqlx::Result<Vec<IncidentId>> {
        self.narrow(db, ids, &self.words).await
    }

    async fn narrow(
        &self,
        db: &mut PgConnection,
        mut ids: Vec<IncidentId>,
        words: &[(usize, String)],
    ) -> sqlx::Result<Vec<IncidentId>> {
        for (_, word) in words {
            if ids.is_empty() {
                break;
            }
            let query = sqlx::query_scalar!(
                "SELECT DISTINCT incident_id FROM search_texts
                 WHERE words @@ $1::text::tsquery AND (NOT raw OR $2) AND incident_id = ANY($3)",
                format!("'{word}'"),
                self.in_evidence,
                ids as _,
            );
            ids = query.persistent(false).fetch_all(&mut *db).await?;
        }
        Ok(ids)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_windows_cover_each_block_once_newest_first() {
        for top in [1, 255, 256, 1279, 1280, 1_000_000] {
            let blocks: Vec<_> = Words::windows(Some(IncidentId(top))).flat_map(Iterator::rev).collect();
            assert_eq!(blocks, (0..=top / BLOCK).rev().collect::<Vec<_>>());
        }
    }
}
