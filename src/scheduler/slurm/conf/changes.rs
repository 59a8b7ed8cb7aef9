//! The changes to slurm.conf: the RealMemory override, its undo, and the way back from a dead controller.

use async_trait::async_trait;

use super::{
    super::{memory, nodes},
    Conf, Edit, reverts,
};
use crate::{
    cluster::{
        Args, Change, Commands, ConfDelivery, Context, Effect, Plan, Problem, Read, ReadBack, Scheduler, Target,
        Temporary, hostlist, in_parallel, shell, words,
    },
    register::MEMORY_OVERRIDE,
};

const LIBRARY: &str = include_str!("conf.sh");
const LOCK: &str = "slurm.conf";
/// Slurm reads the whole candidate again for each node that it is asked about.
const MAX_VALIDATED: usize = 50;

pub const OVERRIDE: SetMemory = SetMemory { name: "slurm.override_memory", temporary: true };
pub const RESTORE: SetMemory = SetMemory { name: "slurm.restore_memory", temporary: false };

pub struct SetMemory {
    name: &'static str,
    temporary: bool,
}

fn wanted(args: &Args) -> Result<(String, u64), Problem> {
    match (&args.nodes()?[..], args.0.get("megabytes").and_then(serde_json::Value::as_u64)) {
        ([node], Some(megabytes)) => Ok((node.clone(), megabytes)),
        _ => Err(Problem::new("This step takes one node and a number of megabytes.", "Start it again with those.")),
    }
}

#[async_trait]
impl Change for SetMemory {
    fn name(&self) -> &'static str {
        self.name
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "megabytes"]
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    fn library(&self, _: &dyn Scheduler) -> &'static str {
        LIBRARY
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let ((node, megabytes), conf, live) = (wanted(args)?, Conf::fetch(cx).await?, nodes::all_records(cx).await?);
        let unsafe_edit =
            |why| Problem::new(format!("slurm.conf cannot be edited safely: {why}."), "Mend the file by hand.");
        let (edit, defined) =
            (conf.set_memory(&node, megabytes).map_err(unsafe_edit)?, conf.nodes().map_err(unsafe_edit)?);
        let is_fixed = |record: &&nodes::Record| !record.node.flags.contains("DYNAMIC_NORM");
        let dropped = hostlist::fold(
            live.iter().filter(is_fixed).map(|record| &record.node.name).filter(|name| !defined.contains_key(*name)),
        );
        if !dropped.is_empty() {
            return Err(unsafe_edit(format!(
                "the controller has {dropped} and the file does not, so a reconfigure would kill the jobs there"
            )));
        }
        let earlier = live.iter().find(|record| record.node.name == node).and_then(|record| record.node.memory_mb);
        let earlier = earlier.ok_or_else(|| unsafe_edit(format!("the controller does not know {node}")))?;
        let mut plan = Plan { title: format!("Set the RealMemory of {node} to {megabytes}"), ..Plan::default() };
        // An undo goes ahead even so: its read-back is what closes the register's entry.
        if self.temporary && earlier == megabytes && edit.apply(&conf) == conf.files[edit.file].bytes {
            plan.left_out.push(format!("{node} already has RealMemory={megabytes}."));
            return Ok(plan);
        }
        let usable = memory::usable(cx, &node).await?;
        if usable < megabytes {
            return Err(Problem::new(
                format!("{node} has only {usable} MB, so Slurm would refuse it."),
                "Repair its memory, or choose a lower value.",
            ));
        }
        validate(cx, &conf, &edit, &node).await?;

        let (file, new) = (&conf.files[edit.file], edit.apply(&conf));
        let (old_text, new_text) = (words::text(&file.bytes), words::text(&new));
        plan.diff = Some(
            similar::TextDiff::from_lines(&old_text, &new_text)
                .unified_diff()
                .header(&file.path, &file.path)
                .to_string(),
        );
        plan.handed_over = cx.settings.slurm_conf == ConfDelivery::Managed;
        let undo_args = Args::default().with("node", &node).with("megabytes", earlier);
        let why = format!("RealMemory={megabytes}");
        let temporary = Temporary {
            kind: MEMORY_OVERRIDE.into(),
            why,
            earlier: super::memory_setting(earlier),
            undo: "memory-repaired".into(),
            undo_args,
        };
        let hosts = defined.iter().map(|(name, own)| own[0].settings.get("nodehostname").unwrap_or(name).clone());
        plan.targets.push(Target {
            nodes: vec![node.clone()],
            locks: vec![LOCK.into()],
            temporary: self.temporary.then_some(temporary),
            lifts: (!self.temporary).then(|| MEMORY_OVERRIDE.into()),
            warnings: reverts::warnings(cx, &conf, &defined, &live).await?,
            ..Target::new(&node, &node, commands(cx, &conf, &edit, &hosts.collect::<Vec<_>>()))
        });
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let (name, megabytes) = wanted(args)?;
        let node = nodes::named(cx, std::slice::from_ref(&name)).await?.remove(0);
        let reached = node.memory_mb == Some(megabytes) && !nodes::has_flag(&node, "INVALID_REG");
        let mut seen = format!(
            "the controller answers, and {name} is {} with RealMemory={}",
            node.flags,
            node.memory_mb.unwrap_or_default()
        );
        if reached && matches!(cx.settings.slurm_conf, ConfDelivery::Shared | ConfDelivery::Copied) {
            seen += &stale_copies(cx).await?;
        }
        Ok(vec![ReadBack { key: name, reached, seen, setback: None }])
    }
}

