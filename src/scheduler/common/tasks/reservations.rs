//! Setting nodes aside for a group, and giving them back.

use async_trait::async_trait;
use chrono::Utc;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{plain_name, require_known, tasks};
use crate::{
    cluster::{
        Args, Block, Context, Effect, Notes, Plan, Problem, ReadBack, Reservation, Row, Shown, Table, Target,
        Temporary, Time, TypedChange, TypedProbe, View,
        arguments::{NoInput, Nodes, OptionalText, OptionalTime, Text, Words},
        hostlist, words,
    },
    register::RESERVATION,
    scheduler::common::reboot::FENCE_PREFIX,
};

fn admitted(reservation: &Reservation) -> String {
    let groups = reservation.groups.iter().map(|group| format!("group {group}"));
    let all: Vec<_> = groups.chain(reservation.users.iter().chain(&reservation.others).cloned()).collect();
    if all.is_empty() { "nobody".into() } else { words::shorten(&all.join(", "), 300) }
}

fn describe(cx: Context<'_>, reservation: &Reservation) -> String {
    let start = reservation.start.map_or("now".into(), |start| cx.settings.time(Some(start)));
    let end =
        reservation.end.map_or("with no end shown".into(), |end| format!("until {}", cx.settings.time(Some(end))));
    format!("{} for {}, from {start} {end}", hostlist::fold(&reservation.nodes), admitted(reservation))
}

/// That is ended by its own undo, which knows whether a dummy job has vouched for the node.
fn refuse_fence(name: &str) -> Result<(), Problem> {
    if name.to_lowercase().starts_with(FENCE_PREFIX) {
        let what = format!("The name {} is kept for the reservation of a safe reboot.", words::shorten(name, 80));
        return Err(Problem::new(what, "That is ended by its reboot, or by its undo under Temporary changes."));
    }
    Ok(())
}

/// Maui adds a number to the name that it is given.
fn is_called(reservation: &Reservation, name: &str) -> bool {
    let stem = reservation.name.rsplit_once('.').filter(|(_, number)| number.parse::<u32>().is_ok());
    reservation.name.eq_ignore_ascii_case(name) || stem.is_some_and(|(stem, _)| stem.eq_ignore_ascii_case(name))
}

pub struct List;

#[async_trait]
impl TypedProbe for List {
    type Input = NoInput;
    type Output = Vec<Reservation>;
    type Results = ();

    fn name(&self) -> &'static str {
        "scheduler.reservations"
    }

    async fn read(&self, cx: Context<'_>, _: NoInput, _: &mut Notes) -> Result<Vec<Reservation>, Problem> {
        tasks(cx)?.reservations(cx).await
    }

    fn found(&self, all: &Vec<Reservation>) -> bool {
        !all.is_empty()
    }

    fn results(&self, _: &Vec<Reservation>, _: View<'_>) {}

    fn render(&self, all: &Vec<Reservation>, view: View<'_>) -> Shown {
        if all.is_empty() {
            return Shown::new("No node is reserved.");
        }
        let rows = all.iter().map(|one| {
            let state = if one.active { "in force" } else { "to come" };
            let (start, end) = (view.settings.time(one.start), view.settings.time(one.end));
            Row::new([one.name.clone(), hostlist::fold(&one.nodes), admitted(one), state.into(), start, end])
                .keyed(&one.name)
        });
        let table = Table::new("", &["Name", "Nodes", "For", "State", "Start", "End"], rows);
        Shown::new(format!("{}.", words::count(all.len(), "reservation"))).show(Block::Table(table))
    }
}

pub struct Reserve;

#[derive(Deserialize, JsonSchema)]
pub struct Asked {
    nodes: Nodes,
    /// The Unix group that may use them.
    group: Text,
    /// Without it, at once.
    start: OptionalTime,
    end: OptionalTime,
    /// Without it, the group's.
    name: OptionalText,
    reason: Text,
}

