//! A report or a digest before it has a form. Mail text, Markdown and the printed page are made from it.

use super::Redactor;

pub struct Document {
    pub title: String,
    pub facts: Vec<(&'static str, String)>,
    pub sections: Vec<Section>,
}

pub struct Section {
    /// Its name in a site's template.
    pub id: &'static str,
    pub heading: String,
    pub parts: Vec<Part>,
}

#[derive(Clone)]
pub enum Part {
    Paragraph(String),
    Item(String),
    /// Commands, tables and excerpts: their lines are never broken.
    Verbatim(String),
}

impl Document {
    /// Facts without a value are left out.
    pub fn new(title: String, mut facts: Vec<(&'static str, String)>) -> Self {
        facts.retain(|(_, value)| !value.is_empty());
        Self { title, facts, sections: Vec::new() }
    }

    pub fn add(&mut self, id: &'static str, heading: impl Into<String>, parts: impl IntoIterator<Item = Part>) {
        self.sections.push(Section { id, heading: heading.into(), parts: parts.into_iter().collect() });
    }

    pub fn filled_sections(&self) -> impl Iterator<Item = &Section> {
        self.sections.iter().filter(|section| !section.parts.is_empty())
    }

    /// Before any wrapping, which could part a secret from its name.
    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        let sections = self.sections.iter_mut().flat_map(|Section { heading, parts, .. }| {
            parts
                .iter_mut()
                .map(|(Part::Paragraph(text) | Part::Item(text) | Part::Verbatim(text))| text)
                .chain([heading])
        });
        for text in sections.chain(self.facts.iter_mut().map(|(_, value)| value)).chain([&mut self.title]) {
            *text = redactor.clean(text);
        }
        self
    }

    pub fn markdown(&self) -> String {
        let mut text = format!("# {}\n\n", escaped(&self.title));
        text.extend(self.facts.iter().map(|(name, value)| format!("- **{name}:** {}\n", escaped(value))));
        for section in self.filled_sections() {
            text += &format!("\n## {}\n", escaped(&section.heading));
            text.extend(section.parts.iter().map(|part| match part {
                Part::Paragraph(paragraph) => format!("\n{}\n", escaped(paragraph)),
                Part::Item(item) => format!("\n- {}\n", escaped(item)),
                Part::Verbatim(lines) => {
                    let longest = lines.split(|c| c != '`').map(str::len).max().unwrap_or_default();
                    let fence = "`".repeat(longest.max(2) + 1);
                    format!("\n{fence}\n{lines}\n{fence}\n")
                }
            }));
        }
        text
    }
}

/// One line in which nothing is markup.
fn escaped(text: &str) -> String {
    let line = crate::cluster::words::shorten(text, usize::MAX);
    line.chars().flat_map(|c| "\\`*_[]<>#|~&!".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Parser, Tag};

    use super::*;

    #[test]
    fn a_jobs_text_is_no_markup() {
        let hostile = "<img src=x> [a](b)\n# *c*\n```\n<b>";
        let mut document = Document::new(hostile.into(), vec![("Jobs", hostile.into())]);
        document.add("a", hostile, [Part::Paragraph, Part::Item, Part::Verbatim].map(|part| part(hostile.into())));
        let markdown = document.markdown();
        let is_markup = |event: &Event| {
            matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Emphasis))
        };
        assert_eq!(Parser::new(&markdown).find(is_markup), None, "{markdown}");
        assert_eq!(
            Parser::new(&markdown).filter(|event| matches!(event, Event::Start(Tag::Heading { .. }))).count(),
            2
        );
    }
}
