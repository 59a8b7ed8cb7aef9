//! Small helpers for sentences that people read.

use chrono::TimeDelta;

/// "1 job", "3 jobs".
pub fn count(number: usize, noun: &str) -> String {
    match (number, noun.ends_with('s')) {
        (1, _) => format!("1 {noun}"),
        (_, true) => format!("{number} {noun}es"),
        (_, false) => format!("{number} {noun}s"),
    }
}

/// One line of at most `limit` characters.
pub fn shorten(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let line = words.collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// Bytes from a cluster as text that PostgreSQL can store: it refuses NUL.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}")
}

/// A length of time in its two largest units.
pub fn span(length: TimeDelta) -> String {
    let seconds = length.num_seconds().max(0);
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86400);
    match (days, hours % 24, minutes % 60) {
        (0, 0, 0) => format!("{seconds} s"),
        (0, 0, minutes) => format!("{minutes} min"),
        (0, hours, 0) => format!("{hours} h"),
        (0, hours, minutes) => format!("{hours} h {minutes} min"),
        (days, 0, _) => format!("{days} d"),
        (days, hours, _) => format!("{days} d {hours} h"),
    }
}

/// `HH:MM:SS`, which every scheduler reads alike.
pub fn clock(length: TimeDelta) -> String {
    format!("{:02}:{:02}:{:02}", length.num_hours(), length.num_minutes() % 60, length.num_seconds() % 60)
}

/// `[-][[[DD:]HH:]MM:]SS`.
pub fn parse_clock(text: &str) -> Option<TimeDelta> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let parts = digits.rsplitn(4, ':').zip([1, 60, 3600, 86400]);
    let seconds: Option<i64> = parts.map(|(part, unit)| Some(i64::from(part.parse::<u32>().ok()?) * unit)).sum();
    TimeDelta::try_seconds(sign * seconds?)
}

pub fn since(time: Option<super::Time>) -> String {
    time.map_or("–".into(), |time| span(chrono::Utc::now() - time))
}

pub fn megabytes(mb: u64) -> String {
    if mb < 10_000 { format!("{mb} MB") } else { format!("{:.1} GB", mb as f64 / 1024.0) }
}

/// A size such as `50M`, `153600K` or `6280kb`. A bare number is bytes.
pub fn parse_megabytes(size: &str) -> Option<u64> {
    let found = super::pasted::pattern!(r"(?i)^([0-9.]+)([kmgt]?)b?$").captures(size.trim())?;
    let power = ["", "k", "m", "g", "t"].iter().position(|unit| unit.eq_ignore_ascii_case(&found[2]))?;
    Some((found[1].parse::<f64>().ok()? * 1024f64.powi(power as i32 - 2)).round() as u64)
}

/// "Did you mean `x`?", if one of `known` is close to `word`.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let word = word.to_lowercase();
    let scored = known.into_iter().map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate));
    let (score, best) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > 0.8).then(|| format!("Did you mean `{best}`?"))
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}
