//! Reads on in an accounting file from where the last look stopped.

use crate::cluster::{Context, JobAttempt, NewlyEnded, Problem, Read, shell, words};

/// The scheduler's `library` defines `accounting_files`, which prints the newest few, oldest first.
pub async fn ended_after(
    cx: Context<'_>,
    library: &str,
    mark: Option<&str>,
    parse: fn(&str) -> Option<JobAttempt>,
) -> Result<NewlyEnded, Problem> {
    let read = Read::on_head(shell::line("appended", mark.unwrap_or_default().split_whitespace()));
    let answer = cx.read(read.using(library).using(include_str!("appended.sh")).large()).await;
    answer.text()?;
    let (next, text) = whole_lines(&answer.reply.stdout).ok_or(Problem::unreadable("stat", "it names no file"))?;
    let mut attempts = Vec::from_iter(text.lines().filter_map(parse));
    if mark.is_none() {
        attempts.retain(|attempt| attempt.ended > Some(chrono::Utc::now() - chrono::TimeDelta::hours(1)));
    }
    Ok(NewlyEnded { attempts: Box::new(attempts.into_iter()), mark: next, unread: None })
}

/// The next mark, and the lines before it. The scheduler may be in the middle of writing the last.
fn whole_lines(answer: &[u8]) -> Option<(String, String)> {
    let (heading, bytes) = answer.split_at(memchr::memchr(b'\n', answer)? + 1);
    let heading = words::text(heading);
    let [inode, offset, how] = Vec::from_iter(heading.split_whitespace())[..] else { return None };
    let end = match memchr::memrchr(b'\n', bytes) {
        Some(last) => last + 1,
        None if how == "closed" => bytes.len(),
        None => 0,
    };
    let start = if how == "midway" { memchr::memchr(b'\n', bytes).unwrap_or(0).min(end) } else { 0 };
    Some((format!("{inode} {}", offset.parse::<usize>().ok()?.checked_add(end)?), words::text(&bytes[start..end])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_is_read_once_across_a_half_written_line_a_new_day_and_a_rotation() {
        let (folder, mut mark) = (tempfile::tempdir().unwrap(), String::new());
        for (change, wanted) in [
            ("true", ""),
            (r"printf 'a\nb' >1", "a\n"),
            (r"printf 'c\n' >>1; printf 'd\n' >2", "bc\n"),
            ("true", "d\n"),
            ("true", ""),
            (r"printf 'e\n' >new; mv new 2", "e\n"),
            (r": >2", ""),
            (r"printf 'f\n' >>2", "f\n"),
        ] {
            let script =
                format!("{}{change}; accounting_files() {{ ls; }}; appended {mark}", include_str!("appended.sh"));
            let output = std::process::Command::new("sh").args(["-c", &script]).current_dir(&folder).output().unwrap();
            let (next, text) = whole_lines(&output.stdout).unwrap();
            assert_eq!(text, wanted, "{change}");
            mark = next;
        }
    }
}
