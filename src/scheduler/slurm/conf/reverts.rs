//! What a reconfigure would undo: settings that were changed at run time only.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    super::{
        ask,
        nodes::{Record, has_flag},
    },
    Conf, Definition,
};
use crate::cluster::{Context, Problem, Read, hostlist};

pub async fn warnings(
    cx: Context<'_>,
    conf: &Conf,
    defined: &BTreeMap<String, Vec<Definition>>,
    live: &[Record],
) -> Result<Vec<String>, Problem> {
    let text = ask(cx, Read::on_head("scontrol -a -o show partition")).await?;
    let is_written = |name: &&str| {
        conf.statements.iter().any(|line| line.words[0].key == "partitionname" && line.words[0].value == *name)
    };
    let mut names = text.lines().filter_map(|line| line.strip_prefix("PartitionName=")?.split(' ').next());
    if let Some(name) = names.find(|name| !is_written(name)) {
        let what = format!(
            "The controller has the partition {name} and slurm.conf does not, so a reconfigure would drop it with its jobs."
        );
        return Err(Problem::new(what, "Add it to the file, or delete it, first."));
    }
    let mut warnings = partitions(conf, &text);
    warnings.extend(node_states(conf, defined, live)?);
    for (key, field, usual) in [("weight", "Weight", "1"), ("features", "AvailableFeatures", "(null)")] {
        let differs = |record: &&Record| {
            let written =
                defined.get(&record.node.name).map(|own| own[0].settings.get(key).map_or(usual, String::as_str));
            written
                .zip(record.fields.get(field))
                .is_some_and(|(a, b)| BTreeSet::from_iter(a.split(',')) != BTreeSet::from_iter(b.split(',')))
        };
        let names = hostlist::fold(live.iter().filter(differs).map(|record| &record.node.name));
        warnings.extend(
            (!names.is_empty()).then(|| format!("The reconfigure resets the {key} of {names} to what the file says.")),
        );
    }
    Ok(warnings)
}

/// A state in the file outranks the one that a node has been given since.
fn node_states(
    conf: &Conf,
    defined: &BTreeMap<String, Vec<Definition>>,
    live: &[Record],
) -> Result<Vec<String>, Problem> {
    let own_states =
        defined.iter().filter_map(|(name, own)| Some((name.clone(), own[0].settings.get("state")?.as_str())));
    let mut written: BTreeMap<_, _> = own_states.collect();
    for line in conf.statements.iter().filter(|line| line.words[0].key == "downnodes") {
        let state = line.words.iter().find(|word| word.key == "state").map_or("DOWN", |word| &word.value);
        let names = hostlist::expand(&line.words[0].value).map_err(|why| Problem::unreadable("slurm.conf", why))?;
        written.extend(names.into_iter().map(|name| (name, state)));
    }
    let would_become = |state: &str| {
        let is_written = |name| written.get(name).is_some_and(|own| own.eq_ignore_ascii_case(state));
        // Slurm keeps a FUTURE node that has registered by itself.
        let nodes = live.iter().map(|record| &record.node).filter(|node| !has_flag(node, "DYNAMIC_FUTURE"));
        let names = nodes.filter(|node| is_written(&node.name) && !has_flag(node, state)).map(|node| &node.name);
        Some(hostlist::fold(names)).filter(|names| !names.is_empty())
    };
    if let Some(names) = would_become("DOWN") {
        let what = format!(
            "slurm.conf sets {names} DOWN and the controller does not, so a reconfigure would kill the jobs there."
        );
        return Err(Problem::new(what, "Take that state out of the file first."));
    }
    let warning = |state| Some(format!("The reconfigure sets {} to {state}, as the file says.", would_become(state)?));
    Ok(["DRAIN", "FAIL", "FUTURE"].into_iter().filter_map(warning).collect())
}

fn partitions(conf: &Conf, live: &str) -> Vec<String> {
    let (mut defaults, mut warnings) = (BTreeMap::from([("state", "UP"), ("maxtime", "UNLIMITED")]), Vec::new());
    for statement in conf.statements.iter().filter(|statement| statement.words[0].key == "partitionname") {
        let (name, mut written) = (&statement.words[0].value, defaults.clone());
        written.extend(statement.words.iter().map(|word| (word.key.as_str(), word.value.as_str())));
        let line = live.lines().find(|line| line.starts_with(&format!("PartitionName={name} "))).unwrap_or_default();
        let now = |key: &str| line.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        if let Some(state) = now("State").filter(|state| !state.eq_ignore_ascii_case(written["state"])) {
            warnings.push(format!(
                "Partition {name} is {state} now. The reconfigure sets it {}.",
                written["state"].to_uppercase()
            ));
        }
        if let Some(limit) = now("MaxTime").filter(|limit| minutes(limit) != minutes(written["maxtime"])) {
            warnings.push(format!(
                "Partition {name} has MaxTime={limit} now. The reconfigure sets it to {}.",
                written["maxtime"]
            ));
        }
        if name.eq_ignore_ascii_case("DEFAULT") {
            defaults = written;
        }
    }
    warnings
}

/// `None` for no limit.
fn minutes(time: &str) -> Option<u64> {
    let (days, rest) = time.split_once('-').map_or((None, time), |(days, rest)| (Some(days), rest));
    let parts: Vec<u64> = rest.split(':').map(|part| part.parse::<u32>().ok().map(u64::from)).collect::<Option<_>>()?;
    // Without days, one or two parts start with the minutes.
    let units = if days.is_none() && parts.len() < 3 { &[60, 1][..] } else { &[3600, 60, 1] };
    let seconds: u64 = parts.iter().zip(units).map(|(part, unit)| part * unit).sum();
    Some(u64::from(days.unwrap_or("0").parse::<u32>().ok()?) * 1440 + seconds.div_ceil(60))
}

#[cfg(test)]
mod tests {
    use crate::cluster::damage;

    #[test]
    fn every_spelling_of_a_time_limit_agrees() {
        assert_eq!(
            ["2880", "2880:00", "48:00:00", "2-0", "1-24:00", "2-00:00:00"].map(super::minutes),
            [Some(2880); 6]
        );
        assert_eq!(["INFINITE", "UNLIMITED"].map(super::minutes), [None; 2]);
    }

    #[test]
    fn damaged_output_never_panics() {
        let file = b"PartitionName=p MaxTime=2-00:00:00";
        let conf = super::Conf { files: Vec::new(), statements: super::super::statements(file, 0) };
        damage::never_panics(&["PartitionName=p State=DOWN MaxTime=1-12:00:00\n"], |live| {
            super::partitions(&conf, live)
        });
    }
}
