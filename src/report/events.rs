//! Entries of the timeline, as a report tells them.

use super::Part;
use crate::{
    cluster::{Settings, pasted::pattern, words},
    incident::timeline::{Entry, Kind},
};

pub fn events(entries: &[Entry], kinds: &[Kind], settings: &Settings) -> Vec<Part> {
    let parts = |entry: &Entry| {
        let item = Part::Item(format!(
            "{}, {}: {}",
            settings.time(Some(entry.at)),
            entry.actor,
            for_outsiders(&public(entry.kind, &entry.summary))
        ));
        let command = entry.command.as_ref().map(|command| {
            let lines: Vec<_> = command.lines().collect();
            let mut shown: Vec<_> = lines.iter().take(3).map(|line| words::shorten(line, 400)).collect();
            shown.extend((lines.len() > 3).then(|| format!("(and {})", words::count(lines.len() - 3, "more line"))));
            Part::Verbatim(shown.join("\n"))
        });
        [item].into_iter().chain(command)
    };
    entries.iter().filter(|entry| kinds.contains(&entry.kind)).flat_map(parts).collect()
}

/// A list's readers know neither a plan's hash nor what reading back is.
fn for_outsiders(summary: &str) -> String {
    pattern!(r" \(plan [0-9a-f]{12}\)").replace(summary, "").replace("Read back:", "Checked afterwards:")
}

/// A summary without the reason that someone typed for colleagues. The timeline cannot be rewritten, so the reason is
/// cut off here. That for a waiver stays: its form says that it goes into the report.
fn public(kind: Kind, summary: &str) -> String {
    let before_reason = match kind {
        Kind::Confirmation => pattern!(r"(?s)^((?:Refused|Withdrawn): .*? \(plan [0-9a-f]+\)): "),
        Kind::Takeover => pattern!(r"(?s)^(.*? from incident [0-9]+): "),
        Kind::Purge => pattern!(r"^([^:]*): "),
        Kind::Change => pattern!(
            r"(?s)^(.*?(?:It may have taken effect|without undoing it|judged that it (?:worked|did not work))): "
        ),
        _ => return summary.into(),
    };
    before_reason.captures(summary).map_or(summary.into(), |found| format!("{}.", &found[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_that_was_given_up_or_judged_loses_only_the_typed_words() {
        for told in [
            "Drain n1: dismissed. It may have taken effect",
            "Took the drain of n1 off the list without undoing it",
            "Wipe: failed. Not read back. ana judged that it did not work",
        ] {
            assert_eq!(public(Kind::Change, &format!("{told}: typed: words\nmore")), format!("{told}."));
        }
        let whole = "Drain n1: succeeded. Read back: n1 is drained.";
        assert_eq!(public(Kind::Change, whole), whole);
    }
}
