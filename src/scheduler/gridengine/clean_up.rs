//! The settings that decide whether a job's processes outlive it.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ask, qstat::Status, queues::on, spool::Configuration};
use crate::cluster::{
    Block, Context, Notes, Problem, Read, Row, Shown, Table, TypedProbe, View, arguments::OnNodes, hostlist, shell,
};

pub struct CleanUp;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    /// A host or a queue instance.
    place: String,
    name: String,
    value: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The nodes on which `ENABLE_ADDGRP_KILL` is off.
    kill_is_off: Vec<String>,
}

impl Setting {
    fn switches_kill_off(&self) -> bool {
        let is_off = |param: &str| ["enable_addgrp_kill=false", "enable_addgrp_kill=0"].contains(&param);
        self.name == "execd_params" && self.value.to_lowercase().split([',', ' ']).any(is_off)
    }
}

#[async_trait]
impl TypedProbe for CleanUp {
    type Input = OnNodes;
    type Output = Vec<Setting>;
    type Results = Results;

    fn name(&self) -> &'static str {
        "gridengine.clean_up"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Vec<Setting>, Problem> {
        let (status, nodes, mut all) = (Status::read(cx, false).await?, notes.sample(&input.nodes), Vec::new());
        let setting = |place: &str, of: &Configuration, name: &str| Setting {
            place: place.into(),
            name: name.into(),
            value: of.get(name).into(),
        };
        for node in nodes {
            let host = Configuration::of(cx, node).await?;
            all.extend(["execd_params", "prolog", "epilog", "gid_range"].map(|name| setting(node, &host, name)));
        }
        for queue in on(&status, nodes)? {
            let text = ask(cx, Read::on_head(shell::line("SGE_SINGLE_LINE=1 qconf -sq", [&queue.name]))).await?;
            let own = Configuration::parse(&text);
            all.extend(["prolog", "epilog", "terminate_method"].map(|name| setting(&queue.name, &own, name)));
        }
        Ok(all)
    }

    fn found(&self, all: &Vec<Setting>) -> bool {
        all.iter().any(Setting::switches_kill_off)
    }

    fn results(&self, all: &Vec<Setting>, _: View<'_>) -> Results {
        Results { kill_is_off: all.iter().filter(|own| own.switches_kill_off()).map(|own| own.place.clone()).collect() }
    }

    fn render(&self, all: &Vec<Setting>, view: View<'_>) -> Shown {
        let lax = hostlist::fold(self.results(all, view).kill_is_off);
        let found = (!lax.is_empty())
            .then(|| format!("ENABLE_ADDGRP_KILL is off on {lax}, so processes that detach outlive their job."));
        let rows = all
            .iter()
            .map(|own| Row::new([&own.place, &own.name, &own.value].map(Clone::clone)).marked(own.switches_kill_off()));
        let nothing = "No setting switches off the killing of a job's detached processes.";
        view.summarise(found, nothing, "The settings were not read for every node.").show(Block::Table(Table::new(
            "",
            &["Where", "Setting", "Value"],
            rows,
        )))
    }
}
