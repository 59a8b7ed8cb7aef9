//! `/api/v1`. `docs/api.md` is its contract: fields may be added, but never changed or removed.

pub mod read;
pub mod write;
