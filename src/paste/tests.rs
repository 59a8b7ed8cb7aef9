use serde_json::{Value, json};

use super::*;
use crate::cluster::damage::{fixture, with_bytes};

fn read(bytes: &[u8]) -> Result<Paste> {
    super::read(bytes, &Rules::default())
}

const CONF: &str = "# Compute nodes\nClusterName=x\nNodeName=DEFAULT CPUs=4 RealMemory=900\n\
                    NodeName=n[08-10] Feature=a,b \\\n  RealMemory=7000\nNodeName=gpu1\nPartitionName=p Nodes=ALL\n";
const BATCHES: &str = "-- Schedd: ap : <192.0.2.1:9618?... @ 01/02/27 10:00:00\n\
    OWNER BATCH_NAME     SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS\n\
    ann   fit run 2     1/2  09:00      5      _      1      2      8 41.0-7\n\
    bo    ID: 42        1/2  09:30      _      3      _      _      3 42.0 ... 44.0\n\n\
    Total for query: 6 jobs; 0 completed, 0 removed, 1 idle, 3 running, 2 held, 0 suspended\n";
const MEMORY: &str = "# dmidecode 3.5\nSMBIOS 3.2.0 present.\n\n\
    Handle 0x0010, DMI type 17, 84 bytes\nMemory Device\n\tSize: No Module Installed\n\tLocator: A0\n\n\
    Handle 0x0011, DMI type 17, 84 bytes\nMemory Device\n\tSize: 32 GB\n\tLocator: CPU 1  A1\n\tType: DDR4\n\
    \tType Detail: Synchronous\n\tPart Number: P-17  \n\tVolatile Size: 1 GB\n\n";

/// Each whole output with its kind, its number of records and the kinds of its findings.
fn outputs() -> Vec<(String, &'static str, usize, &'static str)> {
    let recorded = [
        ("slurm/low-memory.txt", "scontrol-show-node", 1, "low-memory high-load"),
        ("slurm/one-line.txt", "scontrol-show-node", 3, ""),
        ("slurm/sinfo-R.txt", "sinfo-R", 2, "drained drained"),
        ("gridengine/queue-error.txt", "qstat-f-sge", 3, "held-jobs queue-error"),
        ("gridengine/dead-host.txt", "qstat-f-sge", 3, "not-responding stuck-jobs"),
        ("gridengine/queue-error.xml", "qstat-xml-sge", 3, "held-jobs queue-error"),
        ("htcondor/q-run.txt", "condor-q", 6, ""),
        ("htcondor/q-nobatch.txt", "condor-q", 11, "held-jobs"),
        ("htcondor/q-long.txt", "condor-q-long", 1, ""),
        ("torque/safe-reboot/03-offline-with-job.txt", "pbsnodes", 1, "offline"),
        ("torque/offline/04-node-xml-still-busy.txt", "pbsnodes-xml", 1, "offline"),
        ("torque/inspect/12-qstat-f.txt", "qstat-f-torque", 1, ""),
        ("torque/reservations/04-showres.txt", "showres", 2, ""),
        ("torque/reservations/11-showres-n-two.txt", "showres", 3, ""),
        ("node/ps-faux.txt", "ps", fixture("node/ps-faux.txt").lines().count() - 1, "blocked-process"),
    ];
    let written = [(CONF, "slurm-conf", 4, ""), (BATCHES, "condor-q", 2, "held-jobs"), (MEMORY, "dmidecode-17", 1, "")];
    let recorded = recorded.map(|(name, kind, count, findings)| (fixture(name), kind, count, findings));
    recorded.into_iter().chain(written.map(|(text, kind, count, found)| (text.into(), kind, count, found))).collect()
}

fn json(text: impl AsRef<[u8]>) -> Value {
    json!(read(text.as_ref()).unwrap())
}

