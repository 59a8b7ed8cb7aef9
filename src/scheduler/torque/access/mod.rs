//! Who may submit to a queue.

mod rules;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use rules::{Account, List, Rules};

use super::{
    queue,
    server::{self, Setting},
};
use crate::{
    cluster::{
        Args, Block, Change, Commands, Context, Effect, Outcome, Plan, Probe, Problem, ReadBack, Row, Table, Target,
        Temporary, shell, words,
    },
    register::QUEUE_ACCESS,
    scheduler::common::tasks::{look_up_names, require_known},
};

/// Each queue's settings that bear on access.
fn by_queue(settings: &[Setting]) -> BTreeMap<&str, Vec<&Setting>> {
    let mut queues = BTreeMap::<_, Vec<_>>::new();
    for (queue, setting) in settings.iter().filter_map(|setting| Some((setting.queue.as_deref()?, setting))) {
        let matters = ["acl_user", "acl_group", "acl_logic"].iter().any(|start| setting.text.starts_with(start));
        queues.entry(queue).or_default().extend(matters.then_some(setting));
    }
    queues
}

/// The queue's own name, its rules, and a guard that they still stand.
async fn read(cx: Context<'_>, args: &Args) -> Result<(String, Rules, String), Problem> {
    let (typed, settings) = (args.text("queue")?, server::settings(cx).await?);
    let queues = by_queue(&settings);
    let found = queues.get_key_value(typed).or(queues.iter().find(|(name, _)| name.eq_ignore_ascii_case(typed)));
    let (name, own) = found.ok_or_else(|| {
        let known = Vec::from_iter(queues.keys().copied()).join(", ");
        Problem::new(format!("There is no queue {}.", words::shorten(typed, 60)), format!("The server has: {known}."))
    })?;
    let guard = shell::line("same_access", [*name].into_iter().chain(own.iter().map(|setting| setting.text.as_str())));
    Ok(((*name).into(), Rules::of(own), guard))
}

pub struct Show;

#[async_trait]
impl Probe for Show {
    fn name(&self) -> &'static str {
        "torque.access"
    }

    fn params(&self) -> &'static [&'static str] {
        &[]
    }

    async fn run(&self, cx: Context<'_>, _: &Args) -> Result<Outcome, Problem> {
        let settings = server::settings(cx).await?;
        let rows = by_queue(&settings).into_iter().map(|(queue, own)| {
            let rules = Rules::of(&own);
            let switches = [rules.sloppy, rules.either].map(|on| if on { "on" } else { "off" }.to_owned());
            let row = Row::new([queue.into(), rules.describe()].into_iter().chain(switches));
            row.marked(rules.users.enabled || rules.groups.enabled)
        });
        let table = Table::new("", &["Queue", "Who may submit", "acl_group_sloppy", "acl_logic_or"], rows);
        let restricted = table.rows.iter().filter(|row| row.marked).count();
        let summary = format!("Restricted: {restricted} of {}.", words::count(table.rows.len(), "queue"));
        Ok(Outcome::found(summary).show(Block::Table(table)))
    }
}

/// A directory may refuse to list its accounts, so those in the lists, in their groups and with jobs
/// are asked for by name.
async fn accounts(cx: Context<'_>, rules: [&Rules; 2]) -> Result<Vec<Account>, Problem> {
    let groups = Vec::from_iter(rules.iter().flat_map(|rules| rules.groups.bare_names()).map(str::to_owned));
    let groups = if groups.is_empty() { Vec::new() } else { look_up_names(cx, "group", &groups).await? };
    let jobs = queue::all(cx).await?;
    let mut named = BTreeSet::from_iter(rules.iter().flat_map(|rules| rules.users.bare_names()));
    named.extend(groups.iter().flat_map(|group| group[2].split(',')).filter(|name| !name.is_empty()));
    named.extend(jobs.iter().map(|entry| entry.job.owner.as_str()));
    let mut users = look_up_names(cx, "passwd", &[]).await?;
    let is_person = |uid: u32| uid >= cx.settings.checks.first_user_uid && uid != 65534;
    users.retain(|user| user[1].parse().is_ok_and(is_person));
    users.iter().for_each(|user| _ = named.remove(user[0].as_str()));
    if !named.is_empty() {
        users.extend(look_up_names(cx, "passwd", &Vec::from_iter(named.into_iter().map(str::to_owned))).await?);
    }
    users.sort();
    users.dedup();
    let account = |user: &Vec<String>| {
        let joined = groups.iter().filter(|group| group[2].split(',').any(|member| member == user[0]));
        Account {
            name: user[0].clone(),
            primary: groups.iter().find(|group| group[1] == user[2]).map(|group| group[0].clone()),
            secondary: joined.map(|group| group[0].clone()).collect(),
        }
    };
    Ok(users.iter().map(account).collect())
}

