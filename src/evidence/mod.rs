//! Reading from clusters in a way that leaves a record.

pub mod coverage;
mod reading;
mod recorder;

pub use reading::{Reading, StoredReading, purge, readings_that_cover, take_reading};
pub use recorder::{Recorder, entry_for};
