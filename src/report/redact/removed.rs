//! What a preview says was removed. It is read from the marks, because a draft is made of text that is clean already.

use super::{ARGUMENTS, HELD_BACK, REMOVED};
use crate::cluster::{pasted::pattern, words};

pub struct Removed<'a>(pub &'a str);

impl<'a> Removed<'a> {
    /// One phrase for each kind.
    pub fn kinds(&self) -> Vec<String> {
        let text = words::shorten(self.0, usize::MAX);
        let kind = |mark: &str, before: &str, noun: &str, after: &str| {
            let count = text.matches(mark).count();
            (count > 0).then(|| format!("{before}{}{after}", words::count(count, noun)))
        };
        let kinds = [
            kind(REMOVED, "", "value", " that could be a password, a key or part of a job’s environment"),
            kind(ARGUMENTS, "the arguments of ", "command", ""),
            kind(HELD_BACK, "whole lines in ", "place", ", where a secret could not be ruled out"),
        ];
        kinds.into_iter().flatten().collect()
    }

    /// The text in pieces: what was kept, and the mark that follows it.
    pub fn pieces(&self) -> Vec<(&'a str, &'a str)> {
        let (mut pieces, mut at) = (Vec::new(), 0);
        for mark in pattern!(r"\[(?:(?:arguments\s+)?removed|held\s+back)\]").find_iter(self.0) {
            pieces.push((&self.0[at..mark.start()], mark.as_str()));
            at = mark.end();
        }
        pieces.push((&self.0[at..], ""));
        pieces
    }
}