fn wanted(input: &Asked) -> Result<Reservation, Problem> {
    let group = plain_name("group", &input.group)?;
    Ok(Reservation {
        name: plain_name("reservation", input.name.as_deref().unwrap_or(group))?.into(),
        nodes: input.nodes.to_vec(),
        groups: vec![group.into()],
        start: input.start.filter(|start| *start > Utc::now()),
        end: *input.end,
        ..Reservation::default()
    })
}

fn is_as_wanted(found: &Reservation, wanted: &Reservation) -> bool {
    let near = |a: Time, b: Time| (a - b).num_seconds().abs() <= 60;
    let starts = wanted.start.map_or(found.active, |start| found.start.is_some_and(|own| near(own, start)));
    // Maui shows no end after 99 days, and Slurm shows one of a year where there is none.
    let is_long = |end: Time| found.start.is_some_and(|start| (end - start).num_days() >= 99);
    let ends = match (found.end, wanted.end) {
        (Some(own), Some(end)) => near(own, end),
        (own, end) => own.or(end).is_none_or(is_long),
    };
    found.hosts() == wanted.hosts() && found.groups == wanted.groups && starts && ends
}

#[async_trait]
impl TypedChange for Reserve {
    type Input = Asked;

    fn name(&self) -> &'static str {
        "scheduler.reserve"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Asked) -> Result<Plan, Problem> {
        let (tasks, wanted, most) = (tasks(cx)?, wanted(&input)?, cx.settings.max_nodes_per_step);
        refuse_fence(&wanted.name)?;
        if wanted.end.is_some_and(|end| end <= wanted.start.unwrap_or(Utc::now())) {
            return Err(Problem::new("This reservation would end before it starts.", "Start again, with a later end."));
        }
        // The gate counts targets, and this is one.
        if wanted.nodes.len() > most {
            let what = format!("This step would touch {} nodes, and the limit is {most}.", wanted.nodes.len());
            return Err(Problem::new(what, "Reserve fewer at a time, or raise `max_nodes_per_step`."));
        }
        cx.scheduler.nodes(cx, &wanted.nodes).await?;
        require_known(cx, "group", &wanted.groups).await?;
        let existing = tasks.reservations(cx).await?;
        if let Some(taken) = existing.iter().find(|one| is_called(one, &wanted.name)) {
            let what = format!("The reservation {} exists already: {}.", taken.name, describe(cx, taken));
            return Err(Problem::new(what, "Release it, or start again with another name."));
        }
        let ends_first = |a: &Reservation, b: &Reservation| a.end.zip(b.start).is_some_and(|(end, start)| end <= start);
        let overlapping = existing.iter().filter(|one| {
            !one.hosts().is_disjoint(&wanted.hosts()) && !ends_first(one, &wanted) && !ends_first(&wanted, one)
        });
        let mut warnings = vec![format!("This reserves {}. {}", describe(cx, &wanted), tasks.group_rule())];
        if let (Some(typed), None) = (*input.start, wanted.start) {
            warnings.push(format!("Its start, {}, has passed, so it begins at once.", cx.settings.time(Some(typed))));
        }
        warnings.extend(overlapping.map(|one| format!("It overlaps with {}: {}.", one.name, describe(cx, one))));
        let (name, commands) = tasks.reserve(&wanted)?;
        let reason = words::shorten(&input.reason, 300);
        let temporary = Temporary {
            planned_until: wanted.end.or(wanted.start),
            kind: RESERVATION.into(),
            why: format!("{reason} ({})", describe(cx, &wanted)),
            earlier: "not reserved".into(),
            undo: Release.name().into(),
            undo_args: Args::default().with("name", &name).with("held", wanted.nodes.join(",")),
        };
        let title = format!("Reserve {} for {}", hostlist::fold(&wanted.nodes), wanted.groups[0]);
        let target =
            Target { nodes: wanted.nodes, temporary: Some(temporary), warnings, ..Target::new(&name, &name, commands) };
        Ok(Plan { title, targets: vec![target], reason: Some(reason), ..Plan::default() })
    }

    async fn read_back(&self, cx: Context<'_>, input: Asked, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        let wanted = wanted(&input)?;
        read_back(cx, plan, |found| found.is_some_and(|found| is_as_wanted(found, &wanted))).await
    }
}

