use super::*;

macro_rules! fixture {
    ($path:literal) => {
        include_str!(concat!("../../../tests/fixtures/", $path))
    };
}

/// One to a line, in which `⏎` is a line break.
fn cases(table: &str) -> Vec<String> {
    table
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("## "))
        .map(|line| line.replace('⏎', "\n"))
        .collect()
}

#[track_caller]
fn assert_none(faults: impl Iterator<Item = String>) {
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_credential_goes_and_the_words_around_it_stay() {
    let (redactor, marked) = (Redactor::default(), pattern!("«([^»]*)»"));
    assert_none(cases(fixture!("redact/credentials.txt")).iter().filter_map(|case| {
        let (text, wanted) = (marked.replace_all(case, "$1"), marked.replace_all(case, REMOVED));
        let (cleaned, excerpt) = (redactor.clean(&text), redactor.clean_excerpt(&text));
        let leaks = marked.captures_iter(case).any(|secret| excerpt.contains(&secret[1]));
        let again = redactor.clean(&cleaned);
        (cleaned != wanted || again != wanted || leaks).then(|| format!("{case}\n  {cleaned}\n  {again}\n  {excerpt}"))
    }));
}

#[test]
fn a_harmless_line_stays_whole_even_in_an_excerpt() {
    assert_none(cases(fixture!("redact/harmless.txt")).iter().filter_map(|case| {
        let excerpt = Redactor::default().clean_excerpt(case);
        (excerpt != *case).then(|| format!("{case}\n  {excerpt}"))
    }));
}

#[test]
fn an_excerpt_holds_back_a_line_that_is_in_doubt() {
    assert_none(cases(fixture!("redact/doubtful.txt")).iter().filter_map(|case| {
        let excerpt = Redactor::default().clean_excerpt(&format!("before\n{case}\nafter that"));
        (excerpt != "before\n[held back]\nafter that").then(|| format!("{case}\n  {excerpt}"))
    }));
    for (text, wanted) in [
        ("Password:\nswordfish\nconnected", "Password:\n[held back]\nconnected"),
        ("password: |\n  open sesame\nport: 5", "password: |\n[held back]\nport: 5"),
        ("\x1b[1mpassword\x1b[0m: swordfish", "password: [removed]"),
        ("Using password S3cr3tX\nsent S3cr3tX", "Using password [removed]\nsent [removed]"),
        (&words::text(b"p\0w\0d\0=\0a\0b\0c\0"), "[held back]"),
    ] {
        assert_eq!(Redactor::default().clean_excerpt(text), wanted);
    }
}

#[test]
fn a_list_of_processes_keeps_the_programs_and_loses_their_arguments() {
    let redactor = Redactor::default();
    for case in cases(fixture!("redact/command-lines.txt")) {
        let wanted =
            pattern!("‹[^›]*›").replace_all(&pattern!("«[^»]*»").replace_all(&case, ARGUMENTS), HELD_BACK).to_string();
        let text = case.replace(['«', '»', '‹', '›'], "");
        assert_eq!(
            [redactor.clean_excerpt(&text), redactor.clean(&text), redactor.clean(&wanted)],
            [wanted.as_str(); 3]
        );
    }
    let tree = redactor.clean_excerpt(fixture!("node/ps-faux.txt"));
    assert!(
        tree.contains(r"|   \_ /bin/sh [arguments removed]") && tree.contains("\\_ /usr/local/bin/stuck\n"),
        "{tree}"
    );
    assert!(!tree.contains("cmsrun.sh") && !tree.contains("BossTeePipe"), "{tree}");
}

#[test]
fn slurms_own_records_stay_readable() {
    for record in [
        fixture!("slurm/low-memory.txt"),
        fixture!("slurm/one-line.txt"),
        fixture!("slurm/kill-task-failed.txt"),
        fixture!("slurm/prolog-error.txt"),
        fixture!("slurm/unexpected-reboot.txt"),
        fixture!("slurm/sinfo-R.txt"),
    ] {
        assert_eq!(Redactor::default().clean_excerpt(record).trim_end(), record.trim_end());
    }
    let mixed =
        "NodeName=n1 State=IDLE\n   Comment=password=PLANTED\nSITE=PLANTED\ncolour=PLANTED\nStoragePass=PLANTED";
    assert!(!Redactor::default().clean_excerpt(mixed).contains("PLANTED"));
}

#[test]
fn output_that_repeats_a_rules_beginning_takes_no_longer() {
    for piece in ["pwd=a;", "pass:", "password ", "mysql -", "a://b:", "echo ", "1 ? ", "token is "] {
        let (text, start) = (piece.repeat((64 << 10) / piece.len()), std::time::Instant::now());
        Redactor::default().clean_excerpt(&text);
        assert!(start.elapsed().as_secs() < 60, "{piece}");
    }
}

#[test]
fn no_kind_of_secret_survives_in_an_excerpt() {
    let mut redactor = Redactor::default();
    redactor.learn(r#"[{"Environment": "MODE=PLANTED/one HOME=/home/cms001 GREETING='PLANTED two'", "Arguments": "-v PLANTEDthree99 in.dat"}]"#);
    redactor.learn("<Variable_List>PBS_O_HOME=/home/cms001,DSN=PLANTED&amp;four</Variable_List>");
    for secret in [
        "it printed PLANTED/one, PLANTED two, PLANTEDthree99 and PLANTED&four",
        r#"claimid is <10.0.0.8:9618?sock=startd_30>#1798199592#10#[Integrity=\"YES\";]PLANTED"#,
        "got eyJhbGciOiJIUzI1NiJ9.PLANTED.PLANTED",
        "-----BEGIN RSA PRIVATE KEY-----\nPLANTED\n-----END RSA PRIVATE KEY-----",
        "PLANTED\n-----END RSA PRIVATE KEY-----",
        "curl -H 'Authorization: Bearer PLANTED1' https://me:PLANTED@host/x?sig=PLANTED",
        "db_password: PLANTED",
        "Authorization: Token PLANTED",
        "Cookie: a=1; session=PLANTED",
        "password => 'PLANTED'",
        r#"[ ClusterId = 5; SiteSpecial = "PLANTED" ]"#,
        r#"[{"ClusterId":5,"Odd":"PLANTED"}]"#,
        "ClusterId = 5\nMY.Odd = \"PLANTED\"",
        r#"environment = "region=PLANTED""#,
        "    Variable_List = A=b,DSN=x\n\tPLANTED,C=d",
        r#"{"access_token": "PLANTED and more"}"#,
        "run --api-key PLANTED --password=PLANTED",
        "+ export colour=PLANTED and more",
        "starting with REGION=PLANTED",
        "ClusterId = 5\nSiteSpecial = \"PLANTED\"\n  \"Odd\": \"PLANTED\",",
        "key material PLANTEDa8f3k2m9x7q4w1z6v5b0",
        "wJalrXUtnFEMI/K7MDENG/bPxRfiCYPLANTED",
    ] {
        let cleaned = redactor.clean_excerpt(secret);
        assert!(!cleaned.contains("PLANTED"), "{cleaned}");
    }
    let useful = "ClusterId = 5\nOwner = \"cms001\"\ncannot open /home/cms001/run-0421/analysis_step2/in.dat: it has passed: 7 tokens read";
    assert_eq!(redactor.clean_excerpt(useful), useful);
}

#[test]
fn our_own_words_are_kept_and_a_second_pass_changes_nothing() {
    let own = format!(
        "scontrol update NodeName=n1 State=RESUME; ENABLE_ADDGRP_KILL=false; job 1.0@grid@head; {}",
        words::sha256(b"")
    );
    assert_eq!(Redactor::default().clean(&own), own);
    assert!(!Redactor::default().clean("The prolog failed on n1: + DSN=PLANTED").contains("PLANTED"));
    let once = Redactor::default().clean("token=abc https://a:b@c/d?e --secret f");
    assert_eq!((Redactor::default().clean(&once).as_str(), once.matches(REMOVED).count()), (once.as_str(), 4));
}
