//! A node's memory hardware. What always varies, such as use and serial numbers, is left out, so
//! that equal nodes give equal answers.

use std::collections::BTreeMap;

use crate::cluster::{Answer, Context, Problem, Read, words};

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Hardware {
    pub total_mb: Result<u64, Problem>,
    /// Each filled slot's name and size in MB.
    pub modules: Result<BTreeMap<String, u64>, Problem>,
    pub banks: Result<String, Problem>,
}

pub async fn hardware(cx: Context<'_>, node: &str) -> Hardware {
    let read = |command| cx.read(Read::on_node(node, command));
    let (free, slots, banks) =
        tokio::join!(read("free -m"), read("dmidecode --type 17"), read("lshw -short -C memory"));
    let total =
        |text: String| text.lines().find_map(|line| line.strip_prefix("Mem:")?.split_whitespace().next()?.parse().ok());
    Hardware {
        total_mb: text(&free).and_then(|text| total(text).ok_or(Problem::unreadable("free", "it has no total"))),
        modules: text(&slots).map(|text| modules(&text)),
        banks: text(&banks).map(|text| describe_banks(&text)),
    }
}

fn text(answer: &Answer) -> Result<String, Problem> {
    match answer.reply.exit_status {
        Some(127) => Err(Problem::new("not installed", "")),
        _ => answer.text(),
    }
}

pub fn modules(dmidecode: &str) -> BTreeMap<String, u64> {
    let mut modules = BTreeMap::new();
    for device in
        dmidecode.split("Handle 0x").filter(|record| record.lines().any(|line| line.trim() == "Memory Device"))
    {
        let field = |name: &str| {
            device.lines().find_map(|line| line.trim().strip_prefix(name)).map(|value| words::shorten(value, 80))
        };
        let Some(size) = field("Size:").and_then(|size| megabytes(&size)) else { continue };
        let slot = field("Locator:").unwrap_or_default();
        // Some boards give several banks the same slot names.
        let bank = || format!("{} {slot} ({})", field("Bank Locator:").unwrap_or_default(), modules.len());
        modules.insert(if modules.contains_key(&slot) { bank() } else { slot.clone() }, size);
    }
    modules
}

pub(super) fn megabytes(size: &str) -> Option<u64> {
    let (number, unit) = size.split_once(' ')?;
    let shift = ["MB", "GB", "TB"].iter().position(|known| *known == unit.replace('i', ""))?;
    number.parse::<u64>().ok()?.checked_mul(1 << (10 * shift))
}

/// Such as "12 x 32 GB".
pub fn describe(modules: &BTreeMap<String, u64>) -> String {
    let size = |mb: u64| if mb.is_multiple_of(1024) { format!("{} GB", mb / 1024) } else { format!("{mb} MB") };
    tally(modules.values().map(|mb| size(*mb)))
}

fn describe_banks(lshw: &str) -> String {
    let descriptions = lshw.lines().filter_map(|line| Some(line.split_once(" memory ")?.1.trim()));
    tally(
        descriptions
            .filter(|text| !["cache", "BIOS", "System Memory"].iter().any(|other| text.contains(other)))
            .map(str::to_owned),
    )
}

fn tally(items: impl Iterator<Item = String>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let parts: Vec<_> = counts.iter().map(|(item, count)| format!("{count} x {item}")).collect();
    if parts.is_empty() { "no module listed".into() } else { parts.join(" + ") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::damage;

    #[test]
    fn only_filled_memory_slots_count() {
        let device = |size: &str, slot: &str| {
            format!("Handle 0x1\r\nMemory Device\r\n\tSize: {size}\r\n\tLocator: {slot}\r\n\tVolatile Size: 1 GB\r\n")
        };
        let devices = [
            device("32 GB", "A1"),
            device("32768 MB", "A1"),
            device("No Module Installed", "B1"),
            device("16 GiB", "B2"),
        ];
        let text = format!("Handle 0x0\nMemory Device Mapped Address\n\tSize: 9 GB\n{}", devices.concat());
        assert_eq!(describe(&modules(&text)), "1 x 16 GB + 2 x 32 GB");
    }

    #[test]
    fn damaged_output_never_panics() {
        let text = "Handle 0x1\nMemory Device\n\tSize: 32 GB\n\tLocator: A1\n/0/1 memory 32GiB DIMM\n";
        damage::never_panics(&[text.repeat(2)], |text| (describe(&modules(text)), describe_banks(text)));
    }
}
