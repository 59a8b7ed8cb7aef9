//! A page as its reader meets it, without what moves from one run of the tests to the next.

use regex::{Captures, Regex};

fn replace(text: &str, rules: &[(&str, &str)]) -> String {
    rules
        .iter()
        .fold(text.into(), |text, (pattern, with)| Regex::new(pattern).unwrap().replace_all(&text, *with).into())
}

fn field(tag: &Captures) -> String {
    let attribute = |name: &str| tag[0].split_once(&format!(" {name}=\"")).and_then(|(_, rest)| rest.split('"').next());
    match (attribute("type"), tag[0].contains(" checked")) {
        (Some("hidden"), _) => String::new(),
        (Some("radio"), is_chosen) => format!("({}) ", if is_chosen { 'x' } else { ' ' }),
        (Some("checkbox"), is_ticked) => format!("[{}] ", if is_ticked { 'x' } else { ' ' }),
        _ => format!(" ‹{}› ", attribute("value").unwrap_or_default()),
    }
}

fn chosen(select: &Captures) -> String {
    let option = Regex::new(r"<option([^>]*)>([^<]*)").unwrap();
    let options: Vec<_> = option.captures_iter(&select[0]).collect();
    let shown = options.iter().find(|option| option[1].contains(" selected")).or(options.first());
    format!(" ‹{} ▾› ", shown.map_or("", |option| &option[2]))
}

/// Its main part. A button is `[Label]`, a field `‹value›`, and a part that is folded away only its `▸ summary`.
pub fn of_page(html: &str) -> String {
    let main = &html[html.find("<main").unwrap()..html.rfind("</main>").unwrap()];
    // The style sheet hides `behind` until a script shows it.
    let mut text = replace(
        main,
        &[
            (r#"(?s)<p class="notice behind">.*?</p>"#, ""),
            (r"\s+", " "),
            (r"<(svg|noscript)\b.*?</(svg|noscript)>", ""),
        ],
    );
    // From the inside out.
    while let Some(start) = text.rfind("<details") {
        let end = start + text[start..].find("</details>").unwrap();
        let (tag, inside) = text[start..end].split_once('>').unwrap();
        let shown = if tag.ends_with(" open") { inside } else { inside.split("</summary>").next().unwrap() };
        text = format!("{}<p>▸ {shown}</p>{}", &text[..start], &text[end + "</details>".len()..]);
    }
    let text = Regex::new(r"<input\b[^>]*>").unwrap().replace_all(&text, field);
    let text = Regex::new(r"<select\b.*?</select>").unwrap().replace_all(&text, chosen);
    let in_one_line = |row: &Captures| {
        replace(&row[0], &[(r#"<div class="muted[^>]*>"#, " / "), (r"</?(?:p|div|form|br)\b[^>]*>", " ")])
    };
    let text = Regex::new(r"<tr\b.*?</tr>").unwrap().replace_all(&text, in_one_line);
    let text = replace(
        &text,
        &[
            (r"<textarea\b[^>]*> ?(.*?)</textarea>", " ‹$1› "),
            (r#"<(?:button\b|a class="button)[^>]*>(.*?)</(?:button|a)>"#, " [$1] "),
            (r"<h[1-3]\b[^>]*>", "\n\u{1}# "),
            (r"<li\b[^>]*>", "\n- "),
            (r"</t[dh]>", " | "),
            (r"</dt>", ": "),
            (r"</?(?:p|div|section|form|label|legend|tr|h[1-3]|[uod]l|pre|nav|aside|br)\b[^>]*>|<dt>", "\n"),
            (r"</?(?:span|time|strong)\b[^>]*>", " "),
            (r"<[^>]*>", ""),
            (r" +", " "),
            (r" ([.,:])", "$1"),
            (r"\s*\n\s*", "\n"),
            (r"(?m) \|$", ""),
            (r"\n(-|\||\(.\)|\[.\])\n", "\n$1 "),
            (r"(?m)^(- .*UTC)\n", "$1 "),
            (r"\x01", "\n"),
        ],
    );
    let entities = [("&#34;", "\""), ("&#39;", "'"), ("&#60;|&lt;", "<"), ("&#62;|&gt;", ">"), ("&#38;|&amp;", "&")];
    masked(replace(&text, &entities).trim())
}

pub fn masked(text: &str) -> String {
    replace(
        text,
        &[
            (r"\d{4}-\d\d-\d\dT", "DATE "),
            (r"\d{4}-\d\d-\d\d|\b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +\d\d?\b", "DATE"),
            (r"\b\d\d:\d\d(:\d\d)?\b", "TIME"),
            (r"\b\d+ ?(d|h|min|m|s|days?|hours?)( \d+ ?(h|min|m|s))*\b", "SPAN"),
            // From the second day on, an age has its date, and the time of day decides when that is.
            ("DATE, SPAN ago", "SPAN ago"),
            (r"\b[0-9a-f]{12,}\b", "HASH"),
        ],
    )
}

/// Joins the lines of each paragraph and list item of a report.
pub fn unwrapped(report: &str) -> String {
    let goes_on = Regex::new(r"^(  |    | {11})(?:[^ -]|-\S)").unwrap();
    let fact = Regex::new(r"^  [A-Z][a-z]+: ").unwrap();
    let (mut lines, mut in_sections) = (Vec::<String>::new(), false);
    for line in report.lines() {
        in_sections |= !line.is_empty() && line.chars().all(|c| c.is_uppercase() || c == ' ');
        let joins = goes_on.is_match(line) && (in_sections || !fact.is_match(line));
        match lines.last_mut().filter(|last| joins && last.starts_with(' ')) {
            Some(last) => *last += &format!(" {}", line.trim()),
            None => lines.push(line.into()),
        }
    }
    lines.join("\n")
}
