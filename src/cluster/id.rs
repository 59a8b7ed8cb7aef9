//! The keys of stored rows. Each is a plain number in JSON, in SQL and in the hash chain.

use std::{borrow::Cow, fmt, num::ParseIntError, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, sqlx::Type)]
        #[serde(transparent)]
        #[sqlx(transparent)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.0, f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }

        // A derived schema would carry the type's name and comment into the OpenAPI document.
        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                i64::schema_name()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                i64::json_schema(generator)
            }
        }
    )*};
}

ids! {
    IncidentId,
    RunId,
    /// One try of a step.
    StepId,
    ChangeId,
    /// An entry of a timeline. Evidence is known by it.
    EntryId,
    EpisodeId,
    ReadingId,
    /// A temporary change in the register.
    RegisterId,
    NoticeId,
    DraftId,
    /// A mail or a webhook call in the outbox.
    DeliveryId,
    FollowUpId,
    TokenId,
    AccountEventId,
}

impl IncidentId {
    /// Lies after every incident.
    pub const MAX: Self = Self(i64::MAX);
}
