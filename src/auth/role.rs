use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

/// Each role may do all that the roles before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    VariantArray,
    Serialize,
    Deserialize,
    sqlx::Type,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Operator,
    Lead,
    Admin,
}

/// The signed-in person on whose behalf something is done.
#[derive(Clone, Debug)]
pub struct Actor {
    pub name: String,
    pub role: Role,
}
