//! `pbsnodes`.

use std::collections::{BTreeSet, HashMap};

use super::{ask, records};
use crate::cluster::{Checks, Context, Finding, Node, NodeState, Problem, Read, Reason, Severity, kind, shell, words};

/// What a failing health script appends to a note, and later takes away again.
const HEALTH_ERROR: &str = "ERROR";

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Its `groups` are the node's properties.
    pub node: Node,
    /// The jobs that hold its cores, which a suspended job does not.
    pub jobs: Vec<String>,
    /// The jobs that pbs_mom last reported, with the suspended ones. This list lags both ways.
    pub reported: Vec<String>,
}

pub async fn all(cx: Context<'_>) -> Result<Vec<Entry>, Problem> {
    read(cx, "pbsnodes -x".into()).await
}

pub async fn named(cx: Context<'_>, names: &[String]) -> Result<Vec<Entry>, Problem> {
    // Older releases read only one name.
    let mut entries =
        if let [_] = names { read(cx, shell::line("pbsnodes -x", names)).await? } else { all(cx).await? };
    let mut missing = BTreeSet::from_iter(names);
    entries.retain(|entry| missing.remove(&entry.node.name));
    missing.first().map_or(Ok(entries), |name| Err(Problem::unreadable("pbsnodes", format!("it lacks {name}"))))
}

/// `None` only if the server says that it has no such node.
pub async fn find(cx: Context<'_>, name: &str) -> Result<Option<Entry>, Problem> {
    let answer = cx.read(Read::on_head(shell::line("pbsnodes -x", [name]))).await;
    if answer.whole()?.trim().is_empty()
        && ["Unknown node", "node list is empty"].iter().any(|sign| answer.reply.last_words().contains(sign))
    {
        return Ok(None);
    }
    Ok(parse(&super::text(answer)?).map_err(|why| Problem::unreadable("pbsnodes", why))?.pop())
}

async fn read(cx: Context<'_>, command: String) -> Result<Vec<Entry>, Problem> {
    let entries = parse(&ask(cx, Read::on_head(command).large()).await?);
    let entries = entries.map_err(|why| Problem::unreadable("pbsnodes", why))?.into_iter();
    Ok(entries.map(|entry| Entry { node: entry.node.weighed(&cx.settings.checks), ..entry }).collect())
}

pub fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let entries =
        records::map(text, "name", |record| entry(&record).ok_or(format!("{} is incomplete", record.get("name"))))?;
    if entries.is_empty() { Err("it lists no node".into()) } else { Ok(entries) }
}

pub fn entry(record: &records::Record) -> Option<Entry> {
    let flags = record.list("state");
    let has = |flag: &str| flags.iter().any(|own| own == flag);
    let (cores_used, jobs) = slots(record.get("jobs"));
    let status = status(record.get("status"));
    let closed = has("offline");
    let state = if !["", "Running"].contains(&record.get("power_state")) {
        NodeState::Off
    } else if has("down") || has("state-unknown") {
        NodeState::NotResponding
    } else if closed {
        if jobs.is_empty() { NodeState::Drained } else { NodeState::Draining }
    } else if !jobs.is_empty() || has("busy") {
        NodeState::Busy
    } else if has("free") || has("reserve") || has("job-exclusive") {
        NodeState::Idle
    } else {
        NodeState::Unknown
    };
    // Only some sites have the health script's error appended to the note.
    let error = status.get("message").map(|message| message.trim()).filter(|text| text.starts_with(HEALTH_ERROR));
    let text = match (record.get("note"), error) {
        ("", Some(error)) => error.into(),
        (note, Some(error)) if !note.contains(HEALTH_ERROR) => format!("{note} - {error}"),
        (note, _) => note.to_owned(),
    };
    let node = Node {
        name: record.get("name").into(),
        state,
        flags: (!flags.is_empty()).then(|| flags.join(","))?,
        closed,
        reason: (!text.is_empty()).then(|| Reason { text, ..Reason::default() }),
        cores: record.get("np").parse().ok()?,
        cores_used,
        // A dead node keeps its last report.
        load: status.get("loadave").and_then(|load| load.parse().ok()).filter(|_| state != NodeState::NotResponding),
        memory_mb: status.get("physmem").and_then(|size| Some(size.strip_suffix("kb")?.parse::<u64>().ok()? / 1024)),
        groups: record.list("properties"),
        ..Node::default()
    };
    // Some releases add each job's usage in brackets.
    let reported = status.get("jobs").into_iter().flat_map(|jobs| jobs.split([' ', '(']));
    let reported = reported.filter(|id| id.starts_with(|c: char| c.is_ascii_digit())).map(str::to_owned).collect();
    Some(Entry { node, jobs, reported })
}