fn column(read: &Value, list: &str, name: &str) -> Value {
    read[list].as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

/// All but where it stood.
fn records(read: &Value) -> Vec<Value> {
    let mut records = read["records"].as_array().unwrap().clone();
    records.iter_mut().for_each(|record| record["line"] = Value::Null);
    records
}

#[test]
fn each_format_is_recognised_and_read_whole() {
    for (text, kind, count, findings) in outputs() {
        let read = json(&text);
        let mut kinds: Vec<String> = serde_json::from_value(column(&read, "findings", "kind")).unwrap();
        kinds.dedup_by(|a, b| a == b && kind == "ps");
        let seen = json!([read["kind"], records(&read).len(), kinds.join(" "), read["unread"], read["gaps"]]);
        assert_eq!(seen, json!([kind, count, findings, [], []]), "{text}");
    }
}

#[test]
fn what_mail_and_terminals_add_does_no_harm() {
    for (text, kind, ..) in outputs() {
        let each = |change: fn(&str) -> String| text.lines().map(|line| change(line) + "\n").collect::<String>();
        let mut variants = [
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
            format!("[root@head ~]# some command\n{text}root@head:~$ "),
            format!("```\n$ sudo qstat -f | less\n{text}```\n"),
            each(|line| format!("> > {line}")),
            each(|line| format!("    {line}  ")),
            each(|line| format!("\x1b[1m{line}\x1b[0m\n")),
            each(|line| line.replace('\t', "        ").replace(' ', "\u{a0}")),
            each(|line| line.trim_start().into()),
        ]
        .map(String::into_bytes)
        .to_vec();
        variants.push(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect());
        let clean = json(&text);
        for variant in variants {
            let (read, shown) = (json(&variant), decode(&variant));
            assert_eq!(json!([read["kind"], read["unread"]]), json!([kind, []]), "{shown}");
            assert_eq!((records(&read), &read["findings"]), (records(&clean), &clean["findings"]), "{shown}");
        }
    }
}

#[test]
fn any_two_outputs_in_one_paste_are_told_apart() {
    let mut outputs = outputs();
    outputs.dedup_by_key(|output| output.1);
    outputs.remove(outputs.iter().rposition(|output| output.1 == "condor-q").unwrap());
    for (first, second) in outputs.iter().flat_map(|first| outputs.iter().map(move |second| (first, second))) {
        if first.1 != second.1 {
            let read = json(format!("{}\n{}", first.0, second.0));
            let seen = json!([read["kind"], column(&read, "outputs", "count"), read["unread"]]);
            assert_eq!(seen, json!(["several", [first.2, second.2], []]), "{} then {}", first.1, second.1);
        }
    }
}

#[test]
fn text_and_xml_give_the_findings_of_a_sweep() {
    for name in ["load-alarm", "queue-error", "dead-host"] {
        let [text, xml] = ["txt", "xml"].map(|form| json(fixture(&format!("gridengine/{name}.{form}"))));
        // Only the XML says which threshold was passed.
        let summaries = [&text, &xml].map(|read| read["findings"][0]["summary"].as_str().unwrap());
        assert!(summaries[1].starts_with(summaries[0]), "{summaries:?}");
        for field in ["kind", "nodes", "next"] {
            assert_eq!(column(&text, "findings", field), column(&xml, "findings", field));
        }
        assert_eq!(text["findings"].as_array().unwrap().len(), if name == "load-alarm" { 1 } else { 2 });
        assert_eq!(column(&text, "waiting_jobs", "id"), column(&xml, "waiting_jobs", "id"));
    }
    let held = column(&json(fixture("htcondor/q-hold.txt")), "findings", "summary");
    for (at, cause) in
        ["output file is missing", "started", "input file", "working folder", "memory"].iter().enumerate()
    {
        assert!(held[at].as_str().unwrap().contains(cause), "{held}");
    }
}

#[test]
fn values_are_as_printed_in_each_layout() {
    for (text, wanted) in [
        (CONF, json!({"name": "n08", "cores": 4, "memory_mb": 7000, "features": ["a", "b"]})),
        (MEMORY, json!({"slot": "CPU 1  A1", "memory_mb": 32768, "part_number": "P-17"})),
        (BATCHES, json!({"batch_name": "fit run 2", "done": 5, "run": null, "hold": 2, "job_ids": "41.0-7"})),
        (
            "NodeName=a CPUTot=4 OS=Linux 6 #1 State=DOWN* Reason=fan State=bad [ann@2027-01-02T10:00:00] Comment=State=x\n",
            json!({"state": "DOWN*", "reason": "fan State=bad", "reason_by": "ann"}),
        ),
        (
            "NodeName=a Arch=x86_64\n   State=IDLE+DRAIN\n   Reason=one [ann@2027-01-02T10:00:00]\n          State=two\n",
            json!({"state": "IDLE+DRAIN", "reason": "one\nState=two"}),
        ),
        (
            "Sat Jan  2 10:00:00 2027\nREASON    USER    TIMESTAMP    STATE  NODELIST\nbad disk  ann(7)  Ystday 09:00 drain* n[1-2],m\n",
            json!({"reason": "bad disk", "user": "ann", "time": "Ystday 09:00", "nodes": ["n1", "n2", "m"]}),
        ),
        ("REASON     NODELIST\nNot responding n7\n", json!({"reason": "Not responding", "nodes": ["n7"]})),
        ("a b root 2027-01-02T10:00:00 n7\n", json!({"reason": "a b", "user": "root", "nodes": ["n7"]})),
        (
            "big.q@n1 BIP 2/8 -NA- -NA- adu\n",
            json!({"name": "big.q@n1", "slots_used": 2, "load": null, "state": "adu"}),
        ),
        (
            "job-ID prior name user\n   12 0.5 my job ann r 01/02/2027 10:00:00 a.q@n1 4 3\n",
            json!({"id": 12, "name": "my job", "queue": "a.q@n1", "slots": 4, "tasks": "3"}),
        ),
        ("17.10 ann 1/2  09:00 2+01:00:00 vm1@n1.x <-- this one\n", json!({"id": "17.10", "host": "vm1@n1.x"})),
        (
            " ID OWNER STATUS MANAGER HOST EXECUTABLE\n8.0 ann STAGE_OUT pbs ce.x /bin/a\n",
            json!({"id": "8.0", "state": "STAGE_OUT", "host": "ce.x", "command": "/bin/a"}),
        ),
        ("$ condor_q -l 7.1\nOut = \"/a \\\"b\\\"\"\n", json!({"id": "7.1", "output": "/a \"b\""})),
        (
            "621 77 0,0 0.1 9364 4096 ? DN Dec 05 2:06  |   \\_ tee  a | b\n",
            json!({"user": 621, "pid": 77, "state": "DN", "start": "Dec 05", "memory_mb": 4, "command": "tee  a | b"}),
        ),
        (
            "n1\n  Mom = n1\n  ntype = PBS\n  state = offline\n  pcpus = 8\n  jobs = 7.s/0, 7.s/1\n  comment = fan\n",
            json!({"cores": 8, "cores_used": 2, "jobs": ["7.s"], "reason": "fan"}),
        ),
        ("n1    down,offline    new fan\n", json!({"name": "n1", "state": "down,offline", "reason": "new fan"})),
        (
            "Job Id: 7[1].s\n    Job_Name = ab\n\tcd\n    job_state = Q\n    Resource_List.mem = 2gb\n",
            json!({"id": "7[1].s", "name": "abcd", "memory_limit_mb": 2048}),
        ),
    ] {
        let read = json(text);
        assert_eq!(read["unread"], json!([]), "{text}");
        for (name, value) in wanted.as_object().unwrap() {
            assert_eq!(&read["records"][0][name], value, "{name} in {text}");
        }
    }
}

#[test]
fn an_excerpt_is_diagnosed_and_is_not_called_whole() {
    let read =
        json("Hello,\n\n# scontrol show node a\nNodeName=a Arch=x86_64\nCPUTot=5\n[...]\nReason=Prolog error\n\nBye\n");
    assert_eq!(column(&read, "findings", "kind"), json!(["prolog-error"]));
    assert_eq!(
        json!([column(&read, "unread", "line"), column(&read, "gaps", "line"), read["whole"]]),
        json!([[1, 9], [6], false])
    );
}

#[test]
fn a_line_that_fits_nothing_is_named_and_costs_no_record() {
    for (text, kind, count, _) in outputs().into_iter().filter(|output| !output.1.contains("xml")) {
        let read = json(format!("{text}\n?? what\n"));
        let seen = json!([column(&read, "unread", "line"), records(&read).len()]);
        assert_eq!(seen, json!([[text.lines().count() + 2], count]), "{kind}");
    }
    let read = json("NodeName=a[2-1]\nNodeName=b\nNodeName=b\n");
    assert_eq!(json!([column(&read, "unread", "line"), column(&read, "findings", "nodes")]), json!([[1], [["b"]]]));
    assert_eq!(column(&json("NodeName=b CPUs=2\nRealMemory=9\n"), "unread", "line"), json!([2]));
    let short = json(fixture("htcondor/q-nobatch.txt").replacen("   2.0 ", "#", 1));
    assert_eq!(column(&short, "gaps", "certain"), json!([true]));
}

#[test]
fn too_much_or_nothing_known_is_refused() {
    let refusal = |text: String| read(text.as_bytes()).err().unwrap().to_string();
    assert!(refusal("Dear admins,\nnode7 is down\n".into()).contains("not recognised. These can be read: scontrol"));
    assert!(refusal("$ qstat -f\n".into()).contains("no output"));
    assert!(
        refusal("x".repeat(MAX_BYTES + 1)).contains("10 MiB") && refusal("\n".repeat(MAX_LINES + 1)).contains("lines")
    );
    let wide = json(format!("NodeName=a\nNodeName=n[1-9999] Feature={}\n", "x".repeat(10_000)));
    assert_eq!(json!([column(&wide, "records", "name"), column(&wide, "unread", "line")]), json!([["a"], [2]]));
}

#[test]
fn a_cut_output_is_right_or_says_so() {
    for (text, kind, ..) in outputs() {
        let whole = records(&json(&text));
        let ends = text.match_indices('\n').flat_map(|(at, _)| [at.saturating_sub(1), at + 1]);
        for cut in ends.chain((0..text.len()).step_by(29)).filter_map(|length| text.get(..length)) {
            let Some(read) = read(cut.as_bytes()).ok().filter(Paste::is_whole).map(|read| json!(read)) else {
                continue;
            };
            let mut found = records(&read);
            // A queue instance has no end mark after its jobs and explanations.
            if let (Some(at), "qstat-f-sge") = (found.len().checked_sub(1), kind) {
                ["jobs", "explanation"].into_iter().for_each(|list| found[at][list] = whole[at][list].clone());
            }
            assert!(whole.starts_with(&found), "{cut}");
            // These have an end mark, so even a cut between two records shows.
            let is_marked = kind.contains("xml") || kind == "showres" || text.contains("Total for");
            assert!(!is_marked || found.len() == whole.len(), "{cut}");
        }
    }
}

#[test]
fn no_bytes_make_it_panic() {
    let check = |bytes: &[u8]| {
        if let Ok(read) = read(bytes) {
            read.outputs.iter().for_each(|output| drop(output.tables()));
            let lines = decode(bytes).lines().count();
            assert!(read.unread.iter().all(|unread| (1..=lines).contains(&unread.line)));
        }
    };
    let more = ["htcondor/q-hold.txt", "torque/inspect/13-qstat-f-x.txt"].map(fixture);
    outputs().into_iter().map(|output| output.0).chain(more).for_each(|text| with_bytes(&[text], 100, check));
}
