//! `condor_q -better-analyze` and `-analyze`.

use super::super::{Ad, analysis::Analysis};
use crate::cluster::{
    Finding, Severity, kind,
    pasted::{Format, Line, Record, Sheet, pattern},
};

pub const FORMAT: Format = Format {
    kind: "condor-q-analyze",
    command: "condor_q -better-analyze",
    begins: |lines| job(&lines[0]).is_some(),
    // The job's attributes would pass for `condor_q -l`.
    fits: |text| super::banner(text).is_some() || text.starts_with("Request"),
    in_blocks: false,
    read,
};

fn job(line: &Line) -> Option<String> {
    let named = pattern!(
        r"^(?:The Requirements expression for job ([0-9]+)\.([0-9]+) |([0-9]+)\.([0-9]{3,}): +(?:Run analysis|Job|Request))"
    );
    let mut numbers = named
        .captures(line.text())?
        .iter()
        .skip(1)
        .flatten()
        .map(|number| number.as_str())
        .collect::<Vec<_>>()
        .into_iter();
    Some(format!("{}.{}", numbers.next()?, numbers.next()?.parse::<u64>().ok()?))
}

fn read(lines: &[Line], sheet: &mut Sheet) {
    sheet.noun = "job";
    let mut jobs = Vec::<(String, &Line, String)>::new();
    for line in lines {
        if let Some(id) = job(line).filter(|id| jobs.last().is_none_or(|(last, ..)| last != id)) {
            jobs.push((id, line, String::new()));
        }
        jobs.last_mut().into_iter().for_each(|(.., text)| text.extend([line.text(), "\n"]));
    }
    for (id, line, text) in jobs {
        let (analysis, record) = (Analysis::parse(&text), Record::at(line).with("id", &id));
        if let Some(reason) = pattern!("Hold reason: (.*)").captures(&text) {
            let mut ad = Ad::default();
            ad.set([("HoldReason", reason[1].into())]);
            sheet.add(record.with("reason", &reason[1]), super::held(Some(&id), ad));
        } else if pattern!("(Job|Request) is (running|being serviced|completed|removed)").is_match(&text) {
            sheet.add(record, None);
        } else if let Some(analysis) = analysis {
            let ((why, fix), severity) =
                (analysis.in_words(), if analysis.is_fault() { Severity::Normal } else { Severity::Low });
            let finding = Finding { severity, ..Finding::new(kind::JOB, &why, format!("idle. {why}")) };
            let next = if fix.is_empty() { "Nothing needs to be done." } else { fix };
            sheet.add(record.with("analysis", &why), Some((finding.of_job(id), next.into())));
        } else {
            sheet.lacks(line, format!("The analysis of job {id} is cut short: it lacks its conditions."));
        }
    }
}
