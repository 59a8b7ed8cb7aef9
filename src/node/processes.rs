//! A node's processes.

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cluster::{Block, Context, Problem, Process, Read, Row, Snapshot, Table, shell, words};

const LIBRARY: &str = include_str!("processes.sh");
const MAX_BYTES: usize = 32 << 20;
const MAX_ROWS: usize = 300;

pub async fn snapshot(cx: Context<'_>, node: &str) -> Result<Snapshot, Problem> {
    let table = cx.read(Read { max_bytes: MAX_BYTES, ..Read::on_node(node, "process_table").using(LIBRARY) });
    // Apart, because reading the command line of a stuck process can hang.
    let commands = cx.read(Read { max_bytes: MAX_BYTES, ..Read::on_node(node, "ps -eww -o pid,user:32,stat,args") });
    let (table, commands) = tokio::join!(table, commands);
    let mut snapshot = parse(node, &table.text()?).map_err(|why| Problem::unreadable("process_table", why))?;
    let mut commands = commands.text();
    if commands.is_err() {
        let sound =
            snapshot.processes.iter().filter(|process| process.state != 'D').map(|process| process.pid.to_string());
        let command = format!("ps -ww -o pid,user:32,stat,args -q {}", sound.collect::<Vec<_>>().join(","));
        commands = cx.read(Read { max_bytes: MAX_BYTES, ..Read::on_node(node, command) }).await.text();
    }
    match commands {
        Ok(text) => add_commands(&mut snapshot, &text),
        Err(problem) => snapshot.no_commands = Some(problem),
    }
    Ok(snapshot)
}

/// The job id that each process has in its environment under `name`. `None` if that cannot be read.
pub async fn job_variables(cx: Context<'_>, node: &str, name: &str) -> Option<HashMap<u32, String>> {
    let read = Read::on_node(node, shell::line("job_variables", [name])).using(LIBRARY);
    let (text, middle) = (cx.read(read).await.text().ok()?, format!("/environ:{name}="));
    let pairs = text.lines().filter_map(|line| line.split_once(&middle));
    Some(pairs.filter_map(|(pid, id)| Some((pid.parse().ok()?, id.into()))).collect())
}

fn parse(node: &str, text: &str) -> Result<Snapshot, &'static str> {
    let mut lines = text.split('\n');
    let host: Vec<_> = lines.next().unwrap_or_default().split(' ').collect();
    let ["host", boot_id, ticks, page, uptime, ..] = host[..] else { return Err("its first line is missing") };
    let number = |word: &str| word.parse::<f64>().ok().filter(|n| *n > 0.0).ok_or("its first line is incomplete");
    let clock = Clock { ticks: number(ticks)?, page: number(page)?, uptime: number(uptime)? };

    let mut files: BTreeMap<u32, BTreeMap<&str, Vec<&str>>> = BTreeMap::new();
    for (path, line) in lines.filter_map(|line| line.split_once(':')) {
        if let Some((pid, file)) = path.split_once('/')
            && let Ok(pid) = pid.parse()
        {
            files.entry(pid).or_default().entry(file).or_default().push(line);
        }
    }
    // A process that ended between the two passes lacks a file.
    let processes: Vec<_> = files.iter().filter_map(|(&pid, files)| process(pid, files, &clock)).collect();
    if processes.first().is_none_or(|first| first.pid != 1) {
        return Err("it lacks process 1, so this account cannot see other users' processes");
    }
    let reader = host.get(6).and_then(|pid| pid.parse().ok());
    Ok(Snapshot { node: node.into(), boot_id: boot_id.into(), processes, reader, no_commands: None })
}

struct Clock {
    ticks: f64,
    page: f64,
    uptime: f64,
}

fn process(pid: u32, files: &BTreeMap<&str, Vec<&str>>, clock: &Clock) -> Option<Process> {
    let stat = files.get("stat")?.join("?");
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<_> = fields.split(' ').collect();
    // Numbered as in proc(5).
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let ids = |label: &str| {
        let line = files.get("status")?.iter().find_map(|line| line.strip_prefix(label))?;
        Some(line.split_whitespace().filter_map(|id| id.parse().ok()).collect::<Vec<u32>>())
    };
    let uid = *ids("Uid:")?.first()?;
    let lines = |file: &str| files.get(file).into_iter().flatten().copied();
    Some(Process {
        pid,
        parent: field(4)?.try_into().ok()?,
        session: field(6).and_then(|id| id.try_into().ok()).unwrap_or_default(),
        uid,
        user: uid.to_string(),
        groups: ids("Groups:").unwrap_or_default(),
        // A process whose first thread has ended shows as a zombie, though its other threads live.
        state: fields[0].chars().next().map(|state| if state == 'Z' && field(20) > Some(1) { 'z' } else { state })?,
        start_ticks: field(22)?,
        age_seconds: (clock.uptime - field(22)? as f64 / clock.ticks) as u64,
        cpu_seconds: field(14)?.saturating_add(field(15)?) as f64 / clock.ticks,
        memory_mb: (field(24)? as f64 * clock.page / 1048576.0) as u64,
        waits_in: lines("wchan").find(|name| *name != "0").unwrap_or_default().into(),
        cgroups: lines("cgroup").filter_map(|line| Some(line.splitn(3, ':').nth(2)?.into())).collect(),
        name: name.into(),
        command: String::new(),
    })
}

