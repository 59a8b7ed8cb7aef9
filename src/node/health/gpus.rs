//! nvidia-smi: its table, `-q` and `--query-gpu`. Each value becomes a line for the rules, so a field that this driver
//! lacks costs nothing.

use super::{Device, value};
use crate::cluster::{
    health::{Judge, Part, PartKind, Sight, Topic},
    pasted::pattern,
};

#[derive(Default)]
pub struct Report {
    pub gpus: Vec<Device>,
    /// Its complaints.
    loose: Vec<Sight<'static>>,
    /// How many it says that there are.
    pub attached: Option<usize>,
    /// The last GPU's part of `-q` has no end.
    pub is_cut: bool,
    /// The numbers of the rows that do not fit their heading.
    pub misfits: Vec<usize>,
}

fn gpu(address: &str, line: usize) -> Device {
    Device { part: Part::new(PartKind::Gpu, address), line, sights: Vec::new() }
}

pub fn is_complaint(text: &str) -> bool {
    pattern!(concat!(
        r"^(Unable to determine the device handle|Failed to initialize NVML|NVML library version|NVIDIA-SMI has failed|",
        r"No devices were found|WARNING: infoROM)"
    ))
    .is_match(text)
}

pub fn is_csv_heading(text: &str) -> bool {
    let mut names = text.split(',').map(str::trim);
    let known = pattern!(
        r"^(pci\.bus_id|gpu_(bus_id|name|uuid|serial|recovery_action)|driver_version|(ecc|remapped_rows|retired_pages|memory|clocks[a-z_]*|temperature|utilization|power)\.)"
    );
    names.clone().any(|name| known.is_match(name))
        && names.all(|name| pattern!(r"^[a-z][\w.]*( \[.{1,9}\])?$").is_match(name))
}

impl Report {
    /// The table, `-q`, or a complaint. Indentation is used only where mail has left it.
    pub fn parse<'a>(lines: impl IntoIterator<Item = (usize, &'a str)>) -> Self {
        let (mut report, mut driver, mut headings) = (Self::default(), None, Vec::<(usize, &str)>::new());
        let row = pattern!(
            r"^\|\s*[0-9]+\s+(.*?)\s+(?:On|Off|WDDM|TCC|ERR!|N/A)\s*\|\s*([0-9A-Fa-f]+:[0-9A-Fa-f:.]+)[^|]*\|\s*([^|]*?)\s*\|"
        );
        let mut in_table = false;
        for (number, line) in lines {
            let (text, indent) = (line.trim(), line.len() - line.trim_start().len());
            if let Some(found) = pattern!(r"Driver Version\s*: *([0-9.]+)").captures(text) {
                driver = value(&found[1]);
            } else if is_complaint(text) {
                report.loose.push(Sight::on_line(text.to_owned(), number));
            } else if let Some(found) = pattern!(r"^GPU ([0-9A-Fa-f]+:[0-9A-Fa-f:.]+)$").captures(text) {
                report.gpus.push(gpu(&found[1], number));
                (report.is_cut, headings) = (true, Vec::new());
            } else if let Some(found) = row.captures(text) {
                let mut device = gpu(&found[2], number);
                device.part.model = value(&found[1]);
                device.sights.push(Sight::on_line(format!("Volatile Uncorr. ECC: {}", &found[3]), number));
                report.gpus.push(device);
                in_table = true;
            } else if text.starts_with(['|', '+']) {
                in_table &= text.starts_with('|');
                let own = report.gpus.last_mut().filter(|_| in_table);
                own.into_iter().for_each(|own| own.sights.push(Sight::on_line(text.to_owned(), number)));
            } else if !text.is_empty() {
                // A top-level heading of a text without indentation ends at the next heading.
                let pair = pattern!(r"^(.*?)\s+:(?:\s+(.*))?$").captures(text);
                let is_flat = headings.iter().all(|(depth, _)| *depth == indent) && pair.is_some();
                headings.retain(|(depth, _)| *depth < indent || (is_flat && indent < 4));
                report.is_cut &= !text.starts_with("Processes");
                match pair {
                    Some(pair) => report.add(&headings, &pair[1], pair.get(2).map_or("", |text| text.as_str()), number),
                    None => headings.push((indent, text)),
                }
            }
        }
        report.gpus.iter_mut().for_each(|gpu| gpu.part.version.clone_from(&driver));
        report
    }

    fn add(&mut self, headings: &[(usize, &str)], name: &str, text: &str, line: usize) {
        if name == "Attached GPUs" {
            self.attached = text.parse().ok();
            return;
        }
        if self.gpus.is_empty() && !headings.is_empty() && name != "Timestamp" && name != "CUDA Version" {
            self.gpus.push(gpu("", line));
        }
        let Some(Device { part, sights, .. }) = self.gpus.last_mut() else { return };
        match name {
            "Product Name" => part.model = value(text),
            "Serial Number" => part.serial = value(text),
            _ => {}
        }
        let path = headings.iter().map(|(_, heading)| *heading).filter(|heading| *heading != "ECC Errors");
        sights.push(Sight::on_line(Vec::from_iter(path.chain([name, text])).join(": "), line));
    }

    pub fn parse_csv<'a>(lines: impl IntoIterator<Item = (usize, &'a str)>) -> Self {
        let (mut report, mut names) = (Self::default(), Vec::new());
        for (number, line) in lines.into_iter().map(|(number, line)| (number, line.trim())) {
            // It quotes nothing, and no value holds a comma.
            let cells = Vec::from_iter(line.split(',').map(str::trim));
            if is_csv_heading(line) {
                names = cells;
            } else if is_complaint(line) {
                report.loose.push(Sight::on_line(line.to_owned(), number));
            } else if cells.len() > names.len() {
                report.misfits.push(number);
            } else {
                report.misfits.extend((cells.len() < names.len()).then_some(number));
                let get = |wanted: &[&str]| {
                    wanted.iter().find_map(|name| value(cells.get(names.iter().position(|own| own == name)?)?))
                };
                let name = get(&["pci.bus_id", "gpu_bus_id", "index", "uuid", "gpu_uuid"]);
                let mut device = gpu(&name.unwrap_or_else(|| format!("of line {number}")), number);
                (device.part.model, device.part.serial) = (get(&["name", "gpu_name"]), get(&["serial", "gpu_serial"]));
                device.part.version = get(&["driver_version"]);
                let pairs =
                    names.iter().zip(&cells).filter(|(_, cell)| !["0", "[N/A]", "No", "Not Active"].contains(cell));
                device.sights.extend(pairs.map(|(name, cell)| Sight::on_line(format!("{name}: {cell}"), number)));
                report.gpus.push(device);
            }
        }
        report
    }

    pub fn show_to(&self, judge: &mut Judge<'_>) {
        self.gpus.iter().for_each(|gpu| judge.see(Topic::Gpu, Some(&gpu.part), &gpu.sights));
        judge.see(Topic::Gpu, None, &self.loose);
    }
}
