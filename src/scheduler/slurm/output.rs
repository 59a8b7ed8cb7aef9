//! A batch job's output files. Slurm keeps only their patterns, and fills those once, at the start. So the files that
//! the batch script has open come first.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    queue::{self, RECORD_FIELDS, is_set},
    steps::number_of,
};
use crate::cluster::{Context, Job, JobAttempt, JobFiles, JobState, Problem, Reach, Read, UserPath, in_parallel};

pub async fn files(cx: Context<'_>, jobs: &[Job]) -> Vec<Result<JobFiles, Problem>> {
    let ids = Vec::from_iter(jobs.iter().map(|job| job.id.clone()));
    let rows = match queue::rows(cx, queue::by_ids(&ids), RECORD_FIELDS).await {
        Ok(rows) => rows,
        Err(problem) => return vec![Err(problem); jobs.len()],
    };
    let hosts = BTreeSet::from_iter(rows.iter().filter(|row| row[3] != "0" && is_set(&row[4])).map(|row| &row[4]));
    let reads = hosts.into_iter().map(|host| async move {
        let read = Read::on_node(host, "batch_streams").using(include_str!("output.sh"));
        // The patterns alone serve most jobs.
        (host, cx.read(read).await.text().unwrap_or_default())
    });
    let streams = BTreeMap::from_iter(in_parallel(reads).await);
    let files = |job: &Job| {
        let row = rows.iter().find(|row| row[0] == job.id.as_str());
        let row = row.ok_or_else(|| Problem::unreadable("squeue", format!("it lacks job {}", job.id)))?;
        Ok(files_of(job, row, streams.get(&row[4]).map_or("", String::as_str)))
    };
    jobs.iter().map(files).collect()
}

fn files_of(job: &Job, row: &[String; 12], streams: &str) -> JobFiles {
    let [_, array, task, batch, host, folder, stdout, stderr, ..] = row;
    let mut files = JobFiles::default();
    if batch == "0" {
        return files;
    }
    let (names, prefix) = (PathNames { job, array, task, host }, format!("{folder}/"));
    let usual = if is_set(task) { "slurm-%A_%a.out" } else { "slurm-%j.out" };
    // Up to 23.11, squeue makes this up for a job that names no file, even for an array's task.
    let made_up = format!("{prefix}slurm-{}.out", number_of(job));
    let stdout = if is_set(stdout) && *stdout != made_up { stdout } else { usual };
    let stderr = if is_set(stderr) && *stderr != made_up { stderr } else { stdout };
    for (label, descriptor, pattern) in [("stdout", 1, stdout), ("stderr", 2, stderr)] {
        // A % in the working folder is no code.
        let path = names.fill(pattern.strip_prefix(&prefix).unwrap_or(pattern));
        let named =
            UserPath::on_node(host, &job.owner, if path.starts_with('/') { path } else { prefix.clone() + &path });
        let found = match open_file(streams, job, descriptor) {
            None => vec![named],
            Some((pid, path)) => {
                let open = UserPath { path: path.into(), reach: Reach::OpenIn { pid, descriptor }, ..named.clone() };
                let is_same = named.path.rsplit('/').next() == path.rsplit('/').next();
                // The job was renamed, or its script has sent its output elsewhere.
                [open].into_iter().chain((!is_same).then_some(UserPath { reach: Reach::IfThere, ..named })).collect()
            }
        };
        for file in found {
            let name = |file: &UserPath| file.path.rsplit('/').next().map(str::to_owned);
            let is_known = |(_, known): &(_, UserPath)| {
                known.path == file.path || (stderr == stdout && name(known) == name(&file))
            };
            if !files.outputs.iter().any(is_known) {
                files.outputs.push((label, file));
            }
        }
    }
    files
}

/// Of a job that has ended, from its number, name, folder, stdout and stderr.
pub fn stderr_of(attempt: &JobAttempt, [number, name, folder, stdout, stderr]: [&str; 5]) -> Option<String> {
    let job = Job::bare(attempt.job.clone(), &attempt.owner, JobState::Ended, "");
    let job = Job { local_id: Some(number.into()), name: name.into(), ..job };
    let (array, task) = attempt.job.as_str().split_once('_').unwrap_or((number, "N/A"));
    let host = attempt.nodes.first().filter(|_| folder.starts_with('/'))?;
    let row = ["", array, task, "1", host, folder, stdout, stderr, "", "", "", ""].map(String::from);
    Some(files_of(&job, &row, "").outputs.pop()?.1.path)
}

