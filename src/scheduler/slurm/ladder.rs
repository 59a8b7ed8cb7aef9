//! Why a node does not answer Slurm: the first check that fails between the head and its slurmd.

use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ask, nodes, setting};
use crate::cluster::{
    Block, ConfDelivery, Context, Diagnosis, Notes, Problem, Read, Row, Shown, Table, TypedProbe, View,
    arguments::OnNodes, hostlist, in_parallel, shell,
};

const LIBRARY: &str = include_str!("ladder.sh");
const MAX_NODES: usize = 200;
/// munge refuses a credential that is more than five minutes off.
const MAX_SKEW_SECONDS: i64 = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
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

/// What `ladder.sh` prints, by rung.
type Answers = HashMap<String, String>;

/// A host's clock is noted as its lead over ours, so that the two reads need not be at one moment.
async fn answers(cx: Context<'_>, read: Read) -> Result<Answers, Problem> {
    let text = cx.read(read.using(LIBRARY)).await.text()?;
    let mut answers: Answers =
        text.lines().filter_map(|line| line.split_once(' ')).map(|(rung, value)| (rung.into(), value.into())).collect();
    let lead =
        answers.get("time").and_then(|time| time.parse::<i64>().ok()).map(|time| time - chrono::Utc::now().timestamp());
    answers.extend(lead.map(|lead| ("lead".into(), lead.to_string())));
    Ok(answers)
}

