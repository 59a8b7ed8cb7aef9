//! Lists of processes and records of jobs keep each program's name and lose its arguments, which may be anything.

use super::{ARGUMENTS, HELD_BACK};
use crate::{cluster::pasted::pattern, scheduler::any_of};

/// How many lines a mail program or a terminal may have made of one row.
const MAX_WRAPPED: usize = 6;
/// Up to where its command begins.
const PS_ROW: &str = concat!(
    r"(?:\S+[ \t]+){0,12}?[A-Za-z]*[0-9][0-9:A-Za-z]*[ \t]+(?:\?\??|pts/[0-9]+|tty[0-9A-Za-z]*)[ \t]+(?:\S+[ \t]+){0,6}?",
    r"(?:[0-9-]+:[0-9:.]+[ \t]+)+"
);

/// The places of two columns under a heading of `ps` or `top`.
#[derive(Clone, Copy)]
struct Layout {
    pid: Option<usize>,
    command: usize,
}

fn layout(line: &str) -> Option<Layout> {
    let names: Vec<_> = line.split_whitespace().collect();
    let place = |wanted: &[&str]| names.iter().position(|name| wanted.contains(name));
    let (pid, command) = (place(&["PID"]), place(&["COMMAND", "CMD", "ARGS"])?);
    let is_heading = pid.or(place(&["USER", "UID", "%CPU", "STAT"])).is_some() && !line.contains(char::is_lowercase);
    is_heading.then_some(Layout { pid, command })
}

/// Where the command begins. Without a heading, as after `grep`, a row is told by its terminal and its time.
fn command_at(line: &str, layout: Option<Layout>) -> Option<usize> {
    let known = pattern!(&format!(r"^[> \t]*(?:{PS_ROW}|{})", any_of(|dialect| dialect.before_command)));
    known.find(line).map(|start| start.end()).or_else(|| {
        let Layout { pid, command } = layout?;
        let cells: Vec<_> = pattern!(r"\S+").find_iter(line).take(command.max(pid.unwrap_or(0)) + 1).collect();
        let is_row = pid.is_none_or(|pid| cells.get(pid).is_some_and(|cell| cell.as_str().parse::<u32>().is_ok()));
        Some(cells.get(command).filter(|_| is_row)?.start())
    })
}

fn without_arguments(line: &str, command: usize) -> String {
    let program = pattern!(r"^(?:[|`├└│─ ]|\\_|- )*\S*").find(&line[command..]).map_or(0, |program| program.end());
    let (kept, arguments) = line.split_at(command + program);
    // Wrapping may have parted the two words of an earlier pass.
    match ARGUMENTS.starts_with(arguments.trim()) || line.trim_end().ends_with(ARGUMENTS) {
        true => line.into(),
        false => format!("{kept} {ARGUMENTS}"),
    }
}

pub fn remove_arguments(text: &str) -> String {
    let (mut lines, mut heading, mut last_row) = (Vec::<String>::new(), None, None::<usize>);
    for line in text.split('\n') {
        if let Some(new) = layout(line) {
            (heading, last_row) = (Some(new), None);
        } else if let Some(command) = command_at(line, heading) {
            // What stands between two rows is the rest of the first.
            let between = last_row.map(|row| row + 1).filter(|first| lines.len() - first <= MAX_WRAPPED);
            for rest in between.map_or(&mut [][..], |first| &mut lines[first..]) {
                if !rest.trim().is_empty() && !ARGUMENTS.ends_with(rest.trim()) && !rest.ends_with(ARGUMENTS) {
                    *rest = HELD_BACK.into();
                }
            }
            last_row = Some(lines.len());
            lines.push(without_arguments(line, command));
            continue;
        } else if pattern!(r"^(?:\S*|\[[^\]]*\])[#$] ").is_match(line) {
            // A prompt ends the list.
            (heading, last_row) = (None, None);
        } else if line.trim().is_empty() {
            // Without a PID, nothing tells a row from the text that follows.
            heading = heading.filter(|layout| layout.pid.is_some());
        }
        lines.push(line.into());
    }
    let fields = pattern!(&format!(
        r"(?m)(^[> \t]*(?:{}))[ \t]+[^\s\[].*(?:\n\t.*)*",
        any_of(|dialect| dialect.before_arguments)
    ));
    let elements = pattern!(&format!("(<(?:{})>)[^<]+", any_of(|dialect| dialect.argument_elements)));
    let text = fields.replace_all(&lines.join("\n"), format!("$1 {ARGUMENTS}")).into_owned();
    elements.replace_all(&text, format!("${{1}}{ARGUMENTS}")).into()
}
