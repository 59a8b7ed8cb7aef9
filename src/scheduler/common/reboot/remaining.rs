//! Which nodes a reboot has not finished with.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{fence, meanwhile::States};
use crate::{
    cluster::{
        Context, Node, Notes, Problem, Shown, TypedProbe, View,
        arguments::{Earlier, Nodes},
        hostlist, in_parallel,
    },
    node::boot::Boot,
};

pub struct Remaining;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    nodes: Nodes,
    /// A `reboot.boots` step from before the first reboot.
    before: Earlier<States>,
}

/// In the order in which the nodes were named.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts(Vec<(String, Stage)>);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Stage {
    /// It is offline, fenced or down.
    Out,
    Open,
    /// It is open to all, and has rebooted since `before`.
    Finished,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The nodes that are offline, fenced or down.
    out: Vec<String>,
    /// All but those that have rebooted since `before` and are back in service.
    nodes: Vec<String>,
}

impl Facts {
    fn at(&self, wanted: &[Stage]) -> Vec<String> {
        self.0.iter().filter(|(_, stage)| wanted.contains(stage)).map(|(node, _)| node.clone()).collect()
    }
}

async fn stage(cx: Context<'_>, node: &Node, before: Option<&States>) -> Result<(String, Stage), Problem> {
    let stage = match before.and_then(|before| before.states.get(&node.name)) {
        _ if !fence::is_open(cx, node).await? => Stage::Out,
        Some(old) if Boot::of(cx, &node.name).await.is_ok_and(|now| now.id != old.boot.id) => Stage::Finished,
        _ => Stage::Open,
    };
    Ok((node.name.clone(), stage))
}

#[async_trait]
impl TypedProbe for Remaining {
    type Input = Input;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "reboot.remaining"
    }

    async fn read(&self, cx: Context<'_>, input: Input, _: &mut Notes) -> Result<Facts, Problem> {
        let mut nodes = cx.scheduler.nodes(cx, &input.nodes).await?;
        nodes.sort_by_cached_key(|node| input.nodes.iter().position(|name| *name == node.name));
        let stages = in_parallel(nodes.iter().map(|node| stage(cx, node, input.before.0.as_ref()))).await;
        stages.into_iter().collect::<Result<_, _>>().map(Facts)
    }

    fn results(&self, facts: &Facts, _: View<'_>) -> Results {
        Results { out: facts.at(&[Stage::Out]), nodes: facts.at(&[Stage::Out, Stage::Open]) }
    }

    fn render(&self, facts: &Facts, _: View<'_>) -> Shown {
        let parts = [
            ("Out of service", facts.at(&[Stage::Out])),
            ("In service", facts.at(&[Stage::Open])),
            ("Already rebooted and back in service", facts.at(&[Stage::Finished])),
        ];
        let parts = parts.into_iter().filter(|(_, nodes)| !nodes.is_empty());
        Shown::new(Vec::from_iter(parts.map(|(what, nodes)| format!("{what}: {}.", hostlist::fold(nodes)))).join(" "))
    }
}
