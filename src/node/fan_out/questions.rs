//! What a fan-out can ask. No two nodes print the same load or uptime, so each answer is cut down
//! to a gist that like nodes share. The exact figures stay in the evidence.

use std::collections::BTreeSet;

use super::super::{
    boot, file_systems, files,
    health::{self, Sections, State},
    memory,
};
use crate::cluster::{
    Problem, Read, Settings,
    health::{Action, Judge, Part, Rules, Sight, Topic, Verdict, When},
    pasted::pattern,
    words,
};

pub struct Question {
    name: &'static str,
    pub title: &'static str,
    command: &'static str,
    library: &'static str,
    /// `None` if the text is not what the command should print.
    gist: Gist,
    /// The gist quotes what jobs can write.
    pub private: bool,
}

enum Gist {
    Plain(fn(&str) -> Option<String>),
    /// Of one section of `health.sh`, which the command names.
    Judged(fn(&Sections, Judge<'_>) -> String),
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
    Question::judged("gpus", "GPUs", "gpus", gpus),
    Question::judged("ports", "InfiniBand ports", "ports", ports),
    Question {
        private: true,
        ..Question::judged("kernel-errors", "Faults in this boot's kernel log", "kernel", kernel_errors)
    },
];

impl Question {
    const fn new(
        name: &'static str,
        title: &'static str,
        command: &'static str,
        gist: fn(&str) -> Option<String>,
    ) -> Self {
        Self { name, title, command, library: "", gist: Gist::Plain(gist), private: false }
    }

    const fn judged(
        name: &'static str,
        title: &'static str,
        section: &'static str,
        gist: fn(&Sections, Judge<'_>) -> String,
    ) -> Self {
        Self { name, title, command: section, library: "", gist: Gist::Judged(gist), private: false }
    }

    pub fn gist(&self, text: &str, rules: &Rules) -> Result<String, Problem> {
        let unknown = |what: String| Problem::new(what, "Look at the raw output.");
        let odd = || unknown("The answer is not what the command should print.".into());
        let (gist, sections) = match self.gist {
            Gist::Plain(gist) => return gist(text).ok_or_else(odd),
            Gist::Judged(gist) => (gist, Sections::parse(text)),
        };
        match sections.state(self.command) {
            State::Read => Ok(gist(&sections, Judge::new(rules))),
            State::NoSuchHardware => Ok("none".into()),
            State::NotChecked(why) => Err(unknown(format!("It was not checked: {why}."))),
            State::Hung => Err(unknown("The read hangs.".into())),
            State::Failed(_) => Err(odd()),
        }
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

    pub fn on(&self, node: &str, settings: &Settings) -> Read {
        if matches!(self.gist, Gist::Judged(_)) {
            return Sections::read(node, &[self.command], settings.read_timeout);
        }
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

/// Without serial numbers and counts, which differ between like nodes.
fn faults(judge: Judge<'_>) -> Vec<String> {
    let verdicts = judge.verdicts().into_iter().filter(|verdict| verdict.action() > Action::None);
    let fault = |verdict: Verdict| {
        let says = pattern!(r" \(pid [0-9]+\)").replace_all(&verdict.faults[0].says, "");
        format!("{}: {} {says}", verdict.action(), Part { serial: None, ..verdict.part.clone() }.title())
    };
    verdicts.map(fault).collect()
}

fn gpus(sections: &Sections, mut judge: Judge<'_>) -> String {
    let report = health::gpus::Report::parse(health::numbered(sections.text("gpus")));
    report.show_to(&mut judge);
    let models = list(report.gpus.iter().filter_map(|gpu| gpu.part.model.clone()), "no model");
    let driver = list(report.gpus.iter().filter_map(|gpu| gpu.part.version.clone()), "unknown");
    [vec![format!("{} × {models}, driver {driver}", report.gpus.len())], faults(judge)].concat().join("; ")
}

fn ports(sections: &Sections, _: Judge<'_>) -> String {
    let told = |port: health::ports::Port| match port.is_up() {
        true => format!("{} up at {} Gb/s", port.part.name, port.rate),
        false => format!("{} {} ({})", port.part.name, port.state.to_lowercase(), port.physical),
    };
    list(health::ports::from_files(&sections.files("ports")).into_iter().map(told), "none")
}

fn kernel_errors(sections: &Sections, mut judge: Judge<'_>) -> String {
    judge.see(
        Topic::Kernel,
        None,
        &Vec::from_iter(sections.text("kernel").lines().map(|line| Sight::new(line, When::Now))),
    );
    list(faults(judge), "none that a rule knows")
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
            assert!(["", "\n"].iter().all(|text| question.gist(text, &Rules::default()).is_err()), "{}", question.name);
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
            ("gpus", "# gpus 3\n", Some("none")),
            ("gpus", "# gpus 124\n", None),
            (
                "ports",
                "# ports 0\n ./a/ports/1/state:4: ACTIVE\n ./a/ports/1/rate:200 Gb/sec\n",
                Some("a:1 up at 200 Gb/s"),
            ),
            (
                "kernel-errors",
                "# kernel 0\n [ 9.0] Out of memory: Killed process 7 (cp) x\n",
                Some("job: The node ran out of memory, and the kernel killed cp"),
            ),
        ] {
            assert_eq!(Question::named(name).unwrap().gist(text, &Rules::default()).ok().as_deref(), gist, "{text}");
        }
    }
}
