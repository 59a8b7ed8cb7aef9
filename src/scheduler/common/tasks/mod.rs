//! Admin tasks, for the schedulers that supply `cluster::Tasks`.

mod reservations;
mod time_limit;
pub mod why;

use crate::cluster::{
    Context, Job, JobFilter, JobId,
    Operation::{self, Change, Probe},
    Problem, Read, Tasks, shell, words,
};

pub const OPERATIONS: &[Operation] = &[
    Change(&time_limit::SetTimeLimit),
    Probe(&reservations::List),
    Change(&reservations::Reserve),
    Change(&reservations::Release),
];

/// The one job that is named, and its row if it has not ended.
async fn the_job(cx: Context<'_>, ids: &[JobId]) -> Result<(JobId, Option<Job>), Problem> {
    let [id] = ids else { return Err(Problem::new("This task takes one job.", "Start it again for each.")) };
    match cx.scheduler.jobs(cx, JobFilter::Ids(ids)).await?.pop() {
        Some(task) if task.id != *id => {
            Err(Problem::new(format!("{id} is a job array."), format!("Name one of its tasks, such as {}.", task.id)))
        }
        job => Ok((id.clone(), job)),
    }
}

fn tasks(cx: Context<'_>) -> Result<&'static dyn Tasks, Problem> {
    let lacking = || Problem::new(format!("{} has no such task.", cx.scheduler.title()), "Abandon the run.");
    cx.scheduler.tasks().ok_or_else(lacking)
}

/// The name of a user, group, queue or the like. Schedulers have syntax of their own, which no
/// shell quoting guards against.
pub fn plain_name<'a>(what: &str, name: &'a str) -> Result<&'a str, Problem> {
    let plain = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.len() <= 40
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let what = format!("“{}” cannot be the name of a {what}.", words::shorten(name, 60));
    plain.then_some(name).ok_or(Problem::new(what, "Start again, with up to 40 letters, digits, dots and dashes."))
}

/// Name, uid and gid of these accounts (`passwd`), or name, gid and members of these groups
/// (`group`). With no names, of all that the head will list.
pub async fn look_up_names(cx: Context<'_>, database: &str, names: &[String]) -> Result<Vec<Vec<String>>, Problem> {
    let library = r#"names() { found=$(getent -- "$@") || [ $? = 2 ] && printf '%s\n' "$found" | cut -d: -f1,3,4; }"#;
    let command = shell::line("names", [database].into_iter().chain(names.iter().map(String::as_str)));
    let text = cx.read(Read::on_head(command).using(library).large()).await.text()?;
    let lines = text.lines().map(|line| line.split(':').map(str::to_owned).collect::<Vec<_>>());
    Ok(lines.filter(|fields| fields.len() == 3).collect())
}

/// Schedulers accept a misspelt name, and then admit nobody.
pub async fn require_known(cx: Context<'_>, database: &str, names: &[String]) -> Result<(), Problem> {
    let what = if database == "group" { "group" } else { "user" };
    names.iter().try_for_each(|name| plain_name(what, name).map(drop))?;
    let known = if names.is_empty() { Vec::new() } else { look_up_names(cx, database, names).await? };
    match names.iter().find(|name| !known.iter().any(|fields| fields[0] == **name)) {
        Some(name) => Err(Problem::new(
            format!("{} knows no {what} named {name}.", cx.head),
            "Start again, and check its spelling.",
        )),
        None => Ok(()),
    }
}
