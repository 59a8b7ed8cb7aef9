//! How HTCondor's commands and ads look in a paste or an excerpt.

use crate::cluster::{Dialect, IsPublic, pasted::pattern};

pub const DIALECT: Dialect = Dialect {
    programs: &["condor_q", "condor_status"],
    command_lines: &[r"condor_q +[0-9][^ ]*"],
    environment_fields: &["Environment", "Env"],
    argument_fields: &["Arguments", "Args"],
    before_command: &[r"[0-9]+\.[0-9]+ +\S+ +[0-9/]+ +[0-9:]+ +[0-9]+\+[0-9:]+ +\S+ +-?[0-9]+ +[0-9.]+ +"],
    before_arguments: &[r"(?:Args|Arguments) ?[=:]"],
    secret_names: &["claim_?id", "capability"],
    // A claim id.
    secret_shapes: &[r"<[^<>\s]+>#[0-9]+#[0-9]+\S*"],
    public_lines,
    ..Dialect::PLAIN
};

/// The only attributes of a ClassAd that an excerpt keeps.
const PUBLIC_ATTRIBUTES: &str = "ClusterId ProcId GlobalJobId Owner JobStatus JobUniverse JobBatchName Cmd Iwd QDate JobCurrentStartDate \
    RemoteHost RequestCpus RequestMemory RequestDisk MemoryUsage DiskUsage RemoteWallClockTime RemoteUserCpu NumJobStarts ExitCode \
    HoldReason HoldReasonCode HoldReasonSubCode ShouldTransferFiles x509userproxysubject Name Machine State Activity TotalCpus TotalLoadAvg";

fn public_lines(text: &str) -> IsPublic {
    let is_ad = ["ClusterId", "GlobalJobId", "MyType", "ClaimId"].iter().any(|sign| text.contains(sign));
    if is_ad { is_public } else { |_| true }
}

fn is_public(line: &str) -> bool {
    let attribute =
        pattern!(r#"(?:^\s*(?:\d+ [\d.]+ )?|[\[{;,]\s*)(?:"([\w.]+)"\s*:|\+?([A-Za-z_][\w.]*)(?: ?= ?| "))"#);
    let is_listed = |name: &str| PUBLIC_ATTRIBUTES.split_whitespace().any(|public| public.eq_ignore_ascii_case(name));
    attribute.captures_iter(line).all(|found| found.iter().skip(1).flatten().all(|name| is_listed(name.as_str())))
}