pub struct Release;

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    name: Text,
    /// It is refused if it holds other nodes than these.
    held: Words,
}

#[async_trait]
impl TypedChange for Release {
    type Input = Named;

    fn name(&self) -> &'static str {
        "scheduler.release_reservation"
    }

    fn effect(&self) -> Effect {
        Effect::Change
    }

    async fn plan(&self, cx: Context<'_>, input: Named) -> Result<Plan, Problem> {
        let (name, all) = (input.name.as_str(), tasks(cx)?.reservations(cx).await?);
        let alike: Vec<_> = all.iter().filter(|one| is_called(one, name)).collect();
        let found = match (all.iter().find(|one| one.name == name), &alike[..]) {
            (Some(found), _) | (None, &[found]) => found,
            (None, _) => {
                let names = Vec::from_iter(all.iter().map(|one| one.name.as_str())).join(", ");
                let known = if all.is_empty() { "none".into() } else { words::shorten(&names, 300) };
                let what = format!("No reservation is named {}.", words::shorten(name, 60));
                return Err(Problem::new(what, format!("The cluster has: {known}.")));
            }
        };
        refuse_fence(&found.name)?;
        if !found.is_the_one(&input.held) {
            let what = format!("{} is no longer ours: it now holds {}.", found.name, describe(cx, found));
            return Err(Problem::new(what, "Abandon this run. The next sweep closes the entry."));
        }
        let target = Target {
            nodes: found.nodes.clone(),
            lifts: Some(RESERVATION.into()),
            warnings: vec![format!("It holds {}. Anyone's jobs may then start there.", describe(cx, found))],
            ..Target::new(&found.name, &found.name, tasks(cx)?.release(found))
        };
        Ok(Plan { title: format!("Release {}", found.name), targets: vec![target], ..Plan::default() })
    }

    async fn read_back(&self, cx: Context<'_>, _: Named, plan: &Plan) -> Result<Vec<ReadBack>, Problem> {
        read_back(cx, plan, |found| found.is_none()).await
    }
}

async fn read_back(
    cx: Context<'_>,
    plan: &Plan,
    reached: impl Fn(Option<&Reservation>) -> bool,
) -> Result<Vec<ReadBack>, Problem> {
    let all = tasks(cx)?.reservations(cx).await?;
    let judge = |Target { key, .. }: &Target| {
        let found = all.iter().find(|one| one.name == *key);
        let seen = found
            .map_or(format!("There is no reservation {key}"), |found| format!("{key} holds {}", describe(cx, found)));
        ReadBack::new(key.clone(), reached(found), seen)
    };
    Ok(plan.targets.iter().map(judge).collect())
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn a_reservation_with_another_node_group_or_time_is_not_the_one_asked_for() {
        let day = |days| Some(Time::UNIX_EPOCH + TimeDelta::days(days));
        let (nodes, groups) = (vec!["node001".to_owned()], vec!["adm".to_owned()]);
        let wanted = Reservation { nodes, groups, start: day(1), end: day(2), ..Reservation::default() };
        assert!(is_as_wanted(&wanted, &wanted));
        for other in [
            Reservation { nodes: vec!["node001".into(), "node0010".into()], ..wanted.clone() },
            Reservation { groups: Vec::new(), ..wanted.clone() },
            Reservation { start: day(0), ..wanted.clone() },
            Reservation { end: None, ..wanted.clone() },
        ] {
            assert!(!is_as_wanted(&other, &wanted), "{other:?}");
        }
        assert!(is_as_wanted(&Reservation { end: None, ..wanted.clone() }, &Reservation { end: day(200), ..wanted }));
    }
}
