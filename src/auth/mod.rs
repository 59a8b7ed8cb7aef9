//! Accounts, sessions and API tokens.

pub mod accounts;
mod password;
mod role;
pub mod sessions;
pub mod sso;
pub mod tokens;

pub use role::{Actor, Role};

/// The name under which the service's own work is recorded. No account may have it.
pub const SERVICE: &str = "nodetriage";

fn new_secret() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// A fast hash is enough: the secrets are random, so there is nothing to guess from.
fn hash_secret(secret: &str) -> String {
    crate::cluster::words::sha256(secret.as_bytes())
}
