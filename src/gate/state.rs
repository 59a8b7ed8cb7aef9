//! The states of a change, and the one function that moves it between them.

use sqlx::PgConnection;
use strum::VariantArray;

use crate::{
    cluster::ChangeId,
    error::{Error, Result},
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, VariantArray, serde::Serialize, sqlx::Type, schemars::JsonSchema,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[sqlx(type_name = "text", rename_all = "kebab-case")]
#[schemars(rename = "ChangeState")]
pub enum State {
    Proposed,
    /// Confirmed by one person, on a cluster that wants two.
    AwaitingApproval,
    Confirmed,
    /// The cluster is read-only: the operator runs the commands.
    ByHand,
    Sending,
    Checking,
    Unknown,
    Succeeded,
    Failed,
    /// Given up by a person, or stopped before it was sent.
    Dismissed,
}

impl State {
    /// Where a change may go from here. It begins as `Proposed`.
    fn moves(self) -> &'static [Self] {
        use State::*;
        match self {
            Proposed => &[Proposed, AwaitingApproval, Confirmed, Dismissed],
            AwaitingApproval => &[Proposed, Confirmed, Dismissed],
            Confirmed => &[Proposed, Sending, ByHand, Dismissed],
            // We have sent nothing, so it may be planned afresh.
            ByHand => &[Proposed, Checking, Unknown, Dismissed],
            Sending => &[Sending, Checking, Unknown, Failed, Dismissed],
            Checking => &[Unknown, Succeeded, Failed, Dismissed],
            Unknown => &[Checking, Unknown, Succeeded, Failed, Dismissed],
            Succeeded | Failed | Dismissed => &[],
        }
    }

    pub(super) fn is_settled(self) -> bool {
        self.moves().is_empty()
    }
}

/// The only write of `changes.state`. It goes by the stored state, whatever the caller has read.
/// Going back to `Proposed` voids the confirmation, with its waiver and its approval.
pub(super) async fn transition(db: &mut PgConnection, change: ChangeId, to: State, notice: Option<&str>) -> Result<()> {
    let from = State::VARIANTS.iter().filter(|from| from.moves().contains(&to));
    let query = sqlx::query!(
        "UPDATE changes SET state = $3, notice = $4,
             checking_since = CASE WHEN $3 = 'checking' THEN now() END,
             settled_at = CASE WHEN $5 THEN now() END,
             confirmed_by = CASE WHEN $3 <> 'proposed' THEN confirmed_by END,
             confirmed_at = CASE WHEN $3 <> 'proposed' THEN confirmed_at END,
             waiver_reason = CASE WHEN $3 <> 'proposed' THEN waiver_reason END,
             approved_by = CASE WHEN $3 <> 'proposed' THEN approved_by END,
             approved_hash = CASE WHEN $3 <> 'proposed' THEN approved_hash END
         WHERE id = $1 AND state = ANY($2)",
        change.0,
        &Vec::from_iter(from.map(State::to_string)),
        to as _,
        notice,
        to.is_settled(),
    );
    if query.execute(db).await?.rows_affected() == 0 {
        tracing::warn!(change = change.0, %to, "refused to move a change");
        return Err(Error::conflict("This step has moved on meanwhile. Nothing more was sent."));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{State::*, *};

    /// All that one or more moves lead to, without a move out of `barred`.
    fn after(start: State, barred: &[State]) -> Vec<State> {
        let mut reached = start.moves().to_vec();
        let mut next = 0;
        while let Some(&state) = reached.get(next) {
            let onward = if barred.contains(&state) { &[] } else { state.moves() };
            reached.extend(Vec::from_iter(onward.iter().filter(|state| !reached.contains(state))));
            next += 1;
        }
        reached
    }

    #[test]
    fn nothing_that_may_have_been_sent_can_be_confirmed_again() {
        for sent in [Sending, Checking, Unknown, Succeeded, Failed, Dismissed] {
            let reached = after(sent, &[]);
            assert!([Proposed, AwaitingApproval, Confirmed].iter().all(|state| !reached.contains(state)), "{sent}");
        }
    }

    #[test]
    fn without_a_confirmation_a_change_can_only_be_given_up() {
        assert_eq!(after(Proposed, &[Confirmed]), [Proposed, AwaitingApproval, Confirmed, Dismissed]);
    }

    #[test]
    fn every_state_is_reached_and_can_be_settled() {
        for &state in State::VARIANTS {
            assert!(after(Proposed, &[]).contains(&state), "{state}");
            assert!(state.is_settled() || state.moves().contains(&Dismissed), "{state}");
        }
    }
}
