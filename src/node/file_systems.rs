use std::fmt;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::files::LIBRARY;
use crate::cluster::{
    Block, Context, Notes, Problem, Read, Row, Shown, Table, TypedProbe, View, arguments::OnNodes, in_parallel,
};

const FULL_PERCENT: u64 = 98;

/// Finds file systems that are full or that hang. Each is asked apart from the others.
pub struct FileSystems;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Mount {
    node: String,
    pub path: String,
    kind: String,
    pub state: State,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    UsedPercent(u64),
    Hangs,
    Full,
    NoInodes,
    Error,
}

impl Mount {
    pub fn is_sick(&self) -> bool {
        !matches!(self.state, State::UsedPercent(_))
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UsedPercent(share) => write!(f, "{share}% used"),
            Self::Hangs => f.write_str("hangs"),
            Self::Full => f.write_str("is full"),
            Self::NoInodes => f.write_str("has no inodes left"),
            Self::Error => f.write_str("answers with an error"),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// A phrase for each file system that is full, hangs or answers with an error.
    trouble: Vec<String>,
}

#[async_trait]
impl TypedProbe for FileSystems {
    type Input = OnNodes;
    type Output = Vec<Mount>;
    type Results = Results;

    fn name(&self) -> &'static str {
        "node.file_systems"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, notes: &mut Notes) -> Result<Vec<Mount>, Problem> {
        let (nodes, mut mounts) = (notes.sample(&input.nodes), Vec::new());
        let answers =
            in_parallel(nodes.iter().map(|node| cx.read(Read::on_node(node, "file_systems").using(LIBRARY)))).await;
        for (node, answer) in nodes.iter().zip(answers) {
            match answer.text() {
                Ok(text) => mounts.extend(parse(node, &text)),
                Err(problem) => notes.doubt(problem),
            }
        }
        Ok(mounts)
    }

    fn found(&self, mounts: &Vec<Mount>) -> bool {
        mounts.iter().any(Mount::is_sick)
    }

    fn results(&self, mounts: &Vec<Mount>, _: View<'_>) -> Results {
        Results { trouble: trouble(mounts) }
    }

    fn render(&self, mounts: &Vec<Mount>, view: View<'_>) -> Shown {
        let row = |mount: &Mount| {
            Row::new([mount.node.clone(), mount.path.clone(), mount.kind.clone(), mount.state.to_string()])
                .marked(mount.is_sick())
        };
        let found = self.found(mounts).then(|| format!("{}.", trouble(mounts).join("; ")));
        view.summarise(found, "No file system is full or hangs.", "Not all file systems could be read.")
            .show(Block::Table(Table::new("", &["Node", "Mount", "Type", "State"], mounts.iter().map(row))))
    }
}

/// None if the node cannot be asked.
pub async fn hanging(cx: Context<'_>, node: &str) -> Vec<String> {
    let text = cx.read(Read::on_node(node, "file_systems").using(LIBRARY)).await.text().unwrap_or_default();
    parse(node, &text).into_iter().filter(|mount| matches!(mount.state, State::Hangs)).map(|mount| mount.path).collect()
}

fn trouble(mounts: &[Mount]) -> Vec<String> {
    let sick = mounts.iter().filter(|mount| mount.is_sick());
    sick.map(|mount| format!("{} on {} {}", mount.path, mount.node, mount.state)).collect()
}

pub(super) fn parse(node: &str, text: &str) -> Vec<Mount> {
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split(' ').collect()).collect();
    let one = |line: &Vec<&str>| {
        let ["mount", mount, kind] = line[..] else { return None };
        let answer = lines.iter().find(|line| line[0] != "mount" && line.get(1) == Some(&mount));
        let figures: Vec<u64> =
            answer.iter().flat_map(|line| &line[2..]).filter_map(|word| word.parse().ok()).collect();
        let used = |total: u64, free: u64| {
            (u128::from(total.saturating_sub(free)) * 100).checked_div(total.into()).unwrap_or(0) as u64
        };
        let state = match (answer, &figures[..]) {
            (None, _) => State::Hangs,
            (_, &[blocks, free, ..]) if used(blocks, free) >= FULL_PERCENT => State::Full,
            (_, &[.., inodes, free]) if used(inodes, free) >= FULL_PERCENT => State::NoInodes,
            (_, &[blocks, free, ..]) => State::UsedPercent(used(blocks, free)),
            _ => State::Error,
        };
        Some(Mount { node: node.into(), path: mount.into(), kind: kind.into(), state })
    };
    lines.iter().filter_map(one).collect()
}

#[cfg(test)]
mod tests {
    use crate::cluster::damage;

    #[test]
    fn a_mount_without_an_answer_hangs() {
        let text = "mount / xfs\nmount /a nfs\nmount /b xfs\nmount /c xfs\nmount /d nfs\n\
                    figures / 100 60 0 0\nfigures /b 100 1 9 9\nfigures /c 100 50 9 0\nrefused /d\n";
        let states: Vec<_> = super::parse("n", text).into_iter().map(|mount| mount.state.to_string()).collect();
        assert_eq!(states, ["40% used", "hangs", "is full", "has no inodes left", "answers with an error"]);
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&["mount / xfs\nmount /d nfs\nfigures / 100 60 9 1\nrefused /d\n"], |text| {
            super::parse("n", text)
        });
    }
}
