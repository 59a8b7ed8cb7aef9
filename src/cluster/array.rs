//! Job arrays and HTCondor's clusters: the id of the whole, and ranges of tasks.

use super::{JobId, pasted::pattern};

/// A longer range is refused. The id of the whole array has no limit.
const MAX_TASKS: u64 = 10_000;

impl JobId {
    /// The array of `7_3`, `7.3`, `7.3@schedd` or `7-3.server`, and the task's number.
    pub fn task(&self) -> Option<(Self, u64)> {
        let found = pattern!(r"^([0-9]+)[_.-]([0-9]+)([@.].*)?$").captures(self.as_str())?;
        let array = format!("{}{}", &found[1], found.get(3).map_or("", |rest| rest.as_str()));
        Some((array.parse().ok()?, found[2].parse().ok()?))
    }

    /// Its own id and its array's.
    pub fn names(&self) -> impl Iterator<Item = Self> + use<> {
        [self.clone()].into_iter().chain(self.task().map(|(array, _)| array))
    }
}

/// Reads `1,5-9`, `1-99:2`, and Slurm's `1-99%4`.
pub fn tasks(list: &str) -> Result<Vec<u64>, String> {
    let mut all = Vec::new();
    for part in list.split('%').next().unwrap_or_default().split(',') {
        let unreadable = || format!("{:?} is not a range of tasks", super::words::shorten(part, 40));
        let found = pattern!(r"^([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?$").captures(part.trim());
        let found = found.ok_or_else(unreadable)?;
        let number = |group| found.get(group).and_then(|digits| digits.as_str().parse::<u64>().ok());
        let (first, step) = (number(1).unwrap_or_default(), number(3).unwrap_or(1));
        let last = Some(number(2).unwrap_or(first)).filter(|last| *last >= first).ok_or_else(unreadable)?;
        if all.len() as u64 + (last - first) / step >= MAX_TASKS {
            return Err(format!("A range may name {MAX_TASKS} tasks at most. Name the whole array by its number"));
        }
        all.extend((first..=last).step_by(step as usize));
    }
    Ok(all)
}

/// The first and the last of each unbroken run.
pub fn ranges(tasks: &[u64]) -> Vec<(u64, u64)> {
    let sorted = Vec::from_iter(std::collections::BTreeSet::from_iter(tasks.iter().copied()));
    sorted.chunk_by(|one, next| one + 1 == *next).map(|run| (run[0], run[run.len() - 1])).collect()
}

/// Such as `1-9,12-12`.
pub fn range_list(tasks: &[u64]) -> String {
    Vec::from_iter(ranges(tasks).into_iter().map(|(first, last)| format!("{first}-{last}"))).join(",")
}

/// Ids as people type them, with each scheduler's own way to write a range of tasks.
pub fn job_ids(typed: &str) -> Result<Vec<JobId>, String> {
    let mut ids = indexmap::IndexSet::new();
    for word in pattern!(r"(?:[^\s,\[]|\[[^\]]*\]?)+").find_iter(typed).map(|word| word.as_str()) {
        let in_brackets = pattern!(r"^([0-9]+)(_?)\[([^\]]*)\](\.\S+)?$").captures(word);
        let (number, joint, list, server) =
            match (&in_brackets, pattern!(r"^([0-9]+)\.([0-9]+-[0-9:]+)$").captures(word)) {
                (Some(found), _) => {
                    let part = |group| found.get(group).map_or("", |part| part.as_str());
                    (part(1).to_owned(), if part(2).is_empty() { "-" } else { "_" }, part(3).to_owned(), part(4))
                }
                (_, Some(found)) => (found[1].to_owned(), ".", found[2].to_owned(), ""),
                _ => (word.to_owned(), "", String::new(), ""),
            };
        if list.is_empty() {
            ids.insert(format!("{number}{server}").parse()?);
            continue;
        }
        for task in tasks(&list)? {
            ids.insert(format!("{number}{joint}{task}{server}").parse()?);
        }
        if ids.len() as u64 > 10 * MAX_TASKS {
            return Err(format!("That names more than {} jobs", 10 * MAX_TASKS));
        }
    }
    Ok(ids.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_schedulers_ranges_are_read() {
        let read = |typed| job_ids(typed).map(|ids| Vec::from_iter(ids.iter().map(JobId::as_str)).join(" "));
        assert_eq!(read(" 7_[1, 3-4%2],9 9").unwrap(), "7_1 7_3 7_4 9");
        assert_eq!(read("7.1-5:2 2.0@a.b 8[].head 8[2]").unwrap(), "7.1 7.3 7.5 2.0@a.b 8.head 8-2");
        for wrong in ["7_[5-1]", "7_[1-10001]", "7_[1", "7_[a]", "-u", "7*"] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_task_knows_its_array() {
        let array = |id: &str| id.parse::<JobId>().unwrap().task().map(|(array, task)| format!("{array} {task}"));
        assert_eq!(["7_3", "7.3@a", "7-3.head"].map(|id| array(id).unwrap()), ["7 3", "7@a 3", "7.head 3"]);
        assert_eq!(["7", "7.head", "7+1"].map(array), [None, None, None]);
        assert_eq!(range_list(&[3, 1, 2, 9]), "1-3,9-9");
    }
}
