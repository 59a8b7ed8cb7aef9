use std::{path::Path, process::Command};

use nodetriage::for_tests::Role;

use super::*;

/// `nodetriage runbook ARGS` with 1 GiB of address space and 20 s of processor time.
fn capped(files: &[(&str, &str)], args: &[&str]) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("runbooks")).unwrap();
    for (name, text) in files {
        fs::write(folder.path().join("runbooks").join(name), text).unwrap();
    }
    let mut command = Command::new("prlimit");
    command.args(["--as=1073741824", "--cpu=20", env!("CARGO_BIN_EXE_nodetriage"), "runbook"]).args(args);
    command.env("NODETRIAGE_CONFIG", "/dev/null").env("TOKIO_WORKER_THREADS", "1").env("MALLOC_ARENA_MAX", "1");
    let output = command.current_dir(&folder).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Its step is on line 6.
fn with_step(id: &str, step: &str) -> String {
    format!("format: 1\nid: {id}\ntitle: T\nparams: {{nodes: nodes}}\nsteps:\n  - {step}\n")
}

/// Checks the files as one folder. Each verdict must hold its text.
fn assert_verdicts(cases: &[(&str, String, &str)]) {
    let names: Vec<_> = cases.iter().map(|(name, ..)| format!("{name}.yaml")).collect();
    let files: Vec<_> = names.iter().zip(cases).map(|(name, (_, text, _))| (name.as_str(), text.as_str())).collect();
    let (status, said) = capped(&files, &["check", "runbooks"]);
    assert_eq!(status, Some(1), "{said}");
    let verdict = |name: &str| said.lines().find(|line| line.contains(&format!("  runbooks/{name}.yaml:")));
    let wrong = cases.iter().filter(|(name, _, wanted)| {
        !verdict(name).is_some_and(|line| wanted.split(" … ").all(|part| line.contains(part)))
    });
    assert_eq!(wrong.map(|(name, ..)| *name).collect::<Vec<_>>(), [""; 0], "{said}");
}

#[test]
fn the_manual_shows_the_example_and_what_check_prints_however_it_is_saved() {
    assert_eq!(from_manual("yaml"), EXAMPLE);
    let printed = from_manual("console").split_once('\n').unwrap().1;
    for text in [EXAMPLE.into(), format!("\u{feff}{}", EXAMPLE.trim_end().replace('\n', "\r\n"))] {
        assert_eq!(capped(&[("full-scratch.yaml", &text)], &["check", "runbooks"]), (Some(0), printed.into()));
    }
}

#[test]
fn a_site_s_memory_override_needs_only_the_node_and_the_megabytes() {
    let text = "format: 1\nid: memory-override\ntitle: T\nscheduler: slurm\nparams: {node: node, megabytes: number}\n\
                steps:\n  - {id: set, act: slurm.override_memory}\n";
    let (status, said) = capped(&[("memory-override.yaml", text)], &["check", "runbooks"]);
    assert_eq!(status, Some(0), "{said}");
}

#[test]
fn a_mistake_has_its_file_line_and_hint_and_only_the_guilty_file_is_left_out() {
    let changed = |id: &str, from, to| EXAMPLE.replace("full-scratch", id).replace(from, to);
    assert_verdicts(&[
        ("key", changed("a", "takes:", "take:"), ":33: … Did you mean `takes`?"),
        ("operation", changed("b", "scheduler.resume", "scheduler.resum"), ":38: … Did you mean `scheduler.resume`?"),
        ("name", changed("c", "7 if decide", "7 if decid"), ":30: step `clean` … Did you mean `decide`?"),
        ("kind", changed("d", "[drained", "[draind"), ":4: `draind` is none of drained"),
        ("pattern", changed("e", "free)", "free"), ":5: … regular expression"),
        ("tab", changed("f", "  nodes: nodes", "\tnodes: nodes"), "FAIL … :8:"),
        ("scheduler", changed("g", "params:", "scheduler: slrum\nparams:"), ":7: … Did you mean `slurm`?"),
        ("poses", changed("h", "params:", "site_file: x\nparams:"), ":7: unknown field"),
        ("undo", with_step("scheduler.resume", "{id: a, end: failed}"), ":2: an id has"),
        ("twin1", with_step("twin", "{id: a, end: failed}"), "ok  "),
        ("twin2", with_step("twin", "{id: a, end: failed}"), ":2: runbooks/twin1.yaml has this id"),
        ("breaks", with_step("end-jobs", "{id: a, end: failed}"), ":4: it breaks the built-in"),
        ("caller", with_step("caller", "{id: a, run: end-jobs, with: {jobs: \"['1']\", how: \"'hold'\"}}"), "ok  "),
        ("orphan", with_step("orphan", "{id: a, run: b}"), ":6: step `a`: there is no runbook `b`"),
        (
            "loop",
            with_step("low-memory", "{id: a, run: undrain}").replace("title", "scheduler: slurm\ntitle"),
            "runs itself",
        ),
    ]);
}