/// ps replaces control characters, so each process is one line.
fn add_commands(snapshot: &mut Snapshot, text: &str) {
    for line in text.lines() {
        let mut words = line.split_whitespace();
        if let (Some(Ok(pid)), Some(user)) = (words.next().map(str::parse), words.next())
            && let Ok(at) = snapshot.processes.binary_search_by_key(&pid, |process| process.pid)
        {
            snapshot.processes[at].user = user.into();
            snapshot.processes[at].command = words.skip(1).collect::<Vec<_>>().join(" ");
        }
    }
}

/// Processes with their descendants, as far as a page shows them.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Tree {
    pub total: usize,
    /// Each with its depth.
    first: Vec<(usize, Process)>,
}

impl Tree {
    pub fn of(tree: &[(usize, &Process)]) -> Self {
        let first = tree.iter().take(MAX_ROWS).map(|&(depth, process)| (depth, brief(process)));
        Self { total: tree.len(), first: first.collect() }
    }

    /// Private, since it shows command lines.
    pub fn block(&self, title: String) -> Block {
        Block::Table(table(title, self))
    }
}

/// A copy that is small enough to store. The raw output has the rest.
pub fn brief(process: &Process) -> Process {
    Process { command: command(process), groups: Vec::new(), cgroups: Vec::new(), ..process.clone() }
}

fn table(title: String, tree: &Tree) -> Table {
    let rows = tree.first.iter().map(|&(depth, ref process)| {
        let branch =
            if depth == 0 { String::new() } else { format!("{}└ ", "\u{a0}\u{a0}".repeat(depth.min(20) - 1)) };
        let cells = [
            process.pid.to_string(),
            process.user.clone(),
            state(process),
            words::span(TimeDelta::seconds(process.age_seconds.min(1 << 40) as i64)),
            words::span(TimeDelta::seconds(process.cpu_seconds.min(1e12) as i64)),
            words::megabytes(process.memory_mb),
            branch + &command(process),
        ];
        Row::new(cells).marked(process.state == 'D')
    });
    let title = if tree.total > MAX_ROWS { format!("{title} (first {MAX_ROWS} of {})", tree.total) } else { title };
    Table {
        private: true,
        ..Table::new(title, &["PID", "User", "State", "Age", "CPU time", "Memory", "Command"], rows)
    }
}

pub fn command(process: &Process) -> String {
    words::shorten(if process.command.is_empty() { &process.name } else { &process.command }, 200)
}

pub fn state(process: &Process) -> String {
    match (process.state, process.waits_in.as_str()) {
        ('R', _) => "R running".into(),
        ('S' | 'I', _) => "S sleeping".into(),
        ('D', "") => "D blocked".into(),
        ('D', function) => format!("D blocked in {function}"),
        ('T', _) => "T stopped".into(),
        ('t', _) => "t traced".into(),
        ('z', _) => "Z with live threads".into(),
        ('Z', _) => "Z zombie".into(),
        (other, _) => other.into(),
    }
}

#[cfg(test)]
mod tests {
    use crate::cluster::damage;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_name_cannot_forge_a_record() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("a) D 7\n1 (b) Z");
        std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
        let output =
            Command::new(&program).arg("-c").arg(format!("{LIBRARY}\necho $$ >&2; process_table")).output().unwrap();
        let pid: u32 = words::text(&output.stderr).trim().parse().unwrap();

        let snapshot = parse("here", &words::text(&output.stdout)).unwrap();
        let process = snapshot.processes.iter().find(|process| process.pid == pid).unwrap();
        assert_eq!((process.name.as_str(), process.parent), ("a) D 7?1 (b) Z", std::process::id()));
        assert_eq!(snapshot.reader, Some(pid));
        assert!(snapshot.trees([std::process::id()]).contains(&(1, process)));
    }

    #[test]
    fn an_empty_table_is_not_an_idle_node() {
        assert!(parse("here", "").is_err());
        assert!(parse("here", "host id 100 4096 5.0 1.0\n").is_err());
    }

    #[test]
    fn damaged_output_never_panics() {
        let text = "host id 100 4096 5.0 1.0\n1/stat:1 (init) S 0 1 1 0 -1 4 1 1 0 0 5 5 0 0 20 0 1 0 7 900 300 9\n\
                    1/status:Uid: 0 0 0 0\n1/status:Groups: 7\n1/cgroup:0::/a\n1 root Ss /sbin/init\n";
        assert!(parse("n", text).is_ok());
        damage::never_panics(&[text], |text| {
            let mut snapshot = parse("n", text).ok()?;
            add_commands(&mut snapshot, text);
            Some(Tree::of(&snapshot.trees([1])).block(String::new()))
        });
    }
}
