//! A node stays out of service until every reason for it is lifted. A confirmation lifts the reason that its run
//! is about. A node with any other needs a tick of its own.

use sqlx::PgConnection;

use super::{Passage, propose::Planned};
use crate::{
    auth::SERVICE,
    cluster::{DrainedBy, Effect, Plan, Problem, Service, Target, hostlist},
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
    /// A sweep has put the node's present trouble into this incident.
    found_here: bool,
}

#[derive(Clone, Copy, Debug)]
enum Source {
    ThisIncident,
    OtherIncident,
    Outside,
}

impl Lifting {
    fn needs_tick(self, others: &[Source]) -> bool {
        match others {
            [] => false,
            _ if self.is_undo => true,
            [Source::Outside] => self.is_list && !self.found_here,
            [Source::ThisIncident] => self.has_own,
            [Source::OtherIncident] => self.has_own || self.is_list,
            _ => true,
        }
    }
}

impl Passage<'_> {
    /// Adds to the plan what only the register knows. Returns the entries that this rests on.
    pub(super) async fn weigh_reasons(&self, db: &mut PgConnection, plan: &mut Plan) -> sqlx::Result<Vec<Claim>> {
        let claims = self.claims(db, plan).await?;
        let is_gone = |target: &Target| {
            let mut undone = self.undone_by(target).peekable();
            undone.peek().is_some() && undone.all(|entry| !claims.iter().any(|claim| claim.id == entry.id))
        };
        plan.leave_out(|target| {
            is_gone(target).then(|| format!("What was to be undone for {} is no longer in force.", target.label))
        });
        plan.is_undo = plan.targets.iter().any(|target| self.undone_by(target).next().is_some());
        let query = sqlx::query_scalar("SELECT subject FROM findings WHERE incident_id = $1 AND cleared_at IS NULL");
        let found: Vec<String> = query.bind(self.fence.incident).fetch_all(db).await?;
        let is_list = self.args.nodes().is_ok_and(|nodes| nodes.len() > 1);
        for target in &mut plan.targets {
            let on_it = claims.iter().filter(|claim| claim.subject == target.key);
            let lifted: Vec<_> = on_it.clone().filter(|claim| target.lifts.as_ref() == Some(&claim.kind)).collect();
            target.warnings.extend(self.warnings_of(target, &lifted));
            if self.change.effect() == Effect::Destroy {
                let meanwhile = on_it.filter(|claim| claim.kind == DRAIN && claim.is_newer && !claim.is_own);
                target.warnings.extend(meanwhile.map(Claim::reason));
            }
            if target.service == Service::PutsBack && target.lifts.as_deref() == Some(DRAIN) {
                let found_here = found.contains(&target.key);
                let lifting = Lifting { is_undo: plan.is_undo, is_list, found_here, has_own: false };
                self.ask_for_tick(target, &lifted, plan.drained_by.get(&target.key), lifting);
            }
        }
        Ok(claims)
    }

    async fn claims(&self, db: &mut PgConnection, plan: &Plan) -> sqlx::Result<Vec<Claim>> {
        let subjects = plan.targets.iter().map(|target| &target.key).chain(&plan.unticked);
        register::claims(db, &self.cluster.name, &Vec::from_iter(subjects.map(String::as_str)), self.fence.run).await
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

    fn ask_for_tick(&self, target: &mut Target, drains: &[&Claim], shown: Option<&DrainedBy>, lifting: Lifting) {
        let is_own = |claim: &&Claim| claim.is_own || self.undoes.iter().any(|entry| entry.id == claim.id);
        let (own, others): (Vec<&Claim>, Vec<&Claim>) = drains.iter().copied().partition(is_own);
        let source = |claim: &Claim| match claim.incident_id == self.fence.incident {
            true => Source::ThisIncident,
            false => Source::OtherIncident,
        };
        let mut reasons: Vec<_> = others.iter().map(|claim| (source(claim), claim.reason())).collect();
        let outside = match shown {
            Some(DrainedBy::SomeoneElse(sentence)) => Some(sentence),
            Some(DrainedBy::AnotherIncident(sentence)) if drains.is_empty() => Some(sentence),
            Some(DrainedBy::NotRecorded(sentence)) if !drains.iter().any(|claim| claim.was_sent) => Some(sentence),
            _ => None,
        };
        reasons.extend(outside.map(|sentence| (Source::Outside, sentence.clone())));
        let (sources, sentences): (Vec<_>, Vec<_>) = reasons.into_iter().unzip();
        let lifting = Lifting { has_own: !own.is_empty(), ..lifting };
        if lifting.needs_tick(&sources) || !target.other_reasons.is_empty() {
            target.other_reasons.splice(0..0, sentences);
        } else if let Some(DrainedBy::AnotherIncident(sentence)) = shown.filter(|_| own.is_empty()) {
            target.warnings.push(sentence.clone());
        } else {
            let theirs = sources.iter().zip(sentences).filter(|(source, _)| !matches!(source, Source::ThisIncident));
            target.warnings.extend(theirs.map(|(_, sentence)| sentence));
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
            Incident::involve(db, self.fence.incident, std::slice::from_ref(node), &[]).await?;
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
            format!("Still out of service for other reasons: {nodes}. This one has left the register: {}", entry.why)
        });
        for summary in added.into_iter().chain(lifted) {
            timeline::add(db, self.fence.incident, NewEntry::new(SERVICE, Kind::Change, summary)).await?;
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
            (undo, &[Outside], true),
            (undo, &[ThisIncident], true),
            (reboot, &[Outside], false),
            (reboot, &[ThisIncident], true),
            (reboot, &[OtherIncident], true),
            (one, &[Outside], false),
            (one, &[OtherIncident], false),
            (one, &[ThisIncident, ThisIncident], true),
            (one, &[ThisIncident, Outside], true),
            (list, &[ThisIncident], false),
            (list, &[OtherIncident], true),
            (list, &[Outside], true),
            (Lifting { found_here: true, ..list }, &[Outside], false),
        ] {
            assert_eq!(lifting.needs_tick(others), tick, "{lifting:?} {others:?}");
        }
    }
}
