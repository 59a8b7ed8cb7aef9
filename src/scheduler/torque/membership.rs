//! Which nodes the server has: listing them by property, adding one and deleting one.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::{ask, nodes, plain_note, queue, server::qmgr};
use crate::{
    cluster::{
        Args, Block, Change, Commands, Context, Effect, Host, Need, Outcome, Plan, Probe, Problem, Read, ReadBack, Row,
        Table, Target, hostlist, shell, words,
    },
    register::DRAIN,
    scheduler::common::tasks::plain_name,
};

/// Without `properties`, all nodes.
pub struct ByProperty;

#[async_trait]
impl Probe for ByProperty {
    fn name(&self) -> &'static str {
        "torque.nodes_by_property"
    }

    fn params(&self) -> &'static [&'static str] {
        &["properties"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (wanted, mut nodes) =
            (args.names("properties"), Vec::from_iter(nodes::all(cx).await?.into_iter().map(|entry| entry.node)));
        let known = Vec::from_iter(BTreeSet::from_iter(nodes.iter().flat_map(|node| node.groups.clone()))).join(", ");
        nodes.retain(|node| wanted.iter().all(|name| node.groups.iter().any(|own| own.eq_ignore_ascii_case(name))));
        if nodes.is_empty() {
            return Ok(Outcome::none(format!("No node has {}. The properties in use: {known}.", wanted.join(" and "))));
        }
        let rows = nodes.iter().map(|node| {
            let (used, note) =
                (format!("{} of {}", node.cores_used, node.cores), words::shorten(node.reason_text(), 200));
            let memory = node.memory_mb.map_or("–".into(), words::megabytes);
            Row::new([node.name.clone(), node.flags.clone(), node.groups.join(", "), used, memory, note])
        });
        let table = Table::new("", &["Node", "State", "Properties", "Cores in use", "Memory", "Note"], rows);
        let names = words::shorten(&hostlist::fold(nodes.iter().map(|node| &node.name)), 300);
        Ok(Outcome::found(format!("{}: {names}.", words::count(nodes.len(), "node"))).show(Block::Table(table)))
    }
}

pub struct Add;

fn new_node(args: &Args) -> Result<(String, u32, Vec<String>), Problem> {
    let refuse = |what: String| Problem::new(what, "Abandon the run, and start it again.");
    let name = args.text("name")?.parse::<Host>().map_err(|why| refuse(format!("{why}.")))?.as_str().to_lowercase();
    let (cores, properties) = (args.number("cores")?, args.names("properties"));
    properties.iter().try_for_each(|property| plain_name("property", property).map(drop))?;
    match cores {
        1..=4096 => Ok((name, cores, properties)),
        _ => Err(refuse(format!("A node has from 1 to 4096 cores, not {cores}."))),
    }
}

#[async_trait]
impl Change for Add {
    fn name(&self) -> &'static str {
        "torque.add_node"
    }

    fn params(&self) -> &'static [&'static str] {
        &["name", "cores", "properties"]
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let (name, cores, properties) = new_node(args)?;
        if nodes::find(cx, &name).await?.is_some() {
            return Err(Problem::new(format!("The server already has {name}."), "Check the name."));
        }
        let address = cx.read(Read::on_head(shell::line("getent hosts", [&name]))).await;
        if address.whole()?.trim().is_empty() {
            let what = format!("{} cannot resolve the name {name}, so Torque would refuse it.", cx.head);
            return Err(Problem::new(what, "Add it to DNS or /etc/hosts, then try again."));
        }
        // One directive, so that no half-defined node takes jobs.
        let with =
            if properties.is_empty() { String::new() } else { format!(",properties=\"{}\"", properties.join(",")) };
        let directives = [format!("create node {name} np={cores}{with}")];
        let target = Target {
            nodes: vec![name.clone()],
            warnings: vec![format!("{name} takes users' jobs as soon as its pbs_mom reports.")],
            ..Target::new(&name, &name, Commands::on_head(shell::line("no_node", [&name]), qmgr(&directives)))
        };
        Ok(Plan { title: format!("Add {name}"), targets: vec![target], ..Plan::default() })
    }

    async fn read_back(&self, cx: Context<'_>, args: &Args, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let (name, cores, properties) = new_node(args)?;
        let (reached, seen) = match nodes::find(cx, &name).await? {
            None => (false, format!("The server has no {name}")),
            Some(nodes::Entry { node, .. }) => (
                node.cores == cores && properties.iter().all(|property| node.groups.contains(property)),
                format!(
                    "{name} is {}, with {} cores and the properties [{}]",
                    node.flags,
                    node.cores,
                    node.groups.join(", ")
                ),
            ),
        };
        Ok(vec![ReadBack { key: name, reached, seen, setback: None }])
    }
}

