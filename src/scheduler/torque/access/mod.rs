//! Who may submit to a queue.

mod change;
mod rules;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
pub use change::{Restore, Set};
use rules::{Account, List, Rules};

use super::{
    queue,
    server::{self, Setting},
};
use crate::{
    cluster::{Block, Context, Notes, Problem, Row, Shown, Table, TypedProbe, View, arguments::NoInput, shell, words},
    scheduler::common::tasks::look_up_names,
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
async fn read(cx: Context<'_>, typed: &str) -> Result<(String, Rules, String), Problem> {
    let settings = server::settings(cx).await?;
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
impl TypedProbe for Show {
    type Input = NoInput;
    type Output = BTreeMap<String, Rules>;
    type Results = ();

    fn name(&self) -> &'static str {
        "torque.access"
    }

    async fn read(&self, cx: Context<'_>, _: NoInput, _: &mut Notes) -> Result<Self::Output, Problem> {
        let settings = server::settings(cx).await?;
        Ok(by_queue(&settings).into_iter().map(|(queue, own)| (queue.into(), Rules::of(&own))).collect())
    }

    fn results(&self, _: &Self::Output, _: View<'_>) {}

    fn render(&self, queues: &Self::Output, _: View<'_>) -> Shown {
        let restricts = |rules: &Rules| rules.users.enabled || rules.groups.enabled;
        let rows = queues.iter().map(|(queue, rules)| {
            let switches = [rules.sloppy, rules.either].map(|on| if on { "on" } else { "off" }.to_owned());
            Row::new([queue.clone(), rules.describe()].into_iter().chain(switches)).marked(restricts(rules))
        });
        let table = Table::new("", &["Queue", "Who may submit", "acl_group_sloppy", "acl_logic_or"], rows);
        let restricted = queues.values().filter(|rules| restricts(rules)).count();
        Shown::new(format!("Restricted: {restricted} of {}.", words::count(queues.len(), "queue")))
            .show(Block::Table(table))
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
    let (queue, rules, _) = read(cx, queue).await?;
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
