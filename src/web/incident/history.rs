//! What the past says about this incident.

use sqlx::PgConnection;

use super::card::{Card, CardKind};
use crate::{
    cluster::{Service, StepId},
    incident::{
        Incident,
        repeats::{self, Earlier, Returning},
    },
};

pub struct History {
    pub earlier: Vec<Earlier>,
    /// With the step that would put the node back in service.
    returning: Vec<(StepId, Returning)>,
}

impl History {
    pub async fn of(db: &mut PgConnection, incident: &Incident, cards: &[Card]) -> sqlx::Result<Self> {
        let mut returning = Vec::new();
        for card in cards {
            let CardKind::Confirm(view) = &card.kind else { continue };
            let resumed = view.change.plan.targets.iter().filter(|target| target.service == Service::PutsBack);
            let nodes = std::collections::BTreeSet::from_iter(resumed.flat_map(|target| target.nodes.iter().cloned()));
            if !nodes.is_empty() {
                let found = repeats::returning(db, &incident.cluster, &Vec::from_iter(nodes)).await?;
                returning.extend(found.into_iter().map(|node| (card.id, node)));
            }
        }
        Ok(Self { earlier: repeats::seen_before(db, incident).await?, returning })
    }

    pub fn returning_at(&self, card: &Card) -> Vec<&Returning> {
        self.returning.iter().filter(|(step, _)| *step == card.id).map(|(_, node)| node).collect()
    }
}
