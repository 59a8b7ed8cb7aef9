//! The checks before a node is taken out, so that no reboot gets stuck for a reason known at the start.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{account, ask, fence, fence_for, restart};
use crate::{
    cluster::{
        Block, Context, Node, Notes, Place, Problem, Row, Shown, Table, TypedProbe, View,
        arguments::{Nodes, OptionalText},
        hostlist, in_parallel, shell, words,
    },
    node::boot::Boot,
};

pub struct Ready;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    nodes: Nodes,
    /// Shown in the command that will drain the nodes.
    reason: OptionalText,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    account: String,
    nodes: Vec<String>,
    /// They do not answer over SSH.
    hung: Vec<String>,
    /// How a user's job could get past a fence.
    #[serde(default)]
    ways_past: Vec<String>,
    /// For the first node that passes.
    preview: Option<Preview>,
}

/// What a confirmation in advance agrees to.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Preview {
    node: String,
    head: String,
    /// Its host and its command.
    drain: Option<(String, String)>,
    fenced_on: String,
    fence: String,
    submit: String,
    lift: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The cluster has a power-cycle command.
    can_power_cycle: bool,
}

#[async_trait]
impl TypedProbe for Ready {
    type Input = Input;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "reboot.ready"
    }

    async fn read(&self, cx: Context<'_>, input: Input, notes: &mut Notes) -> Result<Facts, Problem> {
        let (account, nodes) = (account(cx)?, cx.scheduler.nodes(cx, &input.nodes).await?);
        let head = Boot::read(cx, Place::Head).await?;
        ask(cx, Place::Head, shell::line("has_home", [account])).await.map_err(|why| unfit(account, &why))?;
        cx.scheduler.rebooting().check_access(cx, account).await?;
        cx.scheduler.rebooting().spare_other_nodes(cx, &input.nodes).await?;
        let (mut hung, mut preview, reason) = (Vec::new(), None, input.reason.as_deref().unwrap_or_default());
        for (node, checked) in nodes.iter().zip(in_parallel(nodes.iter().map(|node| check(cx, &head, node))).await) {
            let Ok((answers, options)) = checked.map_err(|problem| notes.doubt(problem)) else { continue };
            hung.extend((!answers).then(|| node.name.clone()));
            if preview.is_none() {
                preview = Some(Preview::of(cx, node, &options, reason)?);
            }
        }
        let nodes: Vec<_> = nodes.into_iter().map(|node| node.name).collect();
        Ok(Facts { account: account.into(), ways_past: fence::ways_past(cx, &nodes).await?, nodes, hung, preview })
    }

    fn results(&self, _: &Facts, view: View<'_>) -> Results {
        Results { can_power_cycle: view.settings.reboot.power_cycle.is_some() }
    }

    fn render(&self, Facts { account, nodes, hung, ways_past, preview }: &Facts, view: View<'_>) -> Shown {
        let names = hostlist::fold(nodes);
        let fit =
            format!("{account} can submit jobs and has a home on {names}. The reservation will admit that account.");
        view.summarise(None, &fit, "A safe reboot cannot begin.")
            .show_all(super::no_answer(hung))
            .show_all(ways_past.iter().cloned().map(Block::Warning))
            .show_all(preview.as_ref().map(|preview| preview.block(view.settings.reboot.burn_in.as_deref())))
    }
}

/// Returns whether the node answers over SSH, and the options for its dummy jobs.
async fn check(cx: Context<'_>, head: &Boot, node: &Node) -> Result<(bool, Vec<String>), Problem> {
    let (account, boot) = (account(cx)?, Boot::of(cx, &node.name).await.ok());
    restart::spare_the_vital(cx, head, node, boot.as_ref())?;
    if boot.is_some() {
        let place = Place::Node(node.name.clone());
        ask(cx, place, shell::line("has_home", [account])).await.map_err(|why| unfit(account, &why))?;
    }
    let options = cx.scheduler.rebooting().submit_options(cx, node, account).await?;
    if let Some(words) = cx.scheduler.rebooting().submit_check(node, &options) {
        let command = shell::line("as_admin", [account.to_owned()].into_iter().chain(words));
        ask(cx, Place::Head, command).await.map_err(|why| unfit(account, &why))?;
    }
    Ok((boot.is_some(), options))
}

fn unfit(account: &str, why: &Problem) -> Problem {
    if why.needs_root {
        return Problem::new("A safe reboot needs root.", &why.next);
    }
    let next =
        "Look at the raw output. Correct `reboot.account` or `reboot.submit_options`, or give the account access.";
    Problem::new(format!("{account} cannot run a dummy job: {}", why.what), next)
}

impl Preview {
    fn of(cx: Context<'_>, node: &Node, options: &[String], reason: &str) -> Result<Self, Problem> {
        let (scheduler, fence) = (cx.scheduler.rebooting(), fence_for(cx, &node.name)?);
        let host = |place: &Place| if *place == Place::Head { cx.head } else { &node.name }.to_owned();
        let reason = format!("{}: {}", cx.byline(), words::shorten(reason, 300));
        Ok(Self {
            node: node.name.clone(),
            head: cx.head.into(),
            drain: cx.scheduler.drain(node, &reason).ok().map(|commands| (host(&commands.place), commands.command)),
            fenced_on: host(&scheduler.fence_place(&node.name)),
            fence: scheduler.fence(&fence),
            submit: shell::line("", scheduler.submit(node, &fence, "NAME", options)).trim().into(),
            lift: scheduler.lift(&fence.name),
        })
    }

    fn block(&self, burn_in: Option<&str>) -> Block {
        let Self { node, head, drain, fenced_on, fence, submit, lift } = self;
        let drain = drain.iter().map(|(host, command)| ["Take it offline", host, command]);
        let down: [[&str; 3]; 2] =
            [["Reserve it for test jobs", fenced_on, fence], ["Reboot it", node, restart::REBOOT]];
        let up: [[&str; 3]; 3] = [
            ["Put it online", fenced_on, "as “Resume nodes” does"],
            ["Dummy jobs", head, submit],
            ["End the reservation", fenced_on, lift],
        ];
        let burn_in = burn_in.map(|command| ["Burn-in", node, command]);
        let rows = drain.chain(down).chain(burn_in).chain(up).map(|cells| Row::new(cells.map(str::to_owned)));
        Block::Table(Table::new(format!("What will be sent for {node}"), &["Step", "Host", "Command"], rows))
    }
}
