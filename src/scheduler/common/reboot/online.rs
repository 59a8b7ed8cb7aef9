//! Putting a node online for test jobs.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    fence::{sound, ways_past},
    node_named, only_name,
};
use crate::{
    cluster::{
        Context, Effect, Plan, Problem, ReadBack, Scheduler, Service, Target, TypedChange,
        arguments::{Flag, Nodes, OnNodes},
    },
    register::DRAIN,
    scheduler::common::drain::{self, Resume},
};

/// Resumes a node only while its fence stands.
pub struct Online;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// One node.
    nodes: Nodes,
    /// Has no effect: the register tells whose the drain is.
    #[serde(rename = "drained_here")]
    _drained_here: Flag,
}

#[async_trait]
impl TypedChange for Online {
    type Input = Input;

    fn name(&self) -> &'static str {
        "reboot.online"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Input) -> Result<Plan, Problem> {
        let name = only_name(&input.nodes)?;
        let fences = sound(cx, name).await?;
        let mut plan = drain::plan_resume(cx, &input.nodes, true).await?;
        for target in &mut plan.targets {
            fences.behind(cx, &mut target.commands);
            target.warnings.extend(ways_past(cx, &input.nodes).await?);
        }
        Ok(Plan { title: format!("Put {name} online for test jobs"), may_stay_out: true, ..plan })
    }

    async fn read_back(&self, cx: Context<'_>, input: Input, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        Resume.read_back(cx, OnNodes { nodes: input.nodes }, plan).await
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    fn must_hold(&self) -> bool {
        true
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}

/// Slurm and Grid Engine take a node out when a job fails to start there, as the first dummy job may.
pub struct Reopen;

#[async_trait]
impl TypedChange for Reopen {
    type Input = OnNodes;

    fn name(&self) -> &'static str {
        "reboot.reopen"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: OnNodes) -> Result<Plan, Problem> {
        let node = node_named(cx, only_name(&input.nodes)?).await?;
        let mut plan = Plan { title: format!("Put {} back after the failed job", node.name), ..Plan::default() };
        match cx.scheduler.rebooting().reopen(&node) {
            None => plan.left_out.push(format!("{} is {}.", node.name, node.state_in_words())),
            Some(mut commands) => {
                sound(cx, &node.name).await?.behind(cx, &mut commands);
                let target = Target::new(&node.name, &node.name, commands);
                plan.targets.push(Target {
                    nodes: vec![node.name.clone()],
                    service: Service::PutsBack,
                    lifts: Some(DRAIN.into()),
                    warnings: ways_past(cx, &input.nodes).await?,
                    ..target
                });
            }
        }
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, input: OnNodes, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        Resume.read_back(cx, input, plan).await
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}
