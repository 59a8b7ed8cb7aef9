//! A post-mortem in words. No sentence quotes the job's output: only operators see that.

use chrono::TimeDelta;

use super::{Facts, MAX_JOBS, PostMortem, stderr::Sign};
use crate::cluster::{Block, Diagnosis, Ending, JobAttempt, Log, Row, Shown, Table, View, hostlist, words};

const MAX_ROWS: usize = 50;

impl Facts {
    pub(super) fn render(&self, view: View<'_>) -> Shown {
        let summary = Vec::from_iter(self.jobs.iter().map(|one| one.summary(view))).join(" ");
        let cause = self.jobs.iter().find(|one| one.attempt().is_some()).map(|one| one.summary(view));
        let left_out = format!("Only the first {MAX_JOBS} jobs were looked at, and {} were not.", self.left_out);
        Shown::new(summary)
            .show_all((self.left_out > 0).then_some(Block::Warning(left_out)))
            .show_all(self.jobs.iter().flat_map(|one| one.blocks(view, !self.as_examples)))
            .diagnose(cause.filter(|_| !self.as_examples).map(Diagnosis::plain))
    }
}

impl PostMortem {
    fn summary(&self, view: View<'_>) -> String {
        let id = &self.id;
        let Some(attempt) = self.attempt() else {
            return match &self.queued[..] {
                [] if !self.is_whole => format!("Could not tell how job {id} has ended."),
                [] => format!("{} has no record of job {id}.", view.scheduler.title()),
                [job] => format!("Job {id} has not ended: it is {}.", job.state_in_words()),
                tasks => format!("Job {id} has not ended: {} of its tasks are in the queue.", tasks.len()),
            };
        };
        let sign =
            self.stderr.sign.filter(|sign| *sign != Sign::MemoryKill && attempt.ending.has_failed() == Some(true));
        let how = attempt.clause() + &sign.map(|sign| format!(", and its stderr says that {sign}")).unwrap_or_default();
        let last = self.last_attempts();
        let what = match (&self.queued[..], last.len()) {
            ([], 1) => format!("Job {} {how}.{}", attempt.job, self.earlier(attempt)),
            ([job], 0) => {
                let which = if self.attempts.len() == 1 { "first" } else { "last" };
                format!("Job {id} is {} again. Its {which} attempt {how}.", job.state_in_words())
            }
            (queued, _) => {
                let completed = last.iter().filter(|(_, one)| one.ending == Ending::Completed).count();
                let mut parts = vec![format!("{completed} completed")];
                parts.extend((!queued.is_empty()).then(|| format!("{} in the queue", queued.len())));
                let others = (last.len() - completed).saturating_sub(1);
                parts.extend((others > 0).then(|| format!("{others} more did not complete")));
                parts.extend((attempt.ending != Ending::Completed).then(|| format!("{} {how}", attempt.job)));
                format!("Job {id} has {}: {}.", words::count(last.len() + queued.len(), "task"), parts.join(", "))
            }
        };
        what + &self.whose(attempt)
    }

    fn earlier(&self, last: &JobAttempt) -> String {
        let first = self.attempts.first().filter(|first| !std::ptr::eq(*first, last));
        first.map(|first| format!(" Its first attempt {}.", first.clause())).unwrap_or_default()
    }

    fn whose(&self, attempt: &JobAttempt) -> String {
        let fault = self.faults.iter().find(|(_, verdict)| verdict.action().is_unfit());
        let fault = fault.map(|(node, verdict)| format!("on {node} at that time: {}", verdict.sentence()));
        let incident = self.incidents.first().map(|(id, _)| format!("it was in incident {id} at that time"));
        let has_failed = matches!(attempt.ending, Ending::Exited(_) | Ending::Signal(_));
        match (attempt.blame(), fault.or(incident)) {
            (_, Some(trouble)) if has_failed => format!(" The cause may lie with the node; {trouble}."),
            _ if has_failed && self.stderr.sign == Some(Sign::FileSystem) => " The cause may lie with the node.".into(),
            (Some("the node"), _) if !attempt.nodes.is_empty() => {
                format!(" The cause lies with the node ({}).", words::shorten(&hostlist::fold(&attempt.nodes), 80))
            }
            (Some(whose), _) => format!(" The cause lies with {whose}."),
            (None, _) => String::new(),
        }
    }

