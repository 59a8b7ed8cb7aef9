use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use super::{conf::Conf, nodes};
use crate::cluster::{Args, Block, Context, Outcome, Probe, Problem, Row, Table, hostlist, words};

/// Each setting's name in slurm.conf, and in `scontrol show node`.
const COMPARED: [(&str, &str); 7] = [
    ("CPUs", "CPUTot"),
    ("Sockets", "Sockets"),
    ("CoresPerSocket", "CoresPerSocket"),
    ("ThreadsPerCore", "ThreadsPerCore"),
    ("RealMemory", "RealMemory"),
    ("TmpDisk", "TmpDisk"),
    ("Features", "AvailableFeatures"),
];

/// The controller's view of nodes beside what slurm.conf says.
pub struct Settings;

#[async_trait]
impl Probe for Settings {
    fn name(&self) -> &'static str {
        "slurm.settings"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (records, conf) = (nodes::records(cx, &args.nodes()?).await?, Conf::fetch(cx).await?);
        let defined = conf.nodes().map_err(|why| Problem::unreadable("slurm.conf", why))?;
        let mut folded = BTreeMap::<_, Vec<_>>::new();
        for nodes::Record { node, fields } in &records {
            let Some([definition]) = defined.get(&node.name).map(Vec::as_slice) else {
                let times = words::count(defined.get(&node.name).map_or(0, Vec::len), "time");
                folded
                    .entry((0, "NodeName", format!("defined {times}"), "defined".into()))
                    .or_default()
                    .push(&node.name);
                continue;
            };
            for (order, (key, field)) in COMPARED.into_iter().enumerate() {
                if let (Some(written), Some(seen)) = (definition.settings.get(&key.to_lowercase()), fields.get(field)) {
                    folded.entry((order, key, written.clone(), seen.to_owned())).or_default().push(&node.name);
                }
            }
        }
        let rows = folded.into_iter().map(|((_, key, written, seen), names)| {
            let differs = BTreeSet::from_iter(written.split(',')) != BTreeSet::from_iter(seen.split(','));
            Row::new([key.into(), hostlist::fold(names), written, seen]).marked(differs)
        });
        let table = Table::new("", &["Setting", "Nodes", "slurm.conf", "Controller"], rows);
        let differences = table.rows.iter().filter(|row| row.marked).count();
        let outcome = match differences {
            0 => Outcome::none(format!("The controller agrees with {}.", conf.files[0].path)),
            n => Outcome::found(format!(
                "The controller differs from {} in {}.",
                conf.files[0].path,
                words::count(n, "setting")
            )),
        };
        Ok(outcome.with("agrees", differences == 0).show(Block::Table(table)))
    }
}
