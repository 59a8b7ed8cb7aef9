//! Lists are public. Nothing leaves for one without passing here.

mod command_lines;
mod credentials;
mod guess;
mod raw;
mod removed;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
pub use removed::Removed;
use sqlx::PgConnection;

use crate::{
    cluster::{IncidentId, pasted::pattern, words},
    scheduler::all_of,
};

const REMOVED: &str = "[removed]";
const ARGUMENTS: &str = "[arguments removed]";
/// It stands for one line, or for several in a row.
pub(super) const HELD_BACK: &str = "[held back]";
/// Their values are names of accounts, hosts and folders, without which a report could say nothing.
const PLAIN_VARIABLES: [&str; 7] = ["HOME", "USER", "LOGNAME", "PWD", "SHELL", "HOSTNAME", "PATH"];
const MIN_VALUE: usize = 6;
const MAX_VALUES: usize = 20_000;

/// The fields of a job's record that hold its environment or its arguments.
fn list_fields() -> Vec<&'static str> {
    [all_of(|dialect| dialect.environment_fields), all_of(|dialect| dialect.argument_fields)].concat()
}

/// Knows the values in the environments of an incident's jobs, because a job may print one bare.
#[derive(Default)]
pub struct Redactor {
    values: BTreeSet<String>,
    /// A record was purged, or there were too many values. Raw output may then hold one that is not known.
    pub incomplete: bool,
}

impl Redactor {
    pub async fn for_incidents(db: &mut PgConnection, incidents: &[IncidentId]) -> sqlx::Result<Self> {
        let query = sqlx::query_scalar!(
            "SELECT stdout FROM entry_bytes JOIN entries ON id = entry_id WHERE incident_id = ANY($1) AND kind <> 'mail'
               AND EXISTS (SELECT FROM unnest($2::text[]) sign WHERE position(convert_to(sign, 'UTF8') IN stdout) > 0)",
            incidents as _,
            list_fields() as _,
        );
        let learn = async |mut redactor: Self, bytes: Vec<u8>| {
            redactor.learn(&words::text(&bytes));
            Ok(redactor)
        };
        let mut redactor = query.fetch(&mut *db).try_fold(Self::default(), learn).await?;
        let query = sqlx::query!(
            r#"SELECT EXISTS (SELECT FROM entries purge JOIN entries purged ON purged.id = purge.refers_to
                            WHERE purge.incident_id = ANY($1) AND purge.kind = 'purge' AND purged.kind <> 'mail')
                        AS "purged!",
                    ARRAY(SELECT name FROM subjects WHERE incident_id = ANY($1)) AS "subjects!""#,
            incidents as _,
        );
        let known = query.fetch_one(db).await?;
        redactor.incomplete |= known.purged;
        // `HOST=node01` must not take the node out of the report.
        redactor.values.retain(|value| !known.subjects.contains(value));
        Ok(redactor)
    }

    fn learn(&mut self, record: &str) {
        let lists = pattern!(&format!(
            r#"\b({})(?:"?[ \t]*[=:][ \t]*"((?:[^"\\]|\\.)*)|>([^<]*)|[ \t]*[=:][ \t]*(.*))"#,
            list_fields().join("|")
        ));
        let (arguments, own) = (all_of(|dialect| dialect.argument_fields), all_of(|dialect| dialect.own_variables));
        let assignment = pattern!(r"([A-Za-z_][\w-]*)=(?:'([^']*)'|([^\s,;]+))");
        // A record may continue a value on a line that begins with a tab.
        for list in lists.captures_iter(&record.replace("\n\t", "")) {
            let written = list.iter().skip(2).flatten().next().map_or("", |found| found.as_str());
            let from_xml = list.get(3).and_then(|_| quick_xml::escape::unescape(written).ok()).map(String::from);
            let text = from_xml.or(serde_json::from_str(&format!("\"{written}\"")).ok()).unwrap_or(written.into());
            let is_plain =
                |name: &str| PLAIN_VARIABLES.contains(&name) || own.iter().any(|start| name.starts_with(start));
            let assigned = assignment.captures_iter(&text).filter(|pair| !is_plain(&pair[1]));
            let assigned = assigned.filter_map(|pair| Some(pair.get(2).or(pair.get(3))?.as_str()));
            // Of arguments, file names and short words are what the reader needs.
            let words = text.split_whitespace().map(|word| word.trim_matches(['\'', '"']));
            let opaque = words.filter(|word| {
                arguments.contains(&&list[1])
                    && word.len() >= 12
                    && !word.contains(['/', '.', '='])
                    && !word.starts_with('-')
            });
            let room = MAX_VALUES.saturating_sub(self.values.len());
            let mut values = assigned.chain(opaque).filter(|value| value.len() >= MIN_VALUE);
            self.values.extend(values.by_ref().take(room).map(str::to_owned));
            self.incomplete |= values.next().is_some();
        }
    }

    pub fn clean(&self, text: &str) -> String {
        self.clean_and_tell(text, |_| {})
    }

    fn clean_and_tell(&self, text: &str, found: impl FnMut(&str)) -> String {
        let is_mark = |value: &str| [REMOVED, ARGUMENTS, HELD_BACK].iter().any(|mark| mark.contains(value));
        let mut present: Vec<_> =
            self.values.iter().filter(|value| !is_mark(value) && text.contains(value.as_str())).collect();
        present.sort_by_key(|value| std::cmp::Reverse(value.len()));
        // The patterns first: a value cut out of a longer secret would hide its shape.
        let text = command_lines::remove_arguments(&credentials::remove(&text.replace("\r\n", "\n"), found));
        present.into_iter().fold(text, |text, value| text.replace(value.as_str(), REMOVED))
    }
}