    pub(super) fn answer(&self, view: View<'_>) -> String {
        let advice = self.attempt().map_or("", JobAttempt::advice);
        let file = self.stderr.file.as_ref().map(|(path, _)| format!(" Its stderr is {}.", words::shorten(path, 200)));
        format!("{} {advice}{}", self.summary(view), file.unwrap_or_default()).trim().into()
    }

    fn blocks(&self, view: View<'_>, with_answer: bool) -> Vec<Block> {
        let (id, mut blocks) = (&self.id, Vec::new());
        if let Some(line) = &self.stderr.line {
            let table = Table::new("", &["What its stderr says"], [Row::new([line.clone()]).marked(true)]);
            blocks.push(Block::Table(Table { private: true, ..table }));
        }
        let mut attempts = Vec::from_iter(&self.attempts);
        if attempts.len() > MAX_ROWS {
            attempts.sort_by_key(|one| one.ending == Ending::Completed);
        }
        let title = match attempts.len() {
            ..=MAX_ROWS => format!("Each attempt of job {id}"),
            all => format!("{MAX_ROWS} of the {all} attempts of job {id}"),
        };
        let columns = ["Job", "Nodes", "Ended", "How", "Time, and its limit", "Memory, and what it asked for"];
        blocks.push(Block::Table(Table::new(
            title,
            &columns,
            attempts.into_iter().take(MAX_ROWS).map(|one| row(one, view)),
        )));
        let faults = self.faults.iter().map(|(node, verdict)| (node.clone(), verdict.sentence() + "."));
        let incidents = self.incidents.iter().map(|(id, title)| (format!("Incident {id}"), title.clone()));
        let trouble = Vec::from_iter(faults.chain(incidents));
        blocks.extend(
            (!trouble.is_empty()).then(|| Block::Facts { title: "Its nodes at that time".into(), facts: trouble }),
        );
        blocks.extend(
            self.unread.iter().map(|problem| Block::Warning(format!("A node's health was not read. {}", problem.what))),
        );
        blocks.extend(match (&self.stderr.file, &self.stderr.unread, &self.stderr.missing[..]) {
            (Some((path, tail)), ..) => Some(tail.block("Its stderr", path)),
            (_, Some(problem), _) => Some(Block::Warning(format!("Its stderr was not read. {}", problem.what))),
            (.., [path, ..]) => {
                Some(Block::Warning(format!("Its stderr was not found at {}.", words::shorten(path, 200))))
            }
            _ => None,
        });
        blocks.extend(self.logs.iter().map(Log::block));
        let answer = self
            .attempt()
            .filter(|_| with_answer)
            .map(|attempt| vec![(format!("To {}", attempt.owner), self.answer(view))]);
        blocks.extend(answer.map(|facts| Block::Facts { title: "An answer for its owner".into(), facts }));
        blocks
    }
}

fn row(one: &JobAttempt, view: View<'_>) -> Row {
    let of = |used: Option<String>, limit: Option<String>| match (used, limit) {
        (used, Some(limit)) => format!("{} of {limit}", used.as_deref().unwrap_or("?")),
        (used, None) => used.unwrap_or("–".into()),
    };
    let cells = [
        one.job.to_string(),
        words::shorten(&hostlist::fold(&one.nodes), 80),
        view.settings.time(one.ended),
        words::shorten(&one.state, 100),
        of(one.ran_for().map(words::span), one.limit_seconds.map(|limit| words::span(TimeDelta::seconds(limit)))),
        of(one.memory_used_mb.map(words::megabytes), one.memory_asked_mb.map(words::megabytes)),
    ];
    Row::new(cells).marked(one.ending != Ending::Completed)
}
