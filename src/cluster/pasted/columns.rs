//! Tables with a heading, as most commands print them.

use super::{Cells, Line, Sheet};

/// Each cell under its heading.
pub struct Row<'a>(pub Vec<(&'a str, &'a str)>);

impl<'a> Row<'a> {
    /// The first of these columns that it has, or an empty text.
    pub fn get(&self, names: &[&str]) -> &'a str {
        let is_wanted = |own: &str| names.iter().any(|name| name.eq_ignore_ascii_case(own));
        self.0.iter().find(|(own, _)| is_wanted(own)).map_or("", |(_, cell)| *cell)
    }
}

pub fn names(heading: &str) -> Vec<&str> {
    heading.split([' ', '\t', '|']).filter(|name| !name.is_empty()).take(60).collect()
}

pub fn is_rule(text: &str) -> bool {
    text.starts_with("---") && text.chars().all(|c| "- ".contains(c))
}

/// Hands each row to `add`, which refuses one with `None`. `free` names the columns that may hold spaces, the likeliest first.
pub fn read<'a>(
    lines: &'a [Line],
    sheet: &mut Sheet,
    is_heading: fn(&str) -> bool,
    free: &[&str],
    mut add: impl FnMut(&'a Line, Row<'a>, &mut Sheet) -> Option<()>,
) {
    let (mut heading, mut rule) = (None, None);
    for line in lines {
        if is_heading(line.text()) {
            (heading, rule) = (Some(line.text()), None);
        } else if is_rule(line.text()) {
            rule = Some(line.raw.as_str()).filter(|rule| rule.trim().contains(' '));
        } else if heading.and_then(|heading| add(line, row(heading, rule, line, free)?, sheet)).is_none() {
            sheet.skip([line], "It does not fit the columns.");
        }
    }
}

fn row<'a>(heading: &'a str, rule: Option<&str>, line: &'a Line, free: &[&str]) -> Option<Row<'a>> {
    let (names, text) = (names(heading), line.without_remark());
    if heading.contains('|') {
        let cells =
            Vec::from_iter(text.strip_suffix('|').filter(|_| heading.ends_with('|')).unwrap_or(text).split('|'));
        return (cells.len() == names.len()).then(|| Row(names.into_iter().zip(cells).collect()));
    }
    // Only a rule under each column shows which cells are empty.
    if let Some(cells) = rule.and_then(|rule| under(rule, &line.raw)).filter(|cells| cells.len() == names.len()) {
        return Some(Row(names.into_iter().zip(cells).collect()));
    }
    let spare = text.split_whitespace().count().checked_sub(names.len())?;
    let ends_in_brackets = text.ends_with(')');
    let has = |name: &&&str| names.contains(name) && (ends_in_brackets || !name.ends_with(')'));
    let (wide, mut cells) = (free.iter().find(has), Cells(text));
    let row = names.iter().map(|name| (*name, cells.take(if Some(name) == wide { spare + 1 } else { 1 })));
    (spare == 0 || wide.is_some()).then(|| Row(row.collect()))
}

fn under<'a>(rule: &str, row: &'a str) -> Option<Vec<&'a str>> {
    let cell = |dashes: regex::Match<'_>| {
        let is_parted = row.as_bytes().get(dashes.end()).is_none_or(|next| *next == b' ');
        row.get(dashes.start().min(row.len())..dashes.end().min(row.len())).filter(|_| is_parted).map(str::trim)
    };
    super::pattern!("-+").find_iter(rule).take(61).map(cell).collect()
}
