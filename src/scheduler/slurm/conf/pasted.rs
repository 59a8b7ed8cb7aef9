//! A slurm.conf, or a piece of one, as people paste it.

use super::{Conf, PER_NODE, Statement, Word, as_host_list, statements};
use crate::cluster::{
    Finding, Host, Severity, kind,
    pasted::{Format, Line, Record, Sheet, pattern},
};

pub const FORMAT: Format = Format {
    kind: "slurm-conf",
    command: "slurm.conf",
    begins: |lines| {
        pattern!(
            r"(?i-u)^(NodeName *=|(ClusterName|SlurmctldHost|ControlMachine|NodeSet)=|PartitionName=[ -~\t]*\bNodes=)"
        )
        .is_match(lines[0].text())
    },
    fits: |text| pattern!(r"(?i-u)^(#|[a-z]+=|include )").is_match(text) && !text.starts_with("NodeName="),
    in_blocks: false,
    read,
};

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "node";
    let (mut text, mut starts) = (String::new(), Vec::new());
    for line in lines {
        starts.push(text.len());
        text.extend([line.raw.as_str(), "\n"]);
    }
    let line_at = |offset: usize| &lines[starts.partition_point(|&start| start <= offset) - 1];
    let is_bare = |word: &Word| word.value.is_empty() && !text.as_bytes()[word.span.clone()].contains(&b'=');
    let (mut conf, mut inherited) = (Conf { files: Vec::new(), statements: Vec::new() }, 0);
    for statement in statements(text.as_bytes(), 0) {
        let (first, line) = (&statement.words[0], line_at(statement.span.start));
        let stray = statement.words.iter().find(|word| is_bare(word) && !word.key.starts_with('"'));
        match (first.key.as_str(), stray) {
            ("include", _) => sheet.may_lack(line, "The included file is not read. It may define more nodes."),
            _ if is_bare(first) => sheet.skip([line], "It is not a setting of slurm.conf."),
            (
                "cpus" | "realmemory" | "sockets" | "corespersocket" | "threadspercore" | "state" | "feature" | "gres",
                _,
            ) => {
                sheet.skip([line], "It lacks its NodeName. Mail may have wrapped the line above.");
            }
            ("nodename", _) => match check(&statement, &mut inherited, sheet) {
                Ok(()) => {
                    sheet.skip(stray.map(|word| line_at(word.span.start)), "A word of this line is not Key=value.");
                    conf.statements.push(statement);
                }
                Err(why) => sheet.skip([line], &format!("Its nodes cannot be read: {why}.")),
            },
            _ => {}
        }
    }
    if let Some(last) = lines.last().filter(|last| last.text().ends_with('\\') && !last.text().contains('#')) {
        sheet.lacks(last, "This line is continued, but nothing follows.");
    }
    let mut nodes = match conf.nodes() {
        Ok(nodes) => Vec::from_iter(nodes),
        Err(why) => return sheet.skip(&lines[..1], &format!("No node is read from here on: {why}.")),
    };
    nodes.sort_by_key(|(_, definitions)| definitions[0].statement);
    for (name, definitions) in nodes {
        let line = |at: usize| line_at(conf.statements[definitions[at].statement].span.start);
        let setting = |key: &str| definitions[0].settings.get(key).map_or("", String::as_str);
        let record = Record::at(line(0))
            .with("name", &name)
            .printed("cores", setting("cpus"))
            .printed("memory_mb", setting("realmemory"))
            .printed("state", setting("state"))
            .with("features", Vec::from_iter(setting("features").split(',').filter(|item| !item.is_empty())))
            .printed("gres", setting("gres"));
        let twice = (definitions.len() > 1).then(|| {
            let places = format!("lines {} and {}", line(0).number, line(1).number);
            let finding = Finding::new(kind::DEFINED_TWICE, &places, format!("defined twice, on {places}")).on(&name);
            let next = "Slurm refuses such a file. Take the node out of one line, splitting its range if need be.";
            (Finding { severity: Severity::High, ..finding }, next.into())
        });
        sheet.add(record.attributes(&definitions[0].settings), twice);
    }
}

/// One bad line must not cost the others. `inherited` is the size of what `NodeName=DEFAULT` adds to each line.
fn check(statement: &Statement, inherited: &mut usize, sheet: &mut Sheet) -> Result<(), String> {
    let mut size = statement.span.len();
    for word in statement.words.iter().filter(|word| PER_NODE.contains(&word.key.as_str())) {
        let list = sheet.expand(&as_host_list(&word.key, &word.value), 0)?;
        if statement.words[0].value.eq_ignore_ascii_case("DEFAULT") {
            size += list.iter().map(String::len).sum::<usize>();
        }
    }
    let names = sheet.expand(&statement.words[0].value, size + *inherited)?;
    match &names[..] {
        [] => return Err("it names none".into()),
        [name] if name.eq_ignore_ascii_case("DEFAULT") => *inherited += size,
        _ => {}
    }
    names.iter().try_for_each(|name| name.parse::<Host>().map(drop))
}
