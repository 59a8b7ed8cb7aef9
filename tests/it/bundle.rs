//! Evidence bundles and `nodetriage verify`. The system's tar unpacks and repacks them.

use std::{fs, io::Write, path::Path, process::Command};

use nodetriage::for_tests::Role;

use crate::support::*;

#[track_caller]
fn verify(mut command: Command, args: &[&str], passes: bool, wanted: &str) {
    let output = command.arg("verify").args(args).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.success(), passes, "{said}");
    assert_has(said, wanted);
}

/// Its last four entries: an attachment, a second one, the purge of the second, and a note.
async fn with_history() -> (Service, Case, Vec<Value>) {
    let service = Service::offline().await;
    let case = service.found("sweep-failed").await;
    case.post("/resolve", json!({})).await.expect(204);
    let admin = service.signed_in(Role::Admin).await;
    for text in ["kept é\0", "hunter2"] {
        admin.form(&format!("{}/paste", case.page()), &[("text", text)]).await.expect(303);
    }
    let secret = case.evidence().await.pop().unwrap();
    admin.form(&format!("{}/evidence/{}/purge", case.page(), secret["id"]), &[("reason", "a key")]).await.expect(303);
    case.post("/notes", json!({"note": "the last word"})).await.expect(204);
    let entries = items(&case.read().await["timeline"]).last_chunk::<4>().unwrap().to_vec();
    (service, case, entries)
}

fn sh(folder: &Path, script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).current_dir(folder).status().unwrap().success(), "{script}");
}

#[tokio::test]
async fn a_bundle_is_checked_without_a_database() {
    let (_service, case, entries) = with_history().await;
    let folder = tempfile::tempdir().unwrap();
    let (at, head) = (folder.path(), entries[3]["hash"].as_str().unwrap());
    let check = |args: &[&str], passes, wanted: &str| verify(nodetriage(at), args, passes, wanted);
    fs::write(at.join("good"), case.get("/bundle.tar.gz").await.bytes).unwrap();
    check(&["good"], true, "records a purge by admin");
    let mailed = format!(" {}\r\n> {}", &head[..30], head[30..].to_uppercase());
    check(&["good", "--head", &mailed], true, "proves");
    check(
        &["good", "--head", entries[0]["hash"].as_str().unwrap()],
        true,
        &format!("1 to {} of", entries[0]["position"]),
    );
    check(&["good", "--head", &head[1..]], false, "64 characters");

    let (file, kept) = (format!("incident-1/raw/{}.stdout", entries[0]["id"]), &entries[0]["position"]);
    sh(at, "tar -xzf good; ! grep -rq hunter2 incident-1");
    assert_eq!(fs::read_to_string(at.join(&file)).unwrap(), "kept é\0");
    let original: Value = serde_json::from_slice(&fs::read(at.join("incident-1/manifest.json")).unwrap()).unwrap();
    let repack = |edit: &str| sh(at, &format!("rm -r incident-1; tar -xzf good; {edit}; tar -czf new incident-1"));
    repack(":");
    check(&["new", "--head", head], true, "intact");
    for (edit, wanted) in [
        (format!("echo >>{file}"), format!("the stdout of entry {kept} ")),
        (format!("rm {file}"), "no purge is recorded".into()),
        ("sed -i 's/Pasted text/Other/' incident-1/manifest.json".into(), format!("FAILED: entry {kept} ")),
        (format!("echo x >incident-1/raw/{}.stdout", entries[3]["id"]), "added later".into()),
        ("echo x >incident-1/raw/extra".into(), "belongs to no entry".into()),
        ("ln -s manifest.json incident-1/link".into(), "not a plain file".into()),
        ("rm incident-1/manifest.json".into(), "not a bundle".into()),
        ("echo { >incident-1/manifest.json".into(), "cannot be read".into()),
    ] {
        repack(&edit);
        check(&["new"], false, &wanted);
    }

    let rewrite = |edit: &dyn Fn(&mut Value)| {
        let mut manifest = original.clone();
        edit(&mut manifest);
        fs::write(at.join("edited"), manifest.to_string()).unwrap();
        repack("cp edited incident-1/manifest.json");
    };
    rewrite(&|manifest| drop(manifest["entries"].as_array_mut().unwrap().remove(1)));
    check(&["new"], false, "entry 2 is missing");
    rewrite(&|manifest| manifest["incident"] = json!(2));
    check(&["new"], false, "belongs to incident 1");
    rewrite(&|manifest| manifest["chain_head"] = entries[2]["hash"].clone());
    check(&["new"], false, "recorded head");
    let cut = |manifest: &mut Value| drop(manifest["entries"].as_array_mut().unwrap().pop());
    rewrite(&cut);
    check(&["new"], false, "cut off");
    // Done with care, a cut shows only against a hash from elsewhere.
    rewrite(&|manifest| {
        cut(manifest);
        manifest["chain_length"] = entries[2]["position"].clone();
        manifest["chain_head"] = entries[2]["hash"].clone();
    });
    check(&["new"], true, "intact");
    check(&["new", "--head", head], false, "no intact chain contains");

    for (make, wanted) in [
        ("head -c 500 good", "damaged"),
        ("head -c -4 good", "damaged"),
        ("echo not an archive", "damaged"),
        ("cat good good", "after its end"),
        ("tar --hard-dereference -cz incident-1 incident-1/manifest.json", "twice"),
    ] {
        sh(at, &format!("{make} >new"));
        check(&["new"], false, wanted);
    }
    for name in ["manifest.json", "raw/1.stdout"] {
        let mut header = tar::Header::new_ustar();
        header.set_path(name).unwrap();
        header.set_size(5 << 30);
        header.set_cksum();
        let mut gzip = flate2::write::GzEncoder::new(fs::File::create(at.join("new")).unwrap(), Default::default());
        gzip.write_all(header.as_bytes()).unwrap();
        gzip.finish().unwrap();
        check(&["new"], false, "too large");
    }
    assert!(!at.join("postgres").exists());
}

