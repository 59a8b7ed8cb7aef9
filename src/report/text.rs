//! Plain text at 72 columns. Only headings start in the first column, so quoted text cannot pose as one.

use textwrap::{Options, WordSplitter};

use crate::cluster::words;

const WIDTH: usize = 72;
const MAX_PARAGRAPH: usize = 4000;

pub struct Text(String);

impl Text {
    pub fn new(title: &str) -> Self {
        let mut text = Self(String::new());
        text.wrap(title, "", "  ");
        text.0.push('\n');
        text
    }

    /// Leaves out those without a value.
    pub fn facts(&mut self, facts: &[(&str, String)]) {
        for (name, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
            self.wrap(value, &format!("  {:<9}", format!("{name}:")), &" ".repeat(11));
        }
    }

    /// A section without paragraphs is left out.
    pub fn section(&mut self, heading: &str, paragraphs: impl IntoIterator<Item = impl AsRef<str>>) {
        for (index, paragraph) in paragraphs.into_iter().enumerate() {
            if index == 0 {
                self.heading(heading);
            }
            paragraph.as_ref().lines().for_each(|line| self.wrap(line, "  ", "  "));
        }
    }

    pub fn list(&mut self, heading: &str, items: &[String], limit: usize) {
        if !items.is_empty() {
            self.heading(heading);
        }
        items.iter().take(limit).for_each(|item| self.wrap(item, "  - ", "    "));
        if items.len() > limit {
            self.wrap(&format!("({} more are left out.)", items.len() - limit), "  ", "  ");
        }
    }

    pub fn finish(self) -> String {
        self.0
    }

    fn heading(&mut self, heading: &str) {
        self.0 += &format!("\n{}\n", heading.to_uppercase());
    }

    fn wrap(&mut self, text: &str, first: &str, rest: &str) {
        let options = Options::new(WIDTH).initial_indent(first).subsequent_indent(rest);
        let options = options.break_words(false).word_splitter(WordSplitter::NoHyphenation);
        self.0 += textwrap::fill(&words::shorten(text, MAX_PARAGRAPH), options).trim_end();
        self.0.push('\n');
    }
}

/// Wraps each line of a letter, keeping its indent and single blank lines.
pub fn wrapped(letter: &str) -> String {
    let mut text = Text(String::new());
    for line in letter.trim().lines() {
        let indent = &line[..line.len() - line.trim_start_matches(' ').len()];
        if !line.trim().is_empty() || !text.0.ends_with("\n\n") {
            text.wrap(
                line,
                indent,
                &format!("{indent}{}", if line.trim_start().starts_with("- ") { "  " } else { "" }),
            );
        }
    }
    text.finish()
}
