//! The stricter rules for raw output. They are too eager for our own sentences, which quote settings and hashes.

use regex::Captures;

use super::{
    HELD_BACK, REMOVED, Redactor,
    guess::{is_numbered_name, is_opaque, is_plain, looks_random},
};
use crate::{cluster::pasted::pattern, scheduler::dialects};

/// A connection string may begin with one of these. Its password is gone by then.
const CONNECTION_FIELDS: [&str; 11] =
    ["Server", "Driver", "Provider", "Host", "Database", "Uid", "server", "host", "user", "dbname", "database"];
/// The words after which a line names an account or a place.
const BEFORE_NAMES: &str = "for user username account as of on at to from by host node server job pid database file";
const MAX_REPEATED: usize = 200;

impl Redactor {
    /// For raw output, which anyone may have written.
    pub fn clean_excerpt(&self, text: &str) -> String {
        let text = pattern!(r"\x1b\[[0-9;?]*[A-Za-z]").replace_all(text, "");
        let rules: Vec<_> = dialects().map(|dialect| (dialect.public_lines)(&text)).collect();
        let lines =
            text.lines().map(|line| if rules.iter().all(|is_public| is_public(line)) { line } else { HELD_BACK });
        let mut found = Vec::new();
        let text = self.clean_and_tell(&lines.collect::<Vec<_>>().join("\n"), |secret| {
            found.extend(is_opaque(secret).then(|| secret.trim_matches(['"', '\'']).to_owned()));
        });
        // A job that has named its password may also print it bare.
        let text = found.iter().rev().take(MAX_REPEATED).fold(text, |text, secret| text.replace(secret, REMOVED));
        let text = without_variables(&text);
        let text = pattern!(r"(?m)^\S+\n-----END [A-Z0-9 ]+-----").replace_all(&text, REMOVED);
        let text = pattern!(r"[0-9A-Za-z_+/-]{24,}={0,2}").replace_all(&text, |word: &Captures| {
            if looks_random(&word[0]) { REMOVED.into() } else { word[0].to_owned() }
        });
        without_doubtful_lines(&text)
    }
}

/// A scheduler may also write `Name=value`.
fn without_variables(text: &str) -> String {
    let own: Vec<_> = dialects().map(|dialect| (dialect.own_fields)(text)).collect();
    let is_field = |name: &str| CONNECTION_FIELDS.contains(&name) || own.iter().any(|is_own| is_own(name));
    let variables = [
        pattern!(r"(?m)(^[+ \t]*(?:export |declare -x |setenv )?([A-Za-z_][0-9A-Za-z_]*)=).+"),
        pattern!(r#"((?-u:\b)([A-Z_][A-Z0-9_]+)=)(?:"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|\S+)"#),
        pattern!(r"((?-u:\b)setenv +(\S+) +).+"),
    ];
    variables.iter().fold(text.into(), |text, variable| {
        let remove = |found: &Captures| {
            if is_field(&found[2]) { found[0].to_owned() } else { format!("{}{REMOVED}", &found[1]) }
        };
        variable.replace_all(&text, remove).into()
    })
}

fn without_doubtful_lines(text: &str) -> String {
    let asks = pattern!(r#"(?i)(?:passw(?:or)?d|passphrase|secret|token)(?: for [^:]+)?["']?(?::| is)[ |>-]*$"#);
    let (mut kept, mut previous) = (Vec::new(), "");
    for line in text.lines() {
        let may_answer = line.split_whitespace().count() == 1 || previous.ends_with(['|', '>', '-']);
        let is_answer = may_answer && asks.is_match(previous) && !is_plain(line.trim()) && line.trim() != REMOVED;
        let line = if is_answer || is_garbled(line) || is_doubtful(line) { HELD_BACK } else { line };
        if line != HELD_BACK || previous != HELD_BACK {
            kept.push(line);
        }
        previous = line;
    }
    kept.join("\n")
}

/// No rule can read UTF-16 or binary data, but a person can.
fn is_garbled(line: &str) -> bool {
    line.matches('\u{fffd}').count() * 3 > line.chars().count().max(6)
}

/// It speaks of a credential that no rule has found, and has a word that could be it.
fn is_doubtful(line: &str) -> bool {
    let strong = pattern!(r"(?i)^[^a-z/]*(?:pass(?:w(?:or)?d|phrase|code)|pwd?|secret|credential|cred)s?[^a-z]*$");
    let weak = pattern!(r"(?i)^[^a-z/]*(?:pass|token|key|log(?:in|on|ging)|auth(?:enticat[a-z]+)?)[^a-z]*$|^-[pPw]$");
    let words: Vec<_> = line.split_whitespace().collect();
    let is_settled = |at: usize| words[at..].iter().take(4).any(|word| word.contains(REMOVED));
    let speaks = |of: &regex::Regex| (0..words.len()).any(|at| of.is_match(words[at]) && !is_settled(at));
    let is_named = |at: usize| {
        let before = words[at.saturating_sub(1)].trim_end_matches(':');
        at > 0 && BEFORE_NAMES.split(' ').any(|word| word.eq_ignore_ascii_case(before))
    };
    // In a log, the host's name stands before the program's.
    let message = words.iter().position(|word| word.ends_with("]:")).map_or(0, |program| program + 1);
    let mut candidates = (message..words.len()).filter(|at| !is_named(*at)).map(|at| words[at]);
    if speaks(strong) {
        candidates.any(is_opaque)
    } else {
        speaks(weak) && !line.contains("mkdir") && candidates.any(|word| is_opaque(word) && !is_numbered_name(word))
    }
}
