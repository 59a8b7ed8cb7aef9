use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use tokio::sync::Semaphore;

use crate::error::{Error, Result};

const LENGTH: std::ops::RangeInclusive<usize> = 12..=256;

/// Each hash takes 19 MiB and a core, so a flood of sign-ins must queue.
static TURNS: Semaphore = Semaphore::const_new(2);

pub fn check_length(password: &str) -> Result<()> {
    if !LENGTH.contains(&password.chars().count()) {
        return Err(Error::invalid(format!("A password has {} to {} characters.", LENGTH.start(), LENGTH.end())));
    }
    Ok(())
}

pub async fn hash(password: &str) -> Result<String> {
    check_length(password)?;
    let password = password.to_owned();
    Ok(in_turn(move || hash_now(&password)).await)
}

/// Takes as long for an account that does not exist, so that timing does not reveal names.
pub async fn matches(password: &str, hash: Option<String>) -> bool {
    let password = password.to_owned();
    in_turn(move || match hash {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), hash.as_str()).is_ok(),
        None => hash_now(&password).is_empty(),
    })
    .await
}

fn hash_now(password: &str) -> String {
    Argon2::default().hash_password(password.as_bytes()).expect("the default parameters are valid").to_string()
}

async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let turn = TURNS.acquire().await;
    let work = move || (work(), turn).0;
    tokio::task::spawn_blocking(work).await.expect("hashing does not panic")
}
