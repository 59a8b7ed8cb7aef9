//! `scontrol show node`.

use std::{collections::HashSet, ops::Range, sync::Arc};

use super::{LIBRARY, ask};
use crate::cluster::{Context, Host, Node, NodeState, Problem, Read, Reason, hostlist, shell};

const REASON: &str = "   Reason=";
const FREE_TEXT: [&str; 3] = [REASON, "   Comment=", "   Extra="];

/// Slurm indents the later lines of a reason by this much, so a reason cannot imitate a field.
const REASON_INDENT: &str = "          ";

/// The suffixes that older releases print in place of flags.
const SUFFIXES: [(char, &str); 5] = [
    ('*', "NOT_RESPONDING"),
    ('~', "POWERED_DOWN"),
    ('#', "POWERING_UP"),
    ('%', "POWERING_DOWN"),
    ('@', "REBOOT_REQUESTED"),
];

pub struct Record {
    pub node: Node,
    pub fields: Fields,
}

/// The `Key=value` words of a record, up to its first free text. The first of a key counts.
pub struct Fields {
    /// The whole answer, which its records share.
    answer: Arc<String>,
    span: Range<usize>,
}

impl Fields {
    pub fn get(&self, key: &str) -> Option<&str> {
        lookup(&self.answer[self.span.clone()])(key)
    }
}

/// Finds the equals signs once, for all keys: this is most of the work of a large sweep.
fn lookup<'a>(text: &'a str) -> impl Fn(&str) -> Option<&'a str> {
    let (bytes, mut signs) = (text.as_bytes(), Vec::with_capacity(64));
    signs.extend(memchr::memchr_iter(b'=', bytes));
    move |key| {
        let starts_word = |at: usize| at == 0 || matches!(bytes[at - 1], b' ' | b'\n');
        let is_at = |at: usize| bytes[at..].iter().zip(key.bytes()).all(|(a, b)| *a == b) && starts_word(at);
        let is_key = |sign: usize| sign.checked_sub(key.len()).is_some_and(is_at);
        let rest = &text[signs.iter().find(|sign| is_key(**sign))? + 1..];
        Some(&rest[..memchr::memchr2(b' ', b'\n', rest.as_bytes()).unwrap_or(rest.len())])
    }
}

pub async fn all(cx: Context<'_>) -> Result<Vec<Node>, Problem> {
    Ok(all_records(cx).await?.into_iter().map(|record| record.node.weighed(&cx.settings.checks)).collect())
}

/// Slurm may have set such a node down, and ended its jobs, after it was read and before the queue was.
pub async fn with_the_silent_read_again(cx: Context<'_>, mut nodes: Vec<Node>) -> Vec<Node> {
    let may_lose_jobs = |node: &Node| node.state == NodeState::NotResponding && node.cores_used > 0;
    let names = Vec::from_iter(nodes.iter().filter(|node| may_lose_jobs(node)).map(|node| node.name.clone()));
    // The controller is at its busiest now, and a failure must not cost the whole sweep.
    if !names.is_empty()
        && let Ok(again) = named(cx, &names).await
    {
        nodes.retain(|node| !may_lose_jobs(node));
        nodes.extend(again);
    }
    nodes
}

pub async fn all_records(cx: Context<'_>) -> Result<Vec<Record>, Problem> {
    let records = async { ask(cx, Read::on_head("scontrol -a show nodes").large()).await.map(parse) };
    let names = async {
        let list = ask(cx, Read::on_head("sinfo -a -h -o %N").large()).await?;
        hostlist::expand(&list).map_err(|why| Problem::unreadable("sinfo", why))
    };
    let (records, names) = tokio::join!(records, names);
    let (mut records, listed) = (records?, names?);
    // A node's comment is printed raw and can imitate a whole record. sinfo prints no free text.
    let mut names: HashSet<_> = listed.iter().map(String::as_str).collect();
    let unlisted = records.iter().map(|record| &record.node.name).filter(|name| !names.contains(name.as_str()));
    let unlisted = existing(cx, unlisted.cloned().collect()).await?;
    names.extend(unlisted.iter().map(String::as_str));
    records.retain(|record| names.contains(record.node.name.as_str()));
    require(&records, names)?;
    Ok(records)
}

/// Those that the controller has. sinfo leaves out a node that is in no partition.
async fn existing(cx: Context<'_>, mut names: Vec<String>) -> Result<Vec<String>, Problem> {
    names.retain(|name| name.parse::<Host>().is_ok());
    if names.is_empty() {
        return Ok(names);
    }
    let read = Read::on_head(shell::line("scontrol -a show node", [hostlist::fold_in_order(&names)]));
    let answer = cx.read(read.large().using(LIBRARY)).await;
    let text = answer.whole()?;
    // A comment can add lines to the answer, but cannot take these away.
    let unknown = text.lines().filter_map(|line| line.strip_prefix("Node ")?.strip_suffix(" not found"));
    let unknown: HashSet<_> = unknown.collect();
    if unknown.is_empty() {
        answer.text()?;
    }
    names.retain(|name| !unknown.contains(name.as_str()));
    Ok(names)
}

