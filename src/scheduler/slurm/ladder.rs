//! Why a node does not answer Slurm: the first broken rung between the head and its slurmd.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;

use super::{ask, nodes, setting};
use crate::cluster::{
    Args, Block, Context, Diagnosis, Outcome, Probe, Problem, Read, Row, Table, hostlist, in_parallel, shell,
};

const LIBRARY: &str = include_str!("ladder.sh");
const MAX_NODES: usize = 200;
/// munge refuses a credential that is more than five minutes off.
const MAX_SKEW_SECONDS: i64 = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Rung {
    #[strum(to_string = "its name does not resolve on the head")]
    Name,
    #[strum(to_string = "it answers neither ping nor SSH, so it is off or cut off")]
    Ping,
    #[strum(to_string = "SSH to it fails")]
    Ssh,
    #[strum(to_string = "slurmd is not running")]
    Slurmd,
    #[strum(to_string = "slurmd runs, but the head cannot reach its port")]
    Port,
    #[strum(to_string = "munge does not work")]
    Munge,
    #[strum(to_string = "its clock is more than two minutes off the head's")]
    Clock,
    #[strum(to_string = "its slurm.conf differs from the head's")]
    Conf,
    #[strum(to_string = "another scheduler's daemon runs on it")]
    Others,
}

type Facts = HashMap<String, String>;

/// A host's clock is noted as its lead over ours, so that the two reads need not be at one moment.
async fn facts(cx: Context<'_>, read: Read) -> Result<Facts, Problem> {
    let text = cx.read(read.using(LIBRARY)).await.text()?;
    let mut facts: Facts =
        text.lines().filter_map(|line| line.split_once(' ')).map(|(rung, value)| (rung.into(), value.into())).collect();
    let lead =
        facts.get("time").and_then(|time| time.parse::<i64>().ok()).map(|time| time - chrono::Utc::now().timestamp());
    facts.extend(lead.map(|lead| ("lead".into(), lead.to_string())));
    Ok(facts)
}

fn broken(head: &Facts, outside: &Facts, inside: Option<&Facts>) -> Vec<Rung> {
    let no = |facts: &Facts, rung: &str| facts.get(rung).is_some_and(|value| value == "no");
    let lead = |facts: &Facts| facts.get("lead").and_then(|lead| lead.parse::<i64>().ok()).unwrap_or_default();
    let mut rungs = vec![(Rung::Name, no(outside, "name"))];
    match inside {
        None => rungs.extend([(Rung::Ping, no(outside, "ping")), (Rung::Ssh, true)]),
        // A node that answers SSH may well filter ping, and a configless one has no file.
        Some(inside) => rungs.extend([
            (Rung::Slurmd, no(inside, "slurmd")),
            (Rung::Port, no(outside, "port")),
            (Rung::Munge, no(inside, "munge")),
            (Rung::Clock, (lead(inside) - lead(head)).abs() > MAX_SKEW_SECONDS),
            (Rung::Conf, inside.get("conf").is_some_and(|hash| Some(hash) != head.get("conf"))),
            (Rung::Others, inside.get("others").is_some_and(|names| !names.is_empty())),
        ]),
    }
    rungs.into_iter().filter(|(_, broken)| *broken).map(|(rung, _)| rung).collect()
}

pub struct Ladder;

