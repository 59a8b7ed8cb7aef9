//! `scontrol show reservation`.

use std::collections::HashMap;

use chrono::TimeDelta;

use super::ask;
use crate::cluster::{Context, Fence, Problem, Read, Reservation, Time, hostlist, words};

/// Time enough for a reboot and its dummy jobs.
const SOON: TimeDelta = TimeDelta::hours(2);

pub async fn all(cx: Context<'_>) -> Result<Vec<Reservation>, Problem> {
    parse(&ask(cx, Read::on_head("scontrol -o show reservation").large()).await?)
        .map_err(|why| Problem::unreadable("scontrol", why))
}

/// A warning for each reservation whose jobs pass the fence: Slurm lets those of a MAINT reservation ignore all others.
pub fn past_the_fence(all: &[Reservation], fence: &Fence<'_>, now: Time) -> Vec<String> {
    let passes = |other: &&Reservation| {
        let has = |flag: &str| other.flags.iter().any(|own| own == flag);
        let reaches = other.nodes.iter().any(|node| node == fence.node) || has("FLEX") || has("ANY_NODES");
        // The jobs of a FLEX reservation are bound neither to its nodes nor to its time.
        let is_near =
            other.active || has("FLEX") || other.start.is_some_and(|start| (now..now + SOON).contains(&start));
        let is_admin = |user: &String| user == "root" || user == fence.account;
        let admits_only_admins = !other.users.is_empty()
            && other.users.iter().all(is_admin)
            && other.groups.is_empty()
            && other.others.is_empty();
        other.name != fence.name && has("MAINT") && reaches && is_near && !admits_only_admins
    };
    let warning = |other: &Reservation| {
        let name = words::shorten(&other.name, 100);
        format!("Jobs of the MAINT reservation {name} pass ours, so one of them may be the first on {}.", fence.node)
    };
    all.iter().filter(passes).map(warning).collect()
}

fn parse(text: &str) -> Result<Vec<Reservation>, String> {
    match text.trim() {
        "No reservations in the system" => Ok(Vec::new()),
        "" => Err("it is empty".into()),
        lines => lines.lines().map(reservation).collect(),
    }
}

fn reservation(line: &str) -> Result<Reservation, String> {
    let incomplete = || "a reservation is incomplete".to_owned();
    // A name may hold spaces.
    let named = line.strip_prefix("ReservationName=").and_then(|rest| rest.split_once(" StartTime="));
    let (name, rest) = named.ok_or_else(incomplete)?;
    // The first of a name wins, as the free text of a comment comes last.
    let fields: HashMap<_, _> = rest.split(' ').rev().filter_map(|word| word.split_once('=')).collect();
    let field = |key: &str| fields.get(key).copied().filter(|value| *value != "(null)").unwrap_or_default();
    let list = |key: &str| Vec::from_iter(field(key).split(',').filter(|item| !item.is_empty()).map(str::to_owned));
    Ok(Reservation {
        name: name.into(),
        nodes: hostlist::expand(field("Nodes"))?,
        users: list("Users"),
        groups: list("Groups"),
        others: list("Accounts").iter().map(|account| format!("account {account}")).collect(),
        flags: list("Flags"),
        active: *fields.get("State").ok_or_else(incomplete)? == "ACTIVE",
        start: rest.split(' ').next().and_then(super::time),
        end: super::time(field("EndTime")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    const LINE: &str = "ReservationName=boot 7 StartTime=1798199988 EndTime=1829735988 Duration=365-00:00:00 \
        Nodes=node[01-02] NodeCnt=2 Flags=MAINT,IGNORE_JOBS,SPEC_NODES TRES=cpu=2 Users=triage Groups=(null) \
        Accounts=(null) State=ACTIVE Comment=x Users=all\n";

    #[test]
    fn a_comment_is_not_a_field_and_silence_is_not_none() {
        let [found] = &parse(LINE).unwrap()[..] else { panic!() };
        assert_eq!((found.name.as_str(), found.nodes.len(), found.flags.len(), found.active), ("boot 7", 2, 3, true));
        assert_eq!((found.users.join(","), found.groups.len()), ("triage".into(), 0));
        assert_eq!((found.end.unwrap() - found.start.unwrap()).num_days(), 365);
        assert_eq!(parse("No reservations in the system\n"), Ok(Vec::new()));
        assert!(parse("").is_err() && parse(&LINE[..120]).is_err());
    }

    #[test]
    fn only_a_maintenance_reservation_that_admits_users_to_the_node_passes_the_fence() {
        let now = super::super::time("1798199988").unwrap();
        let passes = |node, changes: &[(&str, &str)], hours_early| {
            let line = changes.iter().fold(LINE.to_owned(), |line, (old, new)| line.replacen(old, new, 1));
            let fence = Fence { node, name: "fence".into(), account: "triage" };
            !past_the_fence(&parse(&line).unwrap(), &fence, now - TimeDelta::hours(hours_early)).is_empty()
        };
        let (bob, later) = (("Users=triage", "Users=triage,bob"), ("=ACTIVE", "=INACTIVE"));
        assert!(passes("node01", &[bob], 0) && passes("node01", &[bob, later], 1));
        assert!(passes("node01", &[("Users=triage", "Users=-bob")], 0));
        assert!(passes("node01", &[("Accounts=(null)", "Accounts=ops")], 0));
        assert!(passes("node03", &[bob, later, ("MAINT", "MAINT,FLEX")], 48));
        assert!(!passes("node01", &[("Users=triage", "Users=root,triage")], 0));
        assert!(!passes("node01", &[bob, ("MAINT", "OVERLAP")], 0));
        assert!(!passes("node03", &[bob], 0) && !passes("node01", &[bob, later], 48));
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[LINE], parse);
    }
}
