//! Resetting GPUs of an empty node, which spares it a reboot.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ask, only_name, out_and_empty};
use crate::{
    cluster::{
        Commands, Context, Effect, Place, Plan, Problem, ReadBack, Scheduler, Target, TypedChange,
        arguments::{Nodes, Texts},
        pasted::pattern,
        shell, words,
    },
    node::health,
};

pub struct GpuReset;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// One node.
    nodes: Nodes,
    /// Their PCI addresses.
    gpus: Texts,
}

/// nvidia-smi takes only a whole address, and the kernel leaves the function out.
fn address(written: &str) -> Result<String, Problem> {
    let found = pattern!(r"^([0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2})(\.[0-7])?$").captures(written.trim());
    let found = found.ok_or_else(|| {
        Problem::new(format!("{} is no PCI address.", words::shorten(written, 60)), "Write it as 0000:07:00.0.")
    })?;
    Ok(format!("{}{}", &found[1], found.get(2).map_or(".0", |function| function.as_str())))
}

async fn resets(cx: Context<'_>, node: &str) -> Result<String, Problem> {
    Ok(ask(cx, Place::Node(node.into()), "gpu_resets".into()).await?.trim().into())
}

#[async_trait]
impl TypedChange for GpuReset {
    type Input = Input;

    fn name(&self) -> &'static str {
        crate::health::GPU_RESET
    }

    /// It clears the counters that show the fault.
    fn effect(&self) -> Effect {
        Effect::Destroy
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    async fn plan(&self, cx: Context<'_>, input: Input) -> Result<Plan, Problem> {
        let name = only_name(&input.nodes)?;
        let gpus = input.gpus.iter().map(|gpu| address(gpu)).collect::<Result<Vec<_>, _>>()?.join(",");
        let (boot_id, guard) = out_and_empty(cx, name).await?;
        let command = shell::line("nvidia-smi --gpu-reset -i", [&gpus]);
        let target = Target {
            nodes: vec![name.into()],
            needs: vec![health::need(name, &boot_id)],
            before: Some(resets(cx, name).await?),
            ..Target::new(
                name,
                name,
                Commands::on_node(name, guard, super::all_of(&[command, "count_gpu_reset".into()])),
            )
        };
        Ok(Plan { title: format!("Reset GPU {gpus} of {name}"), targets: vec![target], ..Plan::default() })
    }

    async fn read_back(&self, cx: Context<'_>, _: Input, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let mut all = Vec::new();
        for Target { key, before, .. } in &plan.targets {
            // A reboot sets the count back.
            let count = |text: &str| text.parse::<u64>().unwrap_or_default();
            let is_done = count(&resets(cx, key).await?) > count(before.as_deref().unwrap_or_default());
            let seen = if is_done {
                "has reset it"
            } else {
                "has not reset it; a process may hold the GPU, and a reboot ends that"
            };
            all.push(ReadBack::new(key.clone(), is_done, format!("nvidia-smi on {key} {seen}")));
        }
        Ok(all)
    }
}
