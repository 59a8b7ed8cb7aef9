//! `qstat -j`, whole or as `grep` leaves it.

use super::super::waits::{AFTER_AN_ERROR, Wait};
use crate::cluster::{
    Finding, Severity, kind,
    pasted::{Format, Line, Record, Sheet, pattern},
};

pub const FORMAT: Format = Format {
    kind: "qstat-j-sge",
    command: "qstat -j (Grid Engine)",
    begins: |lines| {
        pattern!(r#"^(job_number: |scheduling info: |error reason +[0-9]*: |queue instance "\S+" )"#)
            .is_match(lines[0].text())
    },
    fits: |text| pattern!("^={20,}$").is_match(text),
    in_blocks: false,
    read,
};

fn number(line: &Line) -> Option<String> {
    let typed = line.command.as_ref().and_then(|command| pattern!(r"-j +([0-9]+)").captures(command));
    Some(pattern!(r"^job_number: +([0-9]+)").captures(line.text()).or(typed)?[1].into())
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "job";
    let lines = Vec::from_iter(lines.iter().filter(|line| !(FORMAT.fits)(line.text())));
    for block in lines.chunk_by(|_, next| number(next).is_none()) {
        let (id, wait) = (number(block[0]), Wait::parse(block.iter().map(|line| line.text())));
        let about = |kind, symptom: String| match &id {
            Some(id) => Finding::new(kind, &symptom, &symptom).of_job(id),
            None => Finding::new(kind, &symptom, format!("The job {symptom}")),
        };
        let errors = wait
            .errors
            .iter()
            .map(|error| (about(kind::HELD_JOBS, format!("is in error: {error}")), AFTER_AN_ERROR.into()));
        // The scheduler's account is printed for a running job too.
        let waits = wait.errors.is_empty() && !block.iter().any(|line| line.text().starts_with("usage "));
        let hindered = wait.hindrances().filter(|_| waits).map(|why| {
            let finding = Finding {
                severity: Severity::Low,
                ..about(kind::JOB, "waits, because no queue can take it now".into())
            };
            (
                Finding { signature: why.clone(), ..finding },
                format!("{why}. `qstat -f -explain aAcE` says more of each queue."),
            )
        });
        let fields = block
            .iter()
            .filter_map(|line| line.text().split_once(':'))
            .filter(|(name, _)| name.len() < 30 && !name.contains('"'));
        sheet.add(
            Record::at(block[0]).printed("id", id.as_deref().unwrap_or_default()).attributes(fields),
            errors.chain(hindered),
        );
    }
}