/// A node with another file still works, so this is said and does not fail the change.
async fn stale_copies(cx: Context<'_>) -> Result<String, Problem> {
    let conf = Conf::fetch(cx).await?;
    let up: Vec<_> =
        nodes::all(cx).await?.into_iter().filter(|node| node.closed || node.state.in_service()).take(20).collect();
    let answers =
        in_parallel(up.iter().map(|node| cx.read(Read::on_node(&node.name, same_files(&conf)).using(LIBRARY)))).await;
    let stale =
        hostlist::fold(up.iter().zip(answers).filter(|(_, answer)| answer.text().is_err()).map(|(node, _)| &node.name));
    Ok(if stale.is_empty() {
        String::new()
    } else {
        format!("; the new file was not found on {stale}, so copy it there")
    })
}

fn same_files(conf: &Conf) -> String {
    shell::line("has_hash", conf.files.iter().flat_map(|file| [words::sha256(&file.bytes), file.path.clone()]))
}

/// For `printf %b`, so that every byte survives.
fn escaped(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'\n' => "\\n".into(),
        b' '..=b'~' if byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\0{byte:03o}"),
    };
    bytes.iter().map(escape).collect()
}

fn commands(cx: Context<'_>, conf: &Conf, edit: &Edit, hosts: &[String]) -> Commands {
    let file = &conf.files[edit.file];
    let change = [file.path.clone(), words::sha256(&file.bytes), words::sha256(&edit.apply(conf))];
    let place = [edit.span.start.to_string(), edit.span.end.to_string(), escaped(&edit.text)];
    let mut steps = vec![shell::line("edit_conf", change.iter().chain(&place))];
    if cx.settings.slurm_conf == ConfDelivery::Copied {
        steps.push(shell::line("copy_conf", change.iter().chain([&hostlist::fold_in_order(hosts)])));
    }
    // As after a reconfigure that failed. Editing again would overwrite the saved file.
    if change[1] == change[2] {
        steps.clear();
    }
    steps.push("scontrol reconfigure".into());
    Commands::on_head(same_files(conf), steps.join(" &&\n"))
}

/// Slurm reads the candidate with its includes written out. It exits 0 for a node that is missing.
async fn validate(cx: Context<'_>, conf: &Conf, edit: &Edit, node: &str) -> Result<(), Problem> {
    let is_edited = |statement: &super::Statement| (statement.file, &statement.span) == (edit.file, &edit.span);
    let lines = conf
        .statements
        .iter()
        .map(|s| if is_edited(s) { &edit.text[..] } else { &conf.files[s.file].bytes[s.span.clone()] });
    let candidate = lines.collect::<Vec<_>>().join(&b'\n');
    let defined = conf.nodes().unwrap_or_default();
    let mates = defined.iter().filter(|(name, own)| *name != node && is_edited(&conf.statements[own[0].statement]));
    let asked: Vec<_> = defined.get_key_value(node).into_iter().chain(mates).take(MAX_VALIDATED).collect();
    let hosts = asked.iter().map(|(name, own)| own[0].settings.get("nodehostname").unwrap_or(name));
    let read = Read::on_head(shell::line("validate \"$text\"", hosts))
        .using(LIBRARY)
        .using(&format!("text={}", shell::quote(&escaped(&candidate))));
    let answer = cx.read(read).await;
    let known = answer.whole()?;
    let missing = hostlist::fold(
        asked.iter().map(|(name, _)| name).filter(|name| !known.split_whitespace().any(|word| word == **name)),
    );
    if answer.reply.exit_status == Some(0) && missing.is_empty() {
        return Ok(());
    }
    let said = words::shorten(&words::text(&answer.reply.stderr), 400);
    let why = if said.is_empty() { format!("it does not find {missing} in it") } else { said };
    Err(Problem::new(
        format!("Slurm refuses the edited slurm.conf: {why}."),
        "The live file was not touched. Look for a mistake in it.",
    ))
}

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
            "Undo the override from the register instead.",
        )),
        _ => Err(Problem::new(
            "slurmctld runs but does not answer, so it may only be busy or still starting.",
            "Read its log. If it hangs, stop it, and try again.",
        )),
    }
}

#[async_trait]
impl Change for RestoreSaved {
    fn name(&self) -> &'static str {
        "slurm.restore_conf"
    }

    fn params(&self) -> &'static [&'static str] {
        &[]
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    fn library(&self, _: &dyn Scheduler) -> &'static str {
        LIBRARY
    }

    async fn plan(&self, cx: Context<'_>, _: &Args) -> Result<Plan, Problem> {
        require_gone(cx).await?;
        let unchanged = cx.read(Read::on_head("is_as_we_left_it").using(LIBRARY)).await;
        unchanged.ended()?;
        if unchanged.text().is_err() {
            let what = "slurm.conf is not as this service last left it, so the saved file may lack later changes.";
            return Err(Problem::new(what, "Read slurmctld's log, and mend the file by hand."));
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

    async fn read_back(&self, cx: Context<'_>, _: &Args, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let [(now, _), (saved, _)] = saved(cx).await?;
        let answers = cx.scheduler.version(cx).await.is_ok();
        let seen = format!(
            "the file is {}back, and the controller {}",
            if now == saved { "" } else { "not " },
            if answers { "answers" } else { "does not answer" }
        );
        Ok(vec![ReadBack { key: LOCK.into(), reached: answers && now == saved, seen, setback: None }])
    }
}
