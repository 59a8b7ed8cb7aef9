//! `condor_status`. A node is all the slots of one `Machine`.

use std::collections::{BTreeMap, HashSet};

use super::{Ad, ask};
use crate::cluster::{
    Checks, Closure, Context, Finding, Node, NodeState, Problem, Read, Reason, hostlist, kind, shell, words,
};

const ATTRIBUTES: &str = "Name,Machine,State,Activity,Cpus,TotalCpus,TotalLoadAvg,TotalMemory,GlobalJobId,Draining,DrainReason,\
                          DrainingRequestId,NodetriageDrain,Absent,Offline,RemoteOwner,JobStart,NODE_IS_HEALTHY,NODE_STATUS";

pub async fn read(cx: Context<'_>, machines: Option<&[String]>) -> Result<Vec<Ad>, Problem> {
    // The collector leaves absent ads out unless the constraint mentions them.
    let only = machines.map(|names| format!("member(Machine, {})", list(names)));
    let constraint = format!("(Absent =?= true || Absent =!= true) && {}", only.as_deref().unwrap_or("true"));
    let read = Read::on_head(shell::line("condor_status -json -attributes \"$slot\" -constraint", [constraint]));
    let slots = Ad::list(&ask(cx, read.using(&format!("slot={ATTRIBUTES}")).large()).await?);
    let mut slots = slots.map_err(|why| Problem::unreadable("condor_status", why))?;
    // The absent ads of dynamic slots outlast the worker's return.
    let reporting: HashSet<_> =
        slots.iter().filter(|slot| !slot.is("Absent")).map(|slot| slot.text("Machine")).collect();
    slots.retain(|slot| !slot.is("Absent") || !reporting.contains(&slot.text("Machine")));
    let missing = machines
        .into_iter()
        .flatten()
        .filter(|name| !slots.iter().any(|slot| slot.text("Machine").as_ref() == Some(name)));
    match hostlist::fold(missing) {
        // A collector that has just restarted says the same, and exits 0.
        _ if slots.is_empty() && machines.is_none() => Err(Problem::unreadable("condor_status", "it lists no slot")),
        missing if missing.is_empty() => Ok(slots),
        missing => Err(Problem::new(
            format!("The collector does not list {missing}."),
            "Check that its startd runs and can reach the head.",
        )),
    }
}

/// The global id of the job that it runs. An absent ad tells only what it ran once.
pub fn job_in(slot: &Ad) -> Option<String> {
    slot.text("GlobalJobId").filter(|_| !slot.is("Absent"))
}

/// A ClassAd list of strings. Their escapes are those of JSON.
pub fn list(texts: &[String]) -> String {
    format!("{{{}}}", texts.iter().map(|text| serde_json::json!(text).to_string()).collect::<Vec<_>>().join(","))
}

pub fn nodes(slots: &[Ad], checks: &Checks) -> Vec<Node> {
    let mut machines = BTreeMap::<_, Vec<_>>::new();
    slots
        .iter()
        .filter_map(|slot| Some((slot.text("Machine")?, slot)))
        .for_each(|(name, slot)| machines.entry(name).or_default().push(slot));
    machines.into_iter().map(|(name, slots)| node(name, &slots, checks)).collect()
}

/// The id of the `condor_drain` that it is under.
pub fn drain_request(node: &Node) -> Option<&str> {
    node.closures.iter().find_map(|closure| match closure {
        Closure::Request(id) => Some(id.as_str()),
        Closure::Setting => None,
    })
}

