//! Which boot of which host this is, and what a reboot should bring back.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cluster::{Context, Place, Problem, Read, words};

pub const LIBRARY: &str = include_str!("boot.sh");
/// File systems that hold data. The others are the kernel's own, or come and go with jobs and logins.
const STORAGE: [&str; 14] =
    ["ext", "xfs", "btrfs", "zfs", "f2fs", "vfat", "nfs", "lustre", "gpfs", "ceph", "beegfs", "cifs", "panfs", "fuse."];
/// A new kernel keeps a little more or less for itself.
pub(super) const MEMORY_TOLERANCE: f64 = 0.98;

/// Runs store it, so a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Boot {
    pub host: String,
    pub kernel: String,
    pub id: String,
    pub uptime: Duration,
    pub memory_mb: u64,
    pub mounts: Vec<String>,
}

impl Boot {
    pub async fn read(cx: Context<'_>, place: Place) -> Result<Self, Problem> {
        let text = cx.read(Read::at(place, "boot_facts").using(LIBRARY)).await.text()?;
        Self::parse(&text).ok_or(Problem::unreadable("boot_facts", "figures are missing"))
    }

    pub async fn of(cx: Context<'_>, node: &str) -> Result<Self, Problem> {
        Self::read(cx, Place::Node(node.into())).await
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let all = |label: &'static str| text.lines().filter_map(move |line| line.strip_prefix(label));
        let word = |label| all(label).next()?.split_whitespace().next();
        let mounts: Vec<Vec<_>> = all("Mount: ").map(|line| line.split(' ').collect()).collect();
        let mounts: Vec<_> = mounts.iter().filter_map(|fields| Some((*fields.get(1)?, *fields.get(2)?))).collect();
        // What the automounter mounts is gone after a reboot until someone uses it.
        let on_demand = |path: &str| {
            mounts.iter().any(|(top, kind)| *kind == "autofs" && std::path::Path::new(path).starts_with(top))
        };
        let lasting = mounts.iter().filter(|(path, kind)| {
            (*kind == "fuse" || STORAGE.iter().any(|storage| kind.starts_with(storage)))
                && *kind != "nfsd"
                && !path.starts_with("/run/")
                && !on_demand(path)
        });
        let mounts = std::collections::BTreeSet::from_iter(lasting.map(|(path, _)| words::shorten(path, 300)));
        Some(Self {
            host: word("Host: ")?.into(),
            kernel: word("Kernel: ")?.into(),
            id: word("Boot: ")?.into(),
            uptime: Duration::try_from_secs_f64(word("Uptime: ")?.parse().ok()?).ok()?,
            memory_mb: word("MemTotal:")?.parse::<u64>().ok()? / 1024,
            mounts: mounts.into_iter().collect(),
        })
    }

    /// What it had `before` and lacks now.
    pub fn lacks(&self, before: &Self) -> Vec<String> {
        let less = (self.memory_mb as f64) < before.memory_mb as f64 * MEMORY_TOLERANCE;
        let memory = less.then(|| format!("it has {} MB of memory, and had {} MB", self.memory_mb, before.memory_mb));
        let missing = before.mounts.iter().filter(|mount| !self.mounts.contains(mount));
        memory.into_iter().chain(missing.map(|mount| format!("{mount} is not mounted"))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    const BEFORE: &str = "Host: n1\nKernel: 6.1\nBoot: a\nUptime: 9.5 1\nMemTotal: 16384000 kB\nMount: /dev/sda1 / xfs rw 0 0\n\
        Mount: s:/x /scratch lustre rw 0 0\nMount: auto /home autofs rw 0 0\nMount: s:/a /home/alice nfs4 rw 0 0\n\
        Mount: s:/b /homework nfs rw 0 0\nMount: tmpfs /run/user/7 tmpfs rw 0 0\n";

    #[test]
    fn lost_memory_and_mounts_count_but_automounts_do_not() {
        let before = Boot::parse(BEFORE).unwrap();
        assert_eq!(before.mounts, ["/", "/homework", "/scratch"]);
        let after = |from, to| Boot::parse(&BEFORE.replace(from, to)).unwrap().lacks(&before);
        assert!(after("16384000", "16300000").is_empty() && after("/home/alice nfs4", "/x proc").is_empty());
        assert_eq!(after("16384000", "12288000"), ["it has 12000 MB of memory, and had 16000 MB"]);
        assert_eq!(after("/scratch lustre", "/x proc"), ["/scratch is not mounted"]);
        assert_eq!(Boot::parse(&BEFORE.replace("Boot: a", "Boot: ")), None);
    }

    #[test]
    fn damaged_output_never_panics() {
        let before = Boot::parse(BEFORE).unwrap();
        damage::never_panics(&[BEFORE], |text| {
            Boot::parse(text).map(|boot| (boot.lacks(&before), before.lacks(&boot)))
        });
    }
}
