//! Maui's reservations: `showres -n` has their nodes and times, and `diagnose -r` who may use them.

use chrono::{DateTime, Datelike, NaiveDateTime, TimeDelta, Timelike};
use chrono_tz::Tz;
use indexmap::IndexMap;

use super::ask;
use crate::cluster::{Context, Problem, Read, Reservation, Time, words::parse_clock};

/// Without those that Maui makes for jobs.
pub async fn all(cx: Context<'_>) -> Result<Vec<Reservation>, Problem> {
    let text = ask(cx, Read::on_head("maui_reservations").large()).await?;
    parse(&text, cx.settings.timezone).map_err(|why| Problem::unreadable("showres", why))
}

/// setres takes a regular expression: `node001` would take node0010 too, and an empty one every node.
pub fn pattern(nodes: &[String]) -> Result<String, Problem> {
    if nodes.is_empty() || nodes.iter().any(|node| node.parse::<crate::cluster::Host>().is_err()) {
        return Err(Problem::new("A reservation needs the names of its nodes.", "Start again, and name them."));
    }
    // Should Maui cut a long one short, the open bracket makes it invalid rather than wider.
    Ok(exactly(&format!("({})", nodes.join("|"))))
}

pub fn exactly(node: &str) -> String {
    format!("^{}$", node.replace('.', "[.]"))
}

/// `text` is the head's time in seconds, then the answers of both commands.
fn parse(text: &str, zone: Tz) -> Result<Vec<Reservation>, String> {
    let now = text.lines().next().and_then(|line| DateTime::from_timestamp(line.trim().parse().ok()?, 0));
    let now = now.ok_or("it lacks the time")?;
    let (rows, details) = text.split_once("Diagnosing Reservations").ok_or("diagnose -r is missing")?;
    if !rows.lines().any(|line| line.trim_end().ends_with(" reserved")) {
        return Err("it is cut off".into());
    }
    let mut reservations = access(details);
    for row in rows.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
        let [node, "User", name, _, _, from_now, duration, ref date @ ..] = row[..] else { continue };
        let reservation = reservations.get_mut(name).ok_or(format!("diagnose -r lacks {name}"))?;
        reservation.nodes.push(node.into());
        // After ten days, Maui prints -INFINITY.
        reservation.active = from_now.starts_with('-') || from_now == "00:00:00";
        reservation.start = start(now, parse_clock(from_now), &date.join(" "), zone);
        reservation.end = reservation.start.zip(parse_clock(duration)).map(|(start, duration)| start + duration);
    }
    Ok(reservations.into_values().collect())
}

fn access(details: &str) -> IndexMap<&str, Reservation> {
    let (mut reservations, mut current) = (IndexMap::<_, Reservation>::new(), None);
    for line in details.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        match (&words[..], current.take()) {
            ([name, "User", ..], _) if !line.starts_with(' ') => {
                current = Some(*name);
                reservations.insert(*name, Reservation { name: (*name).into(), ..Reservation::default() });
            }
            ([label, values @ ..], Some(name)) if line.starts_with(' ') => {
                current = Some(name);
                match *label {
                    "Flags:" => reservations[name].flags = values.iter().map(|&flag| flag.into()).collect(),
                    "ACL:" => values.iter().for_each(|rule| admit(&mut reservations[name], rule)),
                    _ => {}
                }
            }
            _ => {}
        }
    }
    reservations
}

/// A rule is `GROUP==physics+`. Its last sign says whether jobs are drawn to the reservation.
fn admit(reservation: &mut Reservation, rule: &str) {
    let Some((kind, names)) = rule.split_once("==") else { return reservation.others.push(rule.into()) };
    for name in names.split(':').map(|name| name.trim_start_matches('=')) {
        let name = name.strip_suffix(['+', '-', '=']).unwrap_or(name).to_owned();
        match kind {
            "RES" => {}
            "USER" => reservation.users.push(name),
            "GROUP" => reservation.groups.push(name),
            _ => reservation.others.push(format!("{} {name}", kind.to_lowercase())),
        }
    }
}

/// The date has neither year nor zone, and the distance from now is as old as Maui's last round.
/// Together they give the very second, in any zone. Far off, Maui prints no distance.
fn start(now: Time, from_now: Option<TimeDelta>, date: &str, zone: Tz) -> Option<Time> {
    const QUARTER: i64 = 15 * 60;
    // Only a year in which the weekday fits will parse.
    let mut years = [0, 1, -1, 2, -2, 3, -3].into_iter().map(|ahead| format!("{date} {}", now.year() + ahead));
    let local = years.find_map(|date| NaiveDateTime::parse_from_str(&date, "%c").ok())?;
    let Some(from_now) = from_now else { return Some(local.and_local_timezone(zone).earliest()?.to_utc()) };
    let roughly = now + from_now;
    let error = i64::from(local.num_seconds_from_midnight()) - roughly.timestamp();
    Some(roughly + TimeDelta::seconds((error + QUARTER / 2).rem_euclid(QUARTER) - QUARTER / 2))
}

#[cfg(test)]
mod tests {
    use super::{super::recorded, *};
    use crate::cluster::damage;

    fn answer(now: i64) -> String {
        format!("{now}\n{}{}", recorded("reservations/05-showres-n"), recorded("reservations/06-diagnose-r"))
    }

    #[test]
    fn a_reservation_has_the_same_start_however_stale_mauis_clock_is() {
        for now in [1798200547, 1798200577] {
            let [found] = &parse(&answer(now), Tz::UTC).unwrap()[..] else { panic!() };
            assert_eq!((found.name.as_str(), found.nodes.join(",")), ("physics.0", "node002,node003".into()));
            assert_eq!((found.groups.join(","), found.users.len(), found.others.len()), ("physics".into(), 0, 0));
            assert_eq!(found.start.unwrap().to_string(), "2027-02-17 23:00:00 UTC");
            assert_eq!((found.end.unwrap().to_string(), found.active), ("2027-03-10 23:00:00 UTC".into(), false));
        }
    }

    #[test]
    fn half_an_answer_is_not_a_list() {
        let whole = answer(1798200547);
        assert!(parse(&whole.replace("4 nodes reserved", ""), Tz::UTC).is_err());
        assert!(parse(&whole[..whole.rfind("physics.0").unwrap()], Tz::UTC).is_err());
    }

    #[test]
    fn a_pattern_takes_exactly_its_nodes() {
        let taken = regex::Regex::new(&pattern(&["node001".into(), "a.b".into()]).unwrap()).unwrap();
        assert_eq!(
            ["node001", "a.b", "node0010", "xnode001", "a-b"].map(|name| taken.is_match(name)),
            [true, true, false, false, false]
        );
        assert!(pattern(&[]).is_err() && pattern(&[String::new()]).is_err());
    }

    #[test]
    fn damaged_output_never_panics() {
        damage::never_panics(&[answer(1798200547)], |text| parse(text, Tz::CET));
    }
}
