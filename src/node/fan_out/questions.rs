//! What a fan-out can ask. No two nodes print the same load or uptime, so each answer is cut down
//! to a gist that like nodes share. The exact figures stay in the evidence.

use std::collections::BTreeSet;

use super::super::{boot, file_systems, files, memory};
use crate::cluster::{Problem, Read, words};

pub struct Question {
    name: &'static str,
    pub title: &'static str,
    command: &'static str,
    library: &'static str,
    /// `None` if the text is not what the command should print.
    pub gist: fn(&str) -> Option<String>,
    /// The gist quotes what jobs can write.
    pub private: bool,
}

const JOURNAL: &str = "journalctl --no-pager -b -1 -n 50";

const QUESTIONS: &[Question] = &[
    Question::new("load", "Load over the last minute", "read -r load </proc/loadavg && echo \"$load\"", load),
    Question::new("memory", "Memory", "grep '^Mem' /proc/meminfo", memory_in_use),
    Question::new("memory-modules", "Memory modules", "dmidecode --type 17", memory_modules),
    Question { library: files::LIBRARY, ..Question::new("file-systems", "File systems", "file_systems", sick_mounts) },
    Question { library: boot::LIBRARY, ..Question::new("mounts", "Mounted storage", "boot_facts", mounts) },
    Question::new("kernel", "Kernel", "uname -r", kernel),
    Question::new("uptime", "Time since the last boot", "cat /proc/uptime", uptime),
    Question {
        private: true,
        ..Question::new("processes", "Blocked processes", "ps -e -o pid,stat,user:32,comm", blocked_processes)
    },
    Question {
        private: true,
        ..Question::new("previous-boot", "The last line of the previous boot", JOURNAL, last_message)
    },
];

impl Question {
    const fn new(
        name: &'static str,
        title: &'static str,
        command: &'static str,
        gist: fn(&str) -> Option<String>,
    ) -> Self {
        Self { name, title, command, library: "", gist, private: false }
    }

    pub fn named(name: &str) -> Result<&'static Self, Problem> {
        QUESTIONS.iter().find(|question| question.name == name).ok_or_else(|| {
            let names = Vec::from_iter(QUESTIONS.iter().map(|question| question.name)).join(", ");
            Problem::new(
                format!("There is no question `{}`.", words::shorten(name, 60)),
                format!("Ask one of {names}."),
            )
        })
    }

    pub fn on(&self, node: &str) -> Read {
        // A library's functions may leave a reader stuck on a dead mount.
        Read { shares_shell: self.library.is_empty(), ..Read::on_node(node, self.command).using(self.library) }
    }
}

fn first_figure(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse().ok().filter(|figure| (0.0..1e15).contains(figure))
}

fn load(text: &str) -> Option<String> {
    Some(match (first_figure(text)? as u64).checked_ilog2() {
        Some(power) => format!("{} to {}", 1u64 << power, 2u64 << power),
        None => "below 1".into(),
    })
}

fn memory_in_use(text: &str) -> Option<String> {
    let kilobytes = |label| first_figure(text.lines().find_map(|line| line.strip_prefix(label))?);
    let total = kilobytes("MemTotal:").filter(|total| *total > 0.0)?;
    let available = match kilobytes("MemAvailable:")? / total {
        0.5.. => "half or more",
        0.1.. => "a tenth to a half",
        _ => "less than a tenth",
    };
    Some(format!("{:.0} GB, {available} available", total / 1048576.0))
}

/// In a container or a virtual machine, dmidecode finds no table and still exits 0.
fn memory_modules(text: &str) -> Option<String> {
    Some(memory::modules(text)).filter(|modules| !modules.is_empty()).as_ref().map(memory::describe)
}

fn sick_mounts(text: &str) -> Option<String> {
    let mounts = file_systems::parse("", text);
    let sick = mounts.iter().filter(|mount| mount.is_sick()).map(|mount| format!("{} {}", mount.path, mount.state));
    (!mounts.is_empty()).then(|| list(sick, "none is full or hangs"))
}

fn mounts(text: &str) -> Option<String> {
    Some(list(boot::Boot::parse(text)?.mounts, "no disk or network file system"))
}

fn kernel(text: &str) -> Option<String> {
    text.split_whitespace().next().map(str::to_owned)
}

fn uptime(text: &str) -> Option<String> {
    let hours = first_figure(text)? as u64 / 3600;
    Some(match hours {
        0 => "less than an hour".into(),
        1..24 => "less than a day".into(),
        _ => words::count(hours as usize / 24, "day"),
    })
}

/// Without process 1, the account cannot see other users' processes.
fn blocked_processes(text: &str) -> Option<String> {
    let rows: Vec<Vec<_>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    let blocked = rows.iter().filter_map(|row| match &row[..] {
        [_, state, user, name @ ..] if state.starts_with('D') => Some(format!("{} of {user}", name.join(" "))),
        _ => None,
    });
    rows.iter().any(|row| row.first() == Some(&"1")).then(|| list(blocked, "none is in state D"))
}

/// Without its time, host and pid.
fn last_message(text: &str) -> Option<String> {
    Some(text.lines().rfind(|line| !line.starts_with([' ', '-']))?.split_once(": ")?.1.into())
}

fn list(items: impl IntoIterator<Item = String>, none: &str) -> String {
    let items = Vec::from_iter(BTreeSet::from_iter(items));
    if items.is_empty() { none.into() } else { items.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_question_takes_silence_for_an_answer() {
        for question in QUESTIONS {
            assert_eq!([(question.gist)(""), (question.gist)("\n")], [None, None], "{}", question.name);
        }
    }

    #[test]
    fn the_runbook_offers_every_question() {
        let names = Vec::from_iter(QUESTIONS.iter().map(|question| question.name)).join(", ");
        assert!(include_str!("../../../runbooks/fan-out.yaml").contains(&format!("choices: [{names}]")));
    }

    #[test]
    fn a_gist_leaves_out_what_differs_between_like_nodes() {
        for (name, text, gist) in [
            ("load", "1.99 0 0", Some("1 to 2")),
            ("load", "NaN 0 0", None),
            ("memory", "MemTotal: 16384000 kB\nMemAvailable: 9000 kB\n", Some("16 GB, less than a tenth available")),
            ("uptime", "180000.5 9", Some("2 days")),
            ("file-systems", "mount / xfs\nmount /a nfs\nfigures / 100 60 0 0\n", Some("/a hangs")),
            ("processes", " 1 Ss root init\n 8 D al cp\n 9 D+ al cp\n", Some("cp of al")),
            ("processes", " 8 S al sh\n", None),
            ("previous-boot", "May 01 10:00:00 n1 systemd-journald[9]: Journal stopped\n", Some("Journal stopped")),
            ("previous-boot", "-- No entries --\n", None),
        ] {
            assert_eq!((Question::named(name).unwrap().gist)(text).as_deref(), gist, "{text}");
        }
    }
}
