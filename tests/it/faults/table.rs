//! What each changing command does in each state of a node or a job. Every scheduler has a table of
//! such rows, and runs them in order on one lab.

use crate::support::*;

/// How the change must end.
#[derive(Clone, Copy, Debug)]
pub enum Ends {
    /// Its plan shows no loss, and it is read back.
    Done,
    /// Its plan shows one job as lost, and it is read back.
    Destroys,
    /// There is no plan, for this reason.
    Refused(&'static str),
    /// This runs on the head when the change is already on its way, and the guard then stops it.
    Overtaken(&'static str),
}

/// A script for the head that makes the state; that state; the change, as a verb and a node or job;
/// how it ends; and the state afterwards.
pub type Row = (&'static str, &'static str, &'static str, Ends, &'static str);

/// One incident for all rows, so that none waits for a node that another holds.
pub async fn incident(service: &Service) -> Case {
    let case = service.task("drain", json!({"nodes": "node03", "reason": "a fan"})).await;
    case.step("drain", "waiting").await;
    case.abandon().await;
    case.ended().await;
    case
}

/// `show` prints the scheduler's own view of the node or job in `$1`.
pub async fn check(lab: &Lab, case: &Case, show: &str, rows: &[Row]) {
    for &(make, before, change, ends, after) in rows {
        println!("{change}, in state {before}: {ends:?}");
        let (verb, subject) = change.split_once(' ').unwrap();
        let show = format!("set -- {subject}; echo \"<$({{ {show}; }} | xargs)>\"");
        lab.sh("head", make);
        lab.wait_for("head", &show, &format!("<{before}>")).await;
        let step = start(case, verb, subject).await;
        match ends {
            Ends::Done | Ends::Destroys => {
                let planned = case.step(step, "waiting").await;
                let lost = items(&planned["change"]["targets"][0]["loss"]).len();
                assert_eq!(lost, usize::from(matches!(ends, Ends::Destroys)), "{planned:#}");
                case.carry_out(step).await;
            }
            Ends::Refused(why) => assert_has(&case.step(step, "failed").await["summary"], why),
            Ends::Overtaken(meanwhile) => {
                assert_has(&overtaken(lab, case, step, meanwhile).await["summary"], "Not touched");
            }
        }
        if matches!(ends, Ends::Refused(_) | Ends::Overtaken(_)) {
            case.abandon().await;
        }
        case.ended().await;
        lab.wait_for("head", &show, &format!("<{after}>")).await;
    }
}

/// Returns the name of the changing step, once the new run has reached it.
async fn start(case: &Case, verb: &str, subject: &str) -> &'static str {
    let (runbook, step, params) = match verb {
        "drain" => ("drain", "drain", json!({"nodes": subject, "reason": "a fan"})),
        "resume" => ("resume", "resume", json!({"nodes": subject})),
        "fence" => ("fence", "fence", json!({"node": subject})),
        "evict" => ("evict", "evict", json!({"nodes": subject, "reason": "a fan"})),
        "delete" => ("delete-node", "delete", json!({"nodes": subject, "reason": "retired"})),
        "set-memory" => ("memory-override", "set_memory", json!({"node": subject, "megabytes": "15000"})),
        "restore" => ("restore-conf", "restore_conf", json!({})),
        "extend" => ("time-limit", "set_limit", json!({"jobs": subject, "limit": "9 days"})),
        "cancel" | "requeue" | "hold" => ("end-jobs", "end_jobs", json!({"jobs": subject, "how": verb, "nodes": ""})),
        _ => ("adjust-jobs", "adjust_jobs", json!({"jobs": subject, "how": verb})),
    };
    let run = case.start(runbook, params).await;
    eventually(&format!("the run has reached {step}"), async || {
        let incident = case.read().await;
        let own = items(&incident["runs"]).iter().find(|own| own["id"] == run).unwrap();
        if items(&own["steps"]).iter().any(|own| own["step"] == step) { Ok(step) } else { Err(format!("{own:#}")) }
    })
    .await
}

/// The failure of `step`, when `meanwhile` runs on the head just before its guard.
pub async fn overtaken(lab: &Lab, case: &Case, step: &str, meanwhile: &str) -> Value {
    let ended = case.overtake(lab, step, || drop(lab.sh("head", meanwhile))).await;
    assert_eq!(ended["status"], "failed", "{ended:#}");
    ended
}
