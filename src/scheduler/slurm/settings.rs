use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{conf::Conf, nodes};
use crate::cluster::{
    Block, Context, Notes, Problem, Row, Shown, Table, TypedProbe, View, arguments::OnNodes, hostlist, words,
};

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

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    path: String,
    /// The nodes that the file does not define exactly once, by how often it does.
    miscounted: BTreeMap<usize, Vec<String>>,
    compared: Vec<Comparison>,
}

/// One setting, on the nodes that have the same two values for it.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Comparison {
    key: String,
    nodes: Vec<String>,
    written: String,
    live: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The controller and slurm.conf say the same about these nodes.
    agrees: bool,
}

impl Comparison {
    fn differs(&self) -> bool {
        BTreeSet::from_iter(self.written.split(',')) != BTreeSet::from_iter(self.live.split(','))
    }
}

impl Facts {
    fn differences(&self) -> usize {
        self.miscounted.len() + self.compared.iter().filter(|own| own.differs()).count()
    }
}

#[async_trait]
impl TypedProbe for Settings {
    type Input = OnNodes;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "slurm.settings"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, _: &mut Notes) -> Result<Facts, Problem> {
        let (records, conf) = (nodes::records(cx, &input.nodes).await?, Conf::fetch(cx).await?);
        let defined = conf.nodes().map_err(|why| Problem::unreadable("slurm.conf", why))?;
        let (mut miscounted, mut folded) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for nodes::Record { node, fields } in &records {
            let definitions = defined.get(&node.name).map_or(&[][..], Vec::as_slice);
            let [definition] = definitions else {
                miscounted.entry(definitions.len()).or_default().push(node.name.clone());
                continue;
            };
            for (order, (key, field)) in COMPARED.into_iter().enumerate() {
                if let (Some(written), Some(live)) = (definition.settings.get(&key.to_lowercase()), fields.get(field)) {
                    folded.entry((order, key, written.clone(), live.to_owned())).or_default().push(node.name.clone());
                }
            }
        }
        let compared = folded.into_iter().map(|((_, key, written, live), nodes)| Comparison {
            key: key.into(),
            nodes,
            written,
            live,
        });
        Ok(Facts { path: conf.files[0].path.clone(), miscounted, compared: compared.collect() })
    }

    fn found(&self, facts: &Facts) -> bool {
        facts.differences() > 0
    }

    fn results(&self, facts: &Facts, _: View<'_>) -> Results {
        Results { agrees: facts.differences() == 0 }
    }

    fn render(&self, facts: &Facts, _: View<'_>) -> Shown {
        let miscounted = facts.miscounted.iter().map(|(times, nodes)| {
            let written = format!("defined {}", words::count(*times, "time"));
            Row::new(["NodeName".into(), hostlist::fold(nodes), written, "defined".into()]).marked(true)
        });
        let compared = facts.compared.iter().map(|own| {
            let cells = [own.key.clone(), hostlist::fold(&own.nodes), own.written.clone(), own.live.clone()];
            Row::new(cells).marked(own.differs())
        });
        let table = Table::new("", &["Setting", "Nodes", "slurm.conf", "Controller"], miscounted.chain(compared));
        let summary = match facts.differences() {
            0 => format!("The controller agrees with {}.", facts.path),
            n => format!("The controller differs from {} in {}.", facts.path, words::count(n, "setting")),
        };
        Shown::new(summary).show(Block::Table(table))
    }
}