#[async_trait]
impl Probe for Ladder {
    fn name(&self) -> &'static str {
        "slurm.ladder"
    }

    fn params(&self) -> &'static [&'static str] {
        &["nodes"]
    }

    async fn run(&self, cx: Context<'_>, args: &Args) -> Result<Outcome, Problem> {
        let (names, config, mut outcome) =
            (args.nodes()?, ask(cx, Read::on_head("scontrol show config")).await?, Outcome::none(""));
        let (tried, untried) = names.split_at(names.len().min(MAX_NODES));
        let on_host = &shell::line("from_host", [setting(&config, "SLURM_CONF").unwrap_or_default()]);
        let (records, head) = (nodes::records(cx, tried).await?, facts(cx, Read::on_head(on_host)).await?);
        let climbs = records.iter().map(|record| {
            let address = record.fields.get("NodeAddr").unwrap_or(&record.node.name);
            let port = record.fields.get("Port").or(setting(&config, "SlurmdPort")).unwrap_or("6818");
            let outside = facts(cx, Read::on_head(shell::line("from_head", [address, port])));
            async move { tokio::join!(outside, facts(cx, Read::on_node(&record.node.name, on_host))) }
        });
        let (mut by_rung, mut munge) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let mut untested = std::collections::BTreeSet::new();
        for (record, (outside, inside)) in records.iter().zip(in_parallel(climbs).await) {
            let outside = outside?;
            let rungs = broken(&head, &outside, inside.as_ref().ok());
            if let Ok(inside) = &inside {
                let needs_a_tool = [("port", "slurmd's port", &outside), ("munge", "munge", inside)];
                untested.extend(
                    needs_a_tool.iter().filter(|(rung, _, facts)| !facts.contains_key(*rung)).map(|rung| rung.1),
                );
            }
            munge.extend(rungs.contains(&Rung::Munge).then_some(&record.node.name));
            by_rung.entry(rungs.first().copied()).or_default().push(&record.node.name);
            outcome
                .blocks
                .extend(inside.err().filter(|_| rungs[0] == Rung::Ssh && outcome.blocks.len() < 3).map(Block::Problem));
        }
        let faults =
            by_rung.iter().filter_map(|(rung, names)| Some(format!("{}: {}", hostlist::fold(names), (*rung)?)));
        let sentence = |parts: &[String]| (!parts.is_empty()).then(|| parts.join("; ") + ".");
        let mut open: Vec<_> = faults.collect();
        outcome.diagnosis = sentence(&open).map(Diagnosis::plain);
        let not_tried = format!("not tried, because at most {MAX_NODES} nodes are tried at a time");
        open.extend((!untried.is_empty()).then(|| format!("{}: {not_tried}", hostlist::fold(untried))));
        let all_hold = match Vec::from_iter(untested).join(" and ") {
            none if none.is_empty() => {
                "Every rung holds: name, network, SSH, slurmd, its port, munge, clock and slurm.conf.".into()
            }
            rungs => format!("No rung is broken, but {rungs} could not be tried everywhere: a tool is missing."),
        };
        outcome.summarise(sentence(&open), &all_hold, "");
        let mut rows: Vec<_> = by_rung
            .iter()
            .map(|(rung, names)| {
                Row::new([hostlist::fold(names), rung.map_or("none".into(), |rung| rung.to_string())])
                    .marked(rung.is_some())
            })
            .collect();
        rows.extend((!untried.is_empty()).then(|| Row::new([hostlist::fold(untried), not_tried]).marked(true)));
        let at = |rung| by_rung.get(&rung).cloned().unwrap_or_default();
        let outcome = outcome
            .with("passing", at(None))
            .with("without_slurmd", at(Some(Rung::Slurmd)))
            .with("without_munge", munge)
            .with("untried", untried);
        Ok(outcome.show(Block::Table(Table::new("", &["Nodes", "First broken rung"], rows))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Answer, Certainty, Reader, Reply, Settings};

    /// Each of its 201 nodes gives these answers.
    struct Healthy(&'static str);

    #[async_trait]
    impl Reader for Healthy {
        async fn read(&self, read: Read) -> Answer {
            let text = match read.command.starts_with("scontrol -a show node") {
                true => (1..=201).map(|n| format!("NodeName=n{n} CPUAlloc=0 CPUTot=4 State=DOWN\n")).collect(),
                false => self.0.to_owned(),
            };
            let reply = Reply { stdout: text.into(), exit_status: Some(0), ..Reply::default() };
            Answer { evidence: crate::cluster::EntryId(0), host: String::new(), command: read.command, reply }
        }
    }

    #[tokio::test]
    async fn nodes_that_were_not_tried_do_not_pass() {
        let (scheduler, settings) = (&super::super::Slurm, &Settings::default());
        let reader = &Healthy("name yes\nport yes\nslurmd yes\nmunge yes\n");
        let cx = Context { reader, scheduler, settings, head: "head", incident: None };
        let climb = async |nodes| Ladder.run(cx, &Args::default().with("nodes", nodes)).await.unwrap();
        assert_eq!(climb("n[1-200]").await.certainty, Certainty::None);
        let outcome = climb("n[1-201]").await;
        assert!(outcome.certainty != Certainty::None && outcome.summary.starts_with("n201: not tried"), "{outcome:?}");
        assert_eq!(outcome.data["untried"], serde_json::json!(["n201"]));

        let cx = Context { reader: &Healthy("name yes\nport yes\nslurmd yes\n"), ..cx };
        let outcome = Ladder.run(cx, &Args::default().with("nodes", "n1")).await.unwrap();
        assert!(outcome.summary.contains("munge could not be tried"), "{outcome:?}");
    }

    #[test]
    fn the_first_broken_rung_is_named() {
        let facts = |text: &str| {
            text.split(',')
                .filter_map(|fact| fact.split_once('='))
                .map(|(a, b)| (a.into(), b.into()))
                .collect::<Facts>()
        };
        for (outside, inside, first) in [
            ("name=no,ping=no", None, Some(Rung::Name)),
            ("ping=no", None, Some(Rung::Ping)),
            ("ping=yes", None, Some(Rung::Ssh)),
            ("port=no", Some("slurmd=no,munge=no"), Some(Rung::Slurmd)),
            ("port=no", Some("slurmd=yes"), Some(Rung::Port)),
            ("", Some("lead=-400,conf=b"), Some(Rung::Clock)),
            ("", Some("lead=5,conf=b"), Some(Rung::Conf)),
            ("", Some("others=sge_execd"), Some(Rung::Others)),
            ("ping=no", Some("conf=a,others="), None),
        ] {
            assert_eq!(
                broken(&facts("lead=3,conf=a"), &facts(outside), inside.map(facts).as_ref()).first().copied(),
                first
            );
        }
    }
}
