//! The checks before a node is taken out, so that no reboot gets stuck for a reason known at the start.

use async_trait::async_trait;

use super::{account, ask, dummy_changes, fence_for, restart};
use crate::{
    cluster::{
        Args, Block, Context, Node, Outcome, Place, Probe, Problem, Row, Table, hostlist, in_parallel, shell, words,
    },
    node::boot::Boot,
};

pub struct Ready;

#[async_trait]
impl Probe for Ready {
    fn name(&self) -> &'static str {
        "reboot.ready"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "reason"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (account, nodes) = (account(cx)?, cx.scheduler.nodes(cx, &args.nodes()?).await?);
        let head = Boot::read(cx, Place::Head).await?;
        ask(cx, Place::Head, shell::line("has_home", [account])).await.map_err(|why| unfit(account, &why))?;
        cx.scheduler.rebooting().check_access(cx, account).await?;
        let (mut outcome, mut hung) = (Outcome::found(""), Vec::new());
        for (node, answers) in nodes.iter().zip(in_parallel(nodes.iter().map(|node| check(cx, &head, node))).await) {
            match answers {
                Ok(answers) => hung.extend((!answers).then_some(&node.name)),
                Err(problem) => outcome.doubt(problem),
            }
        }
        let names = hostlist::fold(nodes.iter().map(|node| &node.name));
        let fit = outcome.blocks.is_empty().then(|| {
            format!("{account} can submit jobs and has a home on {names}. The fence will admit that account.")
        });
        outcome.summarise(fit, "", "A safe reboot cannot begin.");
        if !hung.is_empty() {
            outcome.blocks.push(Block::Warning(format!("No answer over SSH from {}.", hostlist::fold(&hung))));
        }
        outcome.blocks.extend(nodes.first().map(|node| preview(cx, node, args)).transpose()?);
        Ok(outcome.with("can_power_cycle", cx.settings.reboot.power_cycle.is_some()))
    }
}

/// Returns whether the node answers over SSH.
async fn check(cx: Context<'_>, head: &Boot, node: &Node) -> Result<bool, Problem> {
    let (account, boot) = (account(cx)?, Boot::of(cx, &node.name).await.ok());
    restart::spare_the_vital(cx, head, node, boot.as_ref())?;
    if boot.is_some() {
        let place = Place::Node(node.name.clone());
        ask(cx, place, shell::line("has_home", [account])).await.map_err(|why| unfit(account, &why))?;
    }
    let words = cx.scheduler.rebooting().submit_check(node, &cx.settings.reboot.submit_options);
    let command = shell::line("as_admin", [account.to_owned()].into_iter().chain(words));
    ask(cx, Place::Head, command).await.map_err(|why| unfit(account, &why))?;
    Ok(boot.is_some())
}

fn unfit(account: &str, why: &Problem) -> Problem {
    let next =
        "Look at the raw output. Correct `reboot.account` or `reboot.submit_options`, or give the account access.";
    Problem::new(format!("{account} cannot run a dummy job: {}", why.what), next)
}

/// What a confirmation in advance agrees to.
fn preview(cx: Context<'_>, node: &Node, args: &Args) -> Result<Block, Problem> {
    let (scheduler, fence) = (cx.scheduler.rebooting(), fence_for(cx, &node.name)?);
    let host = |place: &Place| if *place == Place::Head { cx.head } else { &node.name }.to_owned();
    let reason = format!("{}: {}", cx.byline(), words::shorten(args.text("reason").unwrap_or_default(), 300));
    let drain =
        cx.scheduler.drain(node, &reason).ok().map(|commands| ("Take it offline", commands.place, commands.command));
    let fenced_at = scheduler.fence_place(&node.name);
    let rest = [
        ("Fence it", fenced_at.clone(), scheduler.fence(&fence)),
        ("Reboot it", Place::Node(node.name.clone()), restart::REBOOT.into()),
        ("Put it online", fenced_at.clone(), "as “Resume nodes” does".into()),
        ("Dummy jobs", Place::Head, shell::line("", dummy_changes::submission(cx, node, "NAME")?).trim().into()),
        ("Lift the fence", fenced_at, scheduler.lift(&fence.name)),
    ];
    let rows =
        drain.into_iter().chain(rest).map(|(step, place, command)| Row::new([step.into(), host(&place), command]));
    Ok(Block::Table(Table::new(format!("What will be sent for {}", node.name), &["Step", "Host", "Command"], rows)))
}