/// `0,2-3/12.master,1/13.master` gives four cores and two jobs.
fn slots(text: &str) -> (u32, Vec<String>) {
    let (mut cores, mut jobs) = (0, indexmap::IndexSet::new());
    for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
        let (range, job) = part.split_once('/').map_or((part, None), |(range, job)| (range, Some(job)));
        cores = width(range).saturating_add(cores);
        jobs.extend(job.map(str::to_owned));
    }
    (cores, jobs.into_iter().collect())
}

/// The number of cores in `3` or `0-3`.
pub fn width(range: &str) -> u32 {
    let ends = range.split_once('-').and_then(|(from, to)| Some((from.parse::<u16>().ok()?, to.parse::<u16>().ok()?)));
    ends.map_or(1, |(from, to)| u32::from(to.saturating_sub(from)) + 1)
}

/// A value may hold commas, so only a comma before `name=` ends it.
fn status(text: &str) -> HashMap<&str, String> {
    let mut pairs = Vec::<(&str, String)>::new();
    for part in text.split(',') {
        match (part.split_once('=').filter(|(name, _)| !name.contains(' ')), pairs.last_mut()) {
            (Some((name, value)), _) => pairs.push((name, value.into())),
            (None, Some((_, value))) => value.extend([",", part]),
            (None, None) => {}
        }
    }
    pairs.into_iter().rev().collect()
}

/// What a person wrote, and what the health script says.
pub fn note_and_error(node: &Node) -> (&str, &str) {
    let text = node.reason_text();
    match text.find(&format!(" - {HEALTH_ERROR}")) {
        _ if text.starts_with(HEALTH_ERROR) => ("", text),
        Some(at) => (&text[..at], &text[at + 3..]),
        None => (text, ""),
    }
}

/// A node that was just added shows as offline until its pbs_mom reports. It then opens by itself, whatever its note.
pub fn is_new(node: &Node) -> bool {
    node.flags.contains("MOM-list-not-sent")
}

/// A dead node keeps its last report, which names its memory.
pub fn findings(node: &Node, checks: &Checks) -> Vec<Finding> {
    judge(node, node.memory_mb.is_none(), checks)
}