#[tokio::test]
async fn the_database_is_checked_against_its_chain() {
    let (service, _, entries) = with_history().await;
    let check = |args: &[&str], passes, wanted: &str| verify(service.command(), args, passes, wanted);
    check(&["--head", entries[3]["hash"].as_str().unwrap()], true, ", 0 failed");
    check(&["--incident", "1"], true, "intact");
    check(&["--incident", "99"], false, "no such incident");
    check(&["--head", &"0".repeat(64)], false, "no intact chain");

    // Each flaw lies before the one above it.
    service.sql("ALTER TABLE entries DISABLE TRIGGER USER; ALTER TABLE entry_bytes DISABLE TRIGGER USER").await;
    let kept = &entries[0]["position"];
    for (statement, wanted) in [
        ("UPDATE incidents SET chain_length = chain_length - 1 WHERE id = 1", "past the recorded end".into()),
        (
            "UPDATE incidents SET chain_length = chain_length + 1 WHERE id = 1;
             DELETE FROM entries WHERE summary = 'the last word'",
            "cut off".into(),
        ),
        ("DELETE FROM entries WHERE kind = 'purge'", "no purge is recorded".into()),
        (
            "UPDATE entry_bytes SET stderr = 'x' FROM entries WHERE id = entry_id AND kind = 'attachment'",
            format!("the stderr of entry {kept} "),
        ),
        ("UPDATE entries SET actor = 'lead' WHERE incident_id = 1 AND position > 1", "FAILED: entry 2 ".into()),
        ("UPDATE entries SET kind = 'other' WHERE incident_id = 1", "Incident 1: FAILED".into()),
    ] {
        service.sql(statement).await;
        check(&[], false, &wanted);
    }
}