#[test]
fn what_is_past_a_limit_is_refused_within_a_memory_cap() {
    let when = |expression: &str| with_step("a", &format!("{{id: a, end: failed, when: \"{expression}\"}}"));
    let notify = |id, template: &str| with_step(id, &format!("{{id: a, notify: \"{template}\"}}"));
    let many = |alias: &str| [alias; 150].join(", ");
    let choices = format!("&c {{id: a, label: {}}}, {}", "x".repeat(100), many("*c"));
    let aliases = with_step("a", &format!("&s {{id: a, ask: {{choose: [{choices}]}}}}")) + &"  - *s\n".repeat(90);
    let long = format!("{{id: a, guide: &g {}, end: failed, offer: [{}]}}", "x".repeat(100_000), many("*g"));
    let loops =
        "{% for a in 'x' * 999 %}{% for b in 'x' * 999 %}{% for c in 'x' * 999 %}{% endfor %}{% endfor %}{% endfor %}";
    let doubling = format!("{{% set a = 'xx' %}}{}", "{% set a = a ~ a %}".repeat(60));
    let mut cases = vec![
        ("size", "#".repeat(300_000), "larger than 256 KiB"),
        ("nesting", format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)), "nested more than 16 deep"),
        ("indents", with_step("a", &"- ".repeat(100_000)), "FAIL"),
        ("aliases", aliases, "aliases"),
        ("long-alias", with_step("a", &long), "aliases"),
        ("steps", with_step("a", "{id: a, end: failed}") + &"  - {id: a, end: failed}\n".repeat(100), "over 100 steps"),
        (
            "script",
            with_step("s", &format!("{{id: a, script: {{where: head, text: {}}}}}", "x".repeat(40_000))),
            "32 KiB",
        ),
        ("pattern", EXAMPLE.replace("NHC", r"(\w{900}){900}"), "size limit"),
        ("string", when("'x' * 99999999"), "too much work"),
        ("huge-string", when("'x' * 99999999999"), "too much work"),
        ("list", when("[[[[1] * 300] * 300] * 300] * 300"), "too much work"),
        ("range", when("range(999999999) | list"), "too much work"),
        ("brackets", when(&format!("{}1{}", "(".repeat(490), ")".repeat(490))), "too much work"),
        ("sum", when(&"1+".repeat(9000)), "1000 characters"),
        ("chain", notify("b", &format!("{{{{ {}1 }}}}", "a+".repeat(8000))), "FAIL"),
        ("loops", notify("c", loops), "too much work"),
        ("doubling", notify("d", &doubling), "too much work"),
        ("printed", notify("e", "{{ [[[[1] * 300] * 300] * 300] * 300 }}"), "too much work"),
        (
            "joined",
            notify("f", "{{ ([[[[1] * 300] * 300] * 300] * 300) ~ '' }}"),
            ":6: step `a`: this is too much work",
        ),
        ("recursion", notify("g", "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"), "too much work"),
    ];
    // Each runs the next twice, which makes a billion steps of the first.
    let names: Vec<_> = (0..=30).map(|level| format!("level{level}")).collect();
    for (level, name) in names.iter().enumerate() {
        let steps = format!("{{id: a, run: level{0}}}\n  - {{id: b, run: level{0}}}", level + 1);
        let wanted = if level == 0 { "2000 steps or 10 runbooks deep" } else { "" };
        cases.push((name, with_step(name, if level < 30 { &steps } else { "{id: a, end: failed}" }), wanted));
    }
    assert_verdicts(&cases);
}

