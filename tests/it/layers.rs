use std::{fs, path::Path};

use regex::Regex;

/// A module may import only from those after it.
const LAYERS: &[&str] = &[
    "cli",
    "web",
    "service",
    "report",
    "sweep",
    "standing",
    "engine",
    "gate",
    "runbook",
    "paste",
    "scheduler",
    "node",
    "register",
    "notice",
    "outbox",
    "evidence",
    "health",
    "incident",
    "outcomes",
    "policies",
    "inventory",
    "auth",
    "fleet",
    "ssh",
    "config",
    "db",
    "blocking",
    "input",
    "error",
    "cluster",
];

fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap_or_default(),
    }
}

/// rustfmt puts each part of a long `use crate::{…}` on its own line, at one level of indent.
fn imports(source: &str) -> Vec<String> {
    let direct = Regex::new(r"crate::(\w+)").unwrap();
    let group = Regex::new(r"(?s)use crate::\{(.*?)\};").unwrap();
    let part = Regex::new(r"(?m)(?:\A|^    |, )(\w+)").unwrap();
    let inner = Regex::new(r"(?s)\{[^{}]*\}").unwrap();
    let mut names: Vec<_> = direct.captures_iter(source).map(|found| found[1].to_owned()).collect();
    for group in group.captures_iter(source) {
        let mut text = group[1].to_owned();
        while inner.is_match(&text) {
            text = inner.replace_all(&text, "").into();
        }
        names.extend(part.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    names
}

#[test]
fn imports_point_down_only() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    assert_eq!(source(&src.join("lib")).matches("\nmod ").count(), LAYERS.len());
    assert_eq!(imports("use crate::{\n    a::{b, c::{d}},\n    e, f::g,\n};\ncrate::h::i()"), ["h", "a", "e", "f"]);
    for (level, layer) in LAYERS.iter().enumerate() {
        for import in imports(&source(&src.join(layer))) {
            assert!(LAYERS[level..].contains(&import.as_str()), "{layer} must not import {import}");
        }
    }
}

#[test]
fn no_scheduler_is_imported_from_outside_its_folder() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let names = nodetriage::for_tests::scheduler_names();
    // `cli` has `set-memory`, which is Slurm's own.
    let layers = LAYERS.iter().filter(|layer| !["cli", "scheduler"].contains(layer)).map(|layer| layer.to_string());
    for part in layers.chain(names.iter().chain(&["common"]).map(|name| format!("scheduler/{name}"))) {
        let text = source(&src.join(&part));
        for name in names.iter().filter(|name| !part.ends_with(*name)) {
            let import = Regex::new(&format!(r"[^\w.]{name}::")).unwrap();
            assert!(!import.is_match(&text), "{part} must not import {name}");
        }
    }
}

#[test]
fn the_api_uses_no_page_module() {
    let web = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/web");
    let api = source(&web.join("api")).replace("super::super::", "web::");
    let (plain, group) =
        (Regex::new(r"\bweb::(\w+)").unwrap(), Regex::new(r"\bweb::\{((?:[^{}]|\{[^{}]*\})*)\}").unwrap());
    let inner = Regex::new(r"::(\{[^{}]*\}|\w+)").unwrap();
    let mut used: Vec<_> = plain.captures_iter(&api).map(|found| found[1].to_owned()).collect();
    for group in group.captures_iter(&api) {
        used.extend(inner.replace_all(&group[1], "").split(',').map(|name| name.trim().to_owned()));
    }
    assert!(used.iter().any(|name| name == "bodies"), "{used:?}");
    for name in used.iter().filter(|name| !name.is_empty()) {
        assert!(
            ["App", "api", "bodies", "download", "error", "routes"].contains(&name.as_str()),
            "the API imports {name}"
        );
    }
    // Nor does the route table give it a page's handler.
    let (routes, handler) =
        (source(&web.join("routes")), Regex::new(r#""/(?:api/v1/[^"]*|metrics)", (\w+)::"#).unwrap());
    assert!(handler.find_iter(&routes).count() > 30);
    for found in handler.captures_iter(&routes) {
        assert!(web.join(format!("api/{}.rs", &found[1])).exists(), "{}", &found[0]);
    }
}

#[test]
fn web_holds_no_use_case() {
    let web = source(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/web"));
    // A page may read in one snapshot, which it never commits.
    for sign in [".begin()", ".commit()", "impl App", "impl Service", "impl Engine"] {
        assert!(!web.contains(sign), "`{sign}` belongs in src/service");
    }
}

#[test]
fn what_all_schedulers_share_speaks_of_none() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let own = Regex::new(concat!(
        r"(?i:slurm|condor|torque|maui|grid ?engine|sandbox|forcex|scontrol|sinfo|qstat|pbs|sge_|classad)|",
        r"RealMemory|\bin X\b|[Tt]heir ads"
    ))
    .unwrap();
    let files = |folder: &str| fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let code = files("src/report/redact").filter(|path| !path.ends_with("tests.rs"));
    let code = code.chain(["src/paste/clean.rs", "src/sweep/undone.rs"].map(|path| root.join(path)));
    for path in code.chain(files("runbooks")).chain(files("runbooks/tasks")).filter(|path| !path.is_dir()) {
        let text = fs::read_to_string(&path).unwrap();
        let found = own.find(&text).filter(|_| !text.contains("\nscheduler: "));
        assert_eq!(found.map(|found| found.as_str()), None, "in {}", path.display());
    }
}