/// The directives that would create the nodes again.
pub struct Definition;

fn subject(node: &str) -> String {
    format!("the definition of {node}")
}

#[async_trait]
impl Probe for Definition {
    fn name(&self) -> &'static str {
        "torque.node_definition"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let names = args.nodes()?;
        let mut outcome = Outcome::found(format!("Stored the definition of {}.", hostlist::fold(&names)));
        for name in names {
            let text = ask(cx, Read::on_head(qmgr(&[format!("print node {name}")]))).await?;
            let rows = text.lines().filter(|line| !line.starts_with('#')).map(|line| Row::new([line.to_owned()]));
            if !text.contains("create node ") {
                return Err(Problem::unreadable("qmgr", format!("it does not define {name}")));
            }
            outcome.blocks.push(Block::Table(Table::new("", &["Directive"], rows)));
            outcome.covers.push(subject(&name));
        }
        Ok(outcome)
    }
}

/// On a node with jobs, `delete node` kills them or leaves their processes behind.
pub struct Delete;

#[async_trait]
impl Change for Delete {
    fn name(&self) -> &'static str {
        "torque.delete_node"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes", "reason"]
    }

    fn effect(&self) -> Effect {
        Effect::Destroy
    }

    async fn plan(&self, cx: Context<'_>, args: &Args) -> Result<Plan, Problem> {
        let mut plan = Plan { reason: Some(words::shorten(args.text("reason")?, 300)), ..Plan::default() };
        let names = args.nodes()?;
        let (entries, jobs) = (nodes::named(cx, &names).await?, queue::on_nodes(cx, &names).await?);
        for nodes::Entry { node, .. } in entries {
            let name = &node.name;
            let jobs: Vec<_> = jobs.iter().filter(|job| job.nodes.contains(name)).collect();
            if !node.closed {
                let what = format!("{name} is not offline, so Maui could start a job on it at any moment.");
                return Err(Problem::new(what, "Drain it, wait until it is empty, and try again."));
            }
            if !jobs.is_empty() {
                let what =
                    format!("{name} still runs {}, which deleting it would kill.", words::count(jobs.len(), "job"));
                return Err(Problem::new(what, "Wait until it is empty, or end the jobs. Then try again."));
            }
            let guard = shell::line("offline_and_empty", [name, &plain_note(&node)]);
            let (probe, label) = (Definition.name().into(), "Definition".into());
            plan.targets.push(Target {
                nodes: vec![name.clone()],
                needs: vec![Need { probe, item: name.clone(), subject: subject(name), label }],
                lifts: Some(DRAIN.into()),
                ..Target::new(name, name, Commands::on_head(guard, qmgr(&[format!("delete node {name}")])))
            });
        }
        plan.title = format!("Delete {}", hostlist::fold(plan.nodes()));
        Ok(plan)
    }

    async fn read_back(&self, cx: Context<'_>, _: &Args, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let mut all = Vec::new();
        for key in plan.nodes() {
            let found = nodes::find(cx, &key).await?;
            let seen = found
                .as_ref()
                .map_or(format!("The server has no {key}"), |found| format!("{key} is {}", found.node.flags));
            all.push(ReadBack { key, reached: found.is_none(), seen, setback: None });
        }
        Ok(all)
    }
}
