//! A node stays out of service until every reason for it is lifted. A confirmation lifts the reason that its run
//! is about. A node with any other needs a tick of its own.

use sqlx::PgConnection;

use super::{Passage, propose::Planned};
use crate::{
    auth::SERVICE,
    cluster::{Author, DrainedBy, Effect, Plan, Problem, Service, Target, arguments::Nodes, hostlist, kind},
    incident::{
        Incident,
        timeline::{self, Kind, NewEntry},
    },
    register::{self, Claim, DRAIN, Entry},
};

/// Why a plan must not go ahead after all.
pub(super) enum Hindrance {
    /// The register has changed since the plan was made.
    Outdated,
    Problem(Problem),
}

/// What decides whether one node needs a tick.
#[derive(Clone, Copy, Debug, Default)]
struct Lifting {
    /// The plan undoes an entry of the register, and was asked for nothing more.
    is_undo: bool,
    /// The run has a drain of its own on the node.
    has_own: bool,
    /// More than one node was asked for.
    is_list: bool,
    /// The nodes that go back were drained for different reasons.
    is_mixed: bool,
}

#[derive(Clone, Copy, Debug)]
enum Source {
    /// A drain in this incident, by whoever started the run.
    Starter,
    Colleague,
    OtherIncident,
    /// A drain of a node that was already out. Only the register shows it.
    Unseen,
    /// The scheduler's reason, for which a sweep has opened this incident.
    Finding,
    Outside,
}

impl Lifting {
    fn needs_tick(self, others: &[Source]) -> bool {
        match others {
            [] => false,
            _ if self.is_undo => true,
            [Source::Finding] => false,
            [Source::Starter] => self.has_own,
            [Source::Colleague] => self.has_own || self.is_mixed,
            [Source::OtherIncident | Source::Outside] => self.has_own || self.is_list,
            _ => true,
        }
    }
}

/// A drain's reason is free text, so there only the same words are the same trouble.
fn is_about(incident: &Incident, node: &String, shown: &DrainedBy) -> bool {
    let Some(((kind, signature), own)) = shown.trouble.as_ref().zip(incident.signature.as_ref()) else { return false };
    let is_same = signature == own || ![kind::DRAINED, kind::OFFLINE].contains(kind);
    incident.kind == *kind && is_same && incident.nodes.contains(node)
}

