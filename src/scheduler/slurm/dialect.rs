//! How Slurm's commands and records look in a paste or an excerpt.

use crate::cluster::{Dialect, IsPublic, pasted::pattern};

pub const DIALECT: Dialect = Dialect {
    programs: &["sinfo", "squeue", "sacct"],
    command_lines: &[r"scontrol +(?:-[^ ]+ +)*show .*", r"(?:cat|grep|less|tail) .*slurm\.conf.*"],
    before_arguments: &[r"(?:Command|SubmitLine)=\S+"],
    own_fields,
    ..Dialect::PLAIN
};

/// Those that are in capitals like a variable, or that people pick out with `grep`.
const FIELDS: [&str; 8] = ["OS", "TRES", "GRES", "QOS", "MCS_label", "State", "Reason", "Partitions"];

/// An excerpt of `scontrol` or slurm.conf is there for its values.
fn own_fields(text: &str) -> IsPublic {
    let signs =
        pattern!(r"(?:NodeName|JobId|JobState|PartitionName|ReservationName|ClusterName|CPUAlloc|RealMemory|CfgTRES)=");
    if signs.is_match(text) {
        |name| FIELDS.contains(&name) || (name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase))
    } else {
        |name| FIELDS.contains(&name)
    }
}
