//! slurm.conf, as far as it defines nodes. Every word keeps its place in the file.

pub mod changes;
mod edit;
pub mod pasted;
pub mod rescue;
mod reverts;

use std::{collections::BTreeMap, ops::Range, path::Path};

pub use edit::Edit;

use super::{ask, setting};
use crate::cluster::{Context, Problem, Read, hostlist, shell};

const LIBRARY: &str = include_str!("conf.sh");
const LOCK: &str = "slurm.conf";
const MAX_FILES: usize = 100;
const MAX_BYTES: usize = 16 << 20;

/// Settings that may list one value for each node of their line.
const PER_NODE: [&str; 4] = ["nodeaddr", "nodehostname", "bcastaddr", "port"];

/// How a memory override records the value that it replaced.
pub(super) fn memory_setting(megabytes: impl std::fmt::Display) -> String {
    format!("RealMemory={megabytes}")
}

pub struct File {
    pub path: String,
    pub bytes: Vec<u8>,
}

/// One logical line: continued lines joined, comments dropped.
#[derive(Clone, Debug)]
pub struct Statement {
    /// Index into `Conf::files`.
    pub file: usize,
    /// Its physical lines, whole.
    pub span: Range<usize>,
    pub words: Vec<Word>,
}

/// `Key=value`, or a bare word with an empty value.
#[derive(Clone, Debug)]
pub struct Word {
    /// In lower case.
    pub key: String,
    pub value: String,
    /// Where the value stands in the file, with its quotes.
    pub span: Range<usize>,
}

/// The main file, and all statements in the order in which Slurm meets them.
pub struct Conf {
    pub files: Vec<File>,
    pub statements: Vec<Statement>,
}

#[derive(Debug)]
pub struct Definition {
    /// Index into `Conf::statements`.
    pub statement: usize,
    /// With what `NodeName=DEFAULT` supplies.
    pub settings: BTreeMap<String, String>,
}

/// Where a definition stands does not matter to Slurm.
impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.settings == other.settings
    }
}

impl Conf {
    /// Reads the file that the controller names, and those that it includes.
    pub async fn fetch(cx: Context<'_>) -> Result<Self, Problem> {
        let config = ask(cx, Read::on_head("scontrol show config")).await?;
        let main = setting(&config, "SLURM_CONF").ok_or(Problem::unreadable("scontrol", "it names no slurm.conf"))?;
        Self::load(read(cx, main.into()).await?, |path| read(cx, path)).await
    }

    /// A copy of a slurm.conf often comes without the files that it includes. They count as empty.
    pub async fn from_disk(path: &Path) -> anyhow::Result<Self> {
        let read = |path: String| {
            let mut bytes = Vec::new();
            std::io::Read::read_to_end(
                &mut std::io::Read::take(std::fs::File::open(&path)?, MAX_BYTES as u64 + 1),
                &mut bytes,
            )?;
            anyhow::ensure!(bytes.len() <= MAX_BYTES, "it is larger than 16 MiB");
            Ok(File { path, bytes })
        };
        let include = |path: String| {
            let file = read(path.clone())
                .inspect_err(|why| eprintln!("nodetriage: the included {path} is not checked: {why}"));
            std::future::ready(Ok(file.unwrap_or(File { path, bytes: Vec::new() })))
        };
        Ok(Self::load(read(path.to_string_lossy().into())?, include).await?)
    }

    async fn load<F: Future<Output = Result<File, Problem>>>(
        main: File,
        read: impl Fn(String) -> F,
    ) -> Result<Self, Problem> {
        let mut conf = Self { files: Vec::new(), statements: Vec::new() };
        let mut pending = conf.add(main);
        while let Some(statement) = pending.pop() {
            match conf.included(&statement) {
                Some(_) if conf.files.len() >= MAX_FILES => {
                    let what = format!("slurm.conf includes more than {MAX_FILES} files.");
                    return Err(Problem::new(what, "Check whether a file includes itself."));
                }
                Some(path) => pending.extend(conf.add(read(path).await?)),
                None => conf.statements.push(statement),
            }
        }
        Ok(conf)
    }

    /// Returns the file's statements, last first.
    fn add(&mut self, file: File) -> Vec<Statement> {
        let statements = statements(&file.bytes, self.files.len());
        self.files.push(file);
        statements.into_iter().rev().collect()
    }

    /// Slurm looks for a relative path beside the main file.
    fn included(&self, statement: &Statement) -> Option<String> {
        let [_, path] = statement.words.first_chunk().filter(|[word, _]| word.key == "include")?;
        let cluster = self.statements.iter().flat_map(|earlier| &earlier.words).find(|word| word.key == "clustername");
        let cluster = &cluster.map(|word| word.value.to_lowercase()).unwrap_or_default();
        let path = String::from_utf8_lossy(&self.files[statement.file].bytes[path.span.clone()]).replace("%c", cluster);
        let folder = Path::new(&self.files[0].path).parent()?;
        Some(folder.join(path.trim_matches('"')).to_string_lossy().into_owned())
    }

