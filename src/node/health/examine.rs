//! One reading of one node, from the SSH read to the verdicts.

use chrono::{TimeDelta, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    LIBRARY, bmc,
    counters::Counters,
    disks, gpus,
    kernel::{self, Clock},
    numbered, parts,
    ports::{self, Port},
    sections::{self, Sections, State},
    value,
};
use crate::{
    cluster::{
        Context, EntryId, Problem, Read, Time,
        health::{Action, Judge, Past, Sight, Topic, Usual, Verdict, Visit, When},
        in_parallel, shell,
    },
    node::boot::Boot,
};

const MAX_VERDICTS: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    All,
    /// A person has just worked on it, so what its logs say of earlier boots does not count.
    ThisBoot,
    /// Only whether it has all that it had.
    Parts,
    /// The same, without its memory and mounts.
    Hardware,
}

impl Scope {
    fn only_counts(self) -> bool {
        matches!(self, Self::Parts | Self::Hardware)
    }
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Examined {
    pub node: String,
    /// Empty if only its BMC was asked.
    pub boot_id: String,
    /// Its maker, model and the like, each with its name.
    pub make: Vec<(String, String)>,
    pub verdicts: Vec<Verdict>,
    pub checked: Vec<String>,
    /// What it has no means to check, and why.
    pub not_checked: Vec<(String, String)>,
    /// What hung or failed, and how.
    pub unread: Vec<(String, String)>,
    /// Events that were left out, because they were dealt with.
    pub dealt_with: usize,
    pub evidence: Option<EntryId>,
}

impl Examined {
    pub fn action(&self) -> Action {
        self.verdicts.first().map(Verdict::action).unwrap_or_default()
    }
}

pub async fn examine(cx: Context<'_>, node: &str, past: &Past, scope: Scope) -> Result<(Examined, Visit), Problem> {
    let wanted = &sections::ALL[..if scope.only_counts() { 3 } else { sections::ALL.len() }];
    let names = Vec::from_iter(wanted.iter().map(|(name, _)| *name));
    let (began, answer) = (Utc::now(), cx.read(Sections::read(node, &names, cx.settings.read_timeout)).await);
    let sections = Sections::parse(&answer.text()?);
    let boot = Boot::parse(sections.text("host")).ok_or(Problem::unreadable("health", "it names no boot"))?;
    let ports = ports::from_files(&sections.files("ports"));
    let peers = if ports.is_empty() || scope.only_counts() { Vec::new() } else { ports_of_peers(cx, node).await };
    let reading = Reading { sections: &sections, boot: &boot, ports: &ports, peers: &peers, past, scope };
    let (examined, visit) = reading.judge(Judge::with_past(&cx.settings.rules, past, began), node, began, wanted);
    // Everything in the answer happened before now, however long the read waited for its turn.
    Ok((Examined { evidence: Some(answer.evidence), ..examined }, Visit { at: Utc::now(), ..visit }))
}

async fn ports_of_peers(cx: Context<'_>, node: &str) -> Vec<Vec<Port>> {
    let peers = cx.reader.peers(node).await;
    let answers =
        in_parallel(peers.iter().map(|peer| cx.read(Sections::read(peer, &["ports"], cx.settings.read_timeout)))).await;
    answers
        .iter()
        .filter_map(|answer| Some(ports::from_files(&Sections::parse(&answer.text().ok()?).files("ports"))))
        .collect()
}

/// For a node that does not answer. `None` if the cluster has no way to its BMCs.
pub async fn ask_its_bmc(cx: Context<'_>, node: &str, past: &Past) -> Option<Result<(Examined, Visit), Problem>> {
    let command = format!("{} $words", cx.settings.checks.ipmitool.as_ref()?);
    let define = format!("its_bmc() {{ words=$* {}; }}", shell::line("sh -c", [command.as_str(), "ipmitool", node]));
    let read = Read::on_head("its_bmc chassis power status && event_log its_bmc").using(LIBRARY).using(&define);
    let answer = cx.read(read).await;
    Some(answer.text().map(|text| {
        let now = Utc::now();
        let mut judge = Judge::with_past(&cx.settings.rules, past, now);
        judge.see(Topic::Bmc, None, &bmc::sights(&text, now, None));
        let (dealt_with, verdicts) = (judge.dealt_with, judge.verdicts());
        let visit = Visit {
            node: node.into(),
            at: now,
            usual: past.usual.clone(),
            since_reset: String::new(),
            verdicts: verdicts.clone(),
        };
        let checked = vec!["the BMC's event log, from the head".into()];
        (
            Examined {
                node: node.into(),
                verdicts,
                checked,
                dealt_with,
                evidence: Some(answer.evidence),
                ..Examined::default()
            },
            visit,
        )
    }))
}

struct Reading<'a> {
    sections: &'a Sections,
    boot: &'a Boot,
    ports: &'a [Port],
    peers: &'a [Vec<Port>],
    past: &'a Past,
    scope: Scope,
}