pub async fn named(cx: Context<'_>, names: &[String]) -> Result<Vec<Node>, Problem> {
    Ok(records(cx, names).await?.into_iter().map(|record| record.node.weighed(&cx.settings.checks)).collect())
}

pub async fn records(cx: Context<'_>, names: &[String]) -> Result<Vec<Record>, Problem> {
    let read = Read::on_head(shell::line("scontrol -a show node", [hostlist::fold_in_order(names)])).large();
    let mut records = parse(ask(cx, read).await?);
    let names = HashSet::from_iter(names.iter().map(String::as_str));
    records.retain(|record| names.contains(record.node.name.as_str()));
    require(&records, names)?;
    Ok(records)
}

fn require(records: &[Record], mut names: HashSet<&str>) -> Result<(), Problem> {
    if let Some(twice) = records.iter().find(|record| !names.remove(record.node.name.as_str())) {
        let why = format!("{} appears twice, so some node's comment imitates a record", twice.node.name);
        return Err(Problem::unreadable("scontrol", why));
    }
    match (records.is_empty(), names.is_empty()) {
        (true, _) => Err(Problem::unreadable("scontrol", "it lists no node")),
        (_, false) => Err(Problem::unreadable("scontrol", format!("it lacks {}", hostlist::fold(names)))),
        _ => Ok(()),
    }
}

fn parse(text: impl Into<String>) -> Vec<Record> {
    const START: &str = "NodeName=";
    let text = Arc::new(text.into());
    let starts = memchr::memmem::find_iter(text.as_bytes(), START).filter(|&at| at == 0 || text[..at].ends_with('\n'));
    let starts: Vec<_> = starts.collect();
    let ends = starts.iter().skip(1).map(|next| next - 1).chain([text.len()]);
    let mut records = Vec::with_capacity(starts.len());
    // An imitation may lack a state. A real node that is dropped here is missed by `require`.
    records.extend(starts.iter().zip(ends).filter_map(|(start, end)| record(&text, start + START.len()..end)));
    records
}

fn record(answer: &Arc<String>, within: Range<usize>) -> Option<Record> {
    let (name, rest) = answer[within.clone()].split_once(' ')?;
    let is_free_text = |at: &usize| FREE_TEXT.iter().any(|key| rest[*at..].starts_with(key));
    let mut line_starts = memchr::memchr_iter(b'\n', rest.as_bytes()).map(|at| at + 1);
    let length = line_starts.find(is_free_text).unwrap_or(rest.len());
    let reason = rest[length..].strip_prefix(REASON).map(reason);
    let start = within.end - rest.len();
    let span = start..start + length;
    let get = lookup(&answer[span.clone()]);
    let is_number = |key: &str| get(key).is_some_and(|value| value.parse::<u32>().is_ok());
    let node = described(name, &get, reason);
    let whole = !node.flags.is_empty() && is_number("CPUTot") && is_number("CPUAlloc");
    whole.then(|| Record { node, fields: Fields { answer: answer.clone(), span } })
}

/// What is missing is left empty.
pub fn described<'a>(name: &str, get: impl Fn(&str) -> Option<&'a str>, reason: Option<Reason>) -> Node {
    let field = |key: &str| get(key).filter(|value| !["", "N/A", "(null)"].contains(value));
    let mut node = Node {
        name: name.into(),
        host: field("NodeHostName").filter(|host| *host != name).map(str::to_owned),
        flags: field("State").unwrap_or_default().into(),
        reason,
        cores: field("CPUTot").and_then(|cores| cores.parse().ok()).unwrap_or_default(),
        cores_used: field("CPUAlloc").and_then(|cores| cores.parse().ok()).unwrap_or_default(),
        load: field("CPULoad").and_then(|load| load.parse().ok()),
        memory_mb: field("RealMemory").and_then(|memory| memory.parse().ok()),
        booted: field("BootTime").and_then(super::time),
        groups: field("Partitions").map(|list| list.split(',').map(str::to_owned).collect()).unwrap_or_default(),
        ..Node::default()
    };
    node.closed = has_flag(&node, "DRAIN") || has_flag(&node, "FAIL");
    node.state = state(&node);
    node
}

fn reason(to_end_of_record: &str) -> Reason {
    let mut lines = to_end_of_record.split('\n');
    let (first, stamp) = split_stamp(lines.next().unwrap_or_default());
    let later = lines.map_while(|line| line.strip_prefix(REASON_INDENT));
    let text = Vec::from_iter([first].into_iter().chain(later)).join("\n");
    Reason { text, by: stamp.map(|(by, _)| by.into()), at: stamp.and_then(|(_, at)| super::time(at)) }
}

