use std::{
    fs::File,
    io::{self, IsTerminal, Read as _, Write},
    path::PathBuf,
};

use anyhow::{Context, anyhow};

use crate::{
    cluster::{Table, words},
    paste::{self, Paste},
};

#[derive(clap::Args)]
pub struct Read {
    /// Print every record and finding as JSON
    #[arg(long)]
    json: bool,
    /// A file with health rules of your own
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Saved output, up to 10 MiB [default: standard input]
    file: Option<PathBuf>,
}

impl Read {
    pub fn run(self) -> anyhow::Result<()> {
        let rules = self.rules.as_deref().map(crate::config::read_rules).transpose()?.unwrap_or_default();
        let file = self.file.filter(|path| path.as_os_str() != "-");
        let name = file.as_ref().map_or("standard input".into(), |path| path.display().to_string());
        if file.is_none() && io::stdin().is_terminal() {
            eprintln!("Paste the output, then press Ctrl-D.");
        }
        let (mut bytes, limit) = (Vec::new(), paste::MAX_BYTES as u64 + 1);
        match file {
            Some(path) => File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
            None => io::stdin().take(limit).read_to_end(&mut bytes),
        }
        .with_context(|| format!("cannot read {name}"))?;
        let paste = paste::read(&bytes, &rules).map_err(|why| anyhow!("{name}: {why}"))?;
        let text = if self.json { serde_json::to_string_pretty(&paste)? } else { summary(&paste) };
        match writeln!(io::stdout(), "{text}") {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// The findings come last, where a terminal leaves them in sight.
fn summary(paste: &Paste) -> String {
    let mut lines = Vec::new();
    for output in &paste.outputs {
        lines.push(format!("{}, from line {}: {}", output.command, output.first_line, output.count()));
        for table in output.tables() {
            lines.extend((table.title != output.count()).then(|| format!("\n{}", table.title)));
            lines.extend(aligned(&table));
        }
        lines.push(String::new());
    }
    let unread =
        paste.unread.iter().map(|line| format!("Line {} is not read. {}\n  {}", line.line, line.why, line.text));
    lines.extend(unread.chain(paste.gaps.iter().map(|gap| format!("Line {}: {}", gap.line, gap.why))));
    lines.extend((!paste.is_whole()).then(String::new));
    lines.extend(paste.findings.is_empty().then(|| paste.all_clear().into()));
    for trouble in &paste.findings {
        let action = trouble.action.map(|action| format!(", action: {action}")).unwrap_or_default();
        lines.push(format!("{} ({}, {} severity{action})", trouble.summary, trouble.kind, trouble.severity));
        lines.extend(trouble.lines.iter().map(|line| format!("  | {line}")));
        lines.push(textwrap::indent(&textwrap::fill(&trouble.next, 98), "  "));
    }
    // Pasted text must not steer the terminal.
    lines.join("\n").replace(|c: char| c.is_control() && c != '\n', " ")
}

fn aligned(table: &Table) -> Vec<String> {
    let rows = [&table.columns].into_iter().chain(table.rows.iter().map(|row| &row.cells));
    let rows: Vec<Vec<_>> = rows.map(|cells| cells.iter().map(|cell| words::shorten(cell, 60)).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths: Vec<_> = (0..table.columns.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}"));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
