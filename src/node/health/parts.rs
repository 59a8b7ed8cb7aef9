//! What a node has, beside what it once had.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{Device, Examined, Scope, Sections, examine, ports::Port, sections::State};
use crate::{
    cluster::{
        Context, Notes, Problem, Shown, Time, TypedProbe, View,
        arguments::OnNodes,
        health::{Had, Judge, Part, PartKind, Past, Sight, Topic, Verdict, When},
        in_parallel, words,
    },
    node::boot::{Boot, MEMORY_TOLERANCE},
};

const MEMORY: &str = "node MB of memory";
/// A mount that is neither of these nor in fstab may be a job's.
const SHARED: [&str; 5] = ["nfs", "lustre", "gpfs", "ceph", "panfs"];

/// The amount of each part, by its key.
pub(super) fn present(sections: &Sections, boot: &Boot, gpus: &[Device], ports: &[Port]) -> BTreeMap<String, u64> {
    let count = |name: &str| sections.field(name).and_then(|count| count.parse().ok()).unwrap_or_default();
    let is_lasting = |path: &&String| {
        sections.text("host").lines().any(|line| match Vec::from_iter(line.split(' '))[..] {
            ["Fstab:", own] => own.trim_end_matches('/') == path.trim_end_matches('/'),
            ["Mount:", _, own, kind, ..] => own == *path && SHARED.iter().any(|shared| kind.starts_with(shared)),
            _ => false,
        })
    };
    let own = [(MEMORY, boot.memory_mb), ("node CPUs", count("CPUs")), ("node disks", count("Disks"))];
    let own = own.into_iter().map(|(key, amount)| (key.into(), amount));
    let mounts = boot.mounts.iter().filter(is_lasting).map(|path| (Part::new(PartKind::Mount, path).key(), 1));
    let ports = ports.iter().filter(|port| port.is_up()).map(|port| (port.part.key(), port.rate));
    own.chain(mounts).chain(ports).chain(gpus.iter().map(|gpu| (gpu.part.key(), 1))).collect()
}

/// Shows the judge what is missing, and returns what the node is to have from now on.
pub(super) fn compare(
    judge: &mut Judge<'_>,
    sections: &Sections,
    present: BTreeMap<String, u64>,
    (past, now): (&Past, Time),
    scope: Scope,
) -> BTreeMap<String, Had> {
    let mut next = BTreeMap::from_iter(present.into_iter().map(|(key, amount)| (key, Had { amount, at: now })));
    for (key, had) in &past.usual.parts {
        let Some(part) = key.split_once(' ').and_then(|(kind, name)| Some(Part::new(kind.parse().ok()?, name))) else {
            continue;
        };
        let part = Some(part).filter(|part| part.kind != PartKind::Node);
        let has = next.get(key).map_or(0, |has| has.amount);
        let own_key = part.clone().unwrap_or_default().key();
        let was_dealt_with = past.faults.iter().any(|fault| {
            // Only these rules tell that it was seen to be missing.
            let is_lack = fault.rule.ends_with("-missing") || ["fewer", "port-slower"].contains(&fault.rule.as_str());
            is_lack && fault.part == own_key && fault.dealt_with_at.is_some() && fault.seen_at > had.at
        });
        let enough = had.amount as f64 * if key == MEMORY { MEMORY_TOLERANCE } else { 1.0 };
        let line = format!("{key}: had {}, has {has}", had.amount);
        let was_accepted = past.accepted.iter().any(|(at, lines)| *at > had.at && lines.lines().any(|own| own == line));
        if has as f64 >= enough || was_dealt_with || was_accepted {
            continue;
        }
        next.insert(key.clone(), *had);
        let section = match part.as_ref().map(|part| part.kind) {
            Some(PartKind::Gpu) => "gpus",
            Some(PartKind::Port) => "ports",
            kind if scope == Scope::Hardware && (kind.is_some() || key == MEMORY) => continue,
            _ => "host",
        };
        if matches!(sections.state(section), State::Read | State::NoSuchHardware) {
            judge.see(Topic::Missing, part.as_ref(), &[Sight::new(line, When::Now)]);
        }
    }
    next
}

impl Examined {
    /// For a reading of `Scope::Parts`: what is missing, or could not be counted.
    pub fn lacks(&self) -> Vec<String> {
        let unread = self.unread.iter().map(|(what, why)| format!("Its {what} could not be read: {why}"));
        self.verdicts.iter().map(Verdict::sentence).chain(unread).collect()
    }

    /// The same as `Past::accepted` keeps it.
    pub fn lacks_to_accept(&self) -> Option<String> {
        (!self.verdicts.is_empty()).then(|| Vec::from_iter(self.verdicts.iter().flat_map(Verdict::lines)).join("\n"))
    }
}

/// For each node, what it lacks that it had. One of which nothing is known is not asked.
pub async fn lacks(cx: Context<'_>, nodes: &[String]) -> Vec<Result<Examined, Problem>> {
    let pasts = cx.reader.pasts(nodes).await;
    let reads = nodes.iter().zip(&pasts).map(|(node, past)| async move {
        if past.usual.parts.is_empty() {
            Ok(Examined::default())
        } else {
            Ok(examine(cx, node, past, Scope::Parts).await?.0)
        }
    });
    in_parallel(reads).await
}

/// Notes what nodes have, so that they can be held to it when they go back.
pub struct Parts;

#[async_trait]
impl TypedProbe for Parts {
    type Input = OnNodes;
    type Output = Vec<Examined>;
    type Results = ();

    fn name(&self) -> &'static str {
        "node.parts"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Vec<Examined>, Problem> {
        let (pasts, mut all) = (cx.reader.pasts(&input.nodes).await, Vec::new());
        for read in
            in_parallel(input.nodes.iter().zip(&pasts).map(|(node, past)| examine(cx, node, past, Scope::Parts))).await
        {
            let Ok((examined, visit)) = read.map_err(|problem| notes.doubt(problem)) else { continue };
            notes.visited(visit);
            all.push(examined);
        }
        Ok(all)
    }

    fn results(&self, _: &Vec<Examined>, _: View<'_>) {}

    fn render(&self, all: &Vec<Examined>, _: View<'_>) -> Shown {
        let lacks = all.iter().flat_map(|one| one.lacks().into_iter().map(|lack| format!("{}: {lack}.", one.node)));
        Shown::new(format!(
            "Noted the CPUs, memory, GPUs, ports, disks and mounts of {}.",
            words::count(all.len(), "node")
        ))
        .show_all(lacks.take(50).map(crate::cluster::Block::Warning))
    }
}