impl Passage<'_> {
    /// Adds to the plan what only the register knows. Returns the entries that this rests on.
    pub(super) async fn weigh_reasons(
        &self,
        db: &mut PgConnection,
        incident: &Incident,
        plan: &mut Plan,
    ) -> sqlx::Result<Vec<Claim>> {
        let claims = self.claims(db, plan).await?;
        let is_gone = |target: &Target| {
            let mut undone = self.undone_by(target).peekable();
            undone.peek().is_some() && undone.all(|entry| !claims.iter().any(|claim| claim.id == entry.id))
        };
        plan.leave_out(|target| {
            is_gone(target).then(|| format!("What was to be undone for {} is no longer in force.", target.label))
        });
        plan.is_undo = plan.targets.iter().any(|target| self.undone_by(target).next().is_some());
        plan.may_stay_out |= plan.is_undo;
        let drains = claims.iter().filter(|claim| claim.kind == DRAIN);
        let is_mixed = std::collections::HashSet::<_>::from_iter(drains.map(|claim| &claim.why)).len() > 1;
        let is_list = self.args.get::<Nodes>("nodes").is_ok_and(|nodes| nodes.len() > 1);
        for target in &mut plan.targets {
            let on_it = claims.iter().filter(|claim| claim.subject == target.key);
            let lifted: Vec<_> = on_it.clone().filter(|claim| target.lifts.as_ref() == Some(&claim.kind)).collect();
            target.warnings.extend(self.warnings_of(target, &lifted));
            if self.change.effect() == Effect::Destroy {
                target.warnings.extend(on_it.filter(|claim| claim.kind == DRAIN && !claim.is_own).map(Claim::reason));
            }
            if target.service == Service::PutsBack && target.lifts.as_deref() == Some(DRAIN) {
                let lifting = Lifting { is_undo: plan.is_undo, is_list, is_mixed, has_own: false };
                let shown = plan.drained_by.get(&target.key);
                self.ask_for_tick(incident, target, &lifted, shown, lifting);
                let routine = shown.filter(|shown| !shown.is_a_persons && is_about(incident, &target.key, shown));
                plan.routine.extend(routine.map(|shown| shown.sentence.clone()));
            }
        }
        Ok(claims)
    }

    async fn claims(&self, db: &mut PgConnection, plan: &Plan) -> sqlx::Result<Vec<Claim>> {
        let subjects = plan.targets.iter().map(|target| &target.key).chain(&plan.unticked);
        register::claims(db, &self.cluster.name, &Vec::from_iter(subjects.map(String::as_str)), self.tenure.run).await
    }

    /// The entries that the run was asked to undo with this target.
    pub(super) fn undone_by<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a Entry> {
        self.undoes.iter().filter(|entry| entry.subject == target.key && target.lifts.as_ref() == Some(&entry.kind))
    }

    /// `lifted` are all the entries of the kind that the target lifts.
    fn warnings_of(&self, target: &Target, lifted: &[&Claim]) -> Vec<String> {
        let first = self.undone_by(target).next();
        let closed = lifted.iter().filter(|claim| first.is_none_or(|first| first.takes_along(claim.id)));
        let mut warnings = Vec::new();
        for claim in closed.filter(|claim| !claim.is_own) {
            let (kind, subject, incident) = (claim.kind.replace('-', " "), &claim.subject, claim.incident_id);
            warnings.extend(claim.under_way.iter().map(|title| {
                format!("“{title}” in incident {incident} is still under way, and relies on the {kind} of {subject}.")
            }));
            if first.is_some_and(|first| first.is_layered() && claim.id > first.id) {
                warnings.push(format!("This also undoes the later change by {}: {}.", claim.owner, claim.why));
            }
        }
        warnings
    }

    fn ask_for_tick(
        &self,
        incident: &Incident,
        target: &mut Target,
        drains: &[&Claim],
        shown: Option<&DrainedBy>,
        lifting: Lifting,
    ) {
        // An undo is not asked to lift what another step of its run has entered.
        let is_own = |claim: &&Claim| match lifting.is_undo {
            true => self.undoes.iter().any(|entry| entry.id == claim.id),
            false => claim.is_own,
        };
        let (own, others): (Vec<&Claim>, Vec<&Claim>) = drains.iter().copied().partition(is_own);
        let source = |claim: &Claim| match claim {
            Claim { was_sent: false, .. } => Source::Unseen,
            _ if claim.incident_id != incident.id => Source::OtherIncident,
            Claim { is_by_starter: true, .. } => Source::Starter,
            _ => Source::Colleague,
        };
        let mut reasons: Vec<_> = others.iter().map(|claim| (source(claim), claim.reason())).collect();
        let is_explained = drains.iter().any(|claim| claim.explains_the_drain);
        if let Some(shown) = shown.filter(|shown| shown.author == Author::SomeoneElse || !is_explained) {
            let source = if is_about(incident, &target.key, shown) { Source::Finding } else { Source::Outside };
            reasons.push((source, shown.sentence.clone()));
        }
        let sources: Vec<_> = reasons.iter().map(|(source, _)| *source).collect();
        if (Lifting { has_own: !own.is_empty(), ..lifting }).needs_tick(&sources) || !target.other_reasons.is_empty() {
            target.other_reasons.splice(0..0, reasons.into_iter().map(|(_, sentence)| sentence));
            return;
        }
        for (source, sentence) in reasons {
            target.warnings.extend(match source {
                Source::Starter => None,
                Source::OtherIncident => Some(format!("{} was taken out of service earlier: {sentence}", target.key)),
                _ => Some(sentence),
            });
        }
    }

    /// Enters and lifts the reasons that need no command. The caller holds the cluster's turn, so a colleague's
    /// drain comes either before a resume, which then stops, or after it, and is then refused.
    pub(super) async fn store_reasons(
        &self,
        db: &mut PgConnection,
        Planned { plan, claims, began }: &Planned,
    ) -> sqlx::Result<Result<(), Hindrance>> {
        let returning = plan.targets.iter().filter(|target| target.service == Service::PutsBack);
        let weighed: Vec<_> = returning.map(|target| &target.key).chain(&plan.unticked).collect();
        let ids = |claims: &[Claim]| {
            Vec::from_iter(claims.iter().filter(|claim| weighed.contains(&&claim.subject)).map(|claim| claim.id))
        };
        if ids(&self.claims(db, plan).await?) != ids(claims) {
            return Ok(Err(Hindrance::Outdated));
        }
        let nodes: Vec<_> = plan.already_out.iter().map(|(node, _)| node.as_str()).collect();
        if let Some(title) = register::putting_back(db, &self.cluster.name, &nodes, *began).await? {
            let what = format!("Nothing was drained, because “{title}” was under way at the same moment.");
            return Ok(Err(Hindrance::Problem(Problem::new(what, "Try again."))));
        }
        for (node, drain) in &plan.already_out {
            register::add_reason(db, self.step, node, drain, self.cluster.settings.review_after).await?;
            Incident::involve(db, self.tenure.incident, std::slice::from_ref(node), &[]).await?;
        }
        let lifted: Vec<_> = self.undoes.iter().filter(|entry| plan.unticked.contains(&entry.subject)).collect();
        register::close_as(db, &Vec::from_iter(lifted.iter().map(|entry| entry.id)), "undone").await?;
        let added = plan.already_out.first().map(|(_, drain)| {
            format!(
                "Already out of service: {}. The register now has this reason too: {}",
                hostlist::fold(&nodes),
                drain.why
            )
        });
        let lifted = lifted.first().map(|entry| {
            let nodes = hostlist::fold(&plan.unticked);
            format!(
                "Still out of service for other reasons: {nodes}. This one has left the list of temporary changes: {}",
                entry.why
            )
        });
        for summary in added.into_iter().chain(lifted) {
            timeline::add(db, self.tenure.incident, NewEntry::new(SERVICE, Kind::Change, summary)).await?;
        }
        Ok(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::{Source::*, *};

    #[test]
    fn a_confirmation_lifts_only_the_reason_that_its_run_is_about() {
        let one = Lifting::default();
        let (list, reboot) = (Lifting { is_list: true, ..one }, Lifting { has_own: true, ..one });
        let undo = Lifting { is_undo: true, ..reboot };
        for (lifting, others, tick) in [
            (undo, &[][..], false),
            (undo, &[Finding], true),
            (undo, &[Starter], true),
            (reboot, &[Finding], false),
            (reboot, &[Outside], true),
            (reboot, &[Starter], true),
            (reboot, &[OtherIncident], true),
            (one, &[Outside], false),
            (one, &[OtherIncident], false),
            (one, &[Unseen], true),
            (one, &[Starter, Starter], true),
            (list, &[Colleague], false),
            (Lifting { is_mixed: true, ..list }, &[Colleague], true),
            (Lifting { is_mixed: true, ..list }, &[Starter], false),
            (list, &[OtherIncident], true),
            (list, &[Outside], true),
            (list, &[Finding], false),
        ] {
            assert_eq!(lifting.needs_tick(others), tick, "{lifting:?} {others:?}");
        }
    }
}
