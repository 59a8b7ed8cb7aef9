//! The evidence that a report may quote. Process trees and other private tables are never on offer.

use sqlx::PgConnection;

use super::{Redactor, redact::HELD_BACK};
use crate::{
    cluster::{Block, Outcome, Table, words},
    incident::timeline::{self, Entry, Kind},
    paste,
};

const MAX_OFFERED: usize = 30;
const LINES: usize = 15;
const LINE_LENGTH: usize = 200;
/// Far more than is shown, so that a key or an ad is recognised by its beginning.
const CONTEXT_BYTES: i32 = 64 << 10;

pub struct Excerpt {
    /// The id of its evidence entry. A table adds its place in the reading.
    pub key: String,
    pub title: String,
    /// Redacted, as it would go out.
    pub text: String,
}

/// `outcomes` are newest first. Of those with one title, only the newest is offered.
pub async fn offered(
    db: &mut PgConnection,
    outcomes: &[Outcome],
    entries: &[Entry],
    redactor: &Redactor,
) -> sqlx::Result<Vec<Excerpt>> {
    if redactor.incomplete {
        return Ok(Vec::new());
    }
    let (mut quoted, mut tables) = (indexmap::IndexMap::new(), indexmap::IndexMap::new());
    for outcome in outcomes {
        for (place, block) in outcome.blocks.iter().enumerate() {
            match (block, outcome.evidence.first()) {
                (Block::Excerpt { title, evidence }, _) => drop(quoted.entry(title).or_insert(*evidence)),
                (Block::Table(table), Some(first)) if !table.private && !table.rows.is_empty() => {
                    let title = if table.title.is_empty() { &outcome.summary } else { &table.title };
                    tables.entry((&table.title, &table.columns)).or_insert((format!("{first}-{place}"), title, table));
                }
                _ => {}
            }
        }
    }
    quoted
        .extend(entries.iter().filter(|entry| entry.kind == Kind::Attachment).map(|entry| (&entry.summary, entry.id)));
    let ids: Vec<_> = quoted.values().copied().take(MAX_OFFERED).collect();
    let tails = timeline::tails(db, &ids, CONTEXT_BYTES).await?;
    let quoted = quoted.into_iter().filter_map(|(title, id)| {
        let tail = &tails.iter().find(|(own, _)| *own == id)?.1;
        let mut text = paste::decode(tail);
        if tail.len() == CONTEXT_BYTES as usize {
            // The cut may have parted a value from its name.
            text.replace_range(..text.find('\n').unwrap_or(text.len()), HELD_BACK);
        }
        let text = redactor.clean_excerpt(&text);
        let lines: Vec<_> = text.trim_end().lines().collect();
        let earlier = start(&lines);
        let title = if earlier > 0 { format!("{title}, last {} lines", lines.len() - earlier) } else { title.clone() };
        (!lines.is_empty()).then(|| (id.to_string(), title, cut(&lines[earlier..])))
    });
    let tables = tables
        .into_values()
        .take(MAX_OFFERED)
        .map(|(key, title, table)| (key, title.clone(), aligned(table, redactor)));
    let excerpt = |(key, title, text): (String, String, String)| Excerpt { key, title: redactor.clean(&title), text };
    Ok(quoted.chain(tables).map(excerpt).collect())
}

/// Where the last lines begin. An indented record or a traceback says little without its first line.
fn start(lines: &[&str]) -> usize {
    let usual = lines.len().saturating_sub(LINES);
    let begins = |at: &usize| lines.get(*at).is_some_and(|line| line.starts_with(|c: char| !c.is_whitespace()));
    (usual.saturating_sub(LINES)..=usual).rev().find(begins).unwrap_or(usual)
}

fn cut(lines: &[impl AsRef<str>]) -> String {
    let line = |line: &str| match line.char_indices().nth(LINE_LENGTH) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.trim_end().to_owned(),
    };
    lines.iter().map(|own| line(own.as_ref())).collect::<Vec<_>>().join("\n")
}

fn aligned(table: &Table, redactor: &Redactor) -> String {
    let cells =
        |row: &[String]| row.iter().map(|cell| words::shorten(&redactor.clean_excerpt(cell), 120)).collect::<Vec<_>>();
    let shown = table.rows.iter().take(LINES).map(|row| cells(&row.cells));
    let rows: Vec<_> = [cells(&table.columns)].into_iter().chain(shown).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        row.iter().enumerate().map(|(column, cell)| format!("{cell:<0$}  ", width(column))).collect::<String>()
    };
    let more = table.rows.len().checked_sub(LINES).filter(|more| *more > 0);
    cut(&rows.iter().map(line).chain(more.map(|more| format!("(and {more} more)"))).collect::<Vec<_>>())
}
