//! Finds the records in XML one by one, so that damage to one costs no other.

use super::{Line, Sheet, pattern};

/// Hands each whole element with one of these names to `read`, with its first line.
pub fn elements(
    lines: &[Line],
    root: &str,
    names: &[&str],
    sheet: &mut Sheet,
    mut read: impl FnMut(&str, &Line, &mut Sheet) -> Result<(), String>,
) {
    let (mut text, mut starts) = (String::new(), Vec::new());
    for line in lines {
        starts.push(text.len());
        text.extend([line.text(), "\n"]);
    }
    let index = |offset: usize| starts.partition_point(|&start| start <= offset) - 1;
    let mut covered = vec![false; lines.len()];
    let (mut open, mut depth, mut last_root) = (None::<(&str, usize)>, 0_isize, None);
    let unfinished = |(name, from): (&str, usize), sheet: &mut Sheet| {
        sheet.lacks(&lines[index(from)], format!("A <{name}> begins here and never ends, so it is not read."));
    };
    for tag in pattern!(r"<[^<>]*>").find_iter(&text).filter(|tag| !tag.as_str().ends_with("/>")) {
        let closing = tag.as_str().starts_with("</");
        let name = tag.as_str().trim_start_matches(['<', '/']).split([' ', '\n', '>']).next().unwrap_or_default();
        match open {
            Some((own, from)) if own == name && closing => {
                let span = index(from)..=index(tag.start());
                if let Err(why) = read(&text[from..tag.end()], &lines[*span.start()], sheet) {
                    sheet.skip([&lines[*span.start()]], &format!("A <{name}> cannot be read: {why}."));
                }
                covered[span].fill(true);
                open = None;
            }
            Some(earlier @ (own, _)) if own == name => {
                unfinished(earlier, sheet);
                open = Some((name, tag.start()));
            }
            None if names.contains(&name) && !closing => open = Some((name, tag.start())),
            None if names.contains(&name) => {
                sheet.lacks(&lines[index(tag.start())], format!("A <{name}> lacks its start."))
            }
            _ if name == root => {
                depth += if closing { -1 } else { 1 };
                last_root = Some(&lines[index(tag.start())]);
            }
            _ => {}
        }
    }
    open.into_iter().for_each(|element| unfinished(element, sheet));
    match (last_root, lines.last()) {
        (Some(line), _) if depth == 0 => sheet.sealed_at = line.number,
        (_, Some(last)) => sheet.lacks(last, format!("The XML is cut off: <{root}> is not both opened and closed.")),
        _ => {}
    }
    // A terminal may wrap the root's long attribute.
    let frame = pattern!(r#"^(<\?xml[^>]*>|</?(Data|job_info|queue_info)\b[^>]*>?|\s)+$|^[^<]*">$"#);
    let loose = lines.iter().zip(covered).filter(|(line, covered)| !covered && !frame.is_match(line.text()));
    sheet.skip(loose.map(|(line, _)| line), "It is not inside a whole record.");
}

pub fn is_declaration(text: &str) -> bool {
    text.starts_with("<?xml") && text.ends_with("?>")
}