pub fn judge(node: &Node, lacks_a_report: bool, checks: &Checks) -> Vec<Finding> {
    let (note, error) = note_and_error(node);
    let down = |signature: &str, symptom: String| {
        Finding { severity: Severity::High, ..Finding::new(kind::NOT_RESPONDING, signature, symptom) }.on(&node.name)
    };
    let is_down = node.state == NodeState::NotResponding;
    let is_offline = node.closed && !(is_down && is_new(node) && note.is_empty());
    let offline = is_offline.then(|| match note {
        "" => Finding::taken_out(kind::OFFLINE, node, Some("no note"), "is offline, without a note"),
        _ => Finding::taken_out(kind::OFFLINE, node, Some(note), format!("is offline: {}", words::shorten(note, 120))),
    });
    let silent = is_down.then(|| match error {
        "" if lacks_a_report || is_new(node) => {
            down("new", "has not yet reported to pbs_server".into()).after(checks.settle_for)
        }
        "" => down("silent", "stopped reporting to pbs_server".into()),
        _ => {
            let signature = Finding::general(error, node);
            let finding = down(&signature, format!("failed its health script: {}", words::shorten(error, 120)));
            Finding { reason: Some(error.into()), ..finding }
        }
    });
    [offline, silent, Finding::high_load(node, checks)].into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::{super::recorded, *};
    use crate::cluster::damage;

    fn symptom(entry: &Entry) -> Option<(&'static str, String)> {
        findings(&entry.node, &Checks::default()).into_iter().next().map(|finding| (finding.kind, finding.symptom))
    }

    #[test]
    fn xml_and_text_give_the_same_nodes_and_free_includes_partly_busy() {
        let brief = |text: String| {
            let entries = parse(&text).unwrap().into_iter();
            Vec::from_iter(entries.map(|Entry { node, jobs, .. }| (node.state, node.cores_used, node.groups, jobs)))
        };
        let nodes = brief(recorded("inspect/07-pbsnodes-x"));
        assert_eq!(nodes[0], (NodeState::Busy, 2, vec!["Intel.X5650".into()], vec!["4711.master".into()]));
        assert_eq!(nodes, brief(recorded("inspect/06-pbsnodes")));
        assert_eq!(nodes, brief(format!("\u{feff}\n{}", recorded("inspect/06-pbsnodes").replace('\n', "\r\n"))));
    }

    #[test]
    fn only_the_servers_list_of_jobs_says_whether_a_node_is_busy() {
        let state = |name| parse(&recorded(name)).unwrap()[0].node.state;
        assert_eq!(state("safe-reboot/03-offline-with-job"), NodeState::Draining);
        assert_eq!(state("safe-reboot/05-job-ended-status-lags"), NodeState::Drained);
        assert_eq!(state("power-cut/02-just-started-status-lags"), NodeState::Busy);
        assert_eq!(slots("1/6.a, 0,2-3/7[1].a,4/6.a"), (5, vec!["6.a".into(), "7[1].a".into()]));
    }

    #[test]
    fn each_recorded_fault_gets_its_kind() {
        let text = recorded("health-check/01-script-reports-error-xml");
        let nodes = parse(&text).unwrap();
        assert_eq!(symptom(&nodes[0]), Some((kind::OFFLINE, "is offline: reboot pending".into())));
        assert_eq!(symptom(&nodes[1]), None);
        assert_eq!(symptom(&nodes[2]), Some((kind::OFFLINE, "is offline: ticket 77".into())));
        let failed =
            Some((kind::NOT_RESPONDING, "failed its health script: ERROR scratch is full, 0 blocks free".into()));
        let unappended =
            text.replace("down,offline", "down").replace("77 - ERROR scratch is full, 0 blocks free", "77");
        assert_eq!(symptom(&parse(&unappended).unwrap()[2]), failed);

        let dead = &parse(recorded("power-cut/03-node-down").split_once('\n').unwrap().1).unwrap()[0];
        assert_eq!((symptom(dead).unwrap().0, dead.node.load, dead.jobs.len()), (kind::NOT_RESPONDING, None, 2));
    }

    #[test]
    fn only_a_node_that_has_reported_can_stop_reporting() {
        let said = |text: &str| symptom(&parse(text).unwrap()[0]).unwrap().1;
        for name in ["nodes/06-created-mom-not-started", "real-run/09-new-node-without-mom-is-plain-down"] {
            assert_eq!(said(&recorded(name)), "has not yet reported to pbs_server");
        }
        let dead = recorded("power-cut/03-node-down");
        assert_eq!(said(dead.split_once('\n').unwrap().1), "stopped reporting to pbs_server");
    }

    #[test]
    fn a_note_is_unescaped_and_a_cut_answer_is_no_answer() {
        let text = recorded("offline/04-node-xml-still-busy");
        let noted = text.replace("Begruendung", "Lüfter &lt;2&gt; &amp; &quot;PSU&quot;");
        assert_eq!(parse(&noted).unwrap()[0].node.reason_text(), "Lüfter <2> & \"PSU\"");
        assert!((0..text.trim_end().len()).all(|length| parse(&text[..length]).is_err()));
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&["inspect/06-pbsnodes", "inspect/07-pbsnodes-x"].map(recorded), parse);
    }
}
