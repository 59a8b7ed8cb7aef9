//! The way back from an edit that has left the controller dead.

use async_trait::async_trait;

use super::{LIBRARY, LOCK};
use crate::cluster::{
    Commands, Context, Effect, Plan, Problem, Read, ReadBack, Scheduler, Target, TypedChange, arguments::NoInput, shell,
};

/// Puts back the file from before the last edit, and restarts the controller. It takes no lock,
/// because the edit that it mends is still unsettled.
pub struct RestoreSaved;

async fn saved(cx: Context<'_>) -> Result<[(String, String); 2], Problem> {
    let text = cx.read(Read::on_head("saved_conf").using(LIBRARY)).await.text()?;
    let files = text.lines().filter_map(|line| line.split_once("  ")).map(|(hash, path)| (hash.into(), path.into()));
    files.collect::<Vec<_>>().try_into().map_err(|_| Problem::unreadable("sha256sum", "it does not list two files"))
}

async fn require_gone(cx: Context<'_>) -> Result<(), Problem> {
    match cx.read(Read::on_head("controller_state").using(LIBRARY)).await.text()?.trim() {
        "gone" => Ok(()),
        "up" => Err(Problem::new(
            "The controller answers, so it needs no rescue.",
            "Undo the override from the list of temporary changes instead.",
        )),
        _ => Err(Problem::new(
            "slurmctld runs but does not answer, so it may only be busy or still starting.",
            "Read its log. If it hangs, stop it, and try again.",
        )),
    }
}

#[async_trait]
impl TypedChange for RestoreSaved {
    type Input = NoInput;

    fn name(&self) -> &'static str {
        "slurm.restore_conf"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    fn library(&self, _: &dyn Scheduler) -> &'static str {
        LIBRARY
    }

    async fn plan(&self, cx: Context<'_>, _: NoInput) -> Result<Plan, Problem> {
        require_gone(cx).await?;
        let unchanged = cx.read(Read::on_head("is_as_we_left_it").using(LIBRARY)).await;
        unchanged.ended()?;
        if unchanged.text().is_err() {
            let what = "slurm.conf is not as this service last left it, so the saved file may lack later changes.";
            return Err(Problem::new(what, "Read slurmctld's log, and repair the file by hand."));
        }
        let [(now_hash, path), (saved_hash, saved_path)] = saved(cx).await?;
        let text = async |path: &str| cx.read(Read::on_head(shell::line("cat --", [path]))).await.text();
        let diff = similar::TextDiff::from_lines(&text(&path).await?, &text(&saved_path).await?)
            .unified_diff()
            .header(&path, &saved_path)
            .to_string();
        let commands = Commands::on_head(
            shell::line("controller_is_gone && has_hash", [&now_hash, &path, &saved_hash, &saved_path]),
            shell::line("restore_conf", [&path]),
        );
        let targets = vec![Target::new(LOCK, &path, commands)];
        Ok(Plan {
            title: "Put the saved slurm.conf back and restart the controller".into(),
            targets,
            diff: Some(diff),
            ..Plan::default()
        })
    }

    async fn read_back(&self, cx: Context<'_>, _: NoInput, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let [(now, _), (saved, _)] = saved(cx).await?;
        let answers = cx.scheduler.version(cx).await.is_ok();
        let seen = format!(
            "the file is {}back, and the controller {}",
            if now == saved { "" } else { "not " },
            if answers { "answers" } else { "does not answer" }
        );
        Ok(vec![ReadBack::new(LOCK.into(), answers && now == saved, seen)])
    }
}