fn broken(head: &Answers, outside: &Answers, inside: Option<&Answers>) -> Vec<Rung> {
    let no = |answers: &Answers, rung: &str| answers.get(rung).is_some_and(|value| value == "no");
    let lead = |answers: &Answers| answers.get("lead").and_then(|lead| lead.parse::<i64>().ok()).unwrap_or_default();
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

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    climbs: Vec<Climb>,
    untried: Vec<String>,
    /// As under `auth/slurm`.
    #[serde(default)]
    needs_no_munge: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Climb {
    node: String,
    /// Lowest first.
    broken: Vec<Rung>,
    /// Their tool is missing.
    untested: Vec<Rung>,
    ssh_failure: Option<Problem>,
}

#[derive(Serialize, JsonSchema)]
pub struct Results {
    /// The nodes with no broken rung.
    passing: Vec<String>,
    /// One for each of the others.
    broken: Vec<Broken>,
    /// The nodes that SSH does not reach.
    unreachable: Vec<String>,
    /// The nodes whose first check that fails is slurmd.
    without_slurmd: Vec<String>,
    /// The nodes on which munge does not work.
    without_munge: Vec<String>,
    /// The nodes beyond the first 200.
    untried: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Broken {
    node: String,
    /// The first that is broken.
    rung: Rung,
}

impl Climb {
    fn first(&self) -> Option<Rung> {
        self.broken.first().copied()
    }
}

#[async_trait]
impl TypedProbe for Ladder {
    type Input = OnNodes;
    type Output = Facts;
    type Results = Results;

    fn name(&self) -> &'static str {
        "slurm.ladder"
    }

    async fn read(&self, cx: Context<'_>, input: OnNodes, _: &mut Notes) -> Result<Facts, Problem> {
        let config = ask(cx, Read::on_head("scontrol show config")).await?;
        let (tried, untried) = input.nodes.split_at(input.nodes.len().min(MAX_NODES));
        let is_munge = |name| setting(&config, name).is_none_or(|plugin| plugin.ends_with("munge"));
        let uses_munge = is_munge("AuthType") || is_munge("CredType");
        // A configless slurmd ignores any file that its node has.
        let conf = setting(&config, "SLURM_CONF").filter(|_| cx.settings.slurm_conf != ConfDelivery::Configless);
        let on_host = &shell::line("from_host", [conf.unwrap_or_default(), &uses_munge.to_string()]);
        let (records, head) = (nodes::records(cx, tried).await?, answers(cx, Read::on_head(on_host)).await?);
        let reads = records.iter().map(|record| {
            let address = record.fields.get("NodeAddr").unwrap_or(&record.node.name);
            let port = record.fields.get("Port").or(setting(&config, "SlurmdPort")).unwrap_or("6818");
            let outside = answers(cx, Read::on_head(shell::line("from_head", [address, port])));
            async move { tokio::join!(outside, answers(cx, Read::on_node(&record.node.name, on_host))) }
        });
        let mut climbs = Vec::new();
        for (record, (outside, inside)) in records.iter().zip(in_parallel(reads).await) {
            let outside = outside?;
            climbs.push(Climb {
                node: record.node.name.clone(),
                broken: broken(&head, &outside, inside.as_ref().ok()),
                untested: inside.as_ref().map(|inside| untested(&outside, inside, uses_munge)).unwrap_or_default(),
                ssh_failure: inside.err(),
            });
        }
        Ok(Facts { climbs, untried: untried.to_vec(), needs_no_munge: !uses_munge })
    }

    fn found(&self, facts: &Facts) -> bool {
        !facts.untried.is_empty() || facts.climbs.iter().any(|climb| climb.first().is_some())
    }

    fn results(&self, Facts { climbs, untried, .. }: &Facts, _: View<'_>) -> Results {
        let nodes = |is_meant: fn(&Climb) -> bool| {
            climbs.iter().filter(|climb| is_meant(climb)).map(|climb| climb.node.clone()).collect()
        };
        let broken = climbs.iter().filter_map(|climb| Some(Broken { node: climb.node.clone(), rung: climb.first()? }));
        Results {
            passing: nodes(|climb| climb.broken.is_empty()),
            broken: broken.collect(),
            unreachable: nodes(|climb| climb.broken.contains(&Rung::Ssh)),
            without_slurmd: nodes(|climb| climb.first() == Some(Rung::Slurmd)),
            without_munge: nodes(|climb| climb.broken.contains(&Rung::Munge)),
            untried: untried.clone(),
        }
    }

    fn render(&self, Facts { climbs, untried, needs_no_munge }: &Facts, _: View<'_>) -> Shown {
        let mut by_rung = BTreeMap::<_, Vec<_>>::new();
        climbs.iter().for_each(|climb| by_rung.entry(climb.first()).or_default().push(&climb.node));
        let mut lines: Vec<_> =
            by_rung.iter().map(|(rung, names)| (hostlist::fold(names), rung.map(|rung| rung.to_string()))).collect();
        let diagnosis = sentence(&lines).map(Diagnosis::plain);
        let not_tried = format!("not tried, because at most {MAX_NODES} nodes are tried at a time");
        lines.extend((!untried.is_empty()).then(|| (hostlist::fold(untried), Some(not_tried))));
        let refusals = climbs.iter().filter(|climb| climb.first() == Some(Rung::Ssh));
        let refusals = refusals.filter_map(|climb| climb.ssh_failure.clone()).take(3).map(Block::Problem);
        let rows = lines.iter().map(|(names, fault)| {
            Row::new([names.clone(), fault.clone().unwrap_or("none".into())]).marked(fault.is_some())
        });
        Shown::new(sentence(&lines).unwrap_or_else(|| all_hold(climbs, *needs_no_munge)))
            .diagnose(diagnosis)
            .show_all(refusals)
            .show(Block::Table(Table::new("", &["Nodes", "First check that fails"], rows)))
    }
}

fn untested(outside: &Answers, inside: &Answers, uses_munge: bool) -> Vec<Rung> {
    let tested =
        [(Rung::Port, outside.contains_key("port")), (Rung::Munge, !uses_munge || inside.contains_key("munge"))];
    tested.into_iter().filter(|(_, is_tested)| !is_tested).map(|(rung, _)| rung).collect()
}

fn sentence(lines: &[(String, Option<String>)]) -> Option<String> {
    let faults = lines.iter().filter_map(|(names, fault)| Some(format!("{names}: {}", fault.as_ref()?)));
    Some(Vec::from_iter(faults).join("; ")).filter(|text| !text.is_empty()).map(|text| text + ".")
}

fn all_hold(climbs: &[Climb], needs_no_munge: bool) -> String {
    let names = [(Rung::Munge, "munge"), (Rung::Port, "slurmd's port")].into_iter();
    let untested = names.filter(|(rung, _)| climbs.iter().any(|climb| climb.untested.contains(rung)));
    match Vec::from_iter(untested.map(|(_, name)| name)).join(" and ") {
        none if none.is_empty() => {
            let munge = if needs_no_munge { "" } else { " munge," };
            format!("Every check passes: name, network, SSH, slurmd, its port,{munge} clock and slurm.conf.")
        }
        rungs => format!("No check fails, but {rungs} could not be tried everywhere: a tool is missing."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Answer, Args, Certainty, Probe, Reader, Reply, Settings};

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

        let cx = Context { reader: &Healthy("name yes\nport no\nslurmd no\n"), ..cx };
        let outcome = Ladder.run(cx, &Args::default().with("nodes", "n1")).await.unwrap();
        assert_eq!(outcome.data["broken"], serde_json::json!([{"node": "n1", "rung": "slurmd"}]));
    }

    #[test]
    fn the_first_broken_rung_is_named() {
        let answers = |text: &str| {
            text.split(',')
                .filter_map(|fact| fact.split_once('='))
                .map(|(a, b)| (a.into(), b.into()))
                .collect::<Answers>()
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
                broken(&answers("lead=3,conf=a"), &answers(outside), inside.map(answers).as_ref()).first().copied(),
                first
            );
        }
    }
}
