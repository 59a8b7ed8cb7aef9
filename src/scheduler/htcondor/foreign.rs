//! The running jobs of a schedd that is never asked, as their slots show them.

use serde_json::json;

use super::{
    Ad,
    queue::{PARALLEL_UNIVERSE, Queued},
    slots,
};

pub fn jobs(schedd: &str, slots: &[Ad]) -> Vec<Queued> {
    let mut by_job = indexmap::IndexMap::<_, Vec<_>>::new();
    let running = slots.iter().filter_map(|slot| Some((slots::job_in(slot)?, slot)));
    running
        .filter(|(id, _)| id.split('#').next() == Some(schedd))
        .for_each(|(id, slot)| by_job.entry(id).or_default().push(slot));
    by_job.iter().filter_map(|(id, slots)| job(schedd, id, slots)).collect()
}

/// A global id is `schedd#12.0#time`.
fn job(schedd: &str, global_id: &str, slots: &[&Ad]) -> Option<Queued> {
    let mut numbers = global_id.split_once('#')?.1.split(['.', '#']).map(|number| number.parse::<u64>().ok());
    let (first, names) = (slots[0], Vec::from_iter(slots.iter().filter_map(|slot| slot.text("Name"))));
    let owner = first.text("RemoteOwner").unwrap_or_default();
    let mut ad = Ad::default();
    ad.set([
        ("GlobalJobId", json!(global_id)),
        ("ClusterId", json!(numbers.next()??)),
        ("ProcId", json!(numbers.next()??)),
        ("QDate", json!(numbers.next().flatten())),
        ("Owner", json!(owner.split('@').next())),
        ("JobStatus", json!(if first.text("Activity").as_deref() == Some("Suspended") { 7 } else { 2 })),
        ("JobUniverse", json!((names.len() > 1).then_some(PARALLEL_UNIVERSE))),
        ("JobCurrentStartDate", json!(first.number("JobStart"))),
        ("RemoteHost", json!(names.first())),
        ("RemoteHosts", json!(names.join(","))),
        ("RequestCpus", json!(first.number("Cpus"))),
    ]);
    let mut queued = Queued::new(schedd, "", ad)?;
    queued.job.foreign = true;
    Some(queued)
}
