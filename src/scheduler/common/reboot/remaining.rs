//! Which nodes a reboot has not finished with.

use async_trait::async_trait;

use super::{fence, meanwhile::States, state::earlier};
use crate::{
    cluster::{Args, Context, Node, Outcome, Probe, Problem, hostlist, in_parallel},
    node::boot::Boot,
};

pub struct Remaining;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It is offline or fenced.
    Out,
    Open,
    /// It is open to all, and has rebooted since `before`.
    Finished,
}

async fn stage(cx: Context<'_>, node: &Node, before: &States) -> Result<Stage, Problem> {
    Ok(match before.get(&node.name) {
        _ if !fence::is_open(cx, node).await? => Stage::Out,
        Some(old) if Boot::of(cx, &node.name).await.is_ok_and(|now| now.id != old.boot.id) => Stage::Finished,
        _ => Stage::Open,
    })
}

#[async_trait]
impl Probe for Remaining {
    fn name(&self) -> &'static str {
        "reboot.remaining"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "before"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (names, before) = (args.nodes()?, earlier(args, "before", "states").unwrap_or_default());
        let mut nodes = cx.scheduler.nodes(cx, &names).await?;
        nodes.sort_by_cached_key(|node| names.iter().position(|name| *name == node.name));
        let stages = in_parallel(nodes.iter().map(|node| stage(cx, node, &before))).await;
        let stages = stages.into_iter().collect::<Result<Vec<_>, _>>()?;
        let at = |wanted: &[Stage]| {
            Vec::from_iter(nodes.iter().zip(&stages).filter(|(_, at)| wanted.contains(at)).map(|(node, _)| &node.name))
        };
        let parts = [
            ("Offline or fenced", Stage::Out),
            ("In service", Stage::Open),
            ("Already rebooted and back in service", Stage::Finished),
        ];
        let parts = parts.into_iter().filter(|(_, stage)| stages.contains(stage));
        let summary = Vec::from_iter(parts.map(|(what, stage)| format!("{what}: {}.", hostlist::fold(at(&[stage])))));
        Ok(Outcome::found(summary.join(" "))
            .with("out", at(&[Stage::Out]))
            .with("nodes", at(&[Stage::Out, Stage::Open])))
    }
}
