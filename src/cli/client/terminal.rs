//! What is said to the person, and asked of them.

use std::io::IsTerminal;

use nix::sys::termios::{FlushArg, tcflush};

pub struct Terminal {
    pub is_attended: bool,
    /// stdout is then kept for the JSON.
    uses_stderr: bool,
}

impl Terminal {
    pub fn new(uses_stderr: bool) -> Self {
        let shows = if uses_stderr { std::io::stderr().is_terminal() } else { std::io::stdout().is_terminal() };
        Self { is_attended: shows && std::io::stdin().is_terminal(), uses_stderr }
    }

    /// A job's name or a node's reason must not steer the terminal.
    pub fn say(&self, text: &str) {
        let text = text.replace(|c: char| c.is_control() && !['\n', '\t'].contains(&c), "\u{fffd}");
        if self.uses_stderr { anstream::eprintln!("{text}") } else { anstream::println!("{text}") }
    }

    /// `None` if nobody is there, or the input has ended.
    pub fn ask(&self, question: &str) -> Option<String> {
        // What was typed ahead was typed before the plan was seen.
        self.is_attended.then(|| tcflush(std::io::stdin(), FlushArg::TCIFLUSH))?.ok()?;
        self.say(question);
        Some(std::io::stdin().lines().next()?.ok()?.trim().into())
    }

    /// `None` also for a blank line.
    pub fn ask_for_words(&self, question: &str) -> Option<String> {
        self.ask(question).filter(|typed| !typed.is_empty())
    }

    pub fn agrees(&self, question: &str) -> bool {
        self.ask(&format!("{question} [y/N]")).is_some_and(|typed| ["y", "yes"].contains(&&*typed.to_lowercase()))
    }
}
