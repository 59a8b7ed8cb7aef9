use async_trait::async_trait;

use super::files::LIBRARY;
use crate::cluster::{Args, Block, Context, Outcome, Probe, Problem, Read, Row, Table, in_parallel};

const FULL_PERCENT: u64 = 98;

/// Finds file systems that are full or that hang. Each is asked apart from the others.
pub struct FileSystems;

#[async_trait]
impl Probe for FileSystems {
    fn name(&self) -> &'static str {
        "node.file_systems"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (all, mut outcome) = (args.nodes()?, Outcome::none(""));
        let nodes = super::sample(&all, &mut outcome);
        let answers =
            in_parallel(nodes.iter().map(|node| cx.read(Read::on_node(node, "file_systems").using(LIBRARY)))).await;
        let mut rows = Vec::new();
        for (node, answer) in nodes.iter().zip(answers) {
            match answer.text() {
                Ok(text) => rows.extend(parse(node, &text)),
                Err(problem) => outcome.doubt(problem),
            }
        }
        let bad = rows
            .iter()
            .filter(|row| row.marked)
            .map(|row| format!("{} on {} {}", row.cells[1], row.cells[0], row.cells[3]));
        let bad: Vec<_> = bad.collect();
        super::summarise(
            &all,
            &mut outcome,
            (!bad.is_empty()).then(|| format!("{}.", bad.join("; "))),
            "No file system is full or hangs.",
            "Not all file systems could be read.",
        );
        let table = Table::new("", &["Node", "Mount", "Type", "State"], rows);
        Ok(outcome.with("trouble", bad).show(Block::Table(table)))
    }
}

pub(super) fn parse(node: &str, text: &str) -> Vec<Row> {
    let lines: Vec<Vec<_>> = text.lines().map(|line| line.split(' ').collect()).collect();
    let row = |line: &Vec<&str>| {
        let ["mount", mount, kind] = line[..] else { return None };
        let answer = lines.iter().find(|line| line[0] != "mount" && line.get(1) == Some(&mount));
        let figures: Vec<u64> =
            answer.iter().flat_map(|line| &line[2..]).filter_map(|word| word.parse().ok()).collect();
        let used = |total: u64, free: u64| {
            (u128::from(total.saturating_sub(free)) * 100).checked_div(total.into()).unwrap_or(0) as u64
        };
        let (state, bad) = match (answer, &figures[..]) {
            (None, _) => ("hangs".into(), true),
            (_, &[blocks, free, ..]) if used(blocks, free) >= FULL_PERCENT => ("is full".into(), true),
            (_, &[.., inodes, free]) if used(inodes, free) >= FULL_PERCENT => ("has no inodes left".into(), true),
            (_, &[blocks, free, ..]) => (format!("{}% used", used(blocks, free)), false),
            _ => ("answers with an error".into(), true),
        };
        Some(Row::new([node.into(), mount.into(), kind.into(), state]).marked(bad))
    };
    lines.iter().filter_map(row).collect()
}

#[cfg(test)]
mod tests {
    use crate::cluster::damage;

    #[test]
    fn a_mount_without_an_answer_hangs() {
        let text = "mount / xfs\nmount /a nfs\nmount /b xfs\nmount /c xfs\nmount /d nfs\n\
                    figures / 100 60 0 0\nfigures /b 100 1 9 9\nfigures /c 100 50 9 0\nrefused /d\n";
        let states: Vec<_> = super::parse("n", text).into_iter().map(|row| row.cells[3].clone()).collect();
        assert_eq!(states, ["40% used", "hangs", "is full", "has no inodes left", "answers with an error"]);
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&["mount / xfs\nmount /d nfs\nfigures / 100 60 9 1\nrefused /d\n"], |text| {
            super::parse("n", text)
        });
    }
}