fn node(name: String, slots: &[&Ad], checks: &Checks) -> Node {
    let first = |attribute| slots.iter().find_map(|slot| slot.text(attribute));
    let most = |attribute| slots.iter().filter_map(|slot| slot.real(attribute)).reduce(f64::max);
    let busy = slots.iter().filter(|slot| job_in(slot).is_some());
    let cores_used = busy.map(|slot| slot.number("Cpus").unwrap_or(1) as u32).fold(0, u32::saturating_add);
    let (refusing, draining) = (first("NodetriageDrain"), slots.iter().any(|slot| slot.is("Draining")));
    let request = draining.then(|| Closure::Request(first("DrainingRequestId").unwrap_or_default()));
    let closures = Vec::from_iter(refusing.as_ref().map(|_| Closure::Setting).into_iter().chain(request));
    let mut flags = vec![if cores_used > 0 { "Claimed" } else { "Unclaimed" }.to_owned()];
    flags.extend(closures.iter().map(|closure| match closure {
        Closure::Setting => "START=False".into(),
        Closure::Request(id) => format!("condor_drain#{id}"),
    }));
    // Not a slot's own figures: its LoadAvg and Cpus are only a share.
    let (load, cores) = (most("TotalLoadAvg"), most("TotalCpus").unwrap_or_default());
    let closed = !closures.is_empty();
    // As the usual health script of a startd's cron publishes it.
    let failed_check = slots.iter().any(|slot| slot.is_not("NODE_IS_HEALTHY"));
    let failed_check =
        failed_check.then(|| format!("Health check: {}", first("NODE_STATUS").unwrap_or("failed".into())));
    flags.extend(failed_check.as_ref().map(|_| "NODE_IS_HEALTHY=False".into()));
    let state = match (closed, cores_used > 0) {
        _ if slots.iter().any(|slot| slot.is("Absent")) => NodeState::NotResponding,
        _ if slots.iter().any(|slot| slot.is("Offline")) => NodeState::Off,
        (true, true) => NodeState::Draining,
        (true, false) => NodeState::Drained,
        _ if failed_check.is_some() => NodeState::Down,
        _ if checks.is_overload(load, cores) => NodeState::Overloaded,
        (false, true) => NodeState::Busy,
        (false, false) => NodeState::Idle,
    };
    let reason = refusing
        .or(first("DrainReason").filter(|_| draining))
        .or(failed_check)
        .map(|text| Reason { text, ..Reason::default() });
    let memory_mb = most("TotalMemory").map(|memory| memory as u64);
    Node {
        name,
        state,
        flags: flags.join("+"),
        closed,
        closures,
        reason,
        cores: cores as u32,
        cores_used,
        load,
        memory_mb,
        ..Node::default()
    }
}

pub fn absence(node: &str) -> Finding {
    Finding::new(kind::NOT_RESPONDING, "absent", "stopped reporting to the collector").on(node)
}

pub fn findings(node: &Node, checks: &Checks) -> Vec<Finding> {
    let reason = words::shorten(node.reason_text(), 120);
    let absent = (node.state == NodeState::NotResponding && !checks.glideins).then(|| absence(&node.name));
    // The defragmentation daemon drains nodes as a matter of routine.
    let drained = (node.closed && node.state != NodeState::Off && !reason.to_lowercase().contains("defrag"))
        .then(|| Finding::taken_out(kind::DRAINED, node, Some(&reason), format!("drained: {reason}")));
    let unhealthy = (node.state == NodeState::Down)
        .then(|| Finding::taken_out(kind::DRAINED, node, Some(node.reason_text()), format!("takes no jobs: {reason}")));
    [absent, drained, unhealthy, Finding::high_load(node, checks)].into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    #[test]
    fn load_is_weighed_against_the_whole_machine() {
        let slots = Ad::list(include_str!("../../../tests/fixtures/htcondor/slots.json")).unwrap();
        let states = |load_margin| {
            let nodes = nodes(&slots, &Checks { load_margin: Some(load_margin), ..Checks::default() });
            nodes
                .iter()
                .map(|node| format!("{} {} {}/{}", node.name, node.state, node.cores_used, node.cores))
                .collect::<Vec<_>>()
        };
        assert_eq!(states(1.0), ["node8.grid busy 3/16", "node80.grid overloaded 4/4"]);
        assert_eq!(states(4.0)[1], "node80.grid busy 4/4");
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[damage::fixture("htcondor/slots.json")], |text| {
            Ad::list(text).map(|slots| nodes(&slots, &Checks::default()))
        });
    }
}
