//! Takes away what terminals, mail and wikis put around a command's output.

use crate::{
    cluster::pasted::{Gap, Line, pattern},
    scheduler::any_of,
};

pub struct Cleaned {
    pub lines: Vec<Line>,
    pub omissions: Vec<Gap>,
    /// The last of `lines` has its line break.
    pub ends_in_break: bool,
    /// A blank line or a prompt follows the last of `lines`.
    pub ends_in_gap: bool,
}

/// UTF-8, or UTF-16 with its byte order mark. Line breaks become `\n`.
pub fn decode(bytes: &[u8]) -> String {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    pattern!(r"\r+\n|\r").replace_all(&text, "\n").replace('\0', "\u{fffd}")
}

pub fn clean(text: &str) -> Cleaned {
    let mut cleaned = Cleaned { lines: Vec::new(), omissions: Vec::new(), ends_in_break: true, ends_in_gap: false };
    let mut next = Line::default();
    for (number, original) in (1..).zip(text.split_inclusive('\n')) {
        let raw = plain(original);
        let text = raw.trim();
        if let Some(command) = command(text) {
            next.command = Some(command.into());
        } else if pattern!(r"(?i)^[\[(<]?\s*(\.{2,}|…|(\. ){2}\.|-*\s*snip\s*-*)\s*[\])>]?$").is_match(text) {
            next.after_omission = true;
            cleaned.omissions.push(Gap { line: number, certain: true, why: "Lines were left out here.".into() });
        } else if !text.is_empty()
            && !pattern!(r"^(```[a-z]*|~~~|(</?(pre|code)>)+|\{(code|noformat)\})$").is_match(text)
        {
            cleaned.lines.push(Line { number, raw, ..std::mem::take(&mut next) });
            cleaned.ends_in_break = original.ends_with('\n');
            continue;
        } else if text.is_empty() && !original.ends_with('\n') {
            // The indent of a line that was cut off.
            continue;
        }
        next.after_gap = true;
    }
    Cleaned { ends_in_gap: next.after_gap, ..cleaned }
}

/// Without colours, invisible characters and mail quoting.
fn plain(line: &str) -> String {
    let line = pattern!(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07]*\x07").replace_all(line.trim_end_matches('\n'), "");
    let visible = line.chars().filter(|c| !matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}'));
    let line: String = visible.map(|c| if c.is_whitespace() && c != '\t' { ' ' } else { c }).collect();
    pattern!(r"^([ \t]*>)+ ?").replace(&line, "").into()
}

/// What was typed, if the line is a prompt or a command.
fn command(text: &str) -> Option<&str> {
    let prompt = pattern!(concat!(
        r"^(\([^ )]+\) )?(",
        r"\[[^\]]*@[^\]]*\] ?[#$%>]|",                                     // [root@head ~]#
        r"[A-Za-z0-9._-]+@[A-Za-z0-9._-]+(:[^ #$]*| [~/][^ ]*)? ?[#$%>]|", // root@head:~#
        r"[A-Za-z0-9._-]+:[~/][^ #$]* ?[#$>]|",                            // head:~ #
        r"-?(ba)?sh-[0-9.]+[#$]|[$%❯➜]( |$))"
    ));
    if let Some(found) = prompt.find(text) {
        return Some(text[found.end()..].trim());
    }
    // Without a clear prompt, only a known command tells the line from a comment, a row or prose.
    let known = pattern!(&format!(
        concat!(
            r"^(?:[A-Za-z0-9._-]*[#$%>] ?)?((?:sudo +)?(?:/[a-z/]+/)?(?:",
            r"(?:ipmitool|smartctl) +[a-z-].*|(?:{}|dmidecode|dmesg|journalctl|nvidia-smi|ibstat|nhc)(?: +[-|:].*| +[A-Za-z][^ ]*| +[0-9]+\.[A-Za-z][^ ]*)?|",
            r"{}|ps +-?[a-zA-Z]+(?: +[-|].*)?|clush +-.*))$"
        ),
        any_of(|dialect| dialect.programs),
        any_of(|dialect| dialect.command_lines)
    ));
    Some(known.captures(text)?.get(1)?.as_str())
}
