use super::Time;

/// Nodes that are set aside for some users or groups.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Reservation {
    /// As the scheduler has named it, which may not be what was asked for.
    pub name: String,
    pub nodes: Vec<String>,
    pub users: Vec<String>,
    pub groups: Vec<String>,
    /// Whoever else may use it, such as accounts or queues, in the scheduler's own words.
    pub others: Vec<String>,
    pub flags: Vec<String>,
    /// In force now.
    pub active: bool,
    pub start: Option<Time>,
    /// `None` if the scheduler shows no end.
    pub end: Option<Time>,
}

impl Reservation {
    /// Without their domain, which Maui may drop.
    pub fn hosts(&self) -> std::collections::BTreeSet<&str> {
        self.nodes.iter().map(|node| super::hostlist::short(node)).collect()
    }

    /// Whether it holds the nodes that ours `held`, if those are known. Maui gives a free name to the next reservation.
    pub fn is_the_one(&self, held: &[String]) -> bool {
        let ours = Self { nodes: held.to_vec(), ..Self::default() };
        ours.nodes.is_empty() || ours.hosts() == self.hosts()
    }
}
