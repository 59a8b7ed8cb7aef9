//! `scontrol show reservation`.

use std::collections::HashMap;

use super::ask;
use crate::cluster::{Context, Problem, Read, Reservation, hostlist};

pub async fn all(cx: Context<'_>) -> Result<Vec<Reservation>, Problem> {
    parse(&ask(cx, Read::on_head("scontrol -o show reservation").large()).await?)
        .map_err(|why| Problem::unreadable("scontrol", why))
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
    fn damaged_output_never_panics() {
        damage::never_panics(&[LINE], parse);
    }
}
