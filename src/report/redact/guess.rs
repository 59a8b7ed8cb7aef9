//! What a single word is likely to be.

use crate::cluster::pasted::pattern;

/// What stands where a password is absent or hidden.
const NO_VALUE: &str = "yes no true false none null nil unset empty hidden redacted removed";
/// What follows "password" or "token:" in a sentence about one. Any other word is taken for the password itself.
const PLAIN: &str = "\
    a about accepted access added after again age aging all already also an and any appeared appears are as asked at \
    attempt attempts auth authentication bad based be because been before blank but by cache caching can cannot \
    change changed changes changing check checked checking checks command complete configured containing contains \
    correct corrected could da data database de denied did disabled do does done e either else em enabled encrypted \
    encryption ended entered entries entry error errors está exceeded exists expiration expire expired expires \
    expiring expiry exposed fail failed failing fails failure fetched field file files foi for found from generated \
    given good had has hash hashed hashes have he here how if ignored immediately in included incorrect input inside \
    instead into invalid is issue it its last leak leaked length line list lives loaded loading lock locked logged \
    login logins logon lookup manager matched matches may might mismatch mismatched missing must need needed needs \
    never new nor not nothing now não obtained of off ok old on once one only option or our out over para passed \
    pasted per permission please policy printed problem prompt prompts protect protected protection provided read \
    reading received refreshed refused rejected renewed replaced requested required reset retry revoked rotate \
    rotated rotation rules safe same saved see seems sent server service set she should showed shown shows since \
    skipped so sorry specified started stays still stopped store stored success successful successfully such \
    supplied than that the their then there they this through timeout to today too two typed unable unavailable \
    unchanged under unknown until up update updated use used user using valid validation vault verification verified \
    via visible warning was we weak went were what when where which while who will with within without work worked \
    works would writing written wrong yesterday yet you your é";

fn bare(word: &str) -> &str {
    word.trim_matches(|c: char| "\"'`“”()[]{}<>,;:.".contains(c))
}

fn is_among(list: &str, word: &str) -> bool {
    let word = bare(word).to_lowercase();
    list.split_whitespace().any(|listed| listed == word)
}

/// Neither a mask, nor a variable, nor a word such as `none`.
pub fn is_value(word: &str) -> bool {
    !word.starts_with(':')
        && !is_among(NO_VALUE, word)
        && !pattern!(r#"^(?:[*=:<>|\\"'.-]*|"?\$\{?[A-Z_]+\}?"?)$"#).is_match(word)
}

/// An everyday word. Quotes around one say that it is meant as a value.
pub fn is_plain(word: &str) -> bool {
    !word.starts_with(['"', '\'']) && is_among(PLAIN, word)
}

pub fn is_path(word: &str) -> bool {
    pattern!(r"^(?:[~.]*/[a-z0-9._-]*(?:/|$)|[a-z]+://)").is_match(bare(word))
}

/// It mixes letters with digits, signs or capitals, and is no path, host, time or setting.
pub fn is_opaque(word: &str) -> bool {
    let word = bare(word);
    let known = pattern!(
        r"^-|=[^=]|\[|^[0-9]{4}-[0-9]{2}-|^[a-z0-9_@-]+(?:\.[a-z0-9_@-]+)+(?::[0-9]+)?$|^[0-9.]+[A-Za-z]{1,3}$|(?:Error|Exception)$"
    );
    word.len() >= 6
        && word.contains(char::is_alphabetic)
        && pattern!(r"[0-9#$%^&*+]|!.|[a-z][A-Z]|[A-Z]{3}.?[a-z]").is_match(word)
        && is_value(word)
        && !is_path(word)
        && !known.is_match(word)
}

/// Like `node02` or `run_2024`, though also like a poor password.
pub fn is_numbered_name(word: &str) -> bool {
    pattern!(r"^(?:[a-z0-9_-]{3,}@)?[a-z_-]+[0-9]+$").is_match(bare(word))
}

/// A path or a long name is made of short words. A key is not.
pub fn looks_random(word: &str) -> bool {
    let mixed = |part: &str| part.contains(|c: char| c.is_ascii_digit()) && part.contains(char::is_alphabetic);
    let changes =
        word.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()).count();
    word.split(['/', '_', '-']).any(|part| part.len() >= 20 && mixed(part))
        || (mixed(word) && changes * 8 >= word.len())
}
