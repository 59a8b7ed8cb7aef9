//! InfiniBand ports, from `ibstat` or from /sys.

use std::collections::BTreeMap;

use super::value;
use crate::cluster::{
    health::{Part, PartKind},
    pasted::pattern,
    words,
};

#[derive(Default)]
pub struct Port {
    pub part: Part,
    pub line: usize,
    pub state: String,
    pub physical: String,
    /// In Gb/s.
    pub rate: u64,
    /// Empty if the output stops before the port's last line.
    pub link_layer: String,
    pub counters: Vec<(String, u64)>,
}

impl Port {
    pub fn is_up(&self) -> bool {
        self.state.eq_ignore_ascii_case("active")
    }

    /// As the rules know it.
    pub fn text(&self) -> String {
        format!("State: {}, Physical state: {}, Rate: {}", self.state, self.physical, self.rate)
    }

    /// What its peers have in this place decides whether it should be up, and how fast.
    pub fn beside(&self, own: &[Self], peers: &[Vec<Self>]) -> String {
        let alike = peers.iter().filter_map(|ports| ports.iter().find(|port| port.part.name == self.part.name));
        let mut rates = Vec::from_iter(alike.map(|port| if port.is_up() { port.rate } else { 0 }));
        rates.sort_unstable();
        let remark = match rates.get(rates.len().saturating_sub(1) / 2) {
            Some(usual) if self.is_up() && *usual > self.rate => format!("; its peers have {usual}"),
            _ if self.is_up() || self.physical == "LinkUp" => String::new(),
            Some(0) => "; unused".into(),
            Some(_) => "; it is up on its peers".into(),
            None if self.link_layer == "InfiniBand" && !own.iter().any(Self::is_up) => String::new(),
            None => "; nothing to compare with".into(),
        };
        self.text() + &remark
    }
}

fn rate(text: &str) -> u64 {
    text.split([' ', '.']).next().and_then(|rate| rate.parse().ok()).unwrap_or_default()
}

/// Returns the lines that it does not know too.
pub fn from_ibstat<'a>(lines: impl IntoIterator<Item = (usize, &'a str)>) -> (Vec<Port>, Vec<usize>) {
    let (mut ports, mut unknown, mut adapter) = (Vec::<Port>::new(), Vec::new(), Part::default());
    for (line, text) in lines.into_iter().map(|(line, text)| (line, text.trim())) {
        if let Some(found) = pattern!(r"^CA:? '(.*)'$").captures(text) {
            adapter = Part::new(PartKind::Port, &found[1]);
        } else if let Some(found) = pattern!(r"^Port ([0-9]+):$").captures(text) {
            let name = format!("{}:{}", adapter.name, &found[1]);
            ports.push(Port { part: Part { kind: PartKind::Port, name, ..adapter.clone() }, line, ..Port::default() });
        } else if let Some((name, text)) =
            text.split_once(": ").filter(|(name, _)| name.len() < 25 && name != &"ibpanic")
        {
            let text = words::shorten(text, 60);
            match (name, ports.last_mut()) {
                ("CA type", _) => adapter.model = value(&text),
                ("Firmware version", _) => adapter.version = value(&text),
                ("State", Some(port)) => port.state = text,
                ("Physical state", Some(port)) => port.physical = text,
                ("Rate", Some(port)) => port.rate = rate(&text),
                ("Link layer", Some(port)) => port.link_layer = text,
                _ => {}
            }
        } else if !text.ends_with(':') {
            unknown.push(line);
        }
    }
    (ports, unknown)
}

/// The paths are below /sys/class/infiniband.
pub fn from_files(files: &BTreeMap<&str, &str>) -> Vec<Port> {
    let port = |folder: &str| {
        let (adapter, number) = folder.split_once("/ports/")?;
        let get = |path: String| files.get(path.as_str()).copied().unwrap_or_default();
        // Such as `4: ACTIVE`.
        let word =
            |name: &str| words::shorten(get(format!("{folder}/{name}")).rsplit(": ").next().unwrap_or_default(), 60);
        let counter = |name: &str| Some((name.into(), word(&format!("counters/{name}")).parse().ok()?));
        Some(Port {
            part: Part {
                model: value(get(format!("{adapter}/hca_type"))),
                version: value(get(format!("{adapter}/fw_ver"))),
                ..Part::new(PartKind::Port, &format!("{adapter}:{number}"))
            },
            line: 0,
            state: word("state"),
            physical: word("phys_state"),
            rate: rate(&word("rate")),
            link_layer: word("link_layer"),
            counters: ["link_downed", "symbol_error", "port_rcv_errors"].into_iter().filter_map(counter).collect(),
        })
    };
    files.keys().filter_map(|path| port(path.strip_suffix("/state")?)).collect()
}
