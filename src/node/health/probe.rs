//! `node.health`: the verdicts of several nodes, folded where they say the same.

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Examined, Scope, examine, examine::ask_its_bmc};
use crate::cluster::{
    Block, Context, Diagnosis, Need, Notes, Problem, Row, Shown, Table, TypedProbe, View,
    arguments::{Flag, Nodes},
    health::{Action, Part, PartKind, Verdict},
    hostlist, in_parallel, words,
};

const MAX_ROWS: usize = 60;

pub struct Health;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    nodes: Nodes,
    /// Only this boot counts, as after a repair.
    this_boot: Flag,
    /// Any verdict becomes the incident's diagnosis. Otherwise only one that makes a node unfit does.
    diagnose: Flag,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    pub nodes: Vec<Examined>,
    diagnose: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The worst: `none`, `watch`, `job`, `storage`, `reset` or `repair`.
    action: Action,
    /// The worst verdict in a few words, such as `GPU 0000:07:00: reset`.
    fault: String,
    /// What it advises.
    advice: String,
    /// The nodes whose action is `storage`, `reset` or `repair`.
    unfit: Vec<String>,
    /// The nodes whose action is `reset`.
    to_reboot: Vec<String>,
    /// Those of them for which a reset of GPUs will do.
    gpu_resets: Vec<GpuReset>,
    /// The cluster has a `reboot.burn_in`.
    has_burn_in: bool,
}

#[derive(Serialize, JsonSchema)]
struct GpuReset {
    node: String,
    /// Their addresses.
    gpus: Vec<String>,
}

fn subject(node: &str, boot_id: &str) -> String {
    format!("health of {node} boot {boot_id}")
}

pub fn need(node: &str, boot_id: &str) -> Need {
    Need {
        probe: Health.name().into(),
        item: node.into(),
        subject: subject(node, boot_id),
        label: "Kernel log and GPU state".into(),
    }
}

#[async_trait]
impl TypedProbe for Health {
    type Input = Input;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "node.health"
    }

    async fn read(&self, cx: Context<'_>, input: Input, notes: &mut Notes) -> Result<Facts, Problem> {
        let (nodes, scope) = (notes.sample(&input.nodes), if *input.this_boot { Scope::ThisBoot } else { Scope::All });
        let pasts = cx.reader.pasts(nodes).await;
        let reads = nodes.iter().zip(&pasts).map(|(node, past)| async move {
            match examine(cx, node, past, scope).await {
                Ok(read) => vec![Ok(read)],
                Err(problem) => [Err(problem)].into_iter().chain(ask_its_bmc(cx, node, past).await).collect(),
            }
        });
        let mut facts = Facts { nodes: Vec::new(), diagnose: *input.diagnose };
        for read in in_parallel(reads).await.into_iter().flatten() {
            let Ok((examined, visit)) = read.map_err(|problem| notes.doubt(problem)) else { continue };
            notes.cover(subject(&examined.node, &examined.boot_id));
            notes.visited(visit);
            // A fault that was found stands, whatever else could not be read.
            if !examined.unread.is_empty() && !examined.action().is_unfit() {
                notes.partial();
            }
            facts.nodes.push(examined);
        }
        Ok(facts)
    }

    fn found(&self, facts: &Facts) -> bool {
        !facts.groups().is_empty()
    }

    fn results(&self, facts: &Facts, view: View<'_>) -> Results {
        let those = |wanted: fn(Action) -> bool| facts.nodes.iter().filter(move |one| wanted(one.action()));
        let gpu_reset = |one: &Examined| {
            let unfit = || one.verdicts.iter().filter(|verdict| verdict.action().is_unfit());
            let gpus = unfit().map(|verdict| verdict.part.name.clone()).collect();
            unfit().all(Verdict::asks_for_gpu_reset).then(|| GpuReset { node: one.node.clone(), gpus })
        };
        let worst = facts.groups().first().map(|(verdict, _)| *verdict);
        Results {
            action: worst.map(Verdict::action).unwrap_or_default(),
            fault: worst
                .map(|verdict| {
                    format!("{}: {}", Part { serial: None, ..verdict.part.clone() }.title(), verdict.action())
                })
                .unwrap_or_default(),
            advice: worst.map(Verdict::advice).unwrap_or_default().into(),
            unfit: those(Action::is_unfit).map(|one| one.node.clone()).collect(),
            to_reboot: those(|action| action == Action::Reset).map(|one| one.node.clone()).collect(),
            gpu_resets: those(|action| action == Action::Reset).filter_map(gpu_reset).collect(),
            has_burn_in: view.settings.reboot.burn_in.is_some(),
        }
    }

    fn render(&self, facts: &Facts, _: View<'_>) -> Shown {
        let groups = facts.groups();
        let worst = groups.first().map(|(verdict, nodes)| {
            let cause = format!("{}: {}.", words::shorten(&hostlist::fold(nodes), 200), verdict.sentence());
            let shared = verdict.part.kind == PartKind::Server && nodes.len() > 1;
            let advice =
                if shared { "Several nodes name it, so the fault is probably the server's." } else { verdict.advice() };
            Diagnosis { sentence: format!("{cause} {advice}"), cause }
        });
        let mut summary = worst.as_ref().map_or_else(|| facts.nothing_found(), |worst| worst.cause.clone());
        if groups.len() > 1 {
            summary += &format!(" {}.", words::count(groups.len() - 1, "more finding"));
        }
        let gaps = facts.gaps();
        if !gaps.is_empty() {
            let names = indexmap::IndexSet::<_>::from_iter(gaps.keys().map(|(what, ..)| what.as_str()));
            summary += &format!(" Not checked: {}.", words::shorten(&Vec::from_iter(names).join(", "), 300));
        }
        let gaps = gaps.iter().take(MAX_ROWS).map(|((what, why, is_failure), nodes)| {
            Row::new([hostlist::fold(nodes), (*what).clone(), (*why).clone()]).marked(*is_failure)
        });
        let dealt_with: usize = facts.nodes.iter().map(|one| one.dealt_with).sum();
        let left_out = format!(
            "Left out: {} from before an earlier repair or return to service.",
            words::count(dealt_with, "event")
        );
        let leads = facts.diagnose || groups.first().is_some_and(|(verdict, _)| verdict.action().is_unfit());
        Shown::new(summary)
            .show_all(tables(&groups))
            .show_all((dealt_with > 0).then_some(Block::Warning(left_out)))
            .show(Block::Table(Table::new("Not checked", &["Nodes", "What", "Why"], gaps)))
            .diagnose(worst.filter(|_| leads))
    }
}

