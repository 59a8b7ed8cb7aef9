//! `qmgr`: the server's configuration, and what the SSH account may do.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ask, reservations};
use crate::cluster::{
    Block, Context, Notes, Problem, Read, Row, Shown, Table, TypedProbe, View, arguments::NoInput, shell, words,
};

/// One `set` line of `print server`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Setting {
    /// `None` for the server's own.
    pub queue: Option<String>,
    /// Such as `acl_users += bob`.
    pub text: String,
}

impl Setting {
    pub fn name(&self) -> &str {
        self.text.split(' ').next().unwrap_or_default()
    }

    pub fn value(&self) -> &str {
        self.text.splitn(3, ' ').nth(2).unwrap_or_default().trim_matches('"')
    }
}

pub async fn settings(cx: Context<'_>) -> Result<Vec<Setting>, Problem> {
    let settings = parse(&ask(cx, Read::on_head("qmgr -c 'print server'").large()).await?);
    let whole = settings.iter().any(|setting| setting.queue.is_none());
    whole.then_some(settings).ok_or(Problem::unreadable("qmgr", "it lacks the server's settings"))
}

pub fn parse(text: &str) -> Vec<Setting> {
    let setting = |line: &str| match line.trim().strip_prefix("set ")?.split_once(' ')? {
        ("server", text) => Some(Setting { queue: None, text: text.into() }),
        ("queue", rest) => {
            rest.split_once(' ').map(|(queue, text)| Setting { queue: Some(queue.into()), text: text.into() })
        }
        _ => None,
    };
    text.lines().filter_map(setting).collect()
}

/// One command that stops at the first directive that fails.
pub fn qmgr(directives: &[String]) -> String {
    let lines: Vec<_> = directives.iter().map(|directive| shell::line("qmgr -c", [directive])).collect();
    match &lines[..] {
        [] => "true".into(),
        [line] => line.clone(),
        _ => format!("{{\n  {}\n}}", lines.join(" &&\n  ")),
    }
}

pub struct Configuration;

#[async_trait]
impl TypedProbe for Configuration {
    type Input = NoInput;
    /// The server's own come first, and then each queue's.
    type Output = Vec<Setting>;
    type Results = ();

    fn name(&self) -> &'static str {
        "torque.configuration"
    }

    async fn read(&self, cx: Context<'_>, _: NoInput, _: &mut Notes) -> Result<Vec<Setting>, Problem> {
        let mut settings = settings(cx).await?;
        settings.sort_by_key(|setting| setting.queue.clone());
        Ok(settings)
    }

    fn results(&self, _: &Vec<Setting>, _: View<'_>) {}

    fn render(&self, settings: &Vec<Setting>, _: View<'_>) -> Shown {
        let parts = || settings.chunk_by(|a, b| a.queue == b.queue);
        let tables = parts().map(|part| {
            let rows = part.chunk_by(|a, b| a.name() == b.name()).map(|same| {
                Row::new([same[0].name().into(), Vec::from_iter(same.iter().map(Setting::value)).join(", ")])
            });
            let title = part[0].queue.as_ref().map_or("Server".into(), |queue| format!("Queue {queue}"));
            Block::Table(Table::new(title, &["Setting", "Value"], rows))
        });
        let queues = parts().filter(|part| part[0].queue.is_some()).count();
        Shown::new(format!("The server has {}.", words::count(queues, "queue"))).show_all(tables)
    }
}

/// Read from the configuration, because trying would be a change, and most refusals exit 0.
pub async fn rights(cx: Context<'_>) -> Result<String, Problem> {
    let settings = settings(cx).await?;
    reservations::all(cx).await?;
    judge_rights(&ask(cx, Read::on_head("identity")).await?, &settings)
}

fn judge_rights(identity: &str, settings: &[Setting]) -> Result<String, Problem> {
    let [user, host, servers, ref admins @ ..] = identity.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err(Problem::unreadable("identity", "it is incomplete"));
    };
    let is_here = |pattern: &str| match pattern.strip_prefix('*') {
        Some(domain) => host.ends_with(domain),
        None => host.eq_ignore_ascii_case(pattern) || crate::cluster::hostlist::short(host) == pattern,
    };
    let mut managers = settings.iter().filter(|setting| setting.queue.is_none() && setting.name() == "managers");
    let listed =
        managers.any(|entry| entry.value().split_once('@').is_some_and(|(own, at)| own == user && is_here(at)));
    // On the server's own host, root always is one.
    if !listed && (user != "root" || servers == "0") {
        let next = format!("On the server, run: qmgr -c 'set server managers += {user}@{host}'");
        return Err(Problem::new(format!("{user}@{host} is not a Torque manager."), next));
    }
    if !admins.contains(&user) {
        let next = format!("Add {user} to the end of ADMIN1 in maui.cfg, and restart Maui.");
        return Err(Problem::new(format!("{user} is not a Maui admin."), next));
    }
    Ok(format!("{user} is a Torque manager and a Maui admin"))
}

#[cfg(test)]
mod tests {
    use super::{super::recorded, *};
    use crate::cluster::damage;

    #[test]
    fn rights_need_both_lists() {
        let settings = parse(&recorded("inspect/02-qmgr-print-server"));
        let said = |identity| judge_rights(identity, &settings).unwrap_or_else(|problem| problem.what);
        assert_eq!(said("root\nmaster.example.org\n0\n maui root\n"), "root is a Torque manager and a Maui admin");
        assert_eq!(said("root\nother\n1\nroot\n"), "root is a Torque manager and a Maui admin");
        assert_eq!(said("root\nlogin\n0\nroot\n"), "root@login is not a Torque manager.");
        assert_eq!(said("root\nmaster\n1\nmaui\n"), "root is not a Maui admin.");
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[recorded("inspect/02-qmgr-print-server")], |text| {
            judge_rights("root\nmaster\n0\nroot\n", &parse(text))
        });
    }
}