#[test]
fn the_schema_admits_every_built_in_runbook_and_no_wrong_one() {
    let schema = Schema::new(serde_json::from_str(&capped(&[], &["schema"]).1).unwrap(), "");
    let validate = |text: &str| schema.check(&serde_saphyr::from_str(text).unwrap());
    let (mut pending, mut count) = (vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("runbooks")], 0);
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => {
                assert_eq!(validate(&fs::read_to_string(&path).unwrap()), Ok(()), "{}", path.display());
                count += 1;
            }
        }
    }
    assert!(count > 40);
    assert_eq!(validate(EXAMPLE), Ok(()));
    for (from, to) in [
        ("format: 1", "format: 2"),
        ("id: full-scratch", "id: scheduler.resume"),
        ("nodes: nodes", "nodes: hosts"),
        ("where: nodes", "where: everywhere"),
        ("takes: [days]", "effect: read"),
        ("probe: scheduler.nodes", "probe: scheduler.nodes, end: failed"),
        (", probe: scheduler.nodes", ""),
        ("{id: state, ", "{"),
    ] {
        assert!(validate(&EXAMPLE.replace(from, to)).is_err(), "{to}");
    }
}

#[tokio::test]
async fn a_bad_file_is_shown_and_alters_neither_the_built_in_nor_a_run() {
    let mut service = Service::offline().await;
    let config = fs::read_to_string(service.file("nodetriage.toml")).unwrap() + "[runbooks]\nfolder = 'runbooks'\n";
    let own = "format: 1\nid: drain\ntitle: Ours\nparams: {nodes: {type: nodes, optional: true}, reason: text}\n\
               steps:\n  - {id: first, ask: {note: A}}\n  - {id: second, ask: {note: B}}\n";
    let listed = async |service: &Service| {
        let all = service.api(Role::Viewer).get("/api/v1/runbooks").await.json();
        let drain = items(&all["runbooks"]).iter().find(|book| book["id"] == "drain").unwrap();
        (json!([drain["title"], drain["site"]]), all["left_out"].clone())
    };
    restart_with(&mut service, &config, &[("drain.yaml", own)]).await;
    assert_eq!(listed(&service).await, (json!(["Ours", true]), json!([])));
    assert_has(
        service.signed_in(Role::Viewer).await.get("/runbooks").await.text(),
        "Ours <span class=\"badge is-site\"",
    );
    let case = service.task("drain", json!({"reason": "fan"})).await;
    case.step("first", "waiting").await;

    restart_with(&mut service, &config, &[("drain.yaml", &own.replace("second, ask", "second, asks"))]).await;
    let (drain, left_out) = listed(&service).await;
    assert_eq!((drain, &left_out[0]["line"]), (json!(["Drain nodes", false]), &json!(7)));
    let page = service.signed_in(Role::Viewer).await.get("/runbooks").await.text();
    let checked = String::from_utf8(service.command().arg("check").output().unwrap().stdout).unwrap();
    for shown in [page, service.log(), checked] {
        for part in ["drain.yaml", "Did you mean `ask`?", "the built-in `drain` stays in use"] {
            assert_has(&shown, part);
        }
    }
    case.answer("first", json!({})).await;
    case.answer("second", json!({})).await;
    assert_eq!(case.ended().await, ["succeeded"]);

    restart_with(&mut service, &config.replace("'runbooks'", "'absent'"), &[]).await;
    assert_has(&listed(&service).await.1[0]["message"], "cannot read this folder");
}

#[tokio::test]
async fn a_misspelt_result_fails_the_check_and_the_service_only_warns() {
    let text = with_step("typo", "{id: jobs, probe: scheduler.jobs_on}\n  - {id: stop, end: failed, when: jobs.emtpy}");
    let hint = "step `stop`: `jobs` has no result `emtpy`. Did you mean `empty`?";
    assert_verdicts(&[("typo", text.clone(), &format!("FAIL … :7: {hint}"))]);

    let mut service = Service::offline().await;
    let config = fs::read_to_string(service.file("nodetriage.toml")).unwrap() + "\n[runbooks]\nfolder = 'runbooks'\n";
    restart_with(&mut service, &config, &[("typo.yaml", &text)]).await;
    assert_has(service.signed_in(Role::Viewer).await.get("/runbooks").await.text(), hint);
    let listed = service.api(Role::Viewer).get("/api/v1/runbooks").await.json();
    assert!(items(&listed["runbooks"]).iter().any(|runbook| runbook["id"] == "typo"), "{listed}");
    assert_eq!(listed["left_out"], json!([]));
}
