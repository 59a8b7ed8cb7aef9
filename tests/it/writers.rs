//! Who may write what in the database, as the source shows it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

struct Write {
    table: String,
    /// From the table's name to the end of the string that holds it.
    rest: String,
}

fn writes(source: &str) -> Vec<Write> {
    let verb = Regex::new(r"\b(?:INSERT\s+INTO|MERGE\s+INTO|UPDATE|DELETE\s+FROM|TRUNCATE)\s+([a-z_]+)").unwrap();
    let write = |found: regex::Captures<'_>| {
        let rest = &source[found.get(1).unwrap().end()..];
        Write { table: found[1].into(), rest: rest.split('"').next().unwrap().into() }
    };
    verb.captures_iter(source).map(write).collect()
}

/// Each with its file's path below `src`.
fn writes_of_the_product() -> Vec<(PathBuf, Write)> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut all) = (vec![src.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|ending| ending == "rs") && !path.ends_with("tests.rs") {
            let file = path.strip_prefix(&src).unwrap();
            all.extend(writes(&fs::read_to_string(&path).unwrap()).into_iter().map(|write| (file.into(), write)));
        }
    }
    all
}

#[test]
fn each_table_is_written_from_one_module() {
    let sample = "WITH a AS (DELETE FROM one), b AS (SELECT FROM no FOR UPDATE OF no)
                  INSERT INTO\n two VALUES (1) ON CONFLICT DO UPDATE SET x = 1; UPDATE three SET x = 1";
    assert_eq!(Vec::from_iter(writes(sample).into_iter().map(|write| write.table)), ["one", "two", "three"]);

    let mut writers = BTreeMap::<_, BTreeSet<_>>::new();
    for (file, write) in writes_of_the_product() {
        let module = Path::new(file.iter().next().unwrap()).with_extension("");
        writers.entry(write.table).or_default().insert(module);
    }
    assert_eq!(writers["incidents"], ["incident".into()].into());
    writers.retain(|_, modules| modules.len() > 1);
    assert!(writers.is_empty(), "these have more than one writer: {writers:?}");
}

#[test]
fn the_state_of_a_change_is_written_in_one_place() {
    let state = Regex::new(r"\bstate\b").unwrap();
    let sets_state = |write: &Write| state.is_match(write.rest.split("WHERE").next().unwrap());
    let all = writes_of_the_product().into_iter().filter(|(_, write)| write.table == "changes" && sets_state(write));
    assert_eq!(Vec::from_iter(all.map(|(file, _)| file)), [Path::new("gate/state.rs")]);
}