pub async fn require_admitted(cx: Context<'_>, account: &str, queue: Option<&str>) -> Result<(), Problem> {
    let settings = server::settings(cx).await?;
    let usual = settings.iter().find(|setting| setting.queue.is_none() && setting.name() == "default_queue");
    let next = "Name a queue that admits it in `reboot.submit_options`, such as [\"-q\", \"admin\"].";
    let queue = queue.or(usual.map(Setting::value)).ok_or(Problem::new("The server has no default queue.", next))?;
    let (queue, rules, _) = read(cx, &Args::default().with("queue", queue)).await?;
    let itself = Rules { users: List::of(&[account.into()]), ..rules.clone() };
    let accounts = accounts(cx, [&rules, &itself]).await?;
    match accounts.iter().any(|known| known.name == account && rules.admits(known)) {
        true => Ok(()),
        false => Err(Problem::new(
            format!("The queue {queue} is open to {}, and so not to {account}.", rules.describe()),
            next,
        )),
    }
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

pub const SET: SetAccess = SetAccess { restores: false };
pub const RESTORE: SetAccess = SetAccess { restores: true };

pub struct SetAccess {
    restores: bool,
}

impl SetAccess {
    fn wanted(&self, args: &Args) -> Result<Rules, Problem> {
        if self.restores {
            let earlier = args.0.get("earlier").and_then(|rules| serde_json::from_value(rules.clone()).ok());
            return earlier.ok_or(Problem::new("The earlier rules are missing.", "Undo from the register."));
        }
        let (users, groups) = (List::of(&args.names("users")), List::of(&args.names("groups")));
        Ok(Rules {
            sloppy: groups.enabled && args.text("membership")? == "any-group",
            either: groups.enabled && users.enabled && args.text("needed")? == "either-list",
            users,
            groups,
        })
    }
}

#[async_trait]
impl Change for SetAccess {
    fn name(&self) -> &'static str {
        if self.restores { "torque.restore_access" } else { "torque.set_access" }
    }

    fn params(&self) -> &'static [&'static str] {
        if self.restores {
            &["queue", "earlier"]
        } else {
            &["queue", "groups", "users", "membership", "needed", "lasts"]
        }
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let ((queue, old, guard), new) = (read(cx, args).await?, self.wanted(args)?);
        require_known(cx, "passwd", &args.names("users")).await?;
        require_known(cx, "group", &args.names("groups")).await?;
        let mut plan = Plan { title: format!("Set who may submit to {queue}"), ..Plan::default() };
        let is_temporary = args.text("lasts").is_ok_and(|lasts| lasts == "for-now");
        // Otherwise it goes ahead all the same, so that it can close an entry in the register.
        if old == new && is_temporary {
            plan.left_out.push(format!("{queue} is already open to {}.", new.describe()));
            return Ok(plan);
        }
        let temporary = is_temporary.then(|| Temporary {
            kind: QUEUE_ACCESS.into(),
            why: format!("Open to {}", new.describe()),
            earlier: words::shorten(&old.describe(), 60),
            undo: RESTORE.name().into(),
            undo_args: Args::default().with("queue", &queue).with("earlier", &old),
        });
        plan.targets.push(Target {
            locks: vec![format!("queue {queue}")],
            lifts: (!is_temporary).then(|| QUEUE_ACCESS.into()),
            temporary,
            warnings: preview(cx, &queue, &old, &new).await?,
            ..Target::new(&queue, &queue, Commands::on_head(guard, server::qmgr(&old.directives_to(&new, &queue))))
        });
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let (queue, rules, _) = read(cx, args).await?;
        let seen = format!("{queue} is open to {}", rules.describe());
        Ok(vec![ReadBack { key: queue, reached: rules == self.wanted(args)?, seen, setback: None }])
    }
}
