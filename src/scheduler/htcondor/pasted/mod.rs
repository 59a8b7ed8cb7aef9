//! `condor_q` as people paste it.

mod analysis;
mod events;
mod long;
mod status;
mod table;

use super::{Ad, holds, queue};
use crate::cluster::{
    Finding, kind,
    pasted::{Format, pattern},
    words,
};

pub const FORMATS: &[Format] = &[analysis::FORMAT, table::FORMAT, long::FORMAT, status::FORMAT, events::FORMAT];

/// Most tables show a hold's reason without its code. These are the words that go with each.
const CODES: [(&str, u64, u64); 13] = [
    ("via condor_hold", 1, 0),
    ("submitted on hold", 15, 0),
    ("spooling input", 16, 0),
    ("globus error 155", 2, 155),
    ("transfer output files failure", 12, 0),
    ("transfer input files failure", 13, 0),
    ("starter failed to receive", 13, 0),
    ("shadow failed to receive", 12, 0),
    ("failed to execute", 6, 0),
    ("initial working directory", 14, 0),
    ("memory", 34, 0),
    ("periodic_hold", 26, 0),
    ("periodichold", 3, 0),
];

/// The schedd that a banner names.
fn banner(text: &str) -> Option<&str> {
    let name = pattern!(r"^-- (?:Schedd|Submitter|Quill): *([^ ]*)").captures(text)?.get(1)?.as_str();
    Some(name.trim_end_matches(':'))
}

/// The sweep's finding for a held job, as far as the paste tells its cause.
fn held(id: Option<&str>, mut ad: Ad) -> Option<(Finding, String)> {
    let reason = ad.text("HoldReason").unwrap_or_default();
    let is_explained = |ad: &Ad| holds::explain(ad).is_known;
    let lower = reason.to_lowercase();
    // Whichever side failed to send, the other failed to receive.
    let lower = pattern!(r"starter at \S+ failed to send").replace(&lower, "shadow failed to receive");
    let lower = pattern!(r"shadow at \S+ failed to send").replace(&lower, "starter failed to receive");
    if let Some(&(_, code, subcode)) = CODES.iter().find(|(words, ..)| !is_explained(&ad) && lower.contains(words)) {
        let subcode = if code == 12 && lower.contains("(errno 2)") { 2 } else { subcode };
        ad.set([("HoldReasonCode", code.into()), ("HoldReasonSubCode", subcode.into())]);
    }
    let (hold, coded) = (holds::explain(&ad), ad.number("HoldReasonCode").is_some());
    let owner = ad.text("Owner").unwrap_or("an unknown owner".into());
    // The paste may lack what makes an ad a held job.
    ad.set([("JobStatus", 5.into()), ("ClusterId", 0.into()), ("ProcId", 0.into()), ("Owner", owner.as_str().into())]);
    let finding = holds::finding(&queue::Queued::new(queue::LOCAL, "", ad)?)?;
    let (mut finding, next) = match coded {
        true => (finding, format!("{} {} A release alone leads to the same end.", hold.fix, hold.explanation)),
        false => {
            let symptom = words::shorten(format!("of {owner} held: {reason}").trim_end_matches(": "), 160);
            let next =
                "`condor_q -l JOB` shows HoldReason and its code. Repair the cause, then use `condor_release JOB`.";
            // Reasons that differ only in their slot or their figures are one cause.
            let cause = pattern!(r"Error from \S+|[0-9]+").replace_all(&reason, "#");
            (Finding::new(kind::HELD_JOBS, words::shorten(&format!("{owner} {cause}"), 300), &symptom), next.into())
        }
    };
    finding.job = id.map(str::to_owned);
    if id.is_none() {
        finding.symptom.insert_str(0, "A job ");
    }
    Some((finding, next))
}
