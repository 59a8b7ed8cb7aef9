//! Accounts, sessions and API tokens.

mod role;

pub use role::{Actor, Role};