impl Facts {
    /// The worst come first. A server is one group however each node has seen it fail.
    fn groups(&self) -> Vec<(&Verdict, Vec<&String>)> {
        let all = self.nodes.iter().flat_map(|one| one.verdicts.iter().map(move |verdict| (verdict, &one.node)));
        let mut groups = IndexMap::<_, (&Verdict, Vec<_>)>::new();
        for (verdict, node) in all.filter(|(verdict, _)| verdict.action() > Action::None) {
            let key = if verdict.part.kind == PartKind::Server { verdict.part.key() } else { verdict.sentence() };
            groups.entry((verdict.action(), key)).or_insert((verdict, Vec::new())).1.push(node);
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|(verdict, nodes)| {
            std::cmp::Reverse((verdict.action(), nodes.len(), verdict.part.kind == PartKind::Server))
        });
        groups
    }

    /// The nodes for each thing that was not checked, its reason, and whether that is a failure.
    fn gaps(&self) -> IndexMap<(&String, &String, bool), Vec<&String>> {
        let mut gaps = IndexMap::<_, Vec<_>>::new();
        for one in &self.nodes {
            let all = one.unread.iter().map(|gap| (gap, true)).chain(one.not_checked.iter().map(|gap| (gap, false)));
            all.for_each(|((what, why), is_failure)| gaps.entry((what, why, is_failure)).or_default().push(&one.node));
        }
        gaps
    }

    fn nothing_found(&self) -> String {
        let checked =
            indexmap::IndexSet::<_>::from_iter(self.nodes.iter().flat_map(|one| &one.checked).map(String::as_str));
        match Vec::from_iter(checked).join(", ") {
            none if none.is_empty() => "Nothing could be checked.".into(),
            checked => format!("No fault shows in {checked}."),
        }
    }
}

fn tables(groups: &[(&Verdict, Vec<&String>)]) -> [Block; 2] {
    let groups = &groups[..groups.len().min(MAX_ROWS)];
    let rows = groups.iter().map(|(verdict, nodes)| {
        let cells =
            [hostlist::fold(nodes), verdict.action().to_string(), verdict.sentence() + ".", verdict.advice().into()];
        Row::new(cells).marked(verdict.action().is_unfit())
    });
    let lines = groups
        .iter()
        .flat_map(|(verdict, nodes)| verdict.lines().into_iter().map(|line| Row::new([nodes[0].clone(), line])));
    [
        Block::Table(Table::new("", &["Nodes", "Action", "Verdict", "Advice"], rows)),
        // They may name users' processes and cgroups.
        Block::Table(Table {
            private: true,
            ..Table::new("The lines that show it", &["Node", "Line"], lines.take(2 * MAX_ROWS))
        }),
    ]
}
