//! `/api/v1`. Its types are its contract: fields may be added, but never changed or removed.

pub mod clusters;
pub mod describe;
pub mod export;
pub mod files;
pub mod look_up;
pub mod openapi;
pub mod paperwork;
pub mod read;
mod runs;
pub mod trends;
pub mod unattended;
pub mod write;