/// The batch script's pid, and the path.
fn open_file<'a>(streams: &'a str, job: &Job, descriptor: u8) -> Option<(u32, &'a str)> {
    let start = format!("{} {descriptor} ", number_of(job));
    let (pid, path) = streams.lines().find_map(|line| line.strip_prefix(&start))?.split_once(' ')?;
    let is_file = path.starts_with('/') && !path.starts_with("/dev/") && !path.ends_with(" (deleted)");
    Some((pid.parse().ok()?, path)).filter(|_| is_file)
}

/// What the `%` codes of sbatch's file name patterns stand for.
struct PathNames<'a> {
    job: &'a Job,
    array: &'a str,
    task: &'a str,
    host: &'a str,
}

impl PathNames<'_> {
    fn fill(&self, pattern: &str) -> String {
        static CODE: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new("%([0-9]*)(.)").expect("the pattern is valid"));
        if pattern.contains('\\') {
            return pattern.replace('\\', "");
        }
        let number = number_of(self.job);
        let replace = |code: &regex::Captures| {
            let padded = |value: &str| format!("{value:0>width$}", width = code[1].parse().unwrap_or(0).min(10));
            match &code[2] {
                "%" => "%".into(),
                "A" => padded(self.array),
                "a" => padded(if self.task == "N/A" { "4294967294" } else { self.task }),
                "b" => padded(&(self.task.parse().unwrap_or(u32::MAX - 1) % 10).to_string()),
                "j" | "J" => padded(number),
                "n" | "t" => padded("0"),
                "N" => self.host.into(),
                "s" => "batch".into(),
                "u" => self.job.owner.clone(),
                "x" => self.job.name.clone(),
                _ => code[0].to_owned(),
            }
        };
        CODE.replace_all(pattern, replace).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::{super::queue::tests::the_job, *};
    use crate::cluster::damage;

    /// Of task 1 of array 3, whose own number is 4.
    fn paths(folder: &str, stdout: &str, stderr: &str, streams: &str) -> Vec<String> {
        let row = ["3_1", "3", "1", "1", "node01", folder, stdout, stderr, "", "", "", ""].map(String::from);
        files_of(&the_job(), &row, streams).outputs.into_iter().map(|(_, file)| file.path).collect()
    }

    #[test]
    fn output_patterns_are_filled_as_sbatch_fills_them() {
        assert_eq!(paths("/w", "%u/%A_%3a-%b-%N-%4j-%%-%q", "", ""), ["/w/cms001/3_001-1-node01-0004-%-%q"]);
        assert_eq!(paths("/50%j", "/50%j/slurm-%A_%a.out", "e", ""), ["/50%j/slurm-3_1.out", "/50%j/e"]);
    }

    #[test]
    fn the_file_that_old_releases_make_up_for_an_arrays_task_is_not_believed() {
        assert_eq!(paths("/w", "/w/slurm-4.out", "/w/slurm-4.out", ""), ["/w/slurm-3_1.out"]);
    }

    #[test]
    fn the_open_file_comes_first_and_none_is_listed_twice() {
        assert_eq!(paths("/w", "out", "", "4 1 77 /gpfs/w/out\n4 2 77 /gpfs/w/out"), ["/gpfs/w/out"]);
        assert_eq!(paths("/w", "out", "", "4 1 77 /gpfs/w/out\n4 2 77 pipe:[9]"), ["/gpfs/w/out"]);
        assert_eq!(paths("/w", "out", "", "4 1 77 /w/old\n4 2 77 /w/old"), ["/w/old", "/w/out"]);
        assert_eq!(paths("/w", "o/log", "e/log", "4 1 77 /w/o/log\n4 2 77 /w/e/log"), ["/w/o/log", "/w/e/log"]);
        assert_eq!(paths("/w", "out", "", "44 1 77 /w/theirs\n4 1 77 /dev/null"), ["/w/out"]);
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&["4 1 77 /w/%4j-%A_%a.%N%%"], |text| paths("/w", text, text, text));
    }
}
