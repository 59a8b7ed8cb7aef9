//! The RealMemory override, and its undo.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    super::{memory, nodes},
    Conf, Edit, LIBRARY, LOCK, reverts,
};
use crate::{
    cluster::{
        Args, Commands, ConfDelivery, Context, Effect, Node, NodeState, Plan, Problem, Read, ReadBack, Scheduler,
        Target, Temporary, TypedChange, arguments::Nodes, hostlist, in_parallel, shell, words,
    },
    register::MEMORY_OVERRIDE,
};

/// Slurm reads the whole candidate again for each node that it is asked about.
const MAX_VALIDATED: usize = 50;

pub struct Override;
pub struct Restore;

#[derive(Deserialize, JsonSchema)]
pub struct OverrideInput {
    /// Just one.
    nodes: Nodes,
    megabytes: u64,
    /// Nothing is done once the node has this many MB again.
    short_of: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct RestoreInput {
    /// Just one.
    nodes: Nodes,
    megabytes: u64,
}

fn only(nodes: &Nodes) -> Result<&String, Problem> {
    match &nodes[..] {
        [node] => Ok(node),
        _ => Err(Problem::new("This step takes one node and a number of megabytes.", "Start it again with those.")),
    }
}

#[async_trait]
impl TypedChange for Override {
    type Input = OverrideInput;

    fn name(&self) -> &'static str {
        "slurm.override_memory"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    fn library(&self, _: &dyn Scheduler) -> &'static str {
        LIBRARY
    }

    async fn plan(&self, cx: Context<'_>, input: OverrideInput) -> Result<Plan, Problem> {
        let name = only(&input.nodes)?;
        let node = nodes::named(cx, &input.nodes).await?.remove(0);
        if let Some(mended) = mended(cx, &node, input.short_of).await? {
            return Ok(Plan { left_out: vec![format!("{mended}.")], is_needless: true, ..Plan::default() });
        }
        let mut plan = plan(cx, name.clone(), input.megabytes, true).await?;
        let Some(target) = plan.targets.first_mut() else { return Ok(plan) };
        if input.short_of.is_some() && nodes::has_flag(&node, "INVALID_REG") {
            target.commands.guard += &format!(" && {}", shell::line("still_short", [name]));
        } else if input.short_of.is_none() && node.reason_text().contains("Low RealMemory") {
            // Asked for on purpose, or by a runbook that does not say why.
            let mended = mended(cx, &node, node.memory_mb.filter(|&now| now > input.megabytes)).await?;
            target.warnings.extend(mended.map(|mended| format!("{mended}. It does not need this override.")));
        }
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, input: OverrideInput, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let node = nodes::named(cx, &input.nodes).await?.remove(0);
        let mut back = read_back(cx, &node, input.megabytes).await?;
        if !back.reached
            && let Ok(Some(mended)) = mended(cx, &node, input.short_of).await
        {
            back.seen = mended;
        }
        Ok(vec![back])
    }
}

#[async_trait]
impl TypedChange for Restore {
    type Input = RestoreInput;

    fn name(&self) -> &'static str {
        "slurm.restore_memory"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    fn library(&self, _: &dyn Scheduler) -> &'static str {
        LIBRARY
    }

    async fn plan(&self, cx: Context<'_>, input: RestoreInput) -> Result<Plan, Problem> {
        plan(cx, only(&input.nodes)?.clone(), input.megabytes, false).await
    }

    async fn read_back(&self, cx: Context<'_>, input: RestoreInput, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let node = nodes::named(cx, &input.nodes).await?.remove(0);
        Ok(vec![read_back(cx, &node, input.megabytes).await?])
    }
}

/// Says so, if the node is no longer short of `wanted`.
async fn mended(cx: Context<'_>, node: &Node, wanted: Option<u64>) -> Result<Option<String>, Problem> {
    let Some(wanted) = wanted else { return Ok(None) };
    let (name, usable) = (&node.name, memory::usable(cx, &node.name).await?);
    let stale =
        if nodes::has_flag(node, "INVALID_REG") { ", but Slurm needs a restart of slurmd to see it" } else { "" };
    Ok((usable >= wanted)
        .then(|| format!("{name} has its memory again ({usable} MB, where {wanted} are needed){stale}")))
}

async fn plan(cx: Context<'_>, node: String, megabytes: u64, is_override: bool) -> Result<Plan, Problem> {
    let (conf, live) = (Conf::fetch(cx).await?, nodes::all_records(cx).await?);
    let unsafe_edit =
        |why| Problem::new(format!("slurm.conf cannot be edited safely: {why}."), "Correct the file by hand.");
    let (edit, defined) = (conf.set_memory(&node, megabytes).map_err(unsafe_edit)?, conf.nodes().map_err(unsafe_edit)?);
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
    if is_override && earlier == megabytes && edit.apply(&conf) == conf.files[edit.file].bytes {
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
        similar::TextDiff::from_lines(&old_text, &new_text).unified_diff().header(&file.path, &file.path).to_string(),
    );
    plan.handed_over = cx.settings.slurm_conf == ConfDelivery::Managed;
    let undo_args = Args::default().with("node", &node).with("megabytes", earlier);
    let why = format!("RealMemory={megabytes}");
    let temporary = Temporary {
        planned_until: None,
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
        temporary: is_override.then_some(temporary),
        lifts: (!is_override).then(|| MEMORY_OVERRIDE.into()),
        warnings: reverts::warnings(cx, &conf, &defined, &live).await?,
        ..Target::new(&node, &node, commands(cx, &conf, &edit, &hosts.collect::<Vec<_>>()))
    });
    Ok(plan)
}

async fn read_back(cx: Context<'_>, node: &Node, megabytes: u64) -> Result<ReadBack, Problem> {
    let name = &node.name;
    // A reconfigure forgets INVALID_REG, until the node has registered again.
    let is_awaited = nodes::has_flag(node, "UNKNOWN") && !nodes::has_flag(node, "NOT_RESPONDING");
    let reached = node.memory_mb == Some(megabytes) && !nodes::has_flag(node, "INVALID_REG") && !is_awaited;
    let mut seen = format!(
        "the controller answers, and {name} is {} with RealMemory={}",
        node.flags,
        node.memory_mb.unwrap_or_default()
    );
    if reached && matches!(cx.settings.slurm_conf, ConfDelivery::Shared | ConfDelivery::Copied) {
        seen += &stale_copies(cx).await?;
    }
    Ok(ReadBack::new(name.clone(), reached, seen))
}

/// A node with another file still works, so this is said and does not fail the change.
async fn stale_copies(cx: Context<'_>) -> Result<String, Problem> {
    let conf = Conf::fetch(cx).await?;
    // The state is unknown until a node has registered after the reconfigure.
    let may_be_up = |node: &Node| node.closed || node.state.in_service() || node.state == NodeState::Unknown;
    let up: Vec<_> = nodes::all(cx).await?.into_iter().filter(may_be_up).take(20).collect();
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