/// Splits `text [user@time]`.
pub fn split_stamp(line: &str) -> (&str, Option<(&str, &str)>) {
    let stamp = line.strip_suffix(']').and_then(|line| line.rsplit_once(" ["));
    stamp.and_then(|(text, stamp)| Some((text, Some(stamp.rsplit_once('@')?)))).unwrap_or((line, None))
}

pub fn has_flag(node: &Node, flag: &str) -> bool {
    let is_flag = |word: &str| word.trim_end_matches(|c: char| !c.is_ascii_uppercase()) == flag;
    // The first test only saves time.
    (node.flags.contains(flag) && node.flags.split('+').any(is_flag))
        || SUFFIXES.iter().any(|&(suffix, meaning)| meaning == flag && node.flags.contains(suffix))
}

/// Slurm has given the node to a job, and is powering it up for that job or is about to.
pub fn boots_for_a_job(node: &Node) -> bool {
    let any = |flags: &[&str]| flags.iter().any(|flag| has_flag(node, flag));
    any(&["ALLOCATED", "MIXED"]) && any(&["POWERING_UP", "POWERED_DOWN", "POWER"])
}

fn state(node: &Node) -> NodeState {
    let any = |flags: &[&str]| flags.iter().any(|flag| has_flag(node, flag));
    let off = any(&["POWERED_DOWN", "POWERING_DOWN", "POWERING_UP", "POWER", "FUTURE"]);
    let busy = any(&["ALLOCATED", "MIXED", "COMPLETING"]);
    if any(&["NOT_RESPONDING"]) && !off {
        NodeState::NotResponding
    } else if any(&["DOWN", "ERROR", "REBOOT", "REBOOT_ISSUED"]) {
        NodeState::Down
    } else if node.closed {
        if busy { NodeState::Draining } else { NodeState::Drained }
    } else if off {
        NodeState::Off
    } else if any(&["INVALID_REG"]) {
        NodeState::Down
    } else if busy {
        NodeState::Busy
    } else if any(&["IDLE", "RESERVED", "MAINT"]) {
        NodeState::Idle
    } else {
        NodeState::Unknown
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::cluster::damage;

    const DRAINED: &str = include_str!("../../../tests/fixtures/slurm/undrain.txt");

    pub fn only_node(text: &str) -> Node {
        let mut records = parse(text);
        assert_eq!(records.len(), 1);
        records.remove(0).node
    }

    pub fn with_state(flags: &str) -> Node {
        only_node(&DRAINED.replace("MIXED+DRAIN", flags))
    }

    #[test]
    fn a_reason_is_read_whole_and_is_not_mistaken_for_fields() {
        let node = only_node(DRAINED);
        assert_eq!((node.state, node.cores, node.cores_used, node.memory_mb), (NodeState::Draining, 2, 1, Some(3850)));
        assert_eq!(node.reason_text(), "disk errors on /scratch | see ticket 4711, State=bad");
        assert_eq!(node.reason.unwrap().by.unwrap(), "root");
    }

    #[test]
    fn a_node_in_two_partitions_is_one_node() {
        let records = parse(include_str!("../../../tests/fixtures/slurm/two-partitions.txt"));
        assert_eq!(hostlist::fold(records.iter().map(|record| &record.node.name)), "node[01-03]");
        assert!(records.iter().any(|record| record.node.groups.len() == 2));
    }

    #[test]
    fn old_and_new_spellings_of_a_state_agree() {
        for (spellings, state) in [
            (["DOWN*", "DOWN+NOT_RESPONDING"], NodeState::NotResponding),
            (["IDLE*+DRAIN", "IDLE+DRAIN+NOT_RESPONDING"], NodeState::NotResponding),
            (["IDLE+POWER", "IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING"], NodeState::Off),
            (["MIXED@", "MIXED+REBOOT_REQUESTED"], NodeState::Busy),
            (["MAINT", "IDLE+MAINTENANCE+RESERVED"], NodeState::Idle),
            (["UNKNOWN", "SOMETHING_NEW"], NodeState::Unknown),
        ] {
            assert_eq!(spellings.map(|flags| with_state(flags).state), [state; 2], "{spellings:?}");
        }
    }

    #[test]
    fn a_missing_or_doubled_node_is_not_an_answer() {
        let check = |text: &str, names: &[&str]| require(&parse(text), names.iter().copied().collect());
        assert!(check(DRAINED, &["node01"]).is_ok());
        assert!(check("", &[]).is_err());
        assert!(check(DRAINED, &["node01", "node02"]).is_err());
        assert!(check(&DRAINED[..200], &["node01"]).is_err());
        assert!(check(&DRAINED.repeat(2), &["node01"]).is_err());
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[DRAINED], |text| parse(text));
    }
}
