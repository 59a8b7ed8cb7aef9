//! Changing who may submit to a queue, and changing it back.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    accounts, read,
    rules::{List, Rules},
    server,
};
use crate::{
    cluster::{
        Args, Commands, Context, Effect, Plan, Problem, ReadBack, Target, Temporary, TypedChange,
        arguments::{Earlier, OptionalText, Text, Words},
        words,
    },
    register::QUEUE_ACCESS,
    scheduler::common::tasks::require_known,
};

pub struct Set;

#[derive(Deserialize, JsonSchema)]
pub struct Wanted {
    queue: Text,
    /// Without groups and users, the queue is open to everyone.
    groups: Words,
    users: Words,
    /// With `any-group`, secondary groups count too. Needed with groups.
    membership: OptionalText,
    /// With `either-list`, one of the two lists is enough. Needed with both.
    needed: OptionalText,
    /// With `for-now`, the change enters the register.
    lasts: OptionalText,
}

impl Wanted {
    fn rules(&self) -> Result<Rules, Problem> {
        let (users, groups) = (List::of(&self.users), List::of(&self.groups));
        Ok(Rules {
            sloppy: groups.enabled && self.membership.needed("membership")? == "any-group",
            either: groups.enabled && users.enabled && self.needed.needed("needed")? == "either-list",
            users,
            groups,
        })
    }
}

#[async_trait]
impl TypedChange for Set {
    type Input = Wanted;

    fn name(&self) -> &'static str {
        "torque.set_access"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Wanted) -> Result<Plan, Problem> {
        require_known(cx, "passwd", &input.users).await?;
        require_known(cx, "group", &input.groups).await?;
        plan(cx, &input.queue, &input.rules()?, input.lasts.as_deref() == Some("for-now")).await
    }

    async fn read_back(&self, cx: Context<'_>, input: Wanted, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        read_back(cx, &input.queue, &input.rules()?).await
    }
}

pub struct Restore;

#[derive(Deserialize, JsonSchema)]
pub struct Undo {
    queue: Text,
    /// The rules to go back to, as the register has them.
    earlier: Earlier<Rules>,
}

impl Undo {
    fn rules(&self) -> Result<&Rules, Problem> {
        self.earlier
            .0
            .as_ref()
            .ok_or(Problem::new("The earlier rules are missing.", "Undo from the list of temporary changes."))
    }
}

#[async_trait]
impl TypedChange for Restore {
    type Input = Undo;

    fn name(&self) -> &'static str {
        "torque.restore_access"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Undo) -> Result<Plan, Problem> {
        plan(cx, &input.queue, input.rules()?, false).await
    }

    async fn read_back(&self, cx: Context<'_>, input: Undo, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        read_back(cx, &input.queue, input.rules()?).await
    }
}

async fn plan(cx: Context<'_>, queue: &str, new: &Rules, is_temporary: bool) -> Result<Plan, Problem> {
    let (queue, old, guard) = read(cx, queue).await?;
    let mut plan = Plan { title: format!("Set who may submit to {queue}"), ..Plan::default() };
    // Otherwise it goes ahead all the same, so that it can close an entry in the register.
    if old == *new && is_temporary {
        plan.left_out.push(format!("{queue} is already open to {}.", new.describe()));
        return Ok(plan);
    }
    let temporary = is_temporary.then(|| Temporary {
        planned_until: None,
        kind: QUEUE_ACCESS.into(),
        why: format!("Open to {}", new.describe()),
        earlier: words::shorten(&old.describe(), 60),
        undo: Restore.name().into(),
        undo_args: Args::default().with("queue", &queue).with("earlier", &old),
    });
    plan.targets.push(Target {
        locks: vec![format!("queue {queue}")],
        lifts: (!is_temporary).then(|| QUEUE_ACCESS.into()),
        temporary,
        warnings: preview(cx, &queue, &old, new).await?,
        ..Target::new(&queue, &queue, Commands::on_head(guard, server::qmgr(&old.directives_to(new, &queue))))
    });
    Ok(plan)
}

async fn read_back(cx: Context<'_>, queue: &str, wanted: &Rules) -> Result<Vec<ReadBack>, Problem> {
    let (queue, rules, _) = read(cx, queue).await?;
    let seen = format!("{queue} is open to {}", rules.describe());
    Ok(vec![ReadBack::new(queue, rules == *wanted, seen)])
}

async fn preview(cx: Context<'_>, queue: &str, old: &Rules, new: &Rules) -> Result<Vec<String>, Problem> {
    let accounts = accounts(cx, [old, new]).await?;
    let only_in = |one: &Rules, other: &Rules| {
        let names = accounts.iter().filter(|account| one.admits(account) && !other.admits(account));
        match Vec::from_iter(names.map(|account| account.name.as_str())) {
            names if names.is_empty() => "nobody".into(),
            names => format!("{} ({})", words::count(names.len(), "account"), words::shorten(&names.join(", "), 1000)),
        }
    };
    let mut notes = vec![
        format!("{queue} is open to {}. It will be open to {}.", old.describe(), new.describe()),
        format!(
            "Losing access: {}. Gaining it: {}. This covers the accounts that {} lists or that have jobs. Queued jobs stay.",
            only_in(old, new),
            only_in(new, old),
            cx.head
        ),
    ];
    if [old, new]
        .iter()
        .flat_map(|rules| &rules.users.names)
        .any(|entry| entry.contains('*') || entry.starts_with(['-', '+']))
    {
        notes.push("The list of users has wildcards or denials, which this preview does not follow.".into());
    }
    if !accounts.iter().any(|account| new.admits(account)) {
        notes.push("None of these accounts will be able to submit.".into());
    }
    Ok(notes)
}
