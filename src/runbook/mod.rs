//! Runbook files, and the operations that they can name. `docs/runbooks.md` describes the format.

mod catalogue;
mod check;
pub mod expression;
mod file;
mod format;
#[cfg(test)]
mod manual;
mod params;
pub mod results;
mod script;
mod shelving;
mod trial;

pub use catalogue::{Book, Catalogue, change, probe};
pub use file::{LeftOut, Source, Warning};
pub use format::{Action, Ask, Choice, Draft, Ending, OnFail, Runbook, Step, Wait};
pub use params::{Param, ParamKind, job_ids};
pub use script::{ChangingScript, ReadingScript, Script};
pub use trial::try_steps_from_stdin;
