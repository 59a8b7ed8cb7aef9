//! Which nodes the server has: listing them by property, adding one and deleting one.

use std::collections::BTreeSet;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ask, nodes, plain_note, queue, server::qmgr};
use crate::{
    cluster::{
        Block, Commands, Context, Effect, Host, Need, Node, Notes, Plan, Problem, Read, ReadBack, Row, Shown, Table,
        Target, TypedChange, TypedProbe, View,
        arguments::{Nodes, OnNodes, Text, Words},
        hostlist, shell, words,
    },
    register::DRAIN,
    scheduler::common::tasks::plain_name,
};

pub struct ByProperty;

#[derive(Deserialize, JsonSchema)]
pub struct Wanted {
    /// A node must have them all. Without any, all nodes are listed.
    properties: Words,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Matches {
    wanted: Vec<String>,
    /// The properties that any node has.
    known: Vec<String>,
    nodes: Vec<Node>,
}

#[async_trait]
impl TypedProbe for ByProperty {
    type Input = Wanted;
    type Output = Matches;
    type Results = ();

    fn name(&self) -> &'static str {
        "torque.nodes_by_property"
    }

    async fn read(&self, cx: Context<'_>, input: Wanted, _: &mut Notes) -> Result<Matches, Problem> {
        let (wanted, mut nodes) =
            (input.properties.0, Vec::from_iter(nodes::all(cx).await?.into_iter().map(|entry| entry.node)));
        let known = Vec::from_iter(BTreeSet::from_iter(nodes.iter().flat_map(|node| node.groups.clone())));
        nodes.retain(|node| wanted.iter().all(|name| node.groups.iter().any(|own| own.eq_ignore_ascii_case(name))));
        Ok(Matches { wanted, known, nodes })
    }

    fn found(&self, facts: &Matches) -> bool {
        !facts.nodes.is_empty()
    }

    fn results(&self, _: &Matches, _: View<'_>) {}

    fn render(&self, Matches { wanted, known, nodes }: &Matches, _: View<'_>) -> Shown {
        if nodes.is_empty() {
            let (wanted, known) = (wanted.join(" and "), known.join(", "));
            return Shown::new(format!("No node has {wanted}. The properties in use: {known}."));
        }
        let rows = nodes.iter().map(|node| {
            let (used, note) =
                (format!("{} of {}", node.cores_used, node.cores), words::shorten(node.reason_text(), 200));
            let memory = node.memory_mb.map_or("–".into(), words::megabytes);
            Row::new([node.name.clone(), node.flags.clone(), node.groups.join(", "), used, memory, note])
        });
        let table = Table::new("", &["Node", "State", "Properties", "Cores in use", "Memory", "Note"], rows);
        let names = words::shorten(&hostlist::fold(nodes.iter().map(|node| &node.name)), 300);
        Shown::new(format!("{}: {names}.", words::count(nodes.len(), "node"))).show(Block::Table(table))
    }
}

pub struct Add;

#[derive(Deserialize, JsonSchema)]
pub struct NewNode {
    name: Text,
    /// From 1 to 4096.
    cores: u32,
    properties: Words,
}

impl NewNode {
    fn checked(self) -> Result<(String, u32, Vec<String>), Problem> {
        let refuse = |what: String| Problem::new(what, "Start again, with another value.");
        let name = self.name.parse::<Host>().map_err(|why| refuse(format!("{why}.")))?.as_str().to_lowercase();
        self.properties.iter().try_for_each(|property| plain_name("property", property).map(drop))?;
        match self.cores {
            1..=4096 => Ok((name, self.cores, self.properties.0)),
            cores => Err(refuse(format!("A node has from 1 to 4096 cores, not {cores}."))),
        }
    }
}

#[async_trait]
impl TypedChange for Add {
    type Input = NewNode;

    fn name(&self) -> &'static str {
        "torque.add_node"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: NewNode) -> Result<Plan, Problem> {
        let (name, cores, properties) = input.checked()?;
        if nodes::find(cx, &name).await?.is_some() {
            return Err(Problem::new(format!("The server already has {name}."), "Check the name."));
        }
        let address = cx.read(Read::on_head(shell::line("getent hosts", [&name]) + " || [ $? = 2 ]")).await;
        if address.text()?.trim().is_empty() {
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

    async fn read_back(&self, cx: Context<'_>, input: NewNode, _: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let (name, cores, properties) = input.checked()?;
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
        Ok(vec![ReadBack::new(name, reached, seen)])
    }
}

/// The directives that would create the nodes again.
pub struct Definition;

fn subject(node: &str) -> String {
    format!("the definition of {node}")
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Defined {
    node: String,
    directives: Vec<String>,
}

#[async_trait]
impl TypedProbe for Definition {
    type Input = OnNodes;
    type Output = Vec<Defined>;
    type Results = ();

    fn name(&self) -> &'static str {
        "torque.node_definition"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Vec<Defined>, Problem> {
        let mut all = Vec::new();
        for node in input.nodes.0 {
            let text = ask(cx, Read::on_head(qmgr(&[format!("print node {node}")]))).await?;
            if !text.contains("create node ") {
                return Err(Problem::unreadable("qmgr", format!("it does not define {node}")));
            }
            notes.cover(subject(&node));
            let directives = text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect();
            all.push(Defined { node, directives });
        }
        Ok(all)
    }

    fn results(&self, _: &Vec<Defined>, _: View<'_>) {}

    fn render(&self, all: &Vec<Defined>, _: View<'_>) -> Shown {
        let tables = all.iter().map(|one| {
            Block::Table(Table::new("", &["Directive"], one.directives.iter().map(|line| Row::new([line.clone()]))))
        });
        let names = hostlist::fold(all.iter().map(|one| &one.node));
        Shown::new(format!("Stored the definition of {names}.")).show_all(tables)
    }
}

/// On a node with jobs, `delete node` kills them or leaves their processes behind.
pub struct Delete;

#[derive(Deserialize, JsonSchema)]
pub struct Deletion {
    /// They must be offline and empty.
    nodes: Nodes,
    reason: Text,
}

#[async_trait]
impl TypedChange for Delete {
    type Input = Deletion;

    fn name(&self) -> &'static str {
        "torque.delete_node"
    }

    fn effect(&self) -> Effect {
        Effect::Destroy
    }

    async fn plan(&self, cx: Context<'_>, input: Deletion) -> Result<Plan, Problem> {
        let mut plan = Plan { reason: Some(words::shorten(&input.reason, 300)), ..Plan::default() };
        let names = input.nodes;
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

    async fn read_back(&self, cx: Context<'_>, _: Deletion, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let mut all = Vec::new();
        for key in plan.nodes() {
            let found = nodes::find(cx, &key).await?;
            let seen = found
                .as_ref()
                .map_or(format!("The server has no {key}"), |found| format!("{key} is {}", found.node.flags));
            all.push(ReadBack::new(key, found.is_none(), seen));
        }
        Ok(all)
    }
}
