//! The output of a node's own commands as people paste it.

mod dmidecode;
mod ps;

use crate::cluster::pasted::Format;

pub const FORMATS: &[Format] = &[ps::FORMAT, dmidecode::FORMAT];
