//! What people paste when they ask about a job or a node.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::*;
use crate::cluster::damage;

fn cases() -> Vec<(String, Value)> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/cases")).unwrap();
    let inputs = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "txt"));
    let read = |path: &Path| fs::read_to_string(path).unwrap();
    inputs.map(|path| (read(&path), read(&path.with_extension("expect.json")).parse().unwrap())).collect()
}

fn findings(text: &str) -> String {
    let paste = read(text.as_bytes(), &Rules::default()).unwrap();
    assert!(paste.unread.is_empty() && paste.gaps.iter().all(|gap| !gap.certain), "{}", json!(paste));
    json!(paste.findings).to_string()
}

#[test]
fn each_case_gets_its_diagnosis_however_it_was_saved() {
    assert_eq!(cases().len(), 20);
    for (text, expected) in cases() {
        let found = findings(&text);
        for (key, is_wanted) in [("must_mention", true), ("must_not_mention", false)] {
            for word in expected[key].as_array().unwrap() {
                assert_eq!(found.contains(word.as_str().unwrap()), is_wanted, "{word} in {found}");
            }
        }
        let quoted = String::from_iter(text.lines().map(|line| format!("> {line}\r\n")));
        assert_eq!(findings(&format!("\u{feff}\r\n{quoted}")), found);
    }
}

#[test]
fn one_cause_of_holds_is_one_finding() {
    for (text, _) in
        cases().into_iter().filter(|(_, expected)| expected["right"].as_str().unwrap().starts_with("One cause"))
    {
        assert_eq!(read(text.as_bytes(), &Rules::default()).unwrap().findings.len(), 1, "{text}");
    }
}

/// Each with what its findings must say, and what they must not.
const OTHERS: [(&str, &str, &str); 9] = [
    (
        "JobID|State|ExitCode|MaxRSS|ReqMem\n5|FAILED|1:0||50M\n5.batch|OUT_OF_MEMORY|0:125|153600K|\n6|COMPLETED|0:0||1G\n",
        "Job 5 was killed for using too much memory: it used about 150 MB",
        "Job 6",
    ),
    (
        "Tue Mar  4 10:00:00 2025\nJOBID PARTITION NAME USER STATE TIME TIME_LIMI NODES NODELIST(REASON)\n\
         8 main my run kim COMPLETI 1:00 9:00 1 n7\n9_[1-4] main b kim PENDING 0:00 9:00 1 (DependencyNeverSatisfied)\n",
        "told to end, and still on n7",
        "on its node",
    ),
    (
        "[2025-03-04T09:00:00.1] error: Nodes n[1-2] not responding, setting DOWN\n[2025-03-04T09:05:00.1] Node n1 now responding\n",
        "n2 stopped answering",
        "n1",
    ),
    (
        "slurmstepd: error: *** JOB 77 ON n1 CANCELLED AT 2025-03-04T09:00:00 DUE TO TIME LIMIT ***\n",
        "Job 77 was killed at its time",
        "drain",
    ),
    ("NODELIST NODES PARTITION STATE\nn1 1 main* inval\nn2 1 main* idle~\nn3 1 main* down*\n", "slurmd -C", "n2"),
    (
        "012 (7.000.000) 2025-03-04 09:00:00 Job was held.\n\tvia policy\n\tCode 34 Subcode 0\n...\n\
         012 (8.000.000) 03/04 09:00:00 Job was held.\n\tx\n...\n005 (8.000.000) 03/04 09:10:00 Job terminated.\n\t(1) Normal termination (return value 0)\n...\n",
        "request_memory",
        "8.0",
    ),
    (
        "005 (9.001.000) 03/04 09:10:00 Job terminated.\n\t(0) Abnormal termination (signal 11)\n...\n",
        "segmentation fault",
        "held",
    ),
    (
        "Name OpSys Arch State Activity LoadAv Mem ActvtyTime\n\nslot1@a.org LINUX X86_64 Drained Idle 0.000 100 0+00:01:00\n\
         slot1@b.org LINUX X86_64 Claimed Busy 1.000 100 0+05:01:00\n\n Total Owner Claimed Unclaimed Matched Preempting Drain\nTotal 2 0 1 0 0 0 1\n",
        "a.org drained",
        "b.org",
    ),
    (
        "==============================================================\njob_number: 5\nowner: kim\nerror reason 1: can't chdir to /x\n",
        "Job 5 is in error: can't chdir",
        "waits",
    ),
];

#[test]
fn other_outputs_of_the_same_kinds() {
    for (text, wanted, unwanted) in OTHERS {
        let found = findings(text);
        assert!(found.contains(wanted) && !found.contains(unwanted), "{found}");
    }
}

#[test]
fn damaged_output_never_panics() {
    let all = Vec::from_iter(cases().into_iter().map(|(text, _)| text).chain(OTHERS.map(|(text, ..)| text.into())));
    damage::never_panics(&all, |text| read(text.as_bytes(), &Rules::default()).is_ok());
}
