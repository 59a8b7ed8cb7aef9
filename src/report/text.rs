//! Plain text at 72 columns. Only headings start in the first column, so quoted text cannot pose as one.

use textwrap::{Options, WordSplitter};

use super::document::{Document, Part, Section};
use crate::{
    cluster::{Problem, words},
    runbook::expression::{self, Scope},
};

const WIDTH: usize = 72;
/// Even in base64, and with its headers, this makes a mail of under 40 KB.
pub const MAX_BYTES: usize = 27_000;
const VERBATIM: &str = "    ";

impl Document {
    /// Shows ever fewer lines of each section until it fits, and says how many it left out.
    pub fn text(&self) -> String {
        let with = |limit| {
            let sections = self.filled_sections().map(|section| {
                format!("\n{}{}", wrap(&section.heading.to_uppercase(), "", "  "), body(section, limit))
            });
            format!("{}\n{}{}", wrap(&self.title, "", "  "), self.fact_lines(), sections.collect::<String>())
        };
        [150, 60, 25, 10].into_iter().map(with).find(|text| text.len() <= MAX_BYTES).unwrap_or_else(|| cut(with(3)))
    }

    /// `scope` is what the template may use beside the document's own parts.
    pub fn through(&self, template: &str, mut scope: Scope) -> Result<String, Problem> {
        scope.extend(self.sections.iter().map(|section| (section.id.into(), body(section, 60).trim_end().into())));
        scope.extend([
            ("title".into(), self.title.as_str().into()),
            ("facts".into(), self.fact_lines().trim_end().into()),
        ]);
        Ok(cut(wrapped(&expression::render(template, &scope)?)))
    }

    fn fact_lines(&self) -> String {
        self.facts
            .iter()
            .map(|(name, value)| wrap(value, &format!("  {:<9}", format!("{name}:")), &" ".repeat(11)))
            .collect()
    }
}

fn body(section: &Section, limit: usize) -> String {
    let parts = section.parts.iter().enumerate().map(|(index, part)| match part {
        Part::Paragraph(text) => {
            let lines: String = text.lines().map(|line| wrap(line, "  ", "  ")).collect();
            if index == 0 { lines } else { format!("\n{lines}") }
        }
        Part::Item(text) => wrap(text, "  - ", "    "),
        Part::Verbatim(text) => {
            text.lines().map(|line| format!("{VERBATIM}  {}", visible(line)).trim_end().to_owned() + "\n").collect()
        }
    });
    let all = parts.collect::<String>();
    let mut text: String = all.split_inclusive('\n').take(limit).collect();
    if let Some(more @ 1..) = all.lines().count().checked_sub(limit) {
        text += &format!("  (Left out here: {}.)\n", words::count(more, "more line"));
    }
    text
}

fn cut(mut text: String) -> String {
    if text.len() > MAX_BYTES {
        text.truncate(text.floor_char_boundary(MAX_BYTES - 100));
        text += "\n\n(The rest is left out, to keep this mail under 40 KB.)\n";
    }
    text
}

fn visible(line: &str) -> String {
    line.replace('\t', "    ").replace(char::is_control, " ")
}

fn wrap(text: &str, first: &str, rest: &str) -> String {
    let options = Options::new(WIDTH).initial_indent(first).subsequent_indent(rest);
    let options = options.break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(&words::shorten(text, usize::MAX), options).trim_end().to_owned() + "\n"
}

/// Wraps the long lines of a letter, apart from those indented by four spaces or more.
pub fn wrapped(letter: &str) -> String {
    let mut text = String::new();
    for line in letter.trim_start_matches(['\n', '\r']).trim_end().lines().map(visible) {
        let (line, content) = (line.trim_end(), line.trim());
        let indent = &line[..line.len() - line.trim_start_matches(' ').len()];
        if content.is_empty() && text.ends_with("\n\n") {
            continue;
        }
        text += &match textwrap::core::display_width(line) <= WIDTH || line.starts_with(VERBATIM) {
            true => format!("{line}\n"),
            false => wrap(line, indent, &format!("{indent}{}", if content.starts_with("- ") { "  " } else { "" })),
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_report_fits_says_what_it_left_out_and_keeps_its_commands_whole() {
        let command = format!("scontrol update {}", "NodeName=x ".repeat(12).trim());
        let mut document = Document::new("é ".repeat(200), vec![("Site", "x".into())]);
        document.add("done", "Done", [Part::Verbatim(command.clone())]);
        for _ in 0..12 {
            document.add("jobs", "Jobs", (0..5000).map(|job| Part::Item(format!("{job} {}", "é".repeat(60)))));
        }
        document.add("record", "Record", [Part::Paragraph("the end".into())]);
        let text = document.text();
        assert!(
            text.len() <= MAX_BYTES
                && text.ends_with("the end\n")
                && text.contains("(Left out here: 4990 more lines.)"),
            "{text}"
        );
        let long: Vec<_> = text.lines().filter(|line| line.chars().count() > WIDTH).map(str::trim).collect();
        assert_eq!((long, wrapped(&text)), (vec![command.as_str()], text.clone()));
    }
}
