//! The output of a node's own commands as people paste it.

mod dmidecode;
mod hardware;
mod kernel_log;
mod nhc;
mod ps;

use crate::cluster::pasted::Format;

pub const FORMATS: &[Format] = &[
    ps::FORMAT,
    dmidecode::FORMAT,
    nhc::FORMAT,
    hardware::GPU_QUERY,
    hardware::GPU_CSV,
    hardware::GPU_TABLE,
    hardware::IBSTAT,
    hardware::SMART,
    hardware::EVENT_LOG,
    kernel_log::FORMAT,
];
