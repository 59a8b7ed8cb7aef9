use super::Time;

/// Nodes that are set aside for some users or groups.
#[derive(Clone, Debug, Default, PartialEq)]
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

    /// Whether it holds the nodes that `undo` says it `held`. Maui gives a free name to the next reservation.
    pub fn is_the_one(&self, undo: &super::Args) -> bool {
        let ours = Self { nodes: undo.names("held"), ..Self::default() };
        ours.nodes.is_empty() || ours.hosts() == self.hosts()
    }
}
