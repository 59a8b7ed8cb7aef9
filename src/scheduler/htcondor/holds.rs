//! What a hold code means, in words for the job's owner.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ad, queue::Queued};
use crate::cluster::{Finding, JobState, kind, words};

/// By the owner or an admin, at submission, or while input is spooled.
const DELIBERATE: [u64; 3] = [1, 15, 16];
/// A program that ran for less than this hardly started.
const BRIEF_RUN_SECONDS: f64 = 10.0;

/// What a held job's ad says about the hold.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Held {
    codes: (u64, u64),
    reason: String,
    exit_code: Option<u64>,
    by_signal: bool,
    ran_seconds: f64,
    /// The files that it should have written.
    outputs: Option<String>,
}

pub struct Hold {
    /// The same for all jobs with this cause. Completes "held: …".
    pub cause: String,
    pub explanation: String,
    pub fix: &'static str,
    /// False if we only repeat the code.
    pub is_known: bool,
}

impl Held {
    pub fn of(ad: &Ad) -> Self {
        Self {
            codes: codes(ad),
            reason: words::shorten(&ad.text("HoldReason").unwrap_or_default(), 300),
            exit_code: ad.number("ExitCode"),
            by_signal: ad.is("ExitBySignal"),
            ran_seconds: ad.real("RemoteWallClockTime").unwrap_or_default(),
            outputs: missing_file(ad).or(ad.text("TransferOutput")).map(|names| words::shorten(&names, 200)),
        }
    }
}

fn missing_file(ad: &Ad) -> Option<String> {
    let named = crate::cluster::pasted::pattern!(r"reading from (?:file )?\S*/([^/\s]+): \(errno 2\)");
    Some(named.captures(&ad.text("HoldReason")?)?[1].into())
}

pub fn finding(Queued { job, ad, .. }: &Queued) -> Option<Finding> {
    let code = ad.number("HoldReasonCode").unwrap_or_default();
    if job.state != JobState::Held || DELIBERATE.contains(&code) {
        return None;
    }
    let cause = explain(ad).cause;
    let finding =
        Finding::new(kind::HELD_JOBS, format!("{} {cause}", job.owner), format!("of {} held: {cause}", job.owner));
    Some(Finding { job: Some(job.id.to_string()), ..finding })
}

pub fn codes(ad: &Ad) -> (u64, u64) {
    (ad.number("HoldReasonCode").unwrap_or_default(), ad.number("HoldReasonSubCode").unwrap_or_default())
}

pub fn explain(ad: &Ad) -> Hold {
    in_words(&Held::of(ad))
}

pub fn in_words(held: &Held) -> Hold {
    let reason = &held.reason;
    let (cause, fix) = match held.codes {
        (12, 2) | (2, 155) => return missing_output(held),
        _ if reason.contains("Globus error 155") => return missing_output(held),
        (12, _) => {
            ("the output could not be sent back", "Check the quota and the rights of the folder that receives it.")
        }
        (13, _) => {
            ("an input file could not be sent", "Check the names in transfer_input_files, then release the job.")
        }
        (6, _) => (
            "the program could not be started",
            "Check that it is executable and that its #! line names a real interpreter.",
        ),
        (14, _) => ("its working folder is missing", "Create the folder again, or submit from one that exists."),
        (7..=10, _) => {
            ("a standard input or output file could not be opened", "Check the input, output and error lines.")
        }
        (34, _) | (21 | 26, 102) => ("it used more memory than it asked for", "Raise request_memory and submit again."),
        (3 | 21 | 26, _) if reason.to_lowercase().contains("memory") => {
            ("it used more memory than it asked for", "Raise request_memory and submit again.")
        }
        (4, _) => ("its credential is missing or has expired", "Renew the proxy or token, then release the job."),
        (46 | 47, _) => ("it ran longer than it may", "Choose a longer queue, or split the work."),
        (3, _) => ("its own periodic_hold or on_exit_hold is true", "Check that expression in the submit file."),
        (21 | 26, _) => ("a policy of this site stopped it", "Follow what the reason says, or ask the site."),
        (1 | 15, _) => ("someone asked for it", "Release it when it should run."),
        (16, _) => ("its input is still being spooled", "Wait, or submit it again if that was cut off."),
        (code, subcode) => {
            let cause = format!("code {code}/{subcode}");
            return Hold {
                cause,
                explanation: reason.clone(),
                is_known: false,
                fix: "Follow what the reason says, or ask the site.",
            };
        }
    };
    Hold { cause: cause.into(), explanation: format!("HTCondor says: {reason}"), fix, is_known: true }
}

/// Once "Globus error 155". The exit status and the run time tell its three causes apart.
fn missing_output(held: &Held) -> Hold {
    let failed = held.by_signal || held.exit_code.is_some_and(|status| status != 0);
    let (why, fix) = match (failed, held.exit_code, held.ran_seconds < BRIEF_RUN_SECONDS) {
        (false, Some(0), _) => (
            "The program ended well, so the file's name is probably wrong.",
            "Make transfer_output_files match what the program writes, then submit again.",
        ),
        (true, _, true) => (
            "The program failed at once, so it never really started.",
            "Read its stderr; check its arguments and libraries.",
        ),
        (true, _, false) => {
            ("The program ran for a while, and failed before writing the file.", "Read the end of its stderr.")
        }
        _ => (
            "Either the program did not start, or it did not finish, or the file's name is wrong.",
            "Run it through a script that prints the date and `ls -l` before and after.",
        ),
    };
    let names = held.outputs.as_deref().unwrap_or("its output");
    Hold {
        cause: "an output file is missing".into(),
        explanation: format!("It should have written {names}. {why}"),
        fix,
        is_known: true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_recorded_hold_is_explained() {
        let ads = Ad::list(include_str!("../../../tests/fixtures/htcondor/held-jobs.json")).unwrap();
        let causes: Vec<_> = ads.iter().map(|ad| explain(ad).cause).collect();
        for (cause, word) in causes.iter().zip(["output file", "started", "input file", "working folder", "memory"]) {
            assert!(cause.contains(word), "{cause}");
        }
    }

    #[test]
    fn a_missing_output_has_three_causes() {
        for (attributes, why) in [
            (
                r#""HoldReasonCode": 12, "HoldReasonSubCode": 2, "ExitCode": 127, "RemoteWallClockTime": 1"#,
                "never really started",
            ),
            (
                r#""HoldReasonCode": 12, "HoldReasonSubCode": 2, "ExitBySignal": true, "RemoteWallClockTime": 900"#,
                "ran for a while",
            ),
            (r#""HoldReasonCode": 12, "HoldReasonSubCode": 2, "ExitCode": 0"#, "name is probably wrong"),
            (r#""HoldReason": "Globus error 155: the job manager could not stage out a file""#, "Either"),
        ] {
            assert!(explain(&Ad::list(&format!("[{{{attributes}}}]")).unwrap()[0]).explanation.contains(why), "{why}");
        }
    }
}
