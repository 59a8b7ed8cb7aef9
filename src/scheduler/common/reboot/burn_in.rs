//! The site's own load test, on a node that takes no jobs. It may last an hour, so it runs by itself and is watched.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{only_name, out_and_empty};
use crate::cluster::{
    Block, Commands, Context, Effect, EntryId, Notes, Plan, Problem, Read, ReadBack, Scheduler, Shown, Target,
    TypedChange, TypedProbe, View, arguments::OnNodes, shell,
};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    node: String,
    /// Tells one burn-in from the next. Empty if there has been none since the boot.
    token: String,
    is_running: bool,
    exit_status: Option<i32>,
    output: EntryId,
}

async fn read(cx: Context<'_>, node: &str) -> Result<Facts, Problem> {
    let answer = cx.read(Read::on_node(node, "burn_in_state").using(cx.scheduler.rebooting().library())).await;
    answer.text()?;
    let said = answer.reply.last_words();
    let (token, state) = said.split_once(' ').unwrap_or_default();
    let (node, token) = (node.into(), token.into());
    Ok(Facts { node, token, is_running: state == "running", exit_status: state.parse().ok(), output: answer.evidence })
}

pub struct Start;

#[async_trait]
impl TypedChange for Start {
    type Input = OnNodes;

    fn name(&self) -> &'static str {
        "reboot.start_burn_in"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    fn library(&self, scheduler: &dyn Scheduler) -> &'static str {
        scheduler.rebooting().library()
    }

    async fn plan(&self, cx: Context<'_>, input: OnNodes) -> Result<Plan, Problem> {
        let missing = || Problem::new("This cluster has no burn-in.", "Set `reboot.burn_in`, or skip this step.");
        let (name, command) = (only_name(&input.nodes)?, cx.settings.reboot.burn_in.as_ref().ok_or_else(missing)?);
        let ((_, guard), earlier) = (out_and_empty(cx, name).await?, read(cx, name).await?);
        if earlier.is_running {
            return Ok(Plan { left_out: vec![format!("A burn-in already runs on {name}.")], ..Plan::default() });
        }
        let commands = Commands::on_node(name, guard, shell::line("start_burn_in", [command]));
        let node = cx.scheduler.nodes(cx, &input.nodes).await?;
        let is_nhcs = node.iter().any(|node| node.reason_text().starts_with("NHC:"));
        let warning =
            format!("NHC drained {name}, and may resume it during the burn-in. Give it another reason first.");
        let warnings = Vec::from_iter(is_nhcs.then_some(warning));
        let target = Target {
            nodes: vec![name.into()],
            before: Some(earlier.token),
            warnings,
            ..Target::new(name, name, commands)
        };
        Ok(Plan { title: format!("Start the burn-in on {name}"), targets: vec![target], ..Plan::default() })
    }

    async fn read_back(&self, cx: Context<'_>, _: OnNodes, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let mut all = Vec::new();
        for Target { key, before, .. } in &plan.targets {
            let has_begun = Some(read(cx, key).await?.token)
                .filter(|token| !token.is_empty())
                .is_some_and(|token| Some(token) != *before);
            all.push(ReadBack::new(
                key.clone(),
                has_begun,
                format!("the burn-in has {}begun on {key}", if has_begun { "" } else { "not " }),
            ));
        }
        Ok(all)
    }

    fn may_be_confirmed_in_advance(&self) -> bool {
        true
    }
}

pub struct Watch;

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// It has exited 0.
    passed: bool,
    /// It has ended in any other way, or is gone.
    failed: bool,
}

#[async_trait]
impl TypedProbe for Watch {
    type Input = OnNodes;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "reboot.burn_in"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, _: &mut Notes) -> Result<Facts, Problem> {
        read(cx, only_name(&input.nodes)?).await
    }

    fn results(&self, facts: &Facts, _: View<'_>) -> Results {
        Results { passed: facts.exit_status == Some(0), failed: !facts.is_running && facts.exit_status != Some(0) }
    }

    fn render(&self, facts: &Facts, _: View<'_>) -> Shown {
        let how = match facts.exit_status {
            _ if facts.is_running => "is running".into(),
            Some(0) => "has passed".into(),
            Some(status) => format!("has failed with status {status}"),
            None => "is gone without a result, so it was killed or the node has rebooted".into(),
        };
        Shown::new(format!("The burn-in on {} {how}.", facts.node))
            .show(Block::Excerpt { title: "Its output".into(), evidence: facts.output })
    }
}