    /// Each node's definitions. A sound file has one for each.
    pub fn nodes(&self) -> Result<BTreeMap<String, Vec<Definition>>, String> {
        let (mut nodes, mut defaults) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for (index, statement) in self.statements.iter().enumerate() {
            let Some((name, rest)) = statement.words.split_first().filter(|(first, _)| first.key == "nodename") else {
                continue;
            };
            let mut settings = defaults.clone();
            settings.extend(rest.iter().map(|word| (canonical(&word.key).to_owned(), word.value.clone())));
            if name.value.eq_ignore_ascii_case("DEFAULT") {
                defaults = settings;
                continue;
            }
            let lists =
                PER_NODE.iter().filter_map(|key| Some(per_node(key, settings.get(*key)?).map(|list| (*key, list))));
            let lists = lists.collect::<Result<Vec<_>, _>>()?;
            for (at, node) in hostlist::expand(&name.value)?.into_iter().enumerate() {
                let mut settings = settings.clone();
                settings.extend(
                    lists
                        .iter()
                        .filter_map(|(key, list)| Some(((*key).to_owned(), list.get(at).or(list.last())?.clone()))),
                );
                nodes.entry(node).or_default().push(Definition { statement: index, settings });
            }
            if nodes.len() > hostlist::MAX_HOSTS {
                return Err(format!("it defines more than {} nodes", hostlist::MAX_HOSTS));
            }
        }
        Ok(nodes)
    }
}

/// A range of ports may be written without its brackets.
fn as_host_list(key: &str, value: &str) -> String {
    if key == "port" && !value.starts_with('[') { format!("[{value}]") } else { value.into() }
}

fn per_node(key: &str, value: &str) -> Result<Vec<String>, String> {
    hostlist::expand(&as_host_list(key, value))
}

fn canonical(key: &str) -> &str {
    match key {
        "procs" => "cpus",
        "feature" => "features",
        other => other,
    }
}

async fn read(cx: Context<'_>, path: String) -> Result<File, Problem> {
    let answer = cx.read(Read { max_bytes: MAX_BYTES, ..Read::on_head(shell::line("cat --", [&path])) }).await;
    answer.text()?;
    Ok(File { path, bytes: answer.reply.stdout })
}

/// A line that was copied from a wiki or a mail may have no-break spaces. Each byte keeps its offset.
fn with_plain_spaces(bytes: &[u8]) -> Vec<u8> {
    static SPACE: std::sync::LazyLock<regex::bytes::Regex> =
        std::sync::LazyLock::new(|| regex::bytes::Regex::new(r"\p{Zs}").expect("the pattern is valid"));
    SPACE.replace_all(bytes, |space: &regex::bytes::Captures| vec![b' '; space[0].len()]).into_owned()
}

fn statements(bytes: &[u8], file: usize) -> Vec<Statement> {
    let bytes = with_plain_spaces(bytes);
    let (mut statements, mut logical, mut start, mut first) = (Vec::new(), Vec::new(), 0, None);
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        let comment = (0..line.len()).find(|&at| line[at] == b'#' && (at == 0 || line[at - 1] != b'\\'));
        let code = line[..comment.unwrap_or(line.len())].trim_ascii_end();
        let continued = code.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        let skip = if start == 0 && code.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        logical.extend((start..).zip(code[..code.len() - usize::from(continued)].iter().copied()).skip(skip));
        first.get_or_insert(start + skip);
        start += line.len();
        if !continued || start == bytes.len() {
            statements.push(Statement {
                file,
                span: first.take().unwrap_or_default()..start,
                words: words(&std::mem::take(&mut logical)),
            });
        }
    }
    statements.retain(|statement| !statement.words.is_empty());
    statements
}

/// `line` holds each byte with its offset in the file.
fn words(line: &[(usize, u8)]) -> Vec<Word> {
    static WORD: std::sync::LazyLock<regex::bytes::Regex> = std::sync::LazyLock::new(|| {
        regex::bytes::Regex::new(r#"(?-u)([[:alnum:]_.]+)\s*=\s*("[^"]*"|\S*)|\S+"#).expect("the pattern is valid")
    });
    let text: Vec<u8> = line.iter().map(|&(_, byte)| byte).collect();
    let word = |found: regex::bytes::Captures| {
        let whole = found.get_match();
        let (key, value) = (found.get(1).unwrap_or(whole), found.get(2));
        let place = value.filter(|value| !value.is_empty()).unwrap_or(whole);
        Word {
            key: String::from_utf8_lossy(key.as_bytes()).to_lowercase(),
            value: value
                .map_or(String::new(), |value| String::from_utf8_lossy(value.as_bytes()).trim_matches('"').into()),
            span: line[place.start()].0..line[place.end() - 1].0 + 1,
        }
    };
    WORD.captures_iter(&text).map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_comments_and_continued_lines_are_followed() {
        let text = "\u{feff}nodename=default Procs=4 # RealMemory=1\r\n#NodeName=gone\r\n\
                    NodeName=n[1-2] \\\r\n  REALMEMORY = 900 Feature=\"a,b\"\r\nNodeName=n3 CPUs=8";
        let conf = Conf { files: Vec::new(), statements: statements(text.as_bytes(), 0) };
        let nodes = conf.nodes().unwrap();
        assert_eq!(hostlist::fold(nodes.keys()), "n[1-3]");
        assert_eq!(
            format!("{:?}", nodes["n2"][0].settings),
            r#"{"cpus": "4", "features": "a,b", "realmemory": "900"}"#
        );
        assert_eq!(format!("{:?}", nodes["n3"][0].settings), r#"{"cpus": "8"}"#);
        assert_eq!(&text[conf.statements[1].words[1].span.clone()], "900");
    }
}
