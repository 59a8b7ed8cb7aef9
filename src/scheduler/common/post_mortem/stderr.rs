//! The end of an ended job's stderr, and the line in it that says why.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{Context, Problem, UserPath, pasted::pattern, words},
    node::files::{self, Tail},
};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Stderr {
    pub file: Option<(String, Tail)>,
    /// Where it was looked for in vain.
    pub missing: Vec<String>,
    pub unread: Option<Problem>,
    pub sign: Option<Sign>,
    /// For operators only.
    pub line: Option<String>,
    pub bytes_and_limit: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Sign {
    #[strum(to_string = "it ran out of memory")]
    MemoryKill,
    #[strum(to_string = "a shared library is missing")]
    Library,
    #[strum(to_string = "a program was not found")]
    Program,
    #[strum(to_string = "a disk or a quota is full")]
    Full,
    #[strum(to_string = "a file system gave an error")]
    FileSystem,
    #[strum(to_string = "the GPU ran out of memory")]
    GpuMemory,
    #[strum(to_string = "a file is missing or may not be used")]
    File,
}

pub async fn read(cx: Context<'_>, files: &[UserPath]) -> Stderr {
    let mut stderr = Stderr::default();
    for file in files {
        match files::tail_with_text(cx, file).await {
            Ok((Tail::Absent, _)) => stderr.missing.push(file.path.clone()),
            Ok((tail, text)) => return Stderr { file: Some((file.path.clone(), tail)), ..judge(&text) },
            Err(problem) => stderr.unread = Some(problem),
        }
    }
    stderr.missing.dedup();
    stderr
}

fn judge(text: &str) -> Stderr {
    let signs = [
        (Sign::MemoryKill, pattern!(r"(slurmstepd\S*|\]) .*(exceeded memory limit|oom[-_]kill event)")),
        (Sign::Library, pattern!(r"error while loading shared libraries|cannot open shared object file")),
        (Sign::Program, pattern!(r": (command )?not found$")),
        (Sign::Full, pattern!(r"No space left on device|Disk quota exceeded")),
        (
            Sign::FileSystem,
            pattern!(r"Stale (NFS )?file handle|Input/output error|Transport endpoint is not connected"),
        ),
        (Sign::GpuMemory, pattern!(r"(?i)CUDA.{0,20}out of memory")),
        (Sign::File, pattern!(r"No such file or directory|Permission denied")),
    ];
    let last = || text.lines().rev().map(str::trim).filter(|line| !line.is_empty()).take(30);
    let found = signs.iter().find_map(|(sign, pattern)| Some((*sign, last().find(|line| pattern.is_match(line))?)));
    let figures = last().find_map(|line| pattern!(r"exceeded memory limit \(([0-9]+) > ([0-9]+)\)").captures(line));
    Stderr {
        sign: found.map(|(sign, _)| sign),
        line: found.map(|(_, line)| line).or(last().next()).map(|line| words::shorten(line, 400)),
        bytes_and_limit: figures.and_then(|found| found[1].parse().ok().zip(found[2].parse().ok())),
        ..Stderr::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_telling_line_is_found_before_the_last() {
        let stderr = judge("./a: error while loading shared libraries: libx.so.1: No such file or directory\nbye\n");
        assert_eq!((stderr.sign, stderr.line.unwrap().contains("libx.so.1")), (Some(Sign::Library), true));
        let stderr = judge("slurmstepd: error: Job 5 exceeded memory limit (157286400 > 52428800), being killed\n");
        assert_eq!((stderr.sign, stderr.bytes_and_limit), (Some(Sign::MemoryKill), Some((150 << 20, 50 << 20))));
        assert_eq!((judge("a\nb\n\n").sign, judge("a\nb\n\n").line), (None, Some("b".into())));
    }
}