impl Reading<'_> {
    fn judge(&self, mut judge: Judge<'_>, node: &str, now: Time, wanted: &[(&str, &str)]) -> (Examined, Visit) {
        let Self { sections, boot, ports, past, .. } = *self;
        let mut examined =
            Examined { node: node.into(), boot_id: boot.id.clone(), make: self.make(), ..Examined::default() };
        let had_gpus = past.usual.parts.keys().any(|key| key.starts_with("gpu "));
        for (name, title) in wanted {
            let title = (*title).to_owned();
            match sections.state(name) {
                State::Read if ["host", "journal", "crashes"].contains(name) => {}
                State::Read => examined.checked.push(title),
                State::NoSuchHardware => {}
                State::NotChecked(_) if *name == "journal" => {}
                State::NotChecked(why) if *name == "gpus" && had_gpus => examined.unread.push((title, why)),
                State::NotChecked(why) => examined.not_checked.push((title, why)),
                State::Hung => examined.unread.push((title, "it hangs".into())),
                State::Failed(why) => examined.unread.push((title, why)),
            }
        }
        judge.this_boot_only = self.scope == Scope::ThisBoot;
        let gpus = gpus::Report::parse(numbered(sections.text("gpus")));
        let mut usual = Usual { counters: past.usual.counters.clone(), ..Usual::default() };
        usual.parts = parts::compare(
            &mut judge,
            sections,
            parts::present(sections, boot, &gpus.gpus, ports),
            (past, now),
            self.scope,
        );
        if !self.scope.only_counts() {
            gpus.show_to(&mut judge);
            usual.counters = self.show_the_rest(&mut judge, &mut examined, now).next;
        }
        let since_reset = format!("{} {}", boot.id, past.gpu_resets);
        judge.count_resets(&since_reset);
        examined.dealt_with = judge.dealt_with;
        examined.verdicts = judge.verdicts();
        examined.verdicts.truncate(MAX_VERDICTS);
        let visit = Visit { node: node.into(), at: now, usual, since_reset, verdicts: examined.verdicts.clone() };
        (examined, visit)
    }

    fn show_the_rest(&self, judge: &mut Judge<'_>, examined: &mut Examined, now: Time) -> Counters<'_> {
        let Self { sections, ports, peers, past, .. } = *self;
        let booted =
            TimeDelta::from_std(self.boot.uptime).ok().and_then(|up| now.checked_sub_signed(up)).unwrap_or(now);
        let own_time =
            sections.field("Now").and_then(|seconds| Time::from_timestamp(seconds.parse::<u32>().ok()?.into(), 0));
        let clock = Clock { booted, ahead: own_time.map_or(TimeDelta::zero(), |own| own - now) };
        judge.see(Topic::Kernel, None, &kernel::sights(sections, &clock));
        if kernel::has_wrapped(sections) {
            let why = "its ring buffer has wrapped, and no journal has the rest";
            examined.not_checked.push(("the start of the kernel's log".into(), why.into()));
        }
        if sections.state("gpus") == State::Hung {
            judge.see(Topic::Gpu, None, &[Sight::new("nvidia-smi hangs", When::Now)]);
        }
        let disks =
            disks::Report::parse(if sections.text("disks").starts_with('{') { sections.text("disks") } else { "" });
        disks.disks.iter().for_each(|disk| judge.see(Topic::Disk, Some(&disk.part), &disk.sights));
        examined.not_checked.extend(disks.silent.into_iter().map(|(disk, why)| (format!("SMART of {disk}"), why)));
        judge.see(Topic::Bmc, None, &bmc::sights(sections.text("bmc"), now, Some(booted)));
        let mut counters = Counters { past, booted, now, next: Default::default() };
        counters.show_edac(judge, &sections.files("memory"));
        for port in ports {
            judge.see(Topic::Port, Some(&port.part), &[Sight::new(port.beside(ports, peers), When::Now)]);
            port.counters
                .iter()
                .for_each(|(name, value)| counters.show_to(judge, Topic::Port, &port.part, name, *value));
        }
        counters
    }

    fn make(&self) -> Vec<(String, String)> {
        let names = [
            ("Maker", "sys_vendor"),
            ("Model", "product_name"),
            ("Serial number", "product_serial"),
            ("BIOS", "bios_version"),
            ("Kernel", "Kernel"),
        ];
        names.into_iter().filter_map(|(title, name)| Some((title.into(), value(self.sections.field(name)?)?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{damage, health::Rules};

    const HOST: &str = "# host 0\n Host: n\n Kernel: 6\n Boot: b\n Uptime: 9000.0 1\n MemTotal: 16384000 kB\n CPUs: 8\n \
                        Disks: 2\n Fstab: /scratch\n Mount: /dev/a /scratch xfs rw\n Mount: /dev/b /job7 xfs rw\n";
    const PORTS: &str = "# ports 0\n ./mlx5_0/ports/1/state:4: ACTIVE\n ./mlx5_0/ports/1/rate:200 Gb/sec (4X HDR)\n \
                         ./mlx5_1/ports/1/state:1: DOWN\n ./mlx5_1/ports/1/phys_state:2: Polling\n";

    fn read(text: &str, peer: Option<&str>, past: &Past) -> Option<(Examined, Visit)> {
        let (sections, rules, now) = (Sections::parse(text), Rules::default(), Utc::now());
        let ports = |sections: &Sections| ports::from_files(&sections.files("ports"));
        let (own, peers) = (ports(&sections), Vec::from_iter(peer.map(|text| ports(&Sections::parse(text)))));
        let boot = Boot::parse(sections.text("host"))?;
        let reading = Reading { sections: &sections, boot: &boot, ports: &own, peers: &peers, past, scope: Scope::All };
        Some(reading.judge(Judge::with_past(&rules, past, now), "n", now, &sections::ALL))
    }

    fn found(text: &str, peer: Option<&str>, past: &Past) -> Vec<String> {
        let verdicts =
            read(text, peer, past).unwrap().0.verdicts.into_iter().filter(|verdict| verdict.action() > Action::None);
        verdicts.map(|verdict| format!("{}: {}", verdict.action(), verdict.sentence())).collect()
    }

    #[test]
    fn a_port_is_held_against_its_peers() {
        let beside = |peer| found(&format!("{HOST}{PORTS}"), peer, &Past::default());
        assert_eq!(beside(Some(PORTS)), [] as [&str; 0]);
        assert_eq!(beside(None), ["watch: Port mlx5_1:1 is down, and may be unused"]);
        let better = PORTS.replace(":200", ":400").replace("1: DOWN", "4: ACTIVE\n ./mlx5_1/ports/1/rate:100 Gb/sec");
        let wanted = [
            "repair: Port mlx5_0:1 runs at 200 Gb/s, and on its peers at 400",
            "repair: Port mlx5_1:1 is Down, with no link (Polling)",
        ];
        assert_eq!(beside(Some(&better)), wanted);
    }

    #[test]
    fn a_node_is_held_against_its_own_past_until_a_person_accepts_the_loss() {
        let whole = format!("{HOST}{PORTS}# gpus 0\n GPU 00000000:07:00.0\n GPU 00000000:08:00.0\n");
        let past = Past { usual: read(&whole, None, &Past::default()).unwrap().1.usual, ..Past::default() };
        for (from, to, wanted) in [
            (" GPU 00000000:08:00.0\n", "", "reset: GPU 0000:08:00 was there before, and is missing now"),
            (":200", ":100", "repair: Port mlx5_0:1 runs at 100 Gb/s, and had 200"),
            ("CPUs: 8", "CPUs: 4", "repair: The node is down from 8 CPUs to 4"),
            ("Disks: 2", "Disks: 1", "repair: The node is down from 2 disks to 1"),
            ("/scratch xfs", "/x proc", "watch: File system /scratch was mounted before, and is not now"),
            (
                "# gpus 0\n GPU 00000000:07:00.0\n GPU 00000000:08:00.0",
                "# gpus 124",
                "reset: The node has an NVIDIA driver that does not answer",
            ),
        ] {
            let changed = whole.replace(from, to);
            assert_eq!(found(&changed, Some(&changed), &past), [wanted]);
            let accepting = |lines: String| Past { accepted: vec![(Utc::now(), lines)], ..past.clone() };
            assert_eq!(found(&changed, Some(&changed), &accepting("node CPUs: had 8, has 6".into())), [wanted]);
            let accepted = accepting(read(&changed, Some(&changed), &past).unwrap().0.lacks_to_accept().unwrap());
            assert!(found(&changed, Some(&changed), &accepted).iter().all(|left| left.contains("driver")));
        }
        let without_tool = read(&whole.replace("# gpus 0", "# gpus 4"), None, &past).unwrap().0;
        assert!(without_tool.lacks().iter().any(|lack| lack.starts_with("Its GPUs could not be read")));
        assert_eq!(
            found(&whole.replace("/job7 xfs", "/x proc").replace("16384000", "16300000"), Some(PORTS), &past),
            [] as [&str; 0]
        );
    }

    #[test]
    fn what_was_not_read_is_named_and_the_rest_still_counts() {
        let text = format!(
            "{HOST}# disks 4\n smartctl is not installed\n# bmc 124\n# kernel 0\n [ 8000.1] nfs: server a not responding\n \
             # gpus 0\n# journal 4\n"
        );
        let examined = read(&text, None, &Past::default()).unwrap().0;
        assert_eq!(examined.action(), Action::Storage);
        assert_eq!(
            Vec::from_iter(examined.not_checked.iter().map(|(what, _)| what)),
            ["SMART", "the start of the kernel's log"]
        );
        let unread = |title: &str| examined.unread.iter().find(|(what, _)| what == title).map(|(_, why)| why.as_str());
        assert_eq!(
            [unread("the BMC's event log"), unread("GPUs")],
            [Some("it hangs"), Some("the answer stops before it")]
        );
    }

    #[test]
    fn the_journal_fills_in_only_what_the_ring_has_lost() {
        let error = |at| format!(" [ {at}.0] EDAC MC0: 1 CE memory read error on A1 (x)\n");
        let text = format!("{HOST}# kernel 0\n{}# journal 0\n{}{}", error(900), error(1), error(900));
        assert_eq!(found(&text, None, &Past::default()), ["watch: Memory module A1 had a corrected error (2 times)"]);
    }

    #[test]
    fn damaged_output_never_panics() {
        let more = "# kernel 0\n [ 1.0] NVRM: Xid (PCI:0000:07:00): 48, x\n# memory 0\n mc0/dimm0/dimm_ce_count:9\n# bmc 0\n \
                    01/01/26 10:00:00\n 1 | 01/01/26 | 09:00:00 | Memory A | Correctable ECC\n# last_boot 0\n 1798371200.1 a\n";
        damage::never_panics(&[format!("{HOST} Now: 1798371200\n{PORTS}{more}")], |text| {
            read(text, Some(text), &Past::default()).is_some()
        });
    }
}
